"""What an environment holds, or will hold once a file is installed, and what is wrong with it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from packaging.ranges import VersionRange
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.catalog.bundled import find_project, role_of
from gpuresolve.catalog.projects import Role
from gpuresolve.catalog.python import evaluate_marker, get_default_python
from gpuresolve.model.candidate import Candidate, Provision
from gpuresolve.model.issue import Issue
from gpuresolve.model.origin import Origin
from gpuresolve.model.target import PythonEnvironment


class Package(NamedTuple):
    name: str
    versions: VersionRange
    """Its one version, or all that the installer may choose from."""
    how: str
    """How it comes to be there, as evidence."""
    origin: Origin | None = None
    version: Version | None = None
    build: Candidate | None = None
    """For a package of the catalog whose build is known."""
    conda: bool = False
    is_requested: bool = False
    """The installer is asked for it in the same breath as for the frameworks."""
    leader_releases: str = ""
    """What an installed extension's metadata requires of its framework."""
    series: Version | None = None
    """What a conda spec names: 8.1 for `cudnn=8.1`."""

    @classmethod
    def of(cls, build: Candidate, how: str, origin: Origin | None) -> "Package":
        version, conda = build.full_version, build.channel is not None
        return cls(build.name, VersionRange.singleton(version), how, origin, version, build, conda)

    def __str__(self) -> str:
        return str(self.build or (f"{self.name} {self.version}" if self.version else self.name))


class InstalledLibrary(NamedTuple):
    """A CUDA toolkit or a cuDNN that builds can load. No version: none is there."""

    version: Version | None
    where: str


class Note(NamedTuple):
    finding: Issue
    about: Candidate | Requirement | None
    """What the solver should find a remedy for."""


@dataclass
class Environment:
    label: str
    runtime: PythonEnvironment
    pythons: list[str] = field(default_factory=list)
    """Those that a file admits, best first, where it says and the runtime pins none."""
    packages: dict[str, Package] = field(default_factory=dict)
    is_complete: bool = False
    """What is not among the packages is not installed."""
    is_bare: bool = False
    """Only specs were given, which cannot carry the constraints that go with them."""
    is_image: bool = False
    is_recipe: bool = False
    wants_gpu: bool = True
    announces_system_cuda: bool = False
    """The file itself tells its reader which CUDA to install beside it."""
    toolkits: list[InstalledLibrary] | None = None
    cudnns: list[InstalledLibrary] | None = None
    """What the system holds, in place of what the target says. Empty is unknown."""
    findings: list[Note] = field(default_factory=list)
    warnings: list[Issue] = field(default_factory=list)

    def add(self, package: Package) -> None:
        self.packages[key_of(package.name)] = package

    def get(self, name: str) -> Package | None:
        return self.packages.get(key_of(name))

    def builds(self) -> Iterator[tuple[Package, Candidate]]:
        """The frameworks and their companions."""
        for package in list(self.packages.values()):
            if package.build and role_of(package.build) is not Role.LIBRARY:
                yield package, package.build

    @property
    def needs_system_cuda(self) -> bool:
        return any(build.libraries is Provision.SYSTEM for _, build in self.builds())

    @property
    def likely_python(self) -> str | None:
        active = self.runtime.active_python
        is_admitted = not self.pythons or active in self.pythons
        return self.runtime.python or (active if is_admitted else None)

    @property
    def assumed_python(self) -> str:
        return self.likely_python or next(iter(self.pythons), get_default_python())

    def applies(self, requirement: Requirement) -> bool:
        return evaluate_marker(requirement.marker, self.runtime.platform, self.assumed_python)

    def fail(
        self, origin: Origin | None, finding: Issue, about: Candidate | Requirement | None = None
    ) -> None:
        self.findings.append(Note(_placed(finding, origin), about))

    def warn(self, origin: Origin | None, finding: Issue) -> None:
        self.warnings.append(_placed(finding, origin))


def key_of(name: str) -> str:
    """conda's name for a project and pip's take the same place in an environment."""
    name = canonicalize_name(name)
    project = find_project(name)
    return project.name if project and name in project.aliases else name


def _placed(finding: Issue, origin: Origin | None) -> Issue:
    if origin is None:
        return finding
    return replace(finding, origin=origin)
