"""What the engine asks of a provider beyond resolvelib's protocol, and what a search returns."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from resolvelib import AbstractProvider

R = TypeVar("R", bound=Hashable)
C = TypeVar("C", bound=Hashable)
K = TypeVar("K", bound=Hashable)


class Conflict(NamedTuple, Generic[R, C]):
    """Requirements on one identifier that cannot be met, found while trying `candidate`."""

    candidate: C | None
    requirements: tuple[R, ...]
    """The last is the candidate's own."""
    pinned: C | None = None
    """Where other candidates would meet them, the one that is already pinned."""


class SearchResult(NamedTuple, Generic[R, C, K]):
    pins: dict[K, C] | None
    """All that the roots lead to, or None if there is no solution."""
    conflicts: list[Conflict[R, C]]
    """Those met on the way. After backjumping has failed, just those that prove the failure."""
    premises: Sequence[R] = ()
    """The requirements that such a proof rests on, roots and constraints among them."""
    unfinished: Sequence[C] | None = None
    """If the budget ran out, so that a solution may exist: the candidates rejected until then."""


class RestartError(Exception):
    """A provider raises this once it has changed the order of decisions."""


class NewCandidatesError(RestartError):
    """A provider raises this once it offers more candidates, which makes the nogoods void."""


class BudgetError(Exception):
    """A search has rejected as many candidates as it may."""


@dataclass
class Budget:
    """How many more candidates may be rejected."""

    left: int

    def spend(self) -> None:
        if self.left <= 0:
            raise BudgetError
        self.left -= 1


class BaseProvider(AbstractProvider[R, C, K]):
    """The defaults suit any graph, but let no conflict teach anything of other candidates."""

    def find_candidates(self, identifier: K, requirements: Sequence[R]) -> Iterator[C]:
        """Yield those that meet all the requirements, best first."""
        raise NotImplementedError

    def rank(self, identifier: K) -> Any:
        """Return a key by which the lowest identifier is decided next."""
        raise NotImplementedError

    def get_dependencies(self, candidate: C) -> Sequence[R]:
        raise NotImplementedError

    def get_constraints(self, identifier: K) -> Sequence[R]:
        """Return the requirements that bind an identifier only if something else requires it."""
        return ()

    def get_bit(self, candidate: C) -> int | None:
        """Return its bit among its identifier's candidates, if all of those are known at once."""
        return None

    def get_mask(self, requirement: R) -> int | None:
        """Return the bits of the candidates that meet it, if they have bits."""
        return None

    def get_base(self, identifier: K) -> K | None:
        """Return the identifier whose bit this one must repeat, as an extra repeats its package."""
        return None

    def only_narrows(self, identifier: K) -> bool:
        """Return whether a further requirement can only take candidates away."""
        return True

    def is_joint(self, requirement: R) -> bool:
        """Return whether it can conflict with others though the pin satisfies each of them."""
        return False

    def note_requirement(self, requirement: R, parent: C | None) -> None: ...

    def note_conflict(self, conflict: Conflict[R, C]) -> None: ...

    def note_dead_end(self, identifier: K) -> None:
        """Learn that an identifier's last candidate has failed."""

    def get_preference(self, identifier: K, *_: object, **__: object) -> Any:
        return self.rank(identifier)

    def find_matches(
        self,
        identifier: K,
        requirements: Mapping[K, Iterator[R]],
        incompatibilities: Mapping[K, Iterator[C]],
    ) -> Callable[[], Iterator[C]]:
        wanted = [*requirements[identifier], *self.get_constraints(identifier)]
        refused = set(incompatibilities[identifier])
        return lambda: (c for c in self.find_candidates(identifier, wanted) if c not in refused)
