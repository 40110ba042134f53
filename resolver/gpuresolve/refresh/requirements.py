"""Evaluate a wheel's requirements for one platform, which is how the catalog stores them."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from gpuresolve.catalog.python import build_marker_environment
from gpuresolve.errors import ExternalError
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.versions import sort_pythons, strip_abi_flags
from gpuresolve.refresh.settings import get_shared_setting


@cache
def parse_requirement_name(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def is_listed_in(requirement: str, setting: str) -> bool:
    """Return whether the requirement's name matches a pattern in the named shared setting."""
    name = parse_requirement_name(requirement)
    return any(fnmatchcase(name, pattern) for pattern in get_shared_setting(setting))


def evaluate_requirements(
    requirements: Iterable[Requirement], build: Candidate, extras: Sequence[str] = ()
) -> tuple[str, ...]:
    """Return the requirements that apply with these extras, keeping only Python version markers."""
    pythons = sort_pythons(map(strip_abi_flags, build.pythons or get_shared_setting("pythons")))
    found = []
    for requirement in requirements:
        marker = requirement.marker
        selected = [python for python in pythons if _is_required(marker, build, python, extras)]
        if selected:
            found.append(_format_bare(requirement) + _format_python_marker(selected, pythons))
    return tuple(sorted(set(found)))


def _is_required(
    marker: Marker | None, build: Candidate, python: str, extras: Sequence[str]
) -> bool:
    if marker is None:
        return True
    environment = build_marker_environment(build.platform, python)
    try:
        return any(marker.evaluate({**environment, "extra": extra}) for extra in ("", *extras))
    except (ValueError, KeyError):
        raise ExternalError(f"{build} has a marker that cannot be decided: {marker}") from None


def _format_bare(requirement: Requirement) -> str:
    """Format a requirement without its marker, URL or local version, which the variant replaces."""
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    public = ",".join(str(clause).partition("+")[0] for clause in requirement.specifier)
    return f"{canonicalize_name(requirement.name)}{extras}{SpecifierSet(public)}"


def _format_python_marker(selected: Sequence[str], pythons: Sequence[str]) -> str:
    """Return the marker suffix that holds for only the `selected` of `pythons`."""
    count = len(selected)
    if count == len(pythons):
        return ""
    if list(pythons[:count]) == selected:
        return f'; python_version < "{pythons[count]}"'
    if list(pythons[-count:]) == selected:
        return f'; python_version >= "{selected[0]}"'
    return "; " + " or ".join(f'python_version == "{python}"' for python in selected)
