"""Fetch each source's listing. A source that fails does not affect the others."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from gpuresolve.catalog.variants import is_variant
from gpuresolve.errors import ExternalError
from gpuresolve.model.build import Source
from gpuresolve.model.target import Platform
from gpuresolve.net.channels import read_channel
from gpuresolve.net.client import Client
from gpuresolve.net.faults import StatusError
from gpuresolve.net.folders import is_local
from gpuresolve.net.links import Link
from gpuresolve.net.listings import folders, page_files, project_files, variant_files
from gpuresolve.net.settings import channel_url
from gpuresolve.refresh.conda_sets import Package
from gpuresolve.refresh.settings import Feed
from gpuresolve.refresh.workers import Job, Workers


class Listing(NamedTuple):
    """The files that one source has of one package."""

    feed: Feed
    links: Sequence[Link] = ()
    packages: Sequence[Package] = ()
    is_recorded: bool = False
    """Whether this is a saved page, whose remote links are not fetched."""


def read_listings(
    client: Client, configs: Sequence[Feed], known_folders: set[str], workers: Workers
) -> list[Listing]:
    """Return a listing for each source that has its package."""
    pages = workers.run("listing", list(_make_tasks(client, configs, known_folders, workers)))
    by_feed: dict[Feed, list[Listing]] = {}
    for page in chain.from_iterable(pages):
        by_feed.setdefault(page.feed, []).append(page)
    return [
        parts[0]._replace(
            links=[link for part in parts for link in part.links],
            packages=[package for part in parts for package in part.packages],
        )
        for parts in by_feed.values()
    ]


def _make_tasks(
    client: Client, configs: Sequence[Feed], known_folders: set[str], workers: Workers
) -> Iterator[Job[list[Listing]]]:
    channels: dict[str, list[Feed]] = {}
    variant_configs = []
    for config in configs:
        if config.source is Source.CONDA:
            channels.setdefault(config.location, []).append(config)
        elif config.source is Source.VARIANT_INDEX:
            variant_configs.append(config)
        elif config.source is Source.PYPI:
            index = client.indexes[0]
            yield _make_task(config, index, partial(project_files, client, index, config.package))
        else:
            yield _make_task(config, config.location, partial(page_files, client, config.location))
    for channel, channel_configs in channels.items():
        yield Job(channel, partial(_read_channel_listings, client, channel, channel_configs))
    if variant_configs:
        yield from _make_variant_tasks(client, variant_configs, known_folders, workers)


def _make_variant_tasks(
    client: Client, configs: Sequence[Feed], known_folders: set[str], workers: Workers
) -> Iterator[Job[list[Listing]]]:
    root = client.addresses.variant_index
    # If the root cannot be reached, neither can the dozens of pages below it.
    task = Job(configs[0].label, partial(_list_root_folders, client))
    for listed in workers.run("listing", [task]):
        for folder in ("", *sorted(filter(is_variant, {*listed, *known_folders}))):
            for config in configs:
                yield _make_task(
                    config, root, partial(variant_files, client, folder, config.package)
                )


def _list_root_folders(client: Client) -> list[str]:
    try:
        return folders(client, client.addresses.variant_index)
    except StatusError as error:
        if error.status in (403, 404):
            return []
        raise


def _make_task(config: Feed, url: str, read: Callable[[], list[Link] | None]) -> Job[list[Listing]]:
    def read_listing() -> list[Listing]:
        links = read()
        return [] if links is None else [Listing(config, links, is_recorded=is_local(url))]

    return Job(config.label, read_listing)


def _read_channel_listings(client: Client, channel: str, configs: Sequence[Feed]) -> list[Listing]:
    """Read a channel's subdirs one at a time: one of conda-forge's takes hundreds of megabytes."""
    listings = []
    failure: ExternalError | None = ExternalError("it has no repodata", hint="check its address")
    is_recorded = is_local(channel_url(client.addresses, channel))
    for platform in Platform:
        matching = [config for config in configs if platform in config.platforms]
        try:
            repodata = read_channel(client, channel, platform) if matching else None
        except StatusError as error:
            # A bucket answers 403 for a subdir that it lacks. 403 for every subdir is an error.
            if error.status != 403:
                raise
            repodata, failure = None, failure and error
        if repodata is None:
            continue
        failure = None
        for config in matching:
            if records := repodata.records(config.package):
                packages = [Package.of(record, platform) for record in records]
                listings.append(Listing(config, packages=packages, is_recorded=is_recorded))
    if failure:
        raise failure
    return listings
