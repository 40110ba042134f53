"""The solver's view of package indexes."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.catalog.extensions import find_extension
from gpuresolve.catalog.projects import find_framework
from gpuresolve.lock.bindings import Bound
from gpuresolve.lock.offers import Offer
from gpuresolve.lock.overrides import apply_overrides
from gpuresolve.lock.places import Place, Via
from gpuresolve.lock.stock import Stock
from gpuresolve.manifests.entries import Entry
from gpuresolve.model.build import Build
from gpuresolve.model.codes import Code, Remark
from gpuresolve.model.plan import Release
from gpuresolve.model.target import Runtime, Target
from gpuresolve.model.versions import admits_python, as_requirement
from gpuresolve.redaction import without_credentials
from gpuresolve.solve.environment import required_with
from gpuresolve.solve.packages import Binding
from gpuresolve.solve.specs import is_exact

_MOST_FETCHED_AHEAD = 16
_NO_STATIC_METADATA = Remark(
    Code.SOURCE_BUILD,
    "has no wheel for the target and no static metadata, so only running its code would tell what "
    "it needs; build a wheel with `pip wheel --no-deps`, and name its folder in --find-links",
)


class OnlineIndex:
    """With `locking`, the catalog's builds are read from their own files too."""

    def __init__(
        self,
        stock: Stock,
        overrides: Mapping[str, Sequence[Entry]],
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
        self.tried: dict[tuple[Release | Build, Runtime], Remark | None] = {}
        """In order, each with the fault of its files that ruled it out, if any."""
        self._locking = locking
        self._prereleases = prereleases
        self._fetcher = stock.fetcher
        self._expected: set[tuple[Requirement, Runtime]] = set()
        self._tries: Counter[tuple[str, Runtime]] = Counter()
        self._last_dynamic: dict[str, Version] = {}
        self.bound = cache(self._bound)
        self.stated = cache(self._stated)
        self.requirements = cache(self._requirements)

    def is_listed(self, requirement: Requirement) -> bool:
        name = canonicalize_name(requirement.name)
        return bool(find_framework(name) or self.stock.listings(name))

    def has_best_of(self, requirement: Requirement, runtime: Runtime) -> bool:
        name = canonicalize_name(requirement.name)
        best = next(self._offers(name, [requirement], runtime), None)
        if best is None or (not best.is_built and best.other_wheel):
            return False
        return name in self.preferred or not any(
            version > best.version and requirement.specifier.contains(version, False)
            for version in self.stock.unyanked(name)
        )

    def releases(
        self, name: str, wanted: Sequence[Requirement], runtime: Runtime
    ) -> Iterator[Release]:
        if wanted:
            self.expect(wanted[-1], runtime)
        return (Release(name, offer.version) for offer in self._offers(name, wanted, runtime))

    def absence(self, requirement: Requirement, runtime: Runtime) -> Remark:
        return self.stock.absence(requirement, runtime)

    def obstacle(self, subject: Release | Build, target: Target) -> Remark | None:
        runtime = target.runtime
        if isinstance(subject, Build):
            remark = self._lack_of(subject, runtime)
        else:
            bound = self.bound(subject, runtime)
            if bound and (too_old := bound.obstacle(target)):
                return too_old
            self._look_ahead(subject, runtime)
            remark = self._fault_of(subject, runtime)
        self.tried[subject, runtime] = remark
        return remark

    def binding(self, release: Release, runtime: Runtime) -> Binding | None:
        bound = self.bound(release, runtime)
        return bound.binding() if bound else None

    def expect(self, requirement: Requirement, runtime: Runtime) -> None:
        """Fetch, in the background, all that its likeliest release leads to."""
        if not find_framework(requirement.name) and (requirement, runtime) not in self._expected:
            self._expected.add((requirement, runtime))
            self._fetcher.soon(self._explore, requirement, runtime)

    def _explore(self, requirement: Requirement, runtime: Runtime) -> None:
        name = canonicalize_name(requirement.name)
        if runtime.python is None:
            self.stock.listings(name)
        elif (best := next(self._offers(name, [requirement], runtime), None)) and best.is_built:
            stated = self._fetcher.metadata(best.described_by).requires or ()
            self._expect_all(list(map(as_requirement, stated)), runtime, requirement.extras)

    def _expect_all(
        self, requirements: Sequence[Requirement], runtime: Runtime, extras: Iterable[str]
    ) -> None:
        for requirement in requirements:
            if any(required_with(requirement.marker, runtime, each) for each in ("", *extras)):
                self.expect(requirement, runtime)

    def _look_ahead(self, release: Release, runtime: Runtime) -> None:
        """The further the solver has gone down a package's releases, the further it may go."""
        self._tries[release.name, runtime] += 1
        if (tries := self._tries[release.name, runtime]) > 2:
            offers = self.stock.offers(release.name, runtime).values()
            older = [each for each in offers if each.is_built and each.version < release.version]
            for offer in older[: min(tries - 2, _MOST_FETCHED_AHEAD)]:
                self._fetcher.soon(self._fetcher.metadata, offer.described_by)

    def _offers(
        self, name: str, wanted: Sequence[Requirement], runtime: Runtime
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

    def _bound(self, release: Release, runtime: Runtime) -> Bound | None:
        extension = find_extension(release.name)
        offer = self.stock.offers(release.name, runtime)[release.version]
        return Bound(extension, offer, runtime, self._fetcher) if extension else None

    def _stated(self, of: Release | Build, runtime: Runtime) -> Sequence[Requirement]:
        """Return its valid requirements, before any override."""
        stated: Sequence[str] | None
        if isinstance(of, Release):
            stated = self._fetcher.metadata(self.stock.offer_of(of, runtime).described_by).requires
        elif self.reads_files_of(of):
            stated = self._fetcher.metadata(self.stock.offer_of(of, runtime).files[0]).requires
        else:
            stated = of.requires
        return list(_readable(stated or ()))

    def _requirements(self, of: Release | Build, runtime: Runtime) -> Sequence[Requirement]:
        requirements = list(apply_overrides(self.stated(of, runtime), self.overrides))
        self._expect_all(requirements, runtime, of.extras if isinstance(of, Build) else ())
        if isinstance(of, Build) and not self.reads_files_of(of):
            # These only limit other packages here: an index that lacks one blocks no plan.
            return list(filter(self.is_listed, requirements))
        return requirements

    def reads_files_of(self, build: Build) -> bool:
        return self._locking and build.is_wheel

    def _lack_of(self, build: Build, runtime: Runtime) -> Remark | None:
        if not self.reads_files_of(build) or self.stock.find_build(build, runtime):
            return None
        page = without_credentials(self.stock.places_of(build, runtime)[-1].page_of(build.name))
        return Remark(
            Code.NO_SUCH_BUILD, f"{page} lists no wheel of it for Python {runtime.python}"
        )

    def _fault_of(self, release: Release, runtime: Runtime) -> Remark | None:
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
        if not admits_python(metadata.requires_python, runtime.python):
            return Remark(Code.PYTHON_ABI, f"needs Python {metadata.requires_python}")
        requirements = self.requirements(release, runtime)
        if len(self.stated(release, runtime)) < len(metadata.requires):
            return Remark(Code.OTHER, "has a requirement that is not valid, so pip refuses it")
        for each in requirements:
            named = self.stock.places.of(canonicalize_name(each.name))
            is_foreign = each.url and named != (Place(Via.URL, each.url),)
            if is_foreign and required_with(each.marker, runtime, ""):
                url = without_credentials(each.url or "")
                return Remark(Code.OTHER, f"needs {each.name} @ {url}, which must be asked for too")
        return None


def _readable(texts: Sequence[str]) -> Iterator[Requirement]:
    for text in texts:
        try:
            yield as_requirement(text)
        except (InvalidRequirement, RecursionError):
            continue
