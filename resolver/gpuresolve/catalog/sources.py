"""The sources of prebuilt wheels outside PyPI, and the pages on which each lists a package's."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from packaging.version import Version

from gpuresolve.index_config import IndexConfig, join_url
from gpuresolve.model.candidate import Candidate, Evidence, Grade, Source
from gpuresolve.model.recipe import KernelRows
from gpuresolve.model.versions import allows_version, to_minor

if TYPE_CHECKING:
    from gpuresolve.catalog.store import Catalog


class WheelSource(NamedTuple):
    name: str
    url: str
    """Its own address, which a setting may replace."""
    is_third_party: bool = False
    is_linux_only: bool = False
    missing_status: int = 404
    """What it answers for a page that it lacks."""


class WheelPage(NamedTuple):
    """One page, with what its place says of the wheels whose own names say nothing."""

    path: str
    tag: str
    """In the form of a local version: `torch2.4.cu121`."""


class WheelPages(NamedTuple):
    """A row of `pages` in `sources.toml`."""

    source: WheelSource
    path: str
    evidence: Evidence
    versions: str = ""
    built_against: str | None = None
    variants: Sequence[str] = ()
    further_tags: Mapping[str, Sequence[str]] = MappingProxyType({})
    kernels: KernelRows = ()
    needs: Sequence[str] = ()
    broken: Sequence[str] = ()
    is_like_published: bool = False

    @property
    def is_by_release(self) -> bool:
        """Whether each release has a page of its own."""
        return "{release}" in self.path

    def includes(self, version: Version) -> bool:
        """Return whether a wheel's version is in the row's range, and not known to fail."""
        is_in_range = allows_version(self.versions, version)
        return is_in_range and not self.is_broken(version)

    def is_broken(self, version: Version) -> bool:
        return any(fnmatchcase(str(version), glob) for glob in self.broken)

    def list_pages(
        self, name: str, builds: Sequence[Candidate], release: Version | None = None
    ) -> list[WheelPage]:
        """Return the pages for a release, if it has its own, and for the framework's builds."""
        keys = [("", variant) for variant in self.variants] or [("", "")]
        if "{variant}" in self.path and not self.variants:
            keys = [(str(to_minor(build.version)), build.variant) for build in builds]
        has_minor = "{framework_minor}" in self.path
        pages = (
            WheelPage(
                self.path.format(name=name, release=tag, variant=variant, framework_minor=minor),
                f"{self.built_against}{minor}." * has_minor + variant,
            )
            for tag in (str(release), *self.further_tags.get(str(release), ()))
            for minor, variant in keys
        )
        return list(dict.fromkeys(pages))


def parse_sources(table: Mapping[str, Any]) -> dict[str, WheelSource]:
    return {name: WheelSource(name, **row) for name, row in table["sources"].items()}


def parse_pages(table: Mapping[str, Any]) -> dict[str, list[WheelPages]]:
    """Return the rows by package."""
    sources, by_name = parse_sources(table), dict[str, list[WheelPages]]()
    for row in table["pages"]:
        fields = {key: row[key] for key in row.keys() & WheelPages._field_defaults}
        evidence = Evidence(Grade(row["grade"]), row["source"])
        for name in row["names"]:
            pages = WheelPages(sources[row["source_name"]], row["path"], evidence, **fields)
            by_name.setdefault(name, []).append(pages)
    return by_name


def locate_index(build: Candidate, config: IndexConfig, catalog: "Catalog") -> str:
    """Return the index that has a build, with any credentials: a folder of PyTorch's, or AMD's."""
    if build.source is not Source.VENDOR_INDEX:
        return join_url(config.variant_index, build.location)
    own = catalog.wheel_sources[build.location].url
    return join_url(config.find_source_url(build.location) or own)
