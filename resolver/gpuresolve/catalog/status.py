"""How old and how complete the catalog is, source by source."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date
from typing import NamedTuple

from packaging.version import Version

from gpuresolve.catalog.facts import get_grade
from gpuresolve.catalog.store import Catalog
from gpuresolve.model.candidate import CPU, Candidate, Evidence, Grade, Source
from gpuresolve.model.target import Platform

UNKNOWN = "unknown"


class Coverage(NamedTuple):
    project: str
    source: str
    read_on: date | None
    """None for builds that only the documented tables give."""
    builds: int
    oldest: Version
    newest: Version
    archs: Counter[str]
    """How many of its CUDA builds have their architectures known by each grade, or `unknown`."""

    @property
    def age_days(self) -> int | None:
        return max((date.today() - self.read_on).days, 0) if self.read_on else None


def format_source(source: Source, location: str) -> str:
    """Return a source's name in options and reports: `pypi`, `torch-index` or a channel's."""
    return {Source.CONDA: location, Source.VARIANT_INDEX: "torch-index"}.get(source, str(source))


def coverage(catalog: Catalog, projects: Iterable[str]) -> Iterator[Coverage]:
    for project in projects:
        by_source: dict[str, list[Candidate]] = {}
        for build in catalog.list_all_builds(project):
            by_source.setdefault(format_source(build.source, build.location), []).append(build)
        dates = catalog.get_source_dates(project)
        for source, builds in sorted(by_source.items()):
            versions = [build.version for build in builds]
            archs = Counter(str(get_grade(b, "archs") or UNKNOWN) for b in builds if b.cuda)
            yield Coverage(
                project, source, dates.get(source), len(builds), min(versions), max(versions), archs
            )


def _find_listing_end(catalog: Catalog, project: str) -> Version | None:
    """Return the newest release that PyTorch's index had when it was read whole.

    Every release has a CPU build there, so the newest that was seen dates the listing. Of later
    releases the catalog may lack builds. None for a project that is not on that index.
    """
    seen = Evidence(Grade.DOCUMENTED, format_source(Source.VARIANT_INDEX, CPU))
    for version in catalog.list_releases(project, Platform.LINUX_64):
        builds = catalog.list_builds(project, Platform.LINUX_64, version)
        if any(b.variant == CPU and b.evidence.get("listing") == seen for b in builds):
            return version
    return None


def describe_gap(catalog: Catalog, project: str, version: Version) -> str | None:
    """Return a clause that says the catalog may lack builds of this release, where it may."""
    end = _find_listing_end(catalog, project)
    if end is None or version <= end:
        return None
    return (
        f"builds of {project} after {end} are not known in full, and `gpuresolve index update` "
        "looks for more"
    )
