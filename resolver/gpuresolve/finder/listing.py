"""Group an index's files by release, and select those that a target can install."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

from packaging.tags import Tag
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from gpuresolve.catalog.tags import (
    get_glibc_floor,
    get_platforms,
    get_pythons,
    parse_wheel_tags,
    select_compatible_wheels,
)
from gpuresolve.model.files import Link
from gpuresolve.model.target import Platform, PythonEnvironment
from gpuresolve.model.versions import allows_python

_SDIST_SUFFIXES = (".tar.gz", ".zip", ".tar.bz2", ".tgz", ".tar.xz")

Listing = dict[Version, list[Link]]


def make_file_filter(platform: Platform) -> Callable[[str], bool]:
    """Return a test of file names that passes only one of a release's other-platform wheels."""
    sampled: set[str] = set()

    def is_needed(filename: str) -> bool:
        if not filename.endswith(".whl") or _is_for(filename.rpartition("-")[2], platform):
            return True
        release = "-".join(filename.split("-", 2)[:2])
        is_first = release not in sampled
        sampled.add(release)
        return is_first

    return is_needed


def group_by_release(name: str, links: Iterable[Link]) -> Listing:
    """Return a package's files, newest release first. A page may list other packages too."""
    found: Listing = {}
    for link in links:
        project, version = parse_file_name(link.filename)
        if version is not None and project == name:
            found.setdefault(version, []).append(link)
    return dict(sorted(found.items(), reverse=True))


def parse_file_name(filename: str) -> tuple[str, Version | None]:
    if filename.endswith(".whl"):
        stem, *rest = filename.rsplit("-", 3)
        return _parse_stem("-".join(stem.split("-")[:2]) if len(rest) == 3 else "")
    suffix = next((suffix for suffix in _SDIST_SUFFIXES if filename.endswith(suffix)), None)
    return _parse_stem(filename.removesuffix(suffix) if suffix else "")


def select_files(
    links: Sequence[Link], environment: PythonEnvironment
) -> tuple[tuple[Link, ...], Link | None]:
    """Return the wheels of a release that fit; else its source archive, with any other wheel."""
    assert environment.python is not None
    usable = [link for link in links if allows_python(link.requires_python, environment.python)]
    usable = [link for link in usable if not link.yanked] or usable
    wheels = sorted(link for link in usable if link.is_wheel)
    if fitting := select_compatible_wheels(((w, w.filename) for w in wheels), environment):
        return tuple(dict.fromkeys(fitting)), None
    return tuple(sorted(link for link in usable if not link.is_wheel)[:1]), next(iter(wheels), None)


def list_wheel_pythons(links: Iterable[Link], platform: Platform) -> set[str]:
    """Return the Pythons for which a release has a wheel on the platform."""
    wheels = ((link, parse_wheel_tags(link.filename)) for link in links if link.is_wheel)
    return {
        python
        for link, tags in wheels
        if not link.yanked and platform in get_platforms(tags)
        for python in get_pythons(tags, link.requires_python)
    }


def get_file_glibc(file: Link) -> Version | None:
    return get_glibc_floor(parse_wheel_tags(file.filename)) if file.is_wheel else None


@cache
def _parse_stem(stem: str) -> tuple[str, Version | None]:
    name, _, version = stem.rpartition("-")
    try:
        return canonicalize_name(name), Version(version)
    except InvalidVersion:
        return name, None


@cache
def _is_for(ending: str, platform: Platform) -> bool:
    names = ending.removesuffix(".whl").split(".")
    return platform in get_platforms(Tag("py3", "none", name) for name in names)
