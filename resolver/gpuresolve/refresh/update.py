"""Run a refresh, and write its results to the user's cache or to a whole catalog."""

from collections.abc import Collection, Iterator, Sequence
from datetime import date
from itertools import chain
from typing import NamedTuple

from gpuresolve.catalog.records import to_line
from gpuresolve.model.candidate import Candidate
from gpuresolve.net.client import HttpClient
from gpuresolve.refresh.builder import CatalogBuilder, ListingIngester
from gpuresolve.refresh.destination import CatalogDestination
from gpuresolve.refresh.facts import find_contradictions
from gpuresolve.refresh.settings import load_refresh_settings
from gpuresolve.refresh.sources import SourceListing, read_listings
from gpuresolve.refresh.workers import Progress, SourceFailure, WorkerPool


class RefreshScope(NamedTuple):
    projects: Sequence[str]
    sources: Collection[str]
    as_of: date
    """The date to record for the sources that are read."""
    measure: bool = False
    """Whether to open known wheels too, if nothing has been read from them yet."""


class RefreshResult(NamedTuple):
    """What a refresh did to one project."""

    project: str
    total: int
    added: Sequence[Candidate]
    changed: int
    removed: int
    wheels_read: int
    contradictions: Sequence[str]
    queried_sources: Collection[str]
    absent_from: Sequence[str]
    """The sources that answered, but have no such package."""


class CatalogUpdater:
    """Runs one refresh. Each project is written when done, so a later error cannot lose it."""

    def __init__(
        self, client: HttpClient, destination: CatalogDestination, progress: Progress | None = None
    ) -> None:
        self._client = client
        self._destination = destination
        self._workers = WorkerPool(progress)

    @property
    def failures(self) -> Sequence[SourceFailure]:
        return self._workers.failures

    def run(
        self, scope: RefreshScope, listings: Sequence[SourceListing] | None = None
    ) -> Iterator[RefreshResult]:
        """Refresh each project from its sources, or from `listings`, and yield what changed."""
        for project in scope.projects:
            self._destination.check(project)
        with self._destination.lock():
            catalog = self._destination.load_catalog()
            all_settings = map(load_refresh_settings, scope.projects)
            builders = [CatalogBuilder(settings, catalog) for settings in all_settings]
            if listings is None:
                listings = self._fetch_listings(builders, scope)
            for builder in builders:
                sources = builder.settings.sources
                own = [listing for listing in listings if listing.config in sources]
                yield self._refresh(builder, own, scope)

    def _fetch_listings(
        self, builders: Sequence[CatalogBuilder], scope: RefreshScope
    ) -> list[SourceListing]:
        configs = [config for builder in builders for config in builder.settings.sources]
        selected = [config for config in configs if config.label in scope.sources]
        folders = set().union(*(builder.get_locations() for builder in builders))
        return read_listings(self._client, selected, folders, self._workers)

    def _refresh(
        self, builder: CatalogBuilder, listings: Sequence[SourceListing], scope: RefreshScope
    ) -> RefreshResult:
        settings, catalog = builder.settings, self._destination.load_catalog()
        ingester = ListingIngester(builder, self._client, scope.measure)
        jobs = [job for listing in listings for job in ingester.ingest(listing)]
        opened = self._workers.run(f"reading {settings.project}", jobs)
        for wheel_set in opened:
            builder.record(*wheel_set)
        asked = {config.label for config in settings.sources if config.label in scope.sources}
        answered = {source for source in asked if not self._workers.has_failed(source)}
        listed = answered & {listing.config.label for listing in listings}
        # Offline, a source's pages come from the cache, which makes them no newer.
        recorded = {listing.config.label for listing in listings if listing.is_recorded}
        for source in listed & recorded if self._client.offline else listed:
            builder.dates[source] = max(scope.as_of, builder.dates.get(source, date.min))
        records = builder.finish()
        known = catalog.list_all_builds(settings.project)
        before = {build.identity: to_line(build) for build in known}
        self._destination.write(settings.project, records)
        after = {build.identity: to_line(build) for build in records.builds}
        measured = [build for wheel_set in opened for build in wheel_set.builds]
        contradictions = (find_contradictions(build, settings.facts) for build in measured)
        return RefreshResult(
            settings.project,
            total=len(after),
            added=[build for build in records.builds if build.identity not in before],
            changed=sum(before[key] != after[key] for key in before.keys() & after.keys()),
            removed=len(before.keys() - after.keys()),
            wheels_read=len(opened),
            contradictions=list(chain.from_iterable(contradictions)),
            queried_sources=asked,
            absent_from=sorted(answered - listed),
        )
