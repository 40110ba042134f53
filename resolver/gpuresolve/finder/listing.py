"""A listing as one runtime sees it: each release, with the files that can be installed there."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from packaging.tags import Tag
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from gpuresolve.catalog.tags import (
    get_glibc_floor,
    get_platforms,
    parse_wheel_tags,
    select_compatible_wheels,
)
from gpuresolve.model.files import IndexLocation, Link
from gpuresolve.model.target import Platform, PythonEnvironment
from gpuresolve.model.versions import allows_python

_SDIST_SUFFIXES = (".tar.gz", ".zip", ".tar.bz2", ".tgz", ".tar.xz")

Listing = dict[Version, list[Link]]


class Offer(NamedTuple):
    """One release in one place."""

    place: IndexLocation
    version: Version
    files: tuple[Link, ...]
    """The wheels that fit, in an installer's order; else the source archive."""
    other_wheel: Link | None = None
    """Beside a source archive, a wheel for some other system, whose metadata serves for it."""

    @property
    def is_built(self) -> bool:
        return self.files[0].is_wheel

    @property
    def is_yanked(self) -> bool:
        return self.files[0].yanked

    @property
    def described_by(self) -> Link:
        return self.other_wheel or self.files[0]


def telling_for(platform: Platform) -> Callable[[str], bool]:
    """A test of file names, which passes just one of a release's wheels for other platforms."""
    sampled: set[str] = set()

    def is_telling(filename: str) -> bool:
        if not filename.endswith(".whl") or _is_for(filename.rpartition("-")[2], platform):
            return True
        release = "-".join(filename.split("-", 2)[:2])
        is_first = release not in sampled
        sampled.add(release)
        return is_first

    return is_telling


def by_release(name: str, links: Iterable[Link]) -> Listing:
    """A package's files, newest release first. A page of links may hold other packages' too."""
    found: Listing = {}
    for link in links:
        project, version = name_and_version(link.filename)
        if version is not None and project == name:
            found.setdefault(version, []).append(link)
    return dict(sorted(found.items(), reverse=True))


def name_and_version(filename: str) -> tuple[str, Version | None]:
    if filename.endswith(".whl"):
        stem, *rest = filename.rsplit("-", 3)
        return _parsed_stem("-".join(stem.split("-")[:2]) if len(rest) == 3 else "")
    suffix = next((each for each in _SDIST_SUFFIXES if filename.endswith(each)), None)
    return _parsed_stem(filename.removesuffix(suffix) if suffix else "")


def offer_for(
    place: IndexLocation, version: Version, links: list[Link], runtime: PythonEnvironment
) -> Offer | None:
    assert runtime.python is not None
    usable = [link for link in links if allows_python(link.requires_python, runtime.python)]
    usable = [link for link in usable if not link.yanked] or usable
    wheels = sorted(link for link in usable if link.is_wheel)
    if fitting := select_compatible_wheels(((wheel, wheel.filename) for wheel in wheels), runtime):
        return Offer(place, version, tuple(dict.fromkeys(fitting)))
    archives = sorted(link for link in usable if not link.is_wheel)
    return Offer(place, version, (archives[0],), next(iter(wheels), None)) if archives else None


def glibc_needed(file: Link) -> Version | None:
    return get_glibc_floor(parse_wheel_tags(file.filename)) if file.is_wheel else None


@cache
def _parsed_stem(stem: str) -> tuple[str, Version | None]:
    name, _, version = stem.rpartition("-")
    try:
        return canonicalize_name(name), Version(version)
    except InvalidVersion:
        return name, None


@cache
def _is_for(ending: str, platform: Platform) -> bool:
    names = ending.removesuffix(".whl").split(".")
    return platform in get_platforms(Tag("py3", "none", name) for name in names)
