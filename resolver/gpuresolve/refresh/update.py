"""Run a refresh: list the sources, read the new wheels, apply the facts and write the catalog."""

from collections.abc import Collection, Iterator, Sequence
from datetime import date
from typing import NamedTuple

from gpuresolve.catalog.records import to_line
from gpuresolve.model.build import Build
from gpuresolve.net.client import Client
from gpuresolve.refresh.destination import Destination
from gpuresolve.refresh.documented import contradictions
from gpuresolve.refresh.intake import Intake
from gpuresolve.refresh.ledger import Ledger
from gpuresolve.refresh.settings import settings_of
from gpuresolve.refresh.sources import Listing, read_listings
from gpuresolve.refresh.workers import Failure, Progress, Workers


class Scope(NamedTuple):
    """What to refresh."""

    projects: Sequence[str]
    sources: Collection[str]
    as_of: date
    """The date to record for the sources that are read."""
    measure: bool = False
    """Whether to open known wheels too, if nothing has been read from them yet."""


class Change(NamedTuple):
    """What a refresh did to one project."""

    project: str
    total: int
    added: Sequence[Build]
    changed: int
    removed: int
    wheels_read: int
    contradictions: Sequence[str]
    asked: Collection[str]
    absent_from: Sequence[str]
    """The sources that answered, but have no such package."""


class Refresh:
    """Runs one refresh. Each project is written when done, so a later error cannot lose it."""

    def __init__(
        self, client: Client, destination: Destination, progress: Progress | None = None
    ) -> None:
        self._client = client
        self._destination = destination
        self._workers = Workers(progress)

    @property
    def failures(self) -> Sequence[Failure]:
        return self._workers.failures

    def run(self, scope: Scope, listings: Sequence[Listing] | None = None) -> Iterator[Change]:
        """Refresh each project from its sources, or from `listings`, and yield what changed."""
        for project in scope.projects:
            self._destination.check(project)
        with self._destination.locked():
            catalog = self._destination.catalog()
            builders = [Ledger(settings_of(project), catalog) for project in scope.projects]
            if listings is None:
                listings = self._fetch_listings(builders, scope)
            for builder in builders:
                own = [listing for listing in listings if listing.feed in builder.settings.feeds]
                yield self._refresh(builder, own, scope)

    def _fetch_listings(self, builders: Sequence[Ledger], scope: Scope) -> list[Listing]:
        configs = [config for builder in builders for config in builder.settings.feeds]
        selected = [config for config in configs if config.label in scope.sources]
        folders = set().union(*(builder.locations() for builder in builders))
        return read_listings(self._client, selected, folders, self._workers)

    def _refresh(self, builder: Ledger, listings: Sequence[Listing], scope: Scope) -> Change:
        settings, catalog = builder.settings, self._destination.catalog()
        ingester = Intake(builder, self._client, scope.measure)
        jobs = [job for listing in listings for job in ingester.take(listing)]
        opened = self._workers.run(f"reading {settings.project}", jobs)
        for wheel_set in opened:
            builder.record(*wheel_set)
        asked = {config.label for config in settings.feeds if config.label in scope.sources}
        answered = {source for source in asked if not self._workers.has_failed(source)}
        listed = answered & {listing.feed.label for listing in listings}
        # Offline, a source's pages come from the cache, which makes them no newer.
        fresh = {
            listing.feed.label
            for listing in listings
            if listing.is_recorded or not self._client.offline
        }
        for source in listed & fresh:
            builder.dates[source] = max(scope.as_of, builder.dates.get(source, date.min))
        records = builder.settled()
        before = {build.identity: to_line(build) for build in catalog.every_build(settings.project)}
        self._destination.write(settings.project, records)
        after = {build.identity: to_line(build) for build in records.builds}
        measured = [build for wheel_set in opened for build in wheel_set.builds]
        return Change(
            settings.project,
            total=len(after),
            added=[build for build in records.builds if build.identity not in before],
            changed=sum(before[key] != after[key] for key in before.keys() & after.keys()),
            removed=len(before.keys() - after.keys()),
            wheels_read=len(opened),
            contradictions=[
                message for build in measured for message in contradictions(build, settings.facts)
            ],
            asked=asked,
            absent_from=sorted(answered - listed),
        )
