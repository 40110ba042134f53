"""Read a wheel's platforms, Pythons and glibc from its tags, and order wheels as installers do."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, TypeVar

from packaging.specifiers import SpecifierSet
from packaging.tags import (
    Tag,
    compatible_tags,
    cpython_tags,
    create_compatible_tags_selector,
    mac_platforms,
    parse_tag,
)
from packaging.version import Version

from gpuresolve.catalog.data import load_table
from gpuresolve.model.target import Platform, PythonEnvironment
from gpuresolve.model.versions import allows_python, parse_version, sort_pythons, strip_abi_flags

T = TypeVar("T")

_PLATFORMS = {
    Platform.LINUX_64: r"(many)?linux\w*_x86_64",
    Platform.LINUX_AARCH64: r"(many)?linux\w*_aarch64",
    Platform.WIN_64: r"win_amd64",
    Platform.OSX_64: r"macosx_\w+_(x86_64|universal2)",
    Platform.OSX_ARM64: r"macosx_\w+_(arm64|universal2)",
}
_LEGACY_GLIBC = {"manylinux1": "2.5", "manylinux2010": "2.12", "manylinux2014": "2.17"}
# Where the target's system is unknown, wheels for any release up to these are allowed.
_NEWEST_GLIBC, _NEWEST_MACOS = Version("2.60"), (40, 0)


def get_platforms(tags: Iterable[Tag]) -> list[Platform]:
    names = {tag.platform for tag in tags}
    return [
        platform
        for platform, pattern in _PLATFORMS.items()
        if any(name == "any" or re.fullmatch(pattern, name) for name in names)
    ]


def get_glibc_floor(tags: Iterable[Tag]) -> Version | None:
    """Return the oldest glibc that any of a file's tags allows."""
    floors = []
    for tag in tags:
        if match := re.match(r"manylinux_([0-9]{1,2})_([0-9]{1,3})_", tag.platform):
            floors.append(Version(f"{match[1]}.{match[2]}"))
        elif legacy := _LEGACY_GLIBC.get(tag.platform.partition("_")[0]):
            floors.append(Version(legacy))
    return min(floors, default=None)


def get_pythons(tags: Iterable[Tag], requires_python: str | None = None) -> tuple[str, ...]:
    """Return the CPython minors that can install a file."""
    found = {python for tag in tags for python in _list_tag_pythons(tag)}
    return sort_pythons(python for python in found if allows_python(requires_python, python))


def _list_tag_pythons(tag: Tag) -> list[str]:
    match = re.fullmatch(r"(cp|py)([23])([0-9]{0,2})", tag.interpreter)
    if not match:
        return []
    kind, major, minor = match.groups()
    if kind == "cp" and minor and not tag.abi.startswith("abi3"):
        return [f"{major}.{minor}{'t' if tag.abi.endswith('t') else ''}"]
    onward = SpecifierSet(f">={major}.{minor or 0},=={major}.*")
    known = load_table("refresh")["pythons"]
    pythons = [python for python in known if strip_abi_flags(python) in onward]
    if tag.abi == "none":
        return pythons
    return [python for python in pythons if python.endswith("t") == tag.abi.endswith("t")]


def select_compatible_wheels(
    wheels: Iterable[tuple[T, str]], runtime: PythonEnvironment
) -> list[T]:
    """Return the wheels that install there, best first. Each is given with its file name."""
    select = _make_selector(runtime)
    rebuilt_first = sorted(wheels, key=lambda wheel: _parse_build_number(wheel[1]), reverse=True)
    return list(select((wheel, parse_wheel_tags(filename)) for wheel, filename in rebuilt_first))


def parse_wheel_tags(filename: str) -> frozenset[Tag]:
    """Return the tags in a wheel's file name; none if it is malformed."""
    return _parse_tags("-".join(filename.removesuffix(".whl").split("-")[-3:]))


@cache
def _parse_tags(text: str) -> frozenset[Tag]:
    try:
        return parse_tag(text)
    except ValueError:
        return frozenset()


def _parse_build_number(filename: str) -> int:
    number = re.match(r"[^-]+-[^-]+-([0-9]{1,9})[^-]*-", filename)
    return int(number[1]) if number else -1


@cache
def _make_selector(runtime: PythonEnvironment) -> Callable[..., Iterator[Any]]:
    assert runtime.python is not None
    version = parse_version(strip_abi_flags(runtime.python)).release
    interpreter, platforms = f"cp{version[0]}{version[1]}", _list_platform_tags(runtime)
    flags = ["t"] if runtime.python.endswith("t") else [""] if version >= (3, 8) else ["mu", "m"]
    own = cpython_tags(version, [interpreter + flag for flag in flags], platforms)
    generic = compatible_tags(version, interpreter, platforms)
    return create_compatible_tags_selector([*own, *generic])


def _list_platform_tags(runtime: PythonEnvironment) -> list[str]:
    """Return the tags, best first. If the system's release is unknown, the oldest is safest."""
    platform = runtime.platform
    if platform is Platform.WIN_64:
        return ["win_amd64"]
    cpu = load_table("platforms")[platform]["platform_machine"]
    if platform.is_mac:
        names = reversed(list(mac_platforms(_NEWEST_MACOS, cpu)))
        return sorted(names, key=lambda name: not name.endswith(cpu))
    legacy = {glibc: name for name, glibc in _LEGACY_GLIBC.items()}
    minors = range((runtime.glibc or _NEWEST_GLIBC).minor + 1)
    return [f"linux_{cpu}"] + [
        f"{name}_{cpu}"
        for minor in (reversed(minors) if runtime.glibc else minors)
        for name in filter(None, (f"manylinux_2_{minor}", legacy.get(f"2.{minor}")))
    ]
