"""What all the places together hold of a package, or of one of the catalog's builds."""

from collections.abc import Collection, Iterator
from functools import partial

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.catalog.bundled import find_extension
from gpuresolve.catalog.store import Catalog
from gpuresolve.finder.client import IndexClient
from gpuresolve.finder.listing import Listing, Offer, offer_for
from gpuresolve.finder.scope import SearchScope
from gpuresolve.index_config import join_url
from gpuresolve.model.candidate import Candidate, Source
from gpuresolve.model.files import IndexLocation, LocationKind
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.plan import Release
from gpuresolve.model.target import Platform, PythonEnvironment
from gpuresolve.model.versions import allows_python

EVERY_PACKAGE = ":all:"


class IndexSource:
    def __init__(
        self,
        fetcher: IndexClient,
        places: SearchScope,
        platform: Platform,
        catalog: Catalog,
        only_binary: Collection[str],
    ) -> None:
        self.fetcher = fetcher
        self.places = places
        self._listing = partial(fetcher.listing, platform=platform)
        self._catalog = catalog
        self._only_binary = only_binary

    def listings(self, name: str) -> list[tuple[IndexLocation, Listing]]:
        """Empty where no place knows the package."""
        found = [(place, self._listing(place, name)) for place in self._places_for(name)]
        extension = find_extension(name)
        if extension and extension.on_variant_index and all(each is None for _, each in found):
            root = IndexLocation(LocationKind.INDEX, self.fetcher.client.index_config.variant_index)
            found = [(root, self._listing(root, name))]
        return [(place, listing) for place, listing in found if listing is not None]

    def namesakes(self, name: str, offer: Offer) -> list[Listing]:
        """Return what the other places have under that name, however far down the order."""
        others = (place for place in self.places.searched if place.url != offer.place.url)
        return [listing for place in others if (listing := self._listing(place, name))]

    def has_release(self, requirement: Requirement, python: str) -> bool:
        """Whether a release meets it and admits the Python, with or without a wheel for that."""
        return any(
            allows_python(link.requires_python, python)
            for _, listing in self.listings(canonicalize_name(requirement.name))
            for version in requirement.specifier.filter(listing)
            for link in listing[version]
        )

    def unyanked(self, name: str) -> Iterator[Version]:
        for _, listing in self.listings(name):
            yield from (each for each, links in listing.items() if not links[0].yanked)

    def offers(self, name: str, runtime: PythonEnvironment) -> dict[Version, Offer]:
        """Newest first, except that a release to compile comes after those that are ready."""
        return self.fetcher.once((self, name, runtime), lambda: self._offers(name, runtime))

    def offer_of(self, subject: Release | Candidate, runtime: PythonEnvironment) -> Offer:
        if isinstance(subject, Release):
            return self.offers(subject.name, runtime)[subject.version]
        offer = self.find_build(subject, runtime)
        assert offer is not None
        return offer

    def find_build(self, build: Candidate, runtime: PythonEnvironment) -> Offer | None:
        version = build.full_version
        for place in self.places_of(build, runtime):
            listing = self._listing(place, canonicalize_name(build.name)) or {}
            offer = offer_for(place, version, listing.get(version, []), runtime)
            if offer and offer.is_built:
                return offer
        return None

    def places_of(self, build: Candidate, runtime: PythonEnvironment) -> list[IndexLocation]:
        """Only a local tag tells a wheel in a user's own folder from its namesakes."""
        pages = [
            place
            for place in self.places.searched
            if place.kind is LocationKind.PAGE and build.local
        ]
        match build.source:
            case Source.VARIANT_INDEX:
                root = self.fetcher.client.index_config.variant_index
                return [*pages, IndexLocation(LocationKind.INDEX, join_url(root, build.location))]
            case Source.FIND_LINKS:
                return [*pages, IndexLocation(LocationKind.PAGE, build.location)]
            case Source.URL:
                return [
                    IndexLocation(
                        LocationKind.URL,
                        file.url + (f"#sha256={file.sha256}" if file.sha256 else ""),
                    )
                    for file in self._catalog.list_files(build)
                    if file.url and runtime.python in (file.pythons or [runtime.python])
                ] or [self.places.main]
        return self._places_for(canonicalize_name(build.name)) or [self.places.main]

    def absence(self, requirement: Requirement, runtime: PythonEnvironment) -> Issue:
        assert runtime.python is not None
        name = canonicalize_name(requirement.name)
        listed = {v: links for _, listing in self.listings(name) for v, links in listing.items()}
        if not listed:
            return Issue(Code.NO_SUCH_BUILD, f"no index has a file of {name}")
        matching = list(requirement.specifier.filter(sorted(listed, reverse=True)))
        if not matching:
            span = " to ".join(map(str, sorted({min(listed), max(listed)})))
            hides = len(self._places_for(name)) < len(self.places.get_locations(name))
            where = " on the first index that has it" * hides
            return Issue(Code.NO_SUCH_BUILD, f"{name} has only {span}{where}")
        release, links = f"{name} {matching[0]}", listed[matching[0]]
        if all(link.yanked for link in links):
            return Issue(Code.NO_SUCH_BUILD, f"{release} was yanked; an exact pin still takes it")
        if not any(allows_python(link.requires_python, runtime.python) for link in links):
            needs = f"needs Python {links[0].requires_python}, not {runtime.python}"
            return Issue(Code.PYTHON_ABI, f"{release} {needs}")
        anywhere = offer_for(self.places.main, matching[0], links, runtime._replace(glibc=None))
        if runtime.glibc and anywhere and anywhere.is_built:
            return Issue(Code.GLIBC, f"{release} needs a newer glibc than {runtime.glibc}")
        where = f"Python {runtime.python} on {runtime.platform}"
        return Issue(Code.NO_SUCH_BUILD, f"{release} has no wheel for {where}")

    def _places_for(self, name: str) -> list[IndexLocation]:
        """Under uv's first-index rule, the tiers after the first that has it are not even asked."""
        places, tiers = self.places.get_locations(name), self.places.tiers
        if not self.places.first_index or name in self.places.explicit_sources:
            return list(places)
        having = (tiers[p] for p in places if p in tiers and self._listing(p, name) is not None)
        last = next(having, max(tiers.values(), default=0))
        return [place for place in places if self.places.get_tier(place) <= last]

    def _offers(self, name: str, runtime: PythonEnvironment) -> dict[Version, Offer]:
        found: dict[Version, Offer] = {}
        tier_of = self.places.get_tier
        may_build = name not in self._only_binary and EVERY_PACKAGE not in self._only_binary
        for place, listing in self.listings(name):
            for version, links in listing.items():
                offer = offer_for(place, version, links, runtime)
                if offer and (offer.is_built or may_build):
                    known = found.setdefault(version, offer)
                    is_peer = tier_of(place) <= tier_of(known.place)
                    if offer.is_built and not known.is_built and is_peer:
                        found[version] = offer
        ready = [each for each, offer in found.items() if offer.is_built and not each.is_prerelease]
        newest_ready = max(ready, default=None)

        def is_timely(offer: Offer) -> bool:
            """A project that has stopped making wheels at all is not held at its last one."""
            if newest_ready is None or offer.is_built:
                return True
            return offer.other_wheel is None and offer.version > newest_ready

        ordered = sorted(found.values(), key=lambda o: (is_timely(o), o.version), reverse=True)
        if not self.places.first_index:
            ordered.sort(key=lambda offer: tier_of(offer.place))
        return {offer.version: offer for offer in ordered}
