"""The target's Python: which to prefer, and what markers see there."""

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
_parsed = cache(Marker)


def get_default_python() -> str:
    return str(load_table("policy")["default_python"])


def list_pythons() -> list[str]:
    """Those worth trying where no build lists any, up to the default. Oldest first."""
    newest = parse_version(get_default_python()).minor
    return [f"3.{minor}" for minor in range(_OLDEST_MINOR, newest + 1)]


def sort_by_preference(
    available: Iterable[str], runtime: PythonEnvironment, route: Installer
) -> list[str]:
    """The pinned one alone; else the active one, then the newest ordinary one up to the default."""
    if runtime.python:
        return [runtime.python]
    active = runtime.active_python if route is Installer.PIP else None
    default = parse_version(get_default_python())

    def preference(python: str) -> tuple[bool, bool, int, int]:
        version = parse_version(strip_abi_flags(python))
        if version > default:
            return python != active, True, version.major, version.minor
        return python != active, False, -version.major, -version.minor

    usable = {python for python in available if python == active or not python.endswith("t")}
    return sorted(usable, key=preference)


def evaluate_marker(
    marker: Marker | None, platform: Platform, python: str, extra: str = ""
) -> bool:
    return marker is None or _evaluated(str(marker), platform, python, 0, extra)


def applies_to(requirement: Requirement, runtime: PythonEnvironment) -> bool:
    """Whether a user's requirement holds there, on the default Python if none is pinned."""
    return evaluate_marker(
        requirement.marker, runtime.platform, runtime.python or get_default_python()
    )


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
    return any(_evaluated(text, platform, python, n, extra) for extra in extras for n in patches)


def list_marker_extras(requirement: Requirement) -> list[str]:
    """Return the extras that a requirement's marker names."""
    return list(map(canonicalize_name, re.findall(r'extra == "([^"]*)"', str(requirement.marker))))


def format_platform_marker(platform: Platform) -> str:
    """A marker that holds on this platform alone."""
    environment = build_marker_environment(platform, get_default_python())
    keys = ("sys_platform", "platform_machine")
    return " and ".join(f"{key} == '{environment[key]}'" for key in keys)


def get_python_range(request: Request) -> str:
    """A project's `requires-python` travels as a constraint on `python`, as it does in conda."""
    return ",".join(str(each.specifier) for each in request.constraints if each.name == "python")


@cache
def _evaluated(marker: str, platform: Platform, python: str, patch: int, extra: str) -> bool:
    """By its text: a Marker writes itself out anew for every hash and comparison."""
    full = f"{strip_abi_flags(python)}.{patch}"
    stated = {"python_full_version": full, "implementation_version": full, "extra": extra}
    try:
        return _parsed(marker).evaluate({**build_marker_environment(platform, python), **stated})
    except (UndefinedComparison, UndefinedEnvironmentName) as error:
        raise InputError(f"the marker `{marker}` cannot be evaluated: {error}") from None


def build_marker_environment(platform: Platform, python: str) -> dict[str, str]:
    """Every variable, so that none of this machine's shows through. `python` is like `3.13t`."""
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
