"""List the wheels that a package's makers, or a third party, keep outside the indexes."""

from collections.abc import Collection, Sequence

from packaging.version import Version

from gpuresolve.catalog.extensions import parse_tags
from gpuresolve.catalog.sources import WheelPage, WheelPages, WheelSource
from gpuresolve.catalog.tags import get_platforms, get_pythons, parse_wheel_tags
from gpuresolve.finder.listing import Listing, get_file_glibc
from gpuresolve.finder.source import IndexSource
from gpuresolve.index_config import join_url
from gpuresolve.model.candidate import NEUTRAL, Candidate, Source
from gpuresolve.model.files import IndexLocation, Link, LocationKind
from gpuresolve.model.gpu import BuiltAgainst
from gpuresolve.model.versions import parse_version
from gpuresolve.net.errors import FetchError, StatusError
from gpuresolve.net.simple_api import check_index_exists
from gpuresolve.vendors import get_backend, parse_variant


class PrebuiltFinder:
    """Makes a candidate only of a file that a page lists, whichever Python it is for.

    A source that fails costs its wheels, and not the plan: many networks reach only a mirror.
    """

    def __init__(self, indexes: IndexSource) -> None:
        self._indexes, self._client, self._catalog = indexes, indexes.client, indexes.catalog
        self.hashed: Collection[str] = ()
        """The packages whose files the user's own hashes name."""
        self.failures: dict[str, FetchError] = {}
        """By source, the first."""

    def list_rows(self, name: str) -> Sequence[WheelPages]:
        """Return where to look. Nowhere, if the user's own files say where the package is."""
        rows, scope = self._catalog.wheel_pages.get(name, ()), self._indexes.scope
        if not rows or self._indexes.only_pypi or scope.main not in scope.get_locations(name):
            return ()
        is_own = any(place != scope.main for place, _ in self._indexes.get_listings(name))
        return () if is_own or name in scope.explicit_sources or name in self.hashed else rows

    def find_row(self, wheel: Candidate) -> WheelPages | None:
        """Return the row by which a wheel was found."""
        rows = self._catalog.wheel_pages[wheel.name] if wheel.wheel_source else ()
        return next((row for row in rows if row.source.name == wheel.wheel_source), None)

    def _get_url(self, source: WheelSource) -> str:
        return self._client.http.index_config.find_source_url(source.name) or source.url

    def _prefetch(self, name: str, row: WheelPages, pages: Sequence[WheelPage]) -> None:
        for page in pages:
            self._client.prefetch(self._get_wheels, name, row, page)

    def list_wheels(
        self, name: str, row: WheelPages, pages: Sequence[WheelPage]
    ) -> list[Candidate]:
        """Return a package's wheels for the platform on these pages."""
        self._prefetch(name, row, pages[1:])
        return [wheel for page in pages for wheel in self._get_wheels(name, row, page)]

    def list_release(
        self, name: str, row: WheelPages, release: Version, ahead: Sequence[Version]
    ) -> list[Candidate]:
        """Return the wheels of a release that has its own page; start to fetch those `ahead`."""
        for later in filter(row.includes, ahead):
            self._prefetch(name, row, row.list_pages(name, (), later))
        found = self.list_wheels(name, row, row.list_pages(name, (), release))
        return [wheel for wheel in found if wheel.release == release]

    def _get_wheels(self, name: str, row: WheelPages, page: WheelPage) -> list[Candidate]:
        key = (self, name, row.source.name, page)
        return self._client.fetch_once(key, lambda: self._fetch_wheels(name, row, page))

    def _fetch_wheels(self, name: str, row: WheelPages, page: WheelPage) -> list[Candidate]:
        address, mark, query = join_url(self._get_url(row.source), *page.path.split("/")).partition(
            "?"
        )
        url = address.removesuffix("" if page.path.endswith("/") else "/") + mark + query
        if not (listing := self._fetch_listing(name, row.source, url)):
            return []
        place = IndexLocation(LocationKind.WHEEL_SOURCE, url)
        return [
            self._make_candidate(name, version, link, row, page, place)
            for version in filter(row.includes, listing.versions)
            for link in listing.get_links(version)
            if link.is_wheel and not link.yanked
            if self._indexes.platform in get_platforms(parse_wheel_tags(link.filename))
            if get_pythons(parse_wheel_tags(link.filename), link.requires_python)
        ]

    def _fetch_listing(self, name: str, source: WheelSource, url: str) -> Listing | None:
        if source.name in self.failures and not self._client.http.offline:
            return None
        try:
            config = self._client.http.index_config
            check_index_exists(config.source_urls.get(source.name) or config.source_alias or "")
            page = IndexLocation(LocationKind.PAGE, url)
            return self._client.get_listing(page, name, self._indexes.platform)
        except FetchError as error:
            is_missing = isinstance(error, StatusError) and (
                error.is_missing or error.status == source.missing_status
            )
            if not is_missing:
                self.failures.setdefault(source.name, error)
            return None

    def _make_candidate(
        self,
        name: str,
        version: Version,
        link: Link,
        row: WheelPages,
        page: WheelPage,
        place: IndexLocation,
    ) -> Candidate:
        tagged = version if version.local or not page.tag else parse_version(f"0+{page.tag}")
        code, built = parse_variant(tagged.local or ""), None
        if row.built_against:
            built = parse_tags(row.built_against, tagged) or BuiltAgainst(row.built_against)
        if code:
            code = get_backend(code.vendor).add_documented(code, version, row.kernels, row.needs)
            extension = self._catalog.find_extension(name)
            floor = extension and extension.make_gpu_code(version)
            code = code._replace(
                kernels=code.kernels._replace(oldest=floor and floor.kernels.oldest)
            )
        return Candidate(
            project=name,
            name=name,
            version=version,
            variant=NEUTRAL if version.local or not page.tag else page.tag.rpartition(".")[2],
            platform=self._indexes.platform,
            source=Source.INDEX,
            location=row.source.name,
            pythons=get_pythons(parse_wheel_tags(link.filename), link.requires_python),
            glibc=get_file_glibc(link),
            gpu=(code,) if code else None,
            built_against=built,
            evidence={"archs": row.evidence} if code and code.kernels.native is not None else {},
            found_at=place,
            files=(link,),
        )
