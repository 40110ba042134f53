"""The catalog of builds, read only as far as a run looks."""

from collections.abc import Sequence
from datetime import date
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.catalog.data import (
    find_bundled_folder,
    find_cache_folder,
    find_data_folder,
    load_table,
)
from gpuresolve.catalog.extensions import Extension, parse_extension
from gpuresolve.catalog.facts import merge_by_grade
from gpuresolve.catalog.jsonl import (
    BUILDS,
    EMPTY,
    FILES,
    read_checked_sheet,
    read_sheet,
    sheet_path,
)
from gpuresolve.catalog.known_issues import KnownIssue, parse_known_issue
from gpuresolve.catalog.projects import Projects
from gpuresolve.catalog.records import LINE_HEAD, FileSet, from_line, read_files
from gpuresolve.model.candidate import Candidate, File
from gpuresolve.model.target import Platform
from gpuresolve.model.versions import parse_version

OVERLAY = "catalog"
"""The folder in the user's cache that `index update` writes."""


class CatalogPolicy(NamedTuple):
    """The choices in `policy.toml`, which explains each."""

    default_python: str
    channels: Sequence[str]
    stale_after_days: int
    usual_glibc: str


class _Layers(NamedTuple):
    lines: list[str]
    """The cache's, then the catalog's own: of two that tell of one thing, the later is newer."""
    dates: dict[str, date]


class Catalog:
    """All that is known of packages. Asking twice gives the same objects.

    `folder` holds the builds, `overlay` what `index update` has added, and `tables` the projects,
    extensions, known issues and preferences, by default the bundled ones.
    """

    def __init__(
        self, folder: Path, overlay: Path | None = None, tables: Path | None = None
    ) -> None:
        self._folder, self._overlay = folder, overlay
        self._tables = tables or find_data_folder("gpuresolve.indexes")
        self.projects = Projects(load_table("projects", self._tables))
        self.policy = CatalogPolicy(**load_table("policy", self._tables))
        self.list_known_issues = cache(self._load_known_issues)
        self._layers: dict[tuple[str, str], _Layers] = {}
        self._lines: dict[tuple[str, Platform], dict[Version, list[str]]] = {}
        self._builds: dict[tuple[str, Platform, Version], list[Candidate]] = {}

    @classmethod
    def default(cls) -> "Catalog":
        """The bundled catalog, with what `index update` has added."""
        return cls(find_bundled_folder(), find_cache_folder() / OVERLAY)

    def find_known_issues(self, build: Candidate) -> list[KnownIssue]:
        return [known for known in self.list_known_issues(build.project) if known.applies_to(build)]

    def find_extension(self, name: str) -> Extension | None:
        """Return what is known of a package that is compiled against a framework."""
        name = canonicalize_name(name)
        entry = load_table("extensions", self._tables).get(name)
        return parse_extension(name, entry) if entry else None

    def _load_known_issues(self, project: str) -> list[KnownIssue]:
        if not (self._tables / "traps" / f"{project}.toml").exists():
            return []
        return list(map(parse_known_issue, load_table(f"traps/{project}", self._tables)["trap"]))

    def list_stored_projects(self) -> Sequence[str]:
        folders = filter(None, (self._folder, self._overlay))
        paths = (path for folder in folders for path in (folder / BUILDS).glob("*.jsonl"))
        return sorted({path.stem for path in paths})

    def list_releases(self, project: str, platform: Platform) -> Sequence[Version]:
        """Newest first."""
        return sorted(self._lines_of(project, platform), reverse=True)

    def list_builds(
        self, project: str, platform: Platform, version: Version
    ) -> Sequence[Candidate]:
        key = project, platform, version
        if key not in self._builds:
            found: dict[object, Candidate] = {}
            for line in self._lines_of(project, platform).get(version, ()):
                build = from_line(project, line)
                older = found.get(build.identity)
                found[build.identity] = merge_by_grade(build, older) if older else build
            self._builds[key] = sorted(found.values(), key=lambda b: (FileSet.of(b), b.variant))
        return self._builds[key]

    def list_platform_builds(self, project: str, platform: Platform) -> Sequence[Candidate]:
        """Newest release first."""
        return [
            build
            for version in self.list_releases(project, platform)
            for build in self.list_builds(project, platform, version)
        ]

    def list_all_builds(self, project: str) -> Sequence[Candidate]:
        """On all platforms."""
        return [
            build for platform in Platform for build in self.list_platform_builds(project, platform)
        ]

    def list_files(self, build: Candidate) -> Sequence[File]:
        """The files that were seen listed: none for a build that is only announced."""
        key = FileSet.of(build)
        head, lines = key.head, self._layers_of(FILES, build.project).lines
        return read_files(line for line in lines if line.startswith(head)).get(key, ())

    def list_all_files(self, project: str) -> dict[FileSet, Sequence[File]]:
        return read_files(self._layers_of(FILES, project).lines)

    def get_source_dates(self, project: str) -> dict[str, date]:
        """When each of the project's sources was last read."""
        return dict(self._layers_of(BUILDS, project).dates)

    def get_age_days(self, project: str) -> int | None:
        """The days since any source of the project was read, or None where it has no source."""
        dates = self.get_source_dates(project).values()
        return max((date.today() - max(dates)).days, 0) if dates else None

    def _lines_of(self, project: str, platform: Platform) -> dict[Version, list[str]]:
        if (project, platform) not in self._lines:
            found: dict[Version, list[str]] = {}
            for line in self._layers_of(BUILDS, project).lines:
                if (head := LINE_HEAD.match(line)) and head[2] == platform:
                    found.setdefault(parse_version(head[1]), []).append(line)
            self._lines[project, platform] = found
        return self._lines[project, platform]

    def _layers_of(self, kind: str, project: str) -> _Layers:
        if (kind, project) not in self._layers:
            self._layers[kind, project] = self._read_layers(kind, project)
        return self._layers[kind, project]

    def _read_layers(self, kind: str, project: str) -> _Layers:
        own = read_sheet(sheet_path(self._folder, kind, project))
        cached = EMPTY
        if self._overlay:
            cached = read_checked_sheet(sheet_path(self._overlay, kind, project))
        # A cache may hide lines only of the very catalog that it was made from.
        is_current = cached.manifest.get("base") == own.checksum
        hidden = set(cached.manifest.get("hides", ())) if is_current else ()
        shown = [line for number, line in enumerate(own.lines) if number not in hidden]
        dates: dict[str, date] = {}
        for sheet in (own, cached):
            for source, day in sheet.manifest.get("sources", {}).items():
                dates[source] = max(date.fromisoformat(day), dates.get(source, date.min))
        return _Layers(cached.lines + shown, dates)
