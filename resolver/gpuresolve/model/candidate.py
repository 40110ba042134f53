"""One installable thing, and how each fact about it is known."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from packaging.version import Version

from gpuresolve.model.target import Platform
from gpuresolve.model.versions import Arch, parse_version

CPU = "cpu"
"""The variant without GPU code, of a release that has GPU variants somewhere."""
NEUTRAL = "any"
"""The variant of a companion release that has no CUDA code at all, and so suits every variant."""


class Grade(StrEnum):
    """How a fact is known, best first."""

    MEASURED = "measured"
    DOCUMENTED = "documented"
    INFERRED = "inferred"

    @property
    def rank(self) -> int:
        """Lower is better."""
        return list(Grade).index(self)


class Evidence(NamedTuple):
    grade: Grade
    source: str


class Source(StrEnum):
    """The kind of place that a build comes from. `Build.location` says which."""

    PYPI = "pypi"
    VARIANT_INDEX = "variant-index"
    """PyTorch's index; the location is the folder below `/whl/`, empty for its root."""
    FIND_LINKS = "find-links"
    """A vendor's page of links, at the location's URL."""
    URL = "url"
    """A vendor's file, whose URL is in its `File`."""
    CONDA = "conda"
    """The location is the channel's name."""
    SOURCE = "source"
    """Nothing prebuilt: compile it from the location."""
    DOWNLOAD = "download"
    """NVIDIA's own installer, which no package manager fetches."""


class Provision(StrEnum):
    """Where a build's CUDA libraries come from."""

    BUNDLED = "bundled"
    PACKAGES = "packages"
    """Its requirements install them."""
    SYSTEM = "system"


class File(NamedTuple):
    """A wheel or conda package of a build."""

    name: str
    pythons: tuple[str, ...]
    sha256: str | None = None
    url: str | None = None
    """Only for `Source.URL`: an index's address is a setting, not a fact."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate:
    """One release, variant and platform from one source, for all its Pythons."""

    project: str
    """What people ask for: `torch`, `cupy`."""
    name: str
    """What is installed: `pytorch` from conda, `cupy-cuda12x`."""
    version: Version
    variant: str
    platform: Platform
    source: Source
    location: str = ""
    local: str | None = None
    """The local version in its file names, where they have one."""
    extras: tuple[str, ...] = ()
    """The extras that make it this variant: `and-cuda`."""
    pythons: tuple[str, ...] = ()
    """CPython minors (`3.9`, `3.13t`). Empty where it needs no particular Python."""
    glibc: Version | None = None
    requires: tuple[str, ...] = ()
    """PEP 508, with its extras' requirements folded in. A conda build lists catalog projects."""
    conda_builds: Mapping[str, str] = field(default_factory=dict)
    """The build string for each Python."""
    conda_depends: tuple[str, ...] = ()
    """The match specs that its builds for all Pythons share."""
    libraries: Provision = Provision.BUNDLED
    cuda: Version | None = None
    """The toolkit that it was built with, `X.Y`."""
    cuda_range: str | None = None
    """The toolkits that it can load, where it brings none and takes more than its own."""
    cudnn: Version | None = None
    """The cuDNN that it carries or pins, or else was built with."""
    cudnn_range: str | None = None
    """The cuDNN versions that it can load, where it fixes none."""
    sass: tuple[Arch, ...] | None = None
    ptx: tuple[Arch, ...] = ()
    evidence: Mapping[str, Evidence] = field(default_factory=dict)
    """By fact: `listing`, `requires`, `glibc`, `cuda`, `cudnn`, `archs`.

    A build that only a release matrix announces has an inferred `listing`.
    """

    @property
    def identity(self) -> tuple[str, Version, str, Platform, Source, str]:
        return self.name, self.version, self.variant, self.platform, self.source, self.location

    @property
    def channel(self) -> str | None:
        return self.location if self.source is Source.CONDA else None

    @property
    def is_wheel(self) -> bool:
        return self.source not in (Source.CONDA, Source.SOURCE, Source.DOWNLOAD)

    @property
    def full_version(self) -> Version:
        """The version that an installer sees."""
        return parse_version(f"{self.version}+{self.local}") if self.local else self.version

    def __str__(self) -> str:
        variant = "" if self.variant == NEUTRAL else f" {self.variant}"
        channel = f" ({self.channel})" if self.channel else ""
        return f"{self.name} {self.version}{variant}{channel}"
