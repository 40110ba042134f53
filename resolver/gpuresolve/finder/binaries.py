"""Learn the GPU code of packages from an index: from the catalog, or else from their wheels."""

from collections import Counter
from collections.abc import Iterable
from functools import partial

from packaging.version import Version

from gpuresolve.binaries.budgets import IN_A_SOLVE
from gpuresolve.binaries.remembered import sample_link
from gpuresolve.catalog.packages import get_platform_tag
from gpuresolve.catalog.store import Catalog
from gpuresolve.errors import GpuResolveError
from gpuresolve.finder.client import IndexClient
from gpuresolve.finder.listing import get_file_glibc
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.files import Link, LocationKind
from gpuresolve.model.measurement import Measurement

MAX_READINGS = 24
"""Of one package's wheels with GPU code, in one run. Each may cost tens of megabytes."""

_COST_OF_A_FULL_BUDGET = 4
_WheelKey = tuple[str, Version, str, str]


class BinaryReader:
    """A release's wheels that differ only by Python are taken to hold the same GPU code."""

    def __init__(self, client: IndexClient, catalog: Catalog) -> None:
        self._client, self._catalog = client, catalog
        self._read: dict[_WheelKey, Measurement] = {}
        self._names = set(catalog.list_measured_packages())
        """Those of which anything is known. A search asks about thousands of other releases."""
        self._costly: Counter[str] = Counter()

    def get(self, package: Candidate) -> Measurement | None:
        """Return what is known without a request. None where it is yet to be read, or never is."""
        if package.name not in self._names or not package.is_wheel:
            return None
        link, place = _select_wheel(package), package.found_at
        if link.sha256 or (place and place.kind is LocationKind.MAIN_INDEX):
            for wheels in self._catalog.list_measured_wheels(package.name, package.version):
                if wheels.includes(link):
                    return wheels.measurement
        found = self._read.get(_identify(package))
        if found is None and self._costly[package.name] >= MAX_READINGS:
            why = "this run has read as many of its releases as it may"
            return Measurement.unknown(package.name, package.version, why)
        return found

    def is_unread(self, package: Candidate) -> bool:
        """Return whether its wheel may hold GPU code, and has not been looked at."""
        if not package.is_wheel or self.get(package):
            return False
        is_pure = get_platform_tag(_select_wheel(package).filename) == "any"
        # A few projects ship their libraries in a wheel that claims to suit any platform.
        may_have_code = not is_pure or package.name in self._catalog.list_measured_packages()
        return may_have_code and self._catalog.get_facts(package.name, package.version).is_read

    def read(self, packages: Iterable[Candidate]) -> list[Measurement]:
        """Read those that are unread, all at once, and return what they hold."""
        unread = list(filter(self.is_unread, packages))
        jobs = [
            partial(self._client.fetch_once, (self, _identify(p)), partial(self._sample, p))
            for p in unread
        ]
        for job in jobs[1:]:
            self._client.prefetch(job)
        found = [job() for job in jobs]
        self._read.update(zip(map(_identify, unread), found, strict=True))
        for measured in found:
            self._names.add(measured.name)
            if measured.libraries:
                self._costly[measured.name] += _COST_OF_A_FULL_BUDGET if measured.is_unknown else 1
        return found

    def _sample(self, package: Candidate) -> Measurement:
        try:
            link = _select_wheel(package)
            return sample_link(self._client.http, link, package.name, package.version, IN_A_SOLVE)
        except GpuResolveError as error:
            return Measurement.unknown(package.name, package.version, str(error))


def _select_wheel(package: Candidate) -> Link:
    """Return the wheel that a current system takes. One for an older glibc may be CPU-only."""
    return max(package.files, key=lambda link: get_file_glibc(link) or Version("0"))


def _identify(package: Candidate) -> _WheelKey:
    """Return what the wheels with the same code share. A source has namesakes on several pages."""
    page = package.found_at.url if package.found_at and package.wheel_source else ""
    return package.name, package.version, get_platform_tag(_select_wheel(package).filename), page
