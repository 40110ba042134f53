"""The projects that the catalog covers: their names, and their known issues (`traps/*.toml`)."""

from collections.abc import Callable, Iterator, Mapping
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.catalog.specs import get_local_tag, matches_release
from gpuresolve.model.candidate import Candidate, Grade, Provision
from gpuresolve.model.issue import Code
from gpuresolve.model.versions import Arch, Driver, allows_version, parse_arch


class Role(StrEnum):
    FRAMEWORK = "framework"
    COMPANION = "companion"
    LIBRARY = "library"
    """One of NVIDIA's wheels, which frameworks require."""


class Project(NamedTuple):
    name: str
    role: Role
    module: str | None = None
    """What to import."""
    aliases: tuple[str, ...] = ()
    """Other names that mean the project, whichever package a release is installed as."""
    packages: tuple[str, ...] = ()
    """Names that mean only the builds that are installed under that name."""
    built_against: str | None = None
    """The framework that a companion is built against."""
    major_suffices: str | None = None
    """A companion's releases that need only their framework's CUDA major, not its variant."""
    plain_is_cpu: bool = False
    """A package that requires the project's own name can only mean its CPU package."""
    tags_variants: bool = False
    """Its variants differ by a local version, so plain `==` matches them all."""
    extras: Mapping[str, str] = {}
    """Each extra that chooses CUDA, and a glob of the variants that it means."""
    newest_toolkit: bool = False
    """It compiles its kernels when it runs, so it takes the newest toolkit that the driver does."""
    is_runtime: bool = False
    """The library whose toolkit is the plan's CUDA."""


class Projects(Mapping[str, Project]):
    """The projects by their own names, with look-ups by any of their names."""

    def __init__(self, table: Mapping[str, Mapping[str, Any]]) -> None:
        self._by_name = {name: _parse_project(name, row) for name, row in table.items()}
        self.by_any_name = {
            name: project
            for project in self._by_name.values()
            for name in (project.name, *project.aliases, *project.packages)
        }

    def __getitem__(self, name: str) -> Project:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def find(self, name: str) -> Project | None:
        """Return the project that a package's name or an alias means."""
        return self.by_any_name.get(canonicalize_name(name))

    def find_framework(self, name: str) -> Project | None:
        """Return the framework or companion that a name means."""
        project = self.find(name)
        return project if project and project.role is not Role.LIBRARY else None

    def is_library(self, name: str) -> bool:
        return (project := self.find(name)) is not None and project.role is Role.LIBRARY

    def normalize(self, name: str) -> str:
        """Return one name for all that mean the same project or package."""
        project = self.find(name)
        return project.name if project else canonicalize_name(name)

    def get_family(self, name: str) -> str:
        """Return the framework that a package is, or is built against."""
        project = self.find(name)
        return (project.built_against or project.name) if project else canonicalize_name(name)

    def get_role(self, candidate: Candidate) -> Role:
        project = self.find(candidate.project)
        return project.role if project else Role.FRAMEWORK

    def get_named_variants(self, requirement: Requirement) -> list[str]:
        """Return a glob of variants for each of the requirement's extras that chooses one."""
        project = self.find(requirement.name) if requirement.extras else None
        known = project.extras if project else {}
        return [known[name] for name in map(canonicalize_name, requirement.extras) if name in known]

    def matches(self, requirement: Requirement, build: Candidate) -> bool:
        """Return whether the requirement's name, extras, release and local tag allow a build."""
        name = canonicalize_name(requirement.name)
        project = self.by_any_name.get(name)
        if project and name in project.packages and name != build.name:
            return False
        if not all(fnmatchcase(build.variant, g) for g in self.get_named_variants(requirement)):
            return False
        if build.channel:
            tag_fits = get_local_tag(requirement) in (None, build.variant)
            return tag_fits and matches_release(requirement, build.version)
        return requirement.specifier.contains(build.full_version, prereleases=True)


def _parse_project(name: str, row: Mapping[str, Any]) -> Project:
    fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in row.items()}
    role, built_against = Role(fields.pop("role")), fields.pop("leader", None)
    return Project(name, role, built_against=built_against, **fields)


_EVERY_WHEEL = "pip"

_CONVERTERS: dict[str, Callable[[Any], object]] = {
    "grade": Grade,
    "variants": tuple,
    "libraries": Provision,
    "sources": tuple,
    "platforms": tuple,
    "needs_system": tuple,
    "jit_needs_system": tuple,
    "capabilities": lambda numbers: tuple(map(parse_arch, numbers)),
    "driver_above": Driver.parse,
    "glibc_from": Version,
    "warning": Code,
}


class KnownIssue(NamedTuple):
    """A problem that a build's metadata does not state. An empty scope means all builds."""

    grade: Grade
    source: str
    reason: str = ""
    versions: str = ""
    variants: tuple[str, ...] = ()
    """Globs."""
    libraries: Provision | None = None
    sources: tuple[str, ...] = ()
    """Conda channels by name, and `pip` for wheels."""
    platforms: tuple[str, ...] = ()
    capabilities: tuple[Arch, ...] = ()
    driver_above: Driver | None = None
    glibc_from: Version | None = None
    """It needs a glibc that is known to be this one or later."""
    constraint: str | None = None
    warning: Code | None = None
    refuses: bool = False
    stops_main_use: bool = False
    """A warning that is an error for someone who asks `check` about this very package."""
    error: str | None = None
    """A regular expression for the line of a log that shows it."""
    confidence: str = ""
    """How firm the evidence for a warning or a refusal is, in words."""
    advice: str = ""
    """What to know when using the build, though nothing is wrong with it."""
    needs_compiler: bool = False
    """It uses the toolkit's compiler or headers when it runs."""
    needs_library_path: bool = False
    """It does not find the CUDA libraries that pip installs beside it."""
    needs_system: tuple[str, ...] = ()
    jit_needs_system: tuple[str, ...] = ()
    """The names in `system.toml` without which it fails, or only its compiling of user code."""
    waived_by: str | None = None
    """A variable that makes it do without them."""

    def applies_to(self, build: Candidate) -> bool:
        return (
            self.libraries in (None, build.libraries)
            and (not self.sources or (build.channel or _EVERY_WHEEL) in self.sources)
            and (not self.platforms or build.platform in self.platforms)
            and allows_version(self.versions, build.version)
            and any(fnmatchcase(build.variant, glob) for glob in self.variants or "*")
        )


def parse_known_issue(row: Mapping[str, Any]) -> KnownIssue:
    converted = {key: convert(row[key]) for key, convert in _CONVERTERS.items() if key in row}
    fields = {**row, **converted}
    return KnownIssue(confidence=fields.pop("firmness", ""), **fields)
