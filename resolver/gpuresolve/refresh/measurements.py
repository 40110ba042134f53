"""Measure the new wheels of the GPU packages that the catalog lists above the frameworks."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from gpuresolve.binaries.budgets import FOR_THE_CATALOG
from gpuresolve.binaries.remembered import sample_link
from gpuresolve.catalog.packages import MeasuredWheels, get_platform_tag
from gpuresolve.catalog.store import Catalog
from gpuresolve.catalog.tags import get_platforms
from gpuresolve.model.candidate import Source
from gpuresolve.model.files import Link
from gpuresolve.model.target import Platform
from gpuresolve.net.client import HttpClient
from gpuresolve.net.links import is_local
from gpuresolve.net.simple_api import fetch_project_links
from gpuresolve.refresh.listings import SourceTask, WorkerPool


def measure_new_wheels(
    client: HttpClient,
    name: str,
    known: Iterable[MeasuredWheels],
    catalog: Catalog,
    workers: WorkerPool,
) -> list[MeasuredWheels] | None:
    """Return what the main index has beyond the known wheels, or None if it lists nothing."""
    index = client.indexes[0]
    listing = SourceTask(Source.PYPI, partial(fetch_project_links, client, index, name))
    if not (links := next(iter(workers.run("listing", [listing])), None)):
        return None

    def measure(version: Version, group: Sequence[Link]) -> MeasuredWheels:
        link = max(group, key=lambda link: link.filename)
        return MeasuredWheels.of(group, sample_link(client, link, name, version, FOR_THE_CATALOG))

    have = {(wheels.measurement.version, wheels.tag) for wheels in known}
    # A saved page's remote links are not fetched.
    reachable = (link for link in links if is_local(link.url) or not is_local(index))
    tasks = [
        SourceTask(Source.PYPI, partial(measure, version, group))
        for (version, tag), group in _group_wheels(reachable).items()
        if (version, tag) not in have and catalog.get_facts(name, version).is_read
    ]
    return workers.run(f"reading {name}", tasks)


def _group_wheels(links: Iterable[Link]) -> dict[tuple[Version, str], list[Link]]:
    groups: dict[tuple[Version, str], list[Link]] = {}
    for link in links:
        with suppress(InvalidWheelFilename):
            _, version, _, tags = parse_wheel_filename(link.filename)
            if Platform.LINUX_64 in get_platforms(tags) and not version.is_prerelease:
                groups.setdefault((version, get_platform_tag(link.filename)), []).append(link)
    return groups
