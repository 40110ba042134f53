"""A package's candidates for one Python, in order of preference."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from packaging.version import Version

from gpuresolve.finder.listing import Listing
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.files import IndexLocation, Link
from gpuresolve.model.version_index import VersionIndex


class _Found(NamedTuple):
    candidate: Candidate
    tier: int
    is_wheel: bool


class CandidateList:
    """Makes each candidate when it is first looked at: most solves need one of hundreds.

    `listings` come with their tiers. With `by_tier`, a lower tier's releases all come first.
    """

    def __init__(
        self,
        versions: VersionIndex,
        listings: Sequence[tuple[int, IndexLocation, Listing]],
        make_candidate: Callable[[Version, IndexLocation, Sequence[Link]], Candidate | None],
        *,
        may_build: bool,
        by_tier: bool,
    ) -> None:
        self.versions, self._listings, self._make_candidate = versions, listings, make_candidate
        self._may_build, self._by_tier = may_build, by_tier
        self._first_tier = min((tier for tier, *_ in listings), default=0)
        self._found: dict[Version, _Found | None] = {}
        self.known_wheels = 0
        """A mask of releases that are known by now to have a wheel."""

    def get(self, version: Version) -> Candidate | None:
        found = self._find(version)
        return found and found.candidate

    def iter_best_first(self, mask: int) -> Iterator[Candidate]:
        """Yield them newest first, except that one to compile comes after those that are ready."""
        later = []
        for candidate, tier, is_wheel in self._iter_found(mask):
            tiers_down = self._by_tier * (tier - self._first_tier)
            is_put_off = not (is_wheel or self._makes_no_wheels(candidate))
            if tiers_down or is_put_off:
                later.append(((tiers_down, is_put_off), candidate))
            else:
                yield candidate
        yield from (candidate for _, candidate in sorted(later, key=lambda pair: pair[0]))

    def _makes_no_wheels(self, archive: Candidate) -> bool:
        """Return whether its project makes no wheels, and so is not held at an older release."""
        if self._newest_wheel is None:
            return True
        return not archive.other_wheel and archive.version > self._newest_wheel

    @cached_property
    def _newest_wheel(self) -> Version | None:
        wheels = (f.candidate.version for f in self._iter_found(self.versions.all) if f.is_wheel)
        return next((version for version in wheels if not version.is_prerelease), None)

    def _iter_found(self, mask: int) -> Iterator[_Found]:
        return filter(None, map(self._find, self.versions.iter_newest_first(mask)))

    def _find(self, version: Version) -> _Found | None:
        """Return a release from the first location that has it, or a wheel of it from its tier."""
        if version in self._found:
            return self._found[version]
        best = None
        for tier, location, listing in self._listings:
            links = listing.get_links(version)
            candidate = links and self._make_candidate(version, location, links)
            if not (candidate and (candidate.is_wheel or self._may_build)):
                continue
            if not best or (candidate.is_wheel > best.is_wheel and tier <= best.tier):
                best = _Found(candidate, tier, candidate.is_wheel)
        if best and best.is_wheel:
            self.known_wheels |= self.versions.get_bit(version)
        # A candidate is equal only to itself, so of two threads' the first must stand.
        return self._found.setdefault(version, best)
