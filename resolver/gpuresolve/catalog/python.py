"""Choose among Pythons, and evaluate markers for a target's."""

import re
from collections.abc import Iterable
from functools import cache

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpuresolve.catalog.data import load_table
from gpuresolve.errors import InputError
from gpuresolve.model.request import Installer, Request
from gpuresolve.model.target import Platform, PythonEnvironment
from gpuresolve.model.versions import LAST_PATCH, parse_version, strip_abi_flags

_OLDEST_MINOR = 6
_parse_marker = cache(Marker)


def get_default_python() -> str:
    return str(load_table("policy")["default_python"])


def list_pythons() -> list[str]:
    """Return the Pythons worth trying where no build lists any, oldest first, to the default."""
    newest = parse_version(get_default_python()).minor
    return [f"3.{minor}" for minor in range(_OLDEST_MINOR, newest + 1)]


def sort_by_preference(
    available: Iterable[str], environment: PythonEnvironment, installer: Installer
) -> list[str]:
    """Return the pinned Python alone; else the active one, then the newest up to the default."""
    if environment.python:
        return [environment.python]
    active = environment.active_python if installer is Installer.PIP else None
    default = parse_version(get_default_python())

    def rank(python: str) -> tuple[bool, bool, int, int]:
        version = parse_version(strip_abi_flags(python))
        if version > default:
            return python != active, True, version.major, version.minor
        return python != active, False, -version.major, -version.minor

    usable = {python for python in available if python == active or not python.endswith("t")}
    return sorted(usable, key=rank)


def evaluate_marker(
    marker: Marker | None, platform: Platform, python: str, extra: str = ""
) -> bool:
    return marker is None or _evaluate(str(marker), platform, python, 0, extra)


def applies_to(requirement: Requirement, environment: PythonEnvironment) -> bool:
    """Return whether a user's requirement holds there, on the default Python if none is pinned."""
    python = environment.python or get_default_python()
    return evaluate_marker(requirement.marker, environment.platform, python)


def is_required(
    marker: Marker | None, environment: PythonEnvironment, extras: Iterable[str]
) -> bool:
    """Return whether a package's marker holds with any of the extras, on any patch release.

    The extra `""` stands for none.
    """
    assert environment.python is not None
    if marker is None:
        return True
    text, platform, python = str(marker), environment.platform, environment.python
    patches = (0, LAST_PATCH) if "_full_version" in text else (0,)
    return any(_evaluate(text, platform, python, n, extra) for extra in extras for n in patches)


def list_marker_extras(requirement: Requirement) -> list[str]:
    """Return the extras that a requirement's marker names."""
    return list(map(canonicalize_name, re.findall(r'extra == "([^"]*)"', str(requirement.marker))))


def format_platform_marker(platform: Platform) -> str:
    """Return a marker that holds on this platform alone."""
    environment = build_marker_environment(platform, get_default_python())
    keys = ("sys_platform", "platform_machine")
    return " and ".join(f"{key} == '{environment[key]}'" for key in keys)


def get_python_range(request: Request) -> str:
    """Return a project's `requires-python`, which is a constraint on `python`, as in conda."""
    return ",".join(str(r.specifier) for r in request.constraints if r.name == "python")


@cache
def _evaluate(marker: str, platform: Platform, python: str, patch: int, extra: str) -> bool:
    """Evaluate a marker, cached by its text: a Marker formats itself anew for every hash."""
    full = f"{strip_abi_flags(python)}.{patch}"
    stated = {"python_full_version": full, "implementation_version": full, "extra": extra}
    try:
        return _parse_marker(marker).evaluate(build_marker_environment(platform, python) | stated)
    except (UndefinedComparison, UndefinedEnvironmentName) as error:
        raise InputError(f"the marker `{marker}` cannot be evaluated: {error}") from None


def build_marker_environment(platform: Platform, python: str) -> dict[str, str]:
    """Return every variable, so that none of this machine's is used. `python` is like `3.13t`."""
    minor = strip_abi_flags(python)
    return {
        **load_table("platforms")[platform],
        "platform_release": "",
        "platform_version": "",
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "python_version": minor,
        "python_full_version": f"{minor}.0",
        "implementation_version": f"{minor}.0",
    }
