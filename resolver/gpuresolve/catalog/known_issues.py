"""Known issues that a project's metadata does not state: `traps/<project>.toml`."""

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from gpuresolve.model.candidate import Candidate, Grade, Provision
from gpuresolve.model.issue import Code
from gpuresolve.model.versions import Arch, Driver, parse_arch, parse_specifier

_EVERY_WHEEL = "pip"

_CONVERTERS: dict[str, Callable[[Any], object]] = {
    "grade": Grade,
    "variants": tuple,
    "libraries": Provision,
    "sources": tuple,
    "platforms": tuple,
    "capabilities": lambda numbers: tuple(map(parse_arch, numbers)),
    "driver_above": Driver.parse,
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
    constraint: str | None = None
    warning: Code | None = None
    refuses: bool = False
    confidence: str = ""
    """How firm the evidence for a warning or a refusal is, in words."""
    advice: str = ""
    """What to know when using the build, though nothing is wrong with it."""
    needs_compiler: bool = False
    """It uses the toolkit's compiler or headers when it runs."""
    needs_library_path: bool = False
    """It does not find the CUDA libraries that pip installs beside it."""

    def applies_to(self, build: Candidate) -> bool:
        return (
            any(fnmatchcase(build.variant, glob) for glob in self.variants or "*")
            and self.libraries in (None, build.libraries)
            and (not self.sources or (build.channel or _EVERY_WHEEL) in self.sources)
            and (not self.platforms or build.platform in self.platforms)
            and parse_specifier(self.versions).contains(build.version, prereleases=True)
        )


def parse_known_issue(row: Mapping[str, Any]) -> KnownIssue:
    converted = {key: convert(row[key]) for key, convert in _CONVERTERS.items() if key in row}
    fields = {**row, **converted}
    return KnownIssue(confidence=fields.pop("firmness", ""), **fields)
