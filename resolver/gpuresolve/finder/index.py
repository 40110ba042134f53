"""The solver's view of package indexes."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.catalog.bundled import find_extension, find_framework
from gpuresolve.catalog.python import is_required
from gpuresolve.catalog.specs import is_exact
from gpuresolve.finder.extensions import Bound
from gpuresolve.finder.listing import Offer
from gpuresolve.finder.scope import get_page_url
from gpuresolve.finder.source import IndexSource
from gpuresolve.manifests.parsed import ParsedRequirement, add_marker
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.files import IndexLocation, LocationKind
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.plan import Release
from gpuresolve.model.target import PythonEnvironment, Target
from gpuresolve.model.versions import allows_python, parse_pep508
from gpuresolve.redaction import redact_url
from gpuresolve.solve.packages import Binding

_MOST_FETCHED_AHEAD = 16
_NO_STATIC_METADATA = Issue(
    Code.SOURCE_BUILD,
    "has no wheel for the target and no static metadata, so only running its code would tell what "
    "it needs; build a wheel with `pip wheel --no-deps`, and name its folder in --find-links",
)


class OnlineIndex:
    """With `locking`, the catalog's builds are read from their own files too."""

    def __init__(
        self,
        stock: IndexSource,
        overrides: Mapping[str, Sequence[ParsedRequirement]],
        *,
        locking: bool,
        prereleases: bool = False,
    ) -> None:
        self.stock = stock
        self.overrides = overrides
        self.preferred: Mapping[str, Version] = {}
        """Tried first, even if yanked."""
        self.pinned: Collection[str] = ()
        """The packages that the user pins, whose yanked releases meet others' needs too."""
        self.tried: dict[tuple[Release | Candidate, PythonEnvironment], Issue | None] = {}
        """In order, each with the fault of its files that ruled it out, if any."""
        self._locking = locking
        self._prereleases = prereleases
        self._fetcher = stock.fetcher
        self._expected: set[tuple[Requirement, PythonEnvironment]] = set()
        self._tries: Counter[tuple[str, PythonEnvironment]] = Counter()
        self._last_dynamic: dict[str, Version] = {}
        self.bound = cache(self._bound)
        self.stated = cache(self._stated)
        self.requirements = cache(self._requirements)

    def is_listed(self, requirement: Requirement) -> bool:
        name = canonicalize_name(requirement.name)
        return bool(find_framework(name) or self.stock.listings(name))

    def has_best_of(self, requirement: Requirement, runtime: PythonEnvironment) -> bool:
        name = canonicalize_name(requirement.name)
        best = next(self._offers(name, [requirement], runtime), None)
        if best is None or (not best.is_built and best.other_wheel):
            return False
        return name in self.preferred or not any(
            version > best.version and requirement.specifier.contains(version, False)
            for version in self.stock.unyanked(name)
        )

    def releases(
        self, name: str, wanted: Sequence[Requirement], runtime: PythonEnvironment
    ) -> Iterator[Release]:
        if wanted:
            self.expect(wanted[-1], runtime)
        return (Release(name, offer.version) for offer in self._offers(name, wanted, runtime))

    def absence(self, requirement: Requirement, runtime: PythonEnvironment) -> Issue:
        return self.stock.absence(requirement, runtime)

    def obstacle(self, subject: Release | Candidate, target: Target) -> Issue | None:
        runtime = target.runtime
        if isinstance(subject, Candidate):
            remark = self._lack_of(subject, runtime)
        else:
            bound = self.bound(subject, runtime)
            if bound and (too_old := bound.obstacle(target)):
                return too_old
            self._look_ahead(subject, runtime)
            remark = self._fault_of(subject, runtime)
        self.tried[subject, runtime] = remark
        return remark

    def binding(self, release: Release, runtime: PythonEnvironment) -> Binding | None:
        bound = self.bound(release, runtime)
        return bound.binding() if bound else None

    def expect(self, requirement: Requirement, runtime: PythonEnvironment) -> None:
        """Fetch, in the background, all that its likeliest release leads to."""
        if not find_framework(requirement.name) and (requirement, runtime) not in self._expected:
            self._expected.add((requirement, runtime))
            self._fetcher.soon(self._explore, requirement, runtime)

    def _explore(self, requirement: Requirement, runtime: PythonEnvironment) -> None:
        name = canonicalize_name(requirement.name)
        if runtime.python is None:
            self.stock.listings(name)
        elif (best := next(self._offers(name, [requirement], runtime), None)) and best.is_built:
            stated = self._fetcher.metadata(best.described_by).requires or ()
            self._expect_all(list(map(parse_pep508, stated)), runtime, requirement.extras)

    def _expect_all(
        self, requirements: Sequence[Requirement], runtime: PythonEnvironment, extras: Iterable[str]
    ) -> None:
        for requirement in requirements:
            if any(is_required(requirement.marker, runtime, each) for each in ("", *extras)):
                self.expect(requirement, runtime)

    def _look_ahead(self, release: Release, runtime: PythonEnvironment) -> None:
        """The further the solver has gone down a package's releases, the further it may go."""
        self._tries[release.name, runtime] += 1
        if (tries := self._tries[release.name, runtime]) > 2:
            offers = self.stock.offers(release.name, runtime).values()
            older = [each for each in offers if each.is_built and each.version < release.version]
            for offer in older[: min(tries - 2, _MOST_FETCHED_AHEAD)]:
                self._fetcher.soon(self._fetcher.metadata, offer.described_by)

    def _offers(
        self, name: str, wanted: Sequence[Requirement], runtime: PythonEnvironment
    ) -> Iterator[Offer]:
        """Pre-releases come last, and only if named or nothing else fits; yanked ones if pinned."""
        offers = self.stock.offers(name, runtime)
        specifiers = [each.specifier for each in wanted if each.specifier]

        def fits(version: Version) -> bool:
            return all(specifier.contains(version, prereleases=True) for specifier in specifiers)

        first = offers.get(self.preferred[name]) if name in self.preferred else None
        found = False
        if first and fits(first.version):
            found = True
            yield first
        early, yanked = [], []
        for version, offer in offers.items():
            if offer is first or not fits(version):
                continue
            if offer.is_yanked:
                yanked.append(offer)
            elif version.is_prerelease and not self._prereleases:
                early.append(offer)
            else:
                found = True
                yield offer
        if not found or name in self.pinned or any(each.prereleases for each in specifiers):
            yield from early
        if name in self.pinned or (not found and any(map(is_exact, wanted))):
            yield from yanked

    def _bound(self, release: Release, runtime: PythonEnvironment) -> Bound | None:
        extension = find_extension(release.name)
        offer = self.stock.offers(release.name, runtime)[release.version]
        return Bound(extension, offer, runtime, self._fetcher) if extension else None

    def _stated(self, of: Release | Candidate, runtime: PythonEnvironment) -> Sequence[Requirement]:
        """Return its valid requirements, before any override."""
        stated: Sequence[str] | None
        if isinstance(of, Release):
            stated = self._fetcher.metadata(self.stock.offer_of(of, runtime).described_by).requires
        elif self.reads_files_of(of):
            stated = self._fetcher.metadata(self.stock.offer_of(of, runtime).files[0]).requires
        else:
            stated = of.requires
        return list(_readable(stated or ()))

    def _requirements(
        self, of: Release | Candidate, runtime: PythonEnvironment
    ) -> Sequence[Requirement]:
        requirements = list(apply_overrides(self.stated(of, runtime), self.overrides))
        self._expect_all(requirements, runtime, of.extras if isinstance(of, Candidate) else ())
        if isinstance(of, Candidate) and not self.reads_files_of(of):
            # These only limit other packages here: an index that lacks one blocks no plan.
            return list(filter(self.is_listed, requirements))
        return requirements

    def reads_files_of(self, build: Candidate) -> bool:
        return self._locking and build.is_wheel

    def _lack_of(self, build: Candidate, runtime: PythonEnvironment) -> Issue | None:
        if not self.reads_files_of(build) or self.stock.find_build(build, runtime):
            return None
        page = redact_url(get_page_url(self.stock.places_of(build, runtime)[-1], build.name))
        return Issue(Code.NO_SUCH_BUILD, f"{page} lists no wheel of it for Python {runtime.python}")

    def _fault_of(self, release: Release, runtime: PythonEnvironment) -> Issue | None:
        assert runtime.python is not None
        link = self.stock.offer_of(release, runtime).described_by
        # Downloading every older archive would only find the same again.
        dynamic = self._last_dynamic.get(release.name)
        if not link.is_wheel and dynamic and release.version <= dynamic:
            return _NO_STATIC_METADATA
        metadata = self._fetcher.metadata(link)
        if metadata.requires is None:
            self._last_dynamic[release.name] = release.version
            return _NO_STATIC_METADATA
        if not allows_python(metadata.requires_python, runtime.python):
            return Issue(Code.PYTHON_ABI, f"needs Python {metadata.requires_python}")
        requirements = self.requirements(release, runtime)
        if len(self.stated(release, runtime)) < len(metadata.requires):
            return Issue(Code.OTHER, "has a requirement that is not valid, so pip refuses it")
        for each in requirements:
            named = self.stock.places.get_locations(canonicalize_name(each.name))
            is_foreign = each.url and named != (IndexLocation(LocationKind.URL, each.url),)
            if is_foreign and is_required(each.marker, runtime, ""):
                url = redact_url(each.url or "")
                return Issue(Code.OTHER, f"needs {each.name} @ {url}, which must be asked for too")
        return None


def _readable(texts: Sequence[str]) -> Iterator[Requirement]:
    for text in texts:
        try:
            yield parse_pep508(text)
        except (InvalidRequirement, RecursionError):
            continue


def apply_overrides(
    requirements: Iterable[Requirement], overrides: Mapping[str, Sequence[ParsedRequirement]]
) -> Iterator[Requirement]:
    """Yield the requirements with their overrides in place.

    As in uv, an override holds whatever the marker that it replaces, but only for the same extra.
    """
    for requirement in requirements:
        if not (entries := overrides.get(canonicalize_name(requirement.name))):
            yield requirement
            continue
        extras = " or ".join(re.findall(r'extra == "[^"]*"', str(requirement.marker)))
        marker = Marker(extras) if extras else None
        yield from (add_marker(entry, marker).requirement for entry in entries)
