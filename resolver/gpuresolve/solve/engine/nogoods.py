"""What conflicts teach, in a form that holds for every search of the same packages."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import chain

ANYTHING = -1
"""The mask that allows every candidate, and that a package be left out."""
_KEPT = 12


@dataclass(eq=False, slots=True)
class Nogood:
    """Terms that no solution meets all at once; PubGrub calls it an incompatibility.

    A term maps an identifier to a mask, and is met when the identifier is held within that mask.
    """

    terms: dict[Hashable, int] = field(default_factory=dict)
    causes: list[object] = field(default_factory=list)
    """The conflicts, requirements and other nogoods from which it follows."""

    def restrict(self, key: Hashable, mask: int) -> None:
        if mask != ANYTHING:
            self.terms[key] = self.terms.get(key, ANYTHING) & mask

    def absorb(self, other: "Nogood", *, without: Hashable) -> None:
        for key, mask in other.terms.items():
            if key != without:
                self.restrict(key, mask)
        self.causes.append(other)

    def holds(self, get_allowed: Callable[[Hashable], int], *, without: Hashable = None) -> bool:
        for key, mask in self.terms.items():  # `all` would double the time of the hottest loop.
            if get_allowed(key) & ~mask and key != without:
                return False
        return True

    def iter_proof(self) -> Iterator[object]:
        """Yield the conflicts and requirements behind it, those of the first candidates first."""
        pending: list[object] = [self]
        seen: set[Nogood] = set()
        while pending:
            if not isinstance(cause := pending.pop(), Nogood):
                yield cause
            elif cause not in seen:
                seen.add(cause)
                pending += reversed(cause.causes)


class Nogoods:
    """The nogoods that searches have learned, by the candidates that they rule out.

    Only the latest few are kept for each, or a long search would slow down as it went.
    """

    def __init__(self) -> None:
        self._by_mask: dict[tuple[Hashable, int], deque[Nogood]] = {}

    def clear(self) -> None:
        self._by_mask.clear()

    def add(self, identifier: Hashable, nogood: Nogood) -> None:
        mask = nogood.terms[identifier]
        is_one = mask > 0 and mask.bit_count() == 1
        key = identifier, mask if is_one else ANYTHING
        self._by_mask.setdefault(key, deque(maxlen=_KEPT)).appendleft(nogood)

    def find(
        self, identifier: Hashable, bit: int, get_allowed: Callable[[Hashable], int]
    ) -> Nogood | None:
        """Return one that rules a candidate out, given what the other identifiers allow."""
        known = (self._by_mask.get((identifier, mask), ()) for mask in (ANYTHING, bit))
        for nogood in chain.from_iterable(known):
            if nogood.terms[identifier] & bit and nogood.holds(get_allowed, without=identifier):
                return nogood
        return None
