"""What a solve ends in: a plan or a refusal."""

from typing import NamedTuple

from packaging.version import Version

from gpuresolve.model.candidate import Candidate
from gpuresolve.model.issue import Code, Issue, Remedy
from gpuresolve.model.request import Request
from gpuresolve.model.target import Target
from gpuresolve.model.versions import Driver


class Constraint(NamedTuple):
    """A limit that the packages' own metadata lacks."""

    requirement: str
    reason: str
    conda: bool = False
    """It mends a conda build, so conda must apply it, not pip."""


class Rejection(NamedTuple):
    """Why one build was not chosen."""

    build: str
    code: Code
    message: str
    project: str | None = None
    version: Version | None = None


class Release(NamedTuple):
    """A version of a package that the catalog does not hold, as an index lists it."""

    name: str
    version: Version

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Plan(NamedTuple):
    """What to install so that the request runs on the target."""

    request: Request
    target: Target
    python: str
    builds: tuple[Candidate, ...]
    """The frameworks and their companions, in the order asked for."""
    libraries: tuple[Candidate, ...] = ()
    """NVIDIA's wheels that a framework leaves to a range."""
    releases: tuple[Release, ...] = ()
    """All other packages, where the solve had an index to ask."""
    cuda: Version | None = None
    toolkit: Version | None = None
    """The CUDA toolkit to install, if a framework brings none."""
    cudnn: Version | None = None
    cudnn_supply: Candidate | None = None
    """Where cuDNN comes from, if a framework brings none."""
    driver_floor: Driver | None = None
    driver_recommended: Driver | None = None
    driver_last_branch: int | None = None
    """Later branches have dropped one of the GPUs."""
    constraints: tuple[Constraint, ...] = ()
    warnings: tuple[Issue, ...] = ()
    rejected: tuple[Rejection, ...] = ()
    """The builds of the chosen and of newer releases that cannot be used."""
    outranked: tuple[Rejection, ...] = ()
    """The builds of the chosen releases that would run too."""


class Refusal(NamedTuple):
    """Why no plan exists, and the smallest changes that give one."""

    request: Request
    target: Target
    rejected: tuple[Rejection, ...]
    """The most telling first."""
    remedies: tuple[Remedy, ...]
