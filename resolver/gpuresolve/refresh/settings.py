"""Load each project's refresh settings from `indexes/refresh/<project>.toml`."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from gpuresolve.catalog.paths import bundled_folder, curated
from gpuresolve.catalog.status import source_label
from gpuresolve.model.build import Source
from gpuresolve.model.target import Platform

Row = Mapping[str, Any]


class Feed(NamedTuple):
    """Where one package is published, and which of its releases the catalog takes from there."""

    source: Source
    package: str
    location: str = ""
    releases: SpecifierSet = SpecifierSet()
    platforms: tuple[Platform, ...] = tuple(Platform)
    neutral: SpecifierSet | None = None
    """The releases that have no CUDA code in any variant."""
    without: tuple[tuple[Platform, SpecifierSet], ...] = ()
    """Releases that are left out on one platform."""

    @property
    def label(self) -> str:
        return source_label(self.source, self.location)

    def takes(self, version: Version, platform: Platform) -> bool:
        """Return whether the catalog takes this release and platform from the source."""
        if any(platform is excluded and version in releases for excluded, releases in self.without):
            return False
        return not version.is_prerelease and version in self.releases and platform in self.platforms

    def is_neutral(self, version: Version) -> bool:
        return self.neutral is not None and version in self.neutral


class Settings(NamedTuple):
    project: str
    feeds: Sequence[Feed] = ()
    adapter: str | None = None
    any_python: bool = False
    """Whether its builds work with every Python, and so list none."""
    infer: tuple[str, ...] = ()
    """The facts that are inferred from other builds where unknown."""
    facts: Sequence[Row] = ()
    builds: Sequence[Row] = ()
    """Builds that no readable source lists."""


def shared_setting(name: str) -> list[str]:
    """Return a list from `refresh.toml`, which all projects share."""
    return list(curated("refresh")[name])


def refreshable_projects() -> list[str]:
    return sorted(path.stem for path in (bundled_folder() / "refresh").glob("*.toml"))


@cache
def settings_of(project: str) -> Settings:
    """Load a project's settings. Curated rows come after imported ones, so they take precedence."""
    table = curated(f"refresh/{project}")
    rows = [
        json.loads(line)
        for path in sorted((bundled_folder() / "documented" / project).glob("*.jsonl"))
        for line in path.read_text(encoding="utf-8").splitlines()
    ]
    return Settings(
        project,
        [_parse_source(project, table, entry) for entry in table.get("sources", ())],
        table.get("adapter"),
        table.get("any_python", False),
        tuple(table.get("infer", ())),
        [*(row for row in rows if "version" not in row), *table.get("facts", ())],
        [*(row for row in rows if "version" in row), *table.get("builds", ())],
    )


def _parse_source(project: str, table: Row, entry: Row) -> Feed:
    return Feed(
        Source(entry["source"]),
        entry.get("package", project),
        entry.get("location", ""),
        SpecifierSet(entry.get("releases", table.get("releases", ""))),
        tuple(map(Platform, entry.get("platforms", Platform))),
        SpecifierSet(table["neutral"]) if "neutral" in table else None,
        tuple(
            (Platform(key), SpecifierSet(text)) for key, text in entry.get("without", {}).items()
        ),
    )
