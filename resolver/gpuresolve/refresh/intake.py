"""Add the files that a source lists to a project's catalog builder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from gpuresolve.catalog.facts import grade_of
from gpuresolve.catalog.listings import FileSet
from gpuresolve.model.build import Build, File, Grade
from gpuresolve.net.client import Client
from gpuresolve.net.folders import is_local, local_path
from gpuresolve.net.links import Link
from gpuresolve.net.metadata import wheel_metadata
from gpuresolve.refresh.adapters import adapter_of
from gpuresolve.refresh.conda_sets import Package, build_number, draft_of, with_build_strings
from gpuresolve.refresh.ledger import Ledger, merged_files
from gpuresolve.refresh.sources import Listing
from gpuresolve.refresh.wheel import Wheel
from gpuresolve.refresh.wheel_sets import (
    WheelSet,
    file_of,
    superseded,
    typical,
    wheel_sets,
    with_files,
)
from gpuresolve.refresh.workers import Job


class OpenedSet(NamedTuple):
    """The files and builds of a wheel set, after one of its wheels was opened."""

    key: FileSet
    files: Sequence[File]
    builds: Sequence[Build]


@dataclass(frozen=True)
class Intake:
    builder: Ledger
    client: Client
    measure: bool = False
    """Whether to open known wheels too, if nothing has been read from them yet."""

    def take(self, listing: Listing) -> list[Job[OpenedSet]]:
        """Record all that needs no wheel opened, and return tasks that open the other wheels."""
        self._ingest_packages(listing)
        sets = wheel_sets(self.builder.settings, listing.feed, listing.links)
        return [job for wheel_set in sets for job in self._ingest_wheels(listing, wheel_set)]

    def _ingest_wheels(self, listing: Listing, wheel_set: WheelSet) -> Iterator[Job[OpenedSet]]:
        builder, key = self.builder, FileSet.of(wheel_set.draft)
        known = builder.files(key)
        listed = merged_files(known, _list_files(wheel_set.links, known))
        removed = {link.filename for link in wheel_set.links if link.yanked}
        removed |= superseded(listed.keys() - removed)
        files = [file for name, file in listed.items() if name not in removed]
        openable = [
            link
            for link in wheel_set.links
            if link.filename not in removed and _can_open(link, listing.is_recorded)
        ]
        if openable and (_has_changes(known, files) or self._is_unread(key)):
            read = partial(self._open_wheel, wheel_set.draft, typical(openable), files)
            yield Job(listing.feed.label, read)
        elif known:
            builder.relist(key, files)
        elif files and wheel_set.states_variant:
            builder.record(key, files, [with_files(wheel_set.draft, files, builder.settings)])

    def _is_unread(self, key: FileSet) -> bool:
        return self.measure and any(
            grade_of(build, "requires") is not Grade.MEASURED for build in self.builder.builds(key)
        )

    def _open_wheel(self, draft: Build, link: Link, files: Sequence[File]) -> OpenedSet:
        settings = self.builder.settings
        if link.requires_python is None and len(file_of(link).pythons) > 1:
            # PyTorch's index does not say which Pythons a `py3` or `abi3` wheel takes.
            stated = wheel_metadata(self.client, link).get("requires_python")
            updated = file_of(link._replace(requires_python=stated))
            if updated.pythons:
                files = [updated if file.name == updated.name else file for file in files]
        wheel = Wheel(with_files(draft, files, settings), link, self.client)
        return OpenedSet(FileSet.of(draft), files, list(adapter_of(settings).describe_wheel(wheel)))

    def _ingest_packages(self, listing: Listing) -> None:
        settings = self.builder.settings
        adapter = adapter_of(settings)
        sets: dict[FileSet, tuple[Build, list[Package]]] = {}
        for package in listing.packages:
            draft = draft_of(settings, listing.feed, package)
            if draft and (draft := adapter.draft_package(draft, package)):
                sets.setdefault(FileSet.of(draft), (draft, []))[1].append(package)
        for key, (draft, packages) in sets.items():
            build = adapter.describe_packages(draft, packages)
            for known in self.builder.builds(key):
                build = _keep_unlisted(build, known, self.builder.files(key), packages)
            listed = merged_files(self.builder.files(key), (package.file for package in packages))
            files = [file for file in listed.values() if _is_chosen(file, build)]
            self.builder.record(key, files, [build])


def _list_files(links: Sequence[Link], known: Sequence[File]) -> Iterator[File]:
    """Yield the links' files. A known file keeps its Pythons if the page omits Requires-Python."""
    pythons = {file.name: file.pythons for file in known}
    for link in links:
        file = file_of(link)
        keeps_pythons = link.requires_python is None and file.name in pythons
        yield file._replace(pythons=pythons[file.name]) if keeps_pythons else file


def _can_open(link: Link, is_recorded: bool) -> bool:
    return not is_recorded or (is_local(link.url) and local_path(link.url).is_file())


def _has_changes(known: Sequence[File], files: Sequence[File]) -> bool:
    """Return whether a file is new or has another hash. Gaining a hash is not a change."""
    hashes = {file.name: file.sha256 for file in known}
    return any(
        file.name not in hashes or hashes[file.name] not in (None, file.sha256) for file in files
    )


def _keep_unlisted(
    build: Build, known: Build, files: Sequence[File], packages: Sequence[Package]
) -> Build:
    """Return the build, keeping what a partial mirror lacks: a Python or a later build number."""
    listed = {_strip_suffix(package.filename) for package in packages}
    unlisted = {_strip_suffix(file.name) for file in files} - listed
    if not unlisted:
        return build
    if not (known.conda_builds and build.conda_builds) or build.requires != known.requires:
        return build if "requires" not in known.evidence else known
    strings = dict(build.conda_builds)
    for python, string in known.conda_builds.items():
        is_better = python not in strings or build_number(string) >= build_number(strings[python])
        if is_better and any(stem.endswith(f"-{string}") for stem in unlisted):
            strings[python] = string
    is_unchanged = strings == known.conda_builds and "requires" in known.evidence
    return known if is_unchanged else with_build_strings(build, strings)


def _is_chosen(file: File, build: Build) -> bool:
    suffixes = tuple(f"-{string}" for string in build.conda_builds.values())
    return not suffixes or _strip_suffix(file.name).endswith(suffixes)


def _strip_suffix(filename: str) -> str:
    return filename.removesuffix(".conda").removesuffix(".tar.bz2")
