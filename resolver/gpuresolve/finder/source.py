"""What all the indexes and pages together hold of a package, or of one of the catalog's builds."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from itertools import chain
from operator import itemgetter

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.catalog.extensions import parse_tags
from gpuresolve.catalog.sources import locate_index
from gpuresolve.catalog.store import Catalog
from gpuresolve.errors import InputError
from gpuresolve.finder.candidates import CandidateList
from gpuresolve.finder.client import IndexClient
from gpuresolve.finder.dates import find_nearest_time
from gpuresolve.finder.listing import (
    AmendedListing,
    EarlierListing,
    Listing,
    list_wheel_pythons,
    select_files,
)
from gpuresolve.finder.scope import SearchScope
from gpuresolve.index_config import join_url
from gpuresolve.model.candidate import Candidate, Source
from gpuresolve.model.cutoff import Cutoff
from gpuresolve.model.files import IndexLocation, Link, LocationKind
from gpuresolve.model.gpu import BuiltAgainst, GpuCode
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.target import Platform, PythonEnvironment
from gpuresolve.model.version_index import VersionIndex
from gpuresolve.model.versions import allows_python
from gpuresolve.redaction import redact_url
from gpuresolve.vendors import get_backend, parse_variant

_EVERY_PACKAGE = ":all:"


class IndexSource:
    """With `allows_late`, the files from after the `cutoff` are listed too."""

    def __init__(
        self,
        client: IndexClient,
        scope: SearchScope,
        platform: Platform,
        catalog: Catalog,
        only_binary: Collection[str] = (),
        *,
        only_pypi: bool = False,
        cutoff: Cutoff | None = None,
        allows_late: bool = False,
    ) -> None:
        self.cutoff, self._allows_late = cutoff, allows_late
        self.home: IndexLocation | None = None
        """The index of the plan's builds, once they are chosen."""
        self.is_at_home: Callable[[str], bool] = lambda _: False
        """Whether a package comes from there."""
        self.platform, self.only_pypi = platform, only_pypi
        self.client, self.scope, self.catalog = client, scope, catalog
        self.variant_index = client.http.index_config.variant_index
        self._get_listing = partial(client.get_listing, platform=platform)
        self._only_binary = only_binary
        self.get_upload_time = cache(self._find_upload_time)
        self.find_archive = cache(self._find_archive)
        self._versions: dict[str, VersionIndex] = {}
        self._candidates: dict[tuple[str, PythonEnvironment], CandidateList] = {}

    def get_listings(self, name: str) -> list[tuple[IndexLocation, Listing]]:
        """Return what each location lists. It is empty where none knows the package."""
        return self.client.fetch_once((self, name), lambda: self._fetch_amended(name))

    def is_late(self, name: str, version: Version) -> bool:
        """Return whether a release came out after the cutoff. One without a time did not."""
        moment = self.cutoff and self.cutoff.moment
        uploaded = moment and self.get_upload_time(name, version)
        return bool(moment and uploaded and uploaded >= moment)

    def get_versions(self, name: str) -> VersionIndex:
        """Return every version that is listed, whether or not it has a file for the target."""
        if name not in self._versions:
            listed = (listing.versions for _, listing in self.get_listings(name))
            self._versions[name] = VersionIndex(chain.from_iterable(listed))
        return self._versions[name]

    def iter_releases(
        self, name: str, *specifiers: SpecifierSet, without: int = 0
    ) -> Iterator[tuple[Version, list[Link]]]:
        """Yield the matches, newest first, each with its files at the last location that has it.

        `without` is a mask of versions to pass over.
        """
        versions, listings = self.get_versions(name), self.get_listings(name)[::-1]
        for version in versions.iter_newest_first(versions.match(*specifiers) & ~without):
            if links := next(filter(None, (page.get_links(version) for _, page in listings)), None):
                yield version, links

    def find_namesakes(self, package: Candidate) -> list[Listing]:
        """Return what the other locations have under its name, however far down the order."""
        own = package.found_at and package.found_at.url
        others = (location for location in self.scope.searched if location.url != own)
        return [
            listing
            for location in others
            if (listing := self._get_listing(location, package.name)) and listing.versions
        ]

    def get_candidates(self, name: str, environment: PythonEnvironment) -> CandidateList:
        if (found := self._candidates.get((name, environment))) is None:
            listings = [(self.scope.get_tier(at), at, page) for at, page in self.get_listings(name)]
            found = CandidateList(
                self.get_versions(name),
                listings,
                partial(self._make_candidate, name, environment),
                may_build=not {name, _EVERY_PACKAGE}.intersection(self._only_binary),
                by_tier=not self.scope.first_index,
            )
        return self._candidates.setdefault((name, environment), found)

    def find_build(self, build: Candidate, environment: PythonEnvironment) -> Candidate | None:
        """Return one of the catalog's builds with its wheels, if a location lists any."""
        for location in self.list_build_locations(build, environment):
            listing = self._get_listing(location, canonicalize_name(build.name))
            files = listing and select_files(listing.get_links(build.full_version), environment)[0]
            if files and files[0].is_wheel:
                return replace(build, found_at=location, files=files)
        return None

    def find_variant_wheel(
        self, package: Candidate, variant: str, environment: PythonEnvironment
    ) -> Candidate | None:
        location = IndexLocation(LocationKind.INDEX, join_url(self.variant_index, variant))
        listing = None if self.only_pypi else self._get_listing(location, package.name)
        for version, links in listing.iter_same_release(package.version) if listing else ():
            found = self._make_candidate(package.name, environment, version, location, links)
            if found and found.is_wheel:
                return found
        return None

    def _find_archive(self, wheel: Candidate, environment: PythonEnvironment) -> Candidate | None:
        if {wheel.name, _EVERY_PACKAGE}.intersection(self._only_binary):
            return None
        for location, listing in self.get_listings(wheel.name):
            links = [link for link in listing.get_links(wheel.version) if not link.is_wheel]
            if location == wheel.found_at and (
                found := self._make_candidate(
                    wheel.name, environment, wheel.version, location, links
                )
            ):
                return replace(found, replaces_wheel=True)
        return None

    def list_build_locations(
        self, build: Candidate, environment: PythonEnvironment
    ) -> list[IndexLocation]:
        """Return where a build may be. In a user's own folder, only a local tag identifies it."""
        pages = [p for p in self.scope.searched if p.kind is LocationKind.PAGE and build.local]
        match Source.PYPI if self.only_pypi else build.source:
            case Source.VARIANT_INDEX | Source.VENDOR_INDEX:
                return [*pages, self.locate_index(build)]
            case Source.FIND_LINKS:
                return [*pages, IndexLocation(LocationKind.PAGE, build.location)]
            case Source.URL:
                return [
                    IndexLocation(LocationKind.URL, f.url + f"#sha256={f.sha256}" * bool(f.sha256))
                    for f in self.catalog.list_files(build)
                    if f.url and environment.python in (f.pythons or [environment.python])
                ] or [self.scope.main]
        return self._list_locations(canonicalize_name(build.name)) or [self.scope.main]

    def locate_index(self, build: Candidate) -> IndexLocation:
        """Return the folder of PyTorch's index, or the vendor's index, that has a build."""
        url = locate_index(build, self.client.http.index_config, self.catalog)
        return IndexLocation(LocationKind.INDEX, url)

    def explain_absence(self, requirement: Requirement, environment: PythonEnvironment) -> Issue:
        name, python = canonicalize_name(requirement.name), str(environment.python)
        if late := self._explain_lateness(name, requirement):
            return late
        if not any(self.iter_releases(name)):
            return Issue(Code.NO_SUCH_BUILD, f"no index has a file of {name}")
        matching = self.iter_releases(name, requirement.specifier)
        if not (newest := next(requirement.specifier.filter(matching, key=itemgetter(0)), None)):
            listed = [v for _, listing in self.get_listings(name) for v in listing.versions]
            span = " to ".join(map(str, sorted({min(listed), max(listed)})))
            hides = len(self._list_locations(name)) < len(self.scope.get_locations(name))
            where = " on the first index that has it" * hides
            return Issue(Code.NO_SUCH_BUILD, f"{name} has only {span}{where}")
        release, links = f"{name} {newest[0]}", newest[1]
        if all(link.yanked for link in links):
            return Issue(Code.NO_SUCH_BUILD, f"{release} was yanked; an exact pin still takes it")
        for known in self.catalog.breaks.list_for_python(name):
            if known.applies_to(newest[0]) and not allows_python(
                str(known.bound.specifier), python
            ):
                return Issue(Code.PYTHON_ABI, f"{release} fails on Python {python}: {known.reason}")
        if not any(allows_python(link.requires_python, python) for link in links):
            return Issue(
                Code.PYTHON_ABI, f"{release} needs Python {links[0].requires_python}, not {python}"
            )
        pythons = list_wheel_pythons(links, environment.platform)
        if environment.glibc and python in pythons:
            return Issue(Code.GLIBC, f"{release} needs a newer glibc than {environment.glibc}")
        where = f"Python {python} on " * bool(pythons) + environment.platform
        return Issue(Code.NO_SUCH_BUILD, f"{release} has no wheel for {where}")

    def _explain_lateness(self, name: str, requirement: Requirement) -> Issue | None:
        if self._allows_late or any(self.iter_releases(name, requirement.specifier)):
            return None
        versions = self.get_versions(name)
        first = min(versions.iter_newest_first(versions.match(requirement.specifier)), default=None)
        if not (first and self.is_late(name, first) and self.cutoff):
            return None
        words = f"came out on {self.get_upload_time(name, first):%Y-%m-%d}, after {self.cutoff}"
        return Issue(Code.NO_SUCH_BUILD, f"{name} {first} {words}")

    def _find_upload_time(self, name: str, version: Version) -> datetime | None:
        if name in self.catalog.projects:
            known = self.client.fetch_once((self, "times", name), partial(self._time_builds, name))
            return find_nearest_time(known, version)
        times = (listing.get_upload_time(version) for _, listing in self._get_whole(name))
        return min(filter(None, times), default=None)

    def _time_builds(self, project: str) -> dict[Version, datetime]:
        """Return the times of a project's releases on the main index, which date all its builds."""
        if Source.PYPI not in self.catalog.get_source_dates(project):
            return {}
        main, names = self.scope.main, (project, *self.catalog.projects[project].packages)
        for name in names[1:]:
            self.client.prefetch(self._get_listing, main, name)
        times: dict[Version, datetime] = {}
        for name in names:
            listing = self._get_listing(main, name) or Listing({})
            self._check_times(main, name, listing)
            for version in listing.versions:
                if time := listing.get_upload_time(version):
                    times[version] = min(time, times.get(version, time))
        return times

    def _check_times(self, location: IndexLocation, name: str, listing: Listing) -> None:
        if (
            self.cutoff
            and location.kind is LocationKind.MAIN_INDEX
            and listing.lacks_upload_times()
        ):
            raise InputError(
                f"{redact_url(location.url)} does not say when the files of {name} were uploaded, "
                "so newer ones cannot be excluded",
                hint="name an index that lists upload times (PEP 700) with --index-url, or do "
                "without exclude-newer; --relax alone needs none",
            )

    def _get_whole(self, name: str) -> list[tuple[IndexLocation, Listing]]:
        return self.client.fetch_once((self, "whole", name), lambda: self._fetch_listings(name))

    def _fetch_amended(self, name: str) -> list[tuple[IndexLocation, Listing]]:
        found, breaks = self._fetch_in_time(name), self.catalog.breaks.list_for_python(name)
        return [
            (at, AmendedListing(listing, breaks) if breaks else listing) for at, listing in found
        ]

    def _fetch_in_time(self, name: str) -> list[tuple[IndexLocation, Listing]]:
        """Return the listings less the late files. A further one with no times at all is whole."""
        if not (self.cutoff and (moment := self.cutoff.moment)):
            return self._get_whole(name)
        found = []
        for location, listing in self._get_whole(name):
            self._check_times(location, name, listing)
            is_whole = self._allows_late or listing.lacks_upload_times()
            found.append((location, listing if is_whole else EarlierListing(listing, moment)))
        return found

    def _list_locations(self, name: str) -> list[IndexLocation]:
        """Return where to look. Under uv's first-index rule, later tiers are not even asked."""
        locations, tiers = self.scope.get_locations(name), self.scope.tiers
        is_free = self.home and name not in self.scope.explicit_sources
        if self.home and is_free and self.is_at_home(name) and self._get_listing(self.home, name):
            return [self.home]
        if not self.scope.first_index or name in self.scope.explicit_sources:
            return list(locations)
        having = (
            tiers[p] for p in locations if p in tiers and self._get_listing(p, name) is not None
        )
        last = next(having, max(tiers.values(), default=0))
        return [location for location in locations if self.scope.get_tier(location) <= last]

    def _fetch_listings(self, name: str) -> list[tuple[IndexLocation, Listing]]:
        found = [
            (location, self._get_listing(location, name)) for location in self._list_locations(name)
        ]
        extension = self.catalog.find_extension(name)
        has_other = extension and extension.on_variant_index and not self.only_pypi
        if has_other and not any(listing for _, listing in found):
            root = IndexLocation(LocationKind.INDEX, self.variant_index)
            found = [(root, self._get_listing(root, name))]
        return [(location, listing) for location, listing in found if listing]

    def _make_candidate(
        self,
        name: str,
        environment: PythonEnvironment,
        version: Version,
        location: IndexLocation,
        links: Sequence[Link],
    ) -> Candidate | None:
        files, other_wheel = select_files(links, environment)
        if not files:
            return None
        code, built = parse_variant(version.local) if version.local else None, None
        if extension := self.catalog.find_extension(name):
            built, known = BuiltAgainst(extension.built_against), extension.make_gpu_code(version)
            if files[0].is_wheel:
                is_published = location.kind is LocationKind.MAIN_INDEX and not version.local
                tagged = None if is_published else parse_tags(built.project, version, files[0].url)
                built = tagged or extension.describe_published(version)
            code = known if known and (code or known).vendor is known.vendor else code
        elif code is None and location.kind is not LocationKind.MAIN_INDEX:
            code = self._describe_by_folder(name, version, files[0])
        return Candidate(
            project=name,
            name=name,
            version=version,
            platform=environment.platform,
            source=Source.INDEX,
            gpu=(code,) if code else None,
            built_against=built,
            found_at=location,
            files=files,
            other_wheel=other_wheel,
        )

    def _describe_by_folder(self, name: str, version: Version, file: Link) -> GpuCode | None:
        """Return the code of a source's untagged wheel that the user names, by its folders."""
        row = next((row for row in self.catalog.wheel_pages.get(name, ()) if row.variants), None)
        folders = "/".join(file.url.partition("?")[0].split("/")[-3:-1])
        if not (row and file.is_wheel and (code := parse_variant(folders))):
            return None
        return get_backend(code.vendor).add_documented(code, version, row.kernels, row.needs)
