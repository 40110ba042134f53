"""Add the files that a source lists to a project's catalog builder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from gpuresolve.catalog.facts import get_grade
from gpuresolve.catalog.records import FileSet, merge_files
from gpuresolve.model.candidate import Candidate, File, Grade
from gpuresolve.model.files import Link
from gpuresolve.net.archives import fetch_wheel_metadata
from gpuresolve.net.client import HttpClient
from gpuresolve.net.local import is_local, url_to_path
from gpuresolve.refresh.adapters import load_adapter
from gpuresolve.refresh.builder import CatalogBuilder
from gpuresolve.refresh.conda_packages import (
    CondaPackageFile,
    add_build_strings,
    make_conda_draft,
    parse_build_number,
)
from gpuresolve.refresh.sources import SourceListing
from gpuresolve.refresh.wheels import (
    SampleWheel,
    WheelSet,
    add_file_facts,
    choose_sample,
    find_superseded,
    group_wheels,
    link_to_file,
)
from gpuresolve.refresh.workers import SourceTask


class OpenedSet(NamedTuple):
    """The files and builds of a wheel set, after one of its wheels was opened."""

    key: FileSet
    files: Sequence[File]
    builds: Sequence[Candidate]


@dataclass(frozen=True)
class ListingIngester:
    builder: CatalogBuilder
    client: HttpClient
    measure: bool = False
    """Whether to open known wheels too, if nothing has been read from them yet."""

    def ingest(self, listing: SourceListing) -> list[SourceTask[OpenedSet]]:
        """Record all that needs no wheel opened, and return tasks that open the other wheels."""
        self._ingest_packages(listing)
        sets = group_wheels(self.builder.settings.project, listing.config, listing.links)
        return [job for wheel_set in sets for job in self._ingest_wheels(listing, wheel_set)]

    def _ingest_wheels(
        self, listing: SourceListing, wheel_set: WheelSet
    ) -> Iterator[SourceTask[OpenedSet]]:
        builder, key = self.builder, FileSet.of(wheel_set.draft)
        known = builder.get_files(key)
        listed = merge_files(known, _list_files(wheel_set.links, known))
        removed = {link.filename for link in wheel_set.links if link.yanked}
        removed |= find_superseded(listed.keys() - removed)
        files = [file for name, file in listed.items() if name not in removed]
        kept = (link for link in wheel_set.links if link.filename not in removed)
        openable = [link for link in kept if _can_open(link, listing.is_recorded)]
        if openable and (_has_changes(known, files) or self._is_unread(key)):
            read = partial(self._open_wheel, wheel_set.draft, choose_sample(openable), files)
            yield SourceTask(listing.config.label, read)
        elif known:
            builder.replace_files(key, files)
        elif files and wheel_set.is_variant_known:
            build = add_file_facts(wheel_set.draft, files, builder.settings.any_python)
            builder.record(key, files, [build])

    def _is_unread(self, key: FileSet) -> bool:
        grades = (get_grade(build, "requires") for build in self.builder.get_builds(key))
        return self.measure and any(grade is not Grade.MEASURED for grade in grades)

    def _open_wheel(self, draft: Candidate, link: Link, files: Sequence[File]) -> OpenedSet:
        settings = self.builder.settings
        if link.requires_python is None and len(link_to_file(link).pythons) > 1:
            # PyTorch's index does not say which Pythons a `py3` or `abi3` wheel takes.
            stated = fetch_wheel_metadata(self.client, link).get("requires_python")
            updated = link_to_file(link._replace(requires_python=stated))
            if updated.pythons:
                files = [updated if file.name == updated.name else file for file in files]
        draft = add_file_facts(draft, files, settings.any_python)
        wheel = SampleWheel(draft, link, self.client, self.builder.framework is not None)
        builds = load_adapter(settings).describe_wheel(wheel)
        return OpenedSet(FileSet.of(draft), files, list(builds))

    def _ingest_packages(self, listing: SourceListing) -> None:
        settings = self.builder.settings
        adapter = load_adapter(settings)
        sets: dict[FileSet, tuple[Candidate, list[CondaPackageFile]]] = {}
        for package in listing.packages:
            draft = make_conda_draft(settings, listing.config, package)
            if draft and (draft := adapter.draft_package(draft, package)):
                sets.setdefault(FileSet.of(draft), (draft, []))[1].append(package)
        for key, (draft, packages) in sets.items():
            build = adapter.describe_packages(draft, packages, self.builder.framework)
            known_files = self.builder.get_files(key)
            for known in self.builder.get_builds(key):
                build = _keep_unlisted(build, known, known_files, packages)
            listed = merge_files(known_files, (package.file for package in packages))
            files = [file for file in listed.values() if _is_chosen(file, build)]
            self.builder.record(key, files, [build])


def _list_files(links: Sequence[Link], known: Sequence[File]) -> Iterator[File]:
    """Yield the links' files. A known file keeps its Pythons if the page omits Requires-Python."""
    pythons = {file.name: file.pythons for file in known}
    for link in links:
        file = link_to_file(link)
        keeps_pythons = link.requires_python is None and file.name in pythons
        yield file._replace(pythons=pythons[file.name]) if keeps_pythons else file


def _can_open(link: Link, is_recorded: bool) -> bool:
    return not is_recorded or (is_local(link.url) and url_to_path(link.url).is_file())


def _has_changes(known: Sequence[File], files: Sequence[File]) -> bool:
    """Return whether a file is new or has another hash. Gaining a hash is not a change."""
    hashes = {file.name: file.sha256 for file in known}
    return any(
        file.name not in hashes or hashes[file.name] not in (None, file.sha256) for file in files
    )


def _keep_unlisted(
    build: Candidate, known: Candidate, files: Sequence[File], packages: Sequence[CondaPackageFile]
) -> Candidate:
    """Return the build, keeping what a partial mirror lacks: a Python or a later build number."""
    listed = {_strip_suffix(package.filename) for package in packages}
    unlisted = {_strip_suffix(file.name) for file in files} - listed
    if not unlisted:
        return build
    if not (known.conda_builds and build.conda_builds) or build.requires != known.requires:
        return build if "requires" not in known.evidence else known
    strings = dict(build.conda_builds)
    for python, string in known.conda_builds.items():
        is_better = parse_build_number(string) >= parse_build_number(strings.get(python, ""))
        if is_better and any(stem.endswith(f"-{string}") for stem in unlisted):
            strings[python] = string
    is_unchanged = strings == known.conda_builds and "requires" in known.evidence
    return known if is_unchanged else add_build_strings(build, strings)


def _is_chosen(file: File, build: Candidate) -> bool:
    suffixes = tuple(f"-{string}" for string in build.conda_builds.values())
    return not suffixes or _strip_suffix(file.name).endswith(suffixes)


def _strip_suffix(filename: str) -> str:
    return filename.removesuffix(".conda").removesuffix(".tar.bz2")
