"""What the engine tells a provider, and what it asks beyond resolvelib's protocol."""

from collections.abc import Hashable
from typing import Generic, NamedTuple, TypeVar

R = TypeVar("R")
C = TypeVar("C", bound=Hashable)
K = TypeVar("K", bound=Hashable)

MAX_ROUNDS = 200_000


class Conflict(NamedTuple, Generic[R, C]):
    """Requirements on one identifier that cannot be met, found while trying `candidate`."""

    candidate: C | None
    requirements: tuple[R, ...]
    """The last is the candidate's own."""
    pinned: C | None = None
    """Where other candidates would meet them, the one that is already pinned."""


class RestartError(Exception):
    """A guide raises this once it has changed the order of decisions."""


class Guide(Generic[R, C, K]):
    """The defaults suit any plain graph of packages."""

    def note_requirement(self, requirement: R, parent: C | None) -> None: ...

    def note_conflict(self, conflict: Conflict[R, C]) -> None: ...

    def note_dead_end(self) -> None:
        """Learn that the last conflict was that of an identifier's last candidate."""

    def is_acyclic(self) -> bool:
        """Return whether the graph has no cycle, so that resolvelib's failure is a proof."""
        return False

    def only_narrows(self, identifier: K) -> bool:
        """Return whether a further requirement can only take candidates away."""
        return True

    def is_joint(self, requirement: R) -> bool:
        """Return whether it can conflict with others though the pin satisfies each of them."""
        return False

    def get_base(self, identifier: K) -> K | None:
        """Return the identifier whose pin this one must repeat, as an extra repeats its package."""
        return None

    def is_same(self, candidate: C, base: C) -> bool:
        return True
