"""Group an index's wheels into sets that differ only by Python, and turn each set into builds."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple
from urllib.parse import urlsplit

from packaging.tags import Tag
from packaging.utils import BuildTag, InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from gpuresolve.catalog.facts import with_fact
from gpuresolve.catalog.listings import FileSet
from gpuresolve.catalog.tags import glibc_of, platforms_of, pythons_of
from gpuresolve.catalog.variants import is_variant, with_variant
from gpuresolve.model.build import CPU, NEUTRAL, Build, Evidence, File, Grade, Source
from gpuresolve.model.versions import in_order, minor_text
from gpuresolve.net.links import Link
from gpuresolve.refresh.settings import Feed, Settings

_FILE_NAMES = Evidence(Grade.DOCUMENTED, "file names")


class WheelSet(NamedTuple):
    draft: Build
    """A partial build from the file names and folder. Its variant defaults to `cpu`."""
    links: list[Link]

    @property
    def states_variant(self) -> bool:
        """Whether the variant is known without opening a wheel."""
        draft = self.draft
        return draft.source is Source.VARIANT_INDEX or draft.variant in (draft.local, NEUTRAL)


def wheel_sets(settings: Settings, config: Feed, links: Iterable[Link]) -> list[WheelSet]:
    found: dict[FileSet, WheelSet] = {}
    for link in links:
        for draft in _make_drafts(settings.project, config, link):
            found.setdefault(FileSet.of(draft), WheelSet(draft, [])).links.append(link)
    return [_prefer_platform_wheels(found[key]) for key in sorted(found)]


@cache
def file_of(link: Link) -> File:
    pythons = pythons_of(_parse_tags(link.filename), link.requires_python)
    return File(link.filename, pythons, link.sha256)


def with_files(draft: Build, files: Sequence[File], settings: Settings) -> Build:
    """Return the draft with the Pythons and the minimum glibc of its files."""
    pythons = in_order(python for file in files for python in file.pythons)
    build = replace(draft, pythons=() if settings.any_python else pythons)
    floors: dict[tuple[str, ...], Version] = {}
    for file in files:
        if draft.platform.is_linux and (floor := glibc_of(_parse_tags(file.name))):
            floors[file.pythons] = min(floor, floors.get(file.pythons, floor))
    return with_fact(build, "glibc", _FILE_NAMES, glibc=max(floors.values())) if floors else build


def superseded(filenames: Iterable[str]) -> set[str]:
    """Return the files that installers skip for a rebuild with a higher build tag."""
    by_tags: dict[frozenset[Tag], list[tuple[BuildTag, str]]] = {}
    for filename in filenames:
        _, _, build_tag, tags = parse_wheel_filename(filename)
        by_tags.setdefault(tags, []).append((build_tag, filename))
    return {name for builds in by_tags.values() for _, name in sorted(builds)[:-1]}


def typical(links: Iterable[Link]) -> Link:
    """Return the wheel to read for the whole set: the newest Python's, free-threaded ones last."""

    def rank(link: Link) -> tuple[bool, Version, str]:
        newest = file_of(link).pythons[-1]
        return not newest.endswith("t"), Version(minor_text(newest)), link.filename

    return max(links, key=rank)


@cache
def _parse_tags(filename: str) -> frozenset[Tag]:
    return parse_wheel_filename(filename)[3]


def _prefer_platform_wheels(wheel_set: WheelSet) -> WheelSet:
    """Drop the wheels tagged `any` if there are platform wheels, as installers do."""
    specific = [link for link in wheel_set.links if not link.filename.endswith("-any.whl")]
    return wheel_set._replace(links=specific or wheel_set.links)


def _make_drafts(project: str, config: Feed, link: Link) -> Iterator[Build]:
    """Yield a partial build for each platform on which the catalog takes this wheel."""
    try:
        name, full_version, _, tags = parse_wheel_filename(link.filename)
    except InvalidWheelFilename:
        return
    version, local = Version(full_version.public), full_version.local
    is_variant_index = config.source is Source.VARIANT_INDEX
    location = _find_folder(link, local) if is_variant_index else config.location
    if name != canonicalize_name(config.package) or location is None or not file_of(link).pythons:
        return
    if config.source is Source.PYPI and local and not is_variant(local):
        return  # A mirror that merges indexes has other vendors' builds too.
    stated = next(filter(is_variant, (location, local or "")), CPU)
    variant = NEUTRAL if config.is_neutral(version) else stated
    for platform in platforms_of(tags):
        if config.takes(version, platform):
            draft = Build(
                project=project,
                name=name,
                version=version,
                variant=CPU,
                platform=platform,
                source=config.source,
                location=location,
                local=local,
                evidence={"listing": Evidence(Grade.DOCUMENTED, config.label)},
            )
            yield with_variant(draft, variant, _FILE_NAMES)


def _find_folder(link: Link, local: str | None) -> str | None:
    """Return a file's folder in PyTorch's index, or None if the catalog excludes the file.

    Every variant's page also lists the root's old files, so the page does not tell the folder.
    """
    parents = urlsplit(link.url).path.split("/")[-3:-1]
    folders = [name for name in parents if re.fullmatch(r"(cu[0-9]|cpu|rocm|xpu).*", name)]
    # A mirror may keep files under different paths, and then only the tag is left.
    folder = folders[-1] if folders else local
    if folder is None:
        return "" if "whl" in parents else None
    return folder if is_variant(folder) and local in (None, folder) else None
