"""Collect one project's builds and files during a refresh, from what its sources list."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date

from gpuresolve.catalog.facts import clear_fact, get_grade, get_rank, merge_by_grade
from gpuresolve.catalog.jsonl import ProjectRecords
from gpuresolve.catalog.records import FileSet, merge_files
from gpuresolve.catalog.store import Catalog
from gpuresolve.model.candidate import Candidate, File, Grade
from gpuresolve.model.versions import sort_pythons
from gpuresolve.refresh.documented import (
    apply_documented_facts,
    apply_documented_pins,
    parse_declared_build,
)
from gpuresolve.refresh.inference import infer_facts, share_measurements
from gpuresolve.refresh.requirements import parse_requirement_name
from gpuresolve.refresh.settings import RefreshSettings


class CatalogBuilder:
    """A project's builds and files. Starts from a catalog, and drops only yanked files."""

    def __init__(self, settings: RefreshSettings, catalog: Catalog) -> None:
        self.settings, self.projects = settings, catalog.projects
        project = catalog.projects.find(settings.project)
        name = project.built_against if project else None
        self.framework = catalog.projects.find(name) if name else None
        """The framework that the project is built against, if it is a companion."""
        self.dates: dict[str, date] = catalog.get_source_dates(settings.project)
        self._files = catalog.list_all_files(settings.project)
        self._builds: dict[FileSet, list[Candidate]] = {}
        for build in catalog.list_all_builds(settings.project):
            self._builds.setdefault(FileSet.of(build), []).append(self._drop_inferred(build))

    def get_builds(self, key: FileSet) -> Sequence[Candidate]:
        return self._builds.get(key, ())

    def get_files(self, key: FileSet) -> Sequence[File]:
        return self._files.get(key, ())

    def get_locations(self) -> set[str]:
        return {key.location for key in self._files}

    def record(self, key: FileSet, files: Sequence[File], builds: Iterable[Candidate]) -> None:
        """Replace a file set's builds, keeping the old facts that have better evidence.

        Files that make no build are kept too, so that they are not read again.
        """
        older = {build.identity: build for build in self.get_builds(key)}
        self._files[key] = files
        self._builds[key] = [
            merge_by_grade(build, older[build.identity]) if build.identity in older else build
            for build in builds
        ]

    def replace_files(self, key: FileSet, files: Sequence[File]) -> None:
        """Replace a file set's files, and update only the Pythons of its builds."""
        before, after = _collect_pythons(self.get_files(key)), _collect_pythons(files)
        new, gone = after - before, before - after
        builds = [
            replace(build, pythons=build.pythons and sort_pythons({*build.pythons, *new} - gone))
            for build in self.get_builds(key)
        ]
        self.record(key, files, builds if files else ())

    def finish(self) -> ProjectRecords:
        """Return the project's records, with documented facts applied and unknown ones inferred."""
        self._add_declared()
        rows = self.settings.facts
        builds = share_measurements(self._deduplicate_builds(), self._files)
        builds = [apply_documented_facts(build, rows) for build in builds]
        builds = infer_facts(builds, self.settings.infer, self.projects)
        builds = [apply_documented_pins(build, rows) for build in builds]
        excluded = {FileSet.of(build) for build in builds if self._omits_framework(build)}
        return ProjectRecords(
            [build for build in builds if FileSet.of(build) not in excluded],
            {key: files for key, files in self._files.items() if files and key not in excluded},
            self.dates,
        )

    def _omits_framework(self, build: Candidate) -> bool:
        """Return whether a companion lacks its framework, and so would pair with any release."""
        required = map(parse_requirement_name, build.requires)
        return self.framework is not None and self.framework.name not in required

    def _add_declared(self) -> None:
        """Add the builds that the settings declare."""
        for row in self.settings.builds:
            build, files = parse_declared_build(self.settings.project, row)
            key = FileSet.of(build)
            others = {known.identity: known for known in self.get_builds(key)}
            known = others.pop(build.identity, None)
            # A row may name only some of the files, so none that is known is dropped.
            if known is None or _has_precedence(build, known):
                merged, builds = merge_files(self.get_files(key), files), [*others.values(), build]
            else:
                merged, builds = merge_files(files, self.get_files(key)), [*self.get_builds(key)]
            self.record(key, list(merged.values()), builds)

    def _deduplicate_builds(self) -> list[Candidate]:
        """Return one build per identity, preferring one with a local tag, which can be pinned."""
        found: dict[object, Candidate] = {}
        for key in sorted(self._builds):
            found.update((build.identity, build) for build in self._builds[key])
        return list(found.values())

    def _drop_inferred(self, build: Candidate) -> Candidate:
        """Return the build without inferred facts, which a new neighbour may change."""
        for fact in self.settings.infer:
            if get_grade(build, fact) is Grade.INFERRED:
                build = clear_fact(build, fact)
        return build


def _collect_pythons(files: Iterable[File]) -> set[str]:
    return {python for file in files for python in file.pythons}


def _has_precedence(row: Candidate, known: Candidate) -> bool:
    is_same_row = row.evidence["listing"] == known.evidence.get("listing")
    return is_same_row or get_rank(row, "listing") < get_rank(known, "listing")
