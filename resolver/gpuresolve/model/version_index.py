"""Match a specifier against all of a package's versions at once."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import partial

from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import Version

from gpuresolve.model.versions import parse_version


class VersionIndex:
    """A package's versions in order. A set of them is a mask, whose lowest bit is the oldest.

    A specifier's clause allows one run of versions, or all but one run, so bisection finds it.
    """

    def __init__(self, versions: Iterable[Version]) -> None:
        self._versions = sorted(dict.fromkeys(versions))  # A page has them nearly in order.
        self._places = {version: place for place, version in enumerate(self._versions)}
        self._clauses: dict[tuple[str, str], int] = {}
        self.all = (1 << len(self._versions)) - 1

    def get_bit(self, version: Version) -> int:
        """Return the mask of one version, which is 0 if the package has no such version."""
        return 1 << place if (place := self._places.get(version)) is not None else 0

    def match(self, *specifiers: SpecifierSet) -> int:
        """Return the mask of the versions that all the specifiers allow, pre-releases included."""
        mask = self.all
        for specifier in specifiers:
            for clause in specifier:
                if (key := (clause.operator, clause.version)) not in self._clauses:
                    self._clauses[key] = self._match_clause(clause)
                mask &= self._clauses[key]
        return mask

    def iter_newest_first(self, mask: int) -> Iterator[Version]:
        while mask:
            place = mask.bit_length() - 1
            mask ^= 1 << place
            yield self._versions[place]

    def _match_clause(self, clause: Specifier) -> int:
        allows, start = partial(clause.contains, prereleases=True), 0
        match clause.operator:
            case "===":
                return sum(map(self.get_bit, filter(allows, self._versions)))
            case "!=":
                return self.all & ~self._match_clause(Specifier(f"=={clause.version}"))
            case ">" | ">=":
                start = bisect_left(self._versions, True, key=allows)
            case "==" | "~=":
                lowest = parse_version(clause.version.replace(".*", ".dev0"))
                start = bisect_left(self._versions, lowest)
        end = bisect_left(self._versions, True, start, key=lambda version: not allows(version))
        return (1 << end) - (1 << start)
