"""The order in which nodes are decided, and so which package gives way in a conflict.

An early decision can cost a later package all its recent releases, and drive it back to one so old
that it states no bounds. Two rules prevent that, and after each the search starts again:

- A package whose pin another's requirement excludes is deferred behind that other, as in pip.
- A package that keeps losing to others' requirements is promoted ahead of them, as in uv.

Each applies only once to the same packages, so the restarts end.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from gpuresolve.catalog.specs import are_disjoint, is_exact
from gpuresolve.model.candidate import Candidate, Source
from gpuresolve.model.graph import BaseRequirement, Identifier, Kind, Pin, Value
from gpuresolve.solve.engine.base import Conflict, RestartError

GraphConflict = Conflict[BaseRequirement, Pin]

LOSSES_BEFORE_PROMOTION = 5
_FRAMEWORKS = ""
"""They are promoted together, since they have an order among themselves."""


class _Priority(IntEnum):
    HARDWARE = auto()
    PROMOTED = auto()
    REQUESTED = auto()
    EARLY_FRAMEWORKS = auto()
    PINNED = auto()
    TRANSITIVE = auto()
    REST = auto()


class _Turn(NamedTuple):
    priority: _Priority
    place: int = 0
    deferrals: int = 0


class DecisionOrder:
    """`get_kind` gives the kind of node with which a node is decided."""

    def __init__(
        self,
        roots: Sequence[BaseRequirement],
        get_kind: Callable[[Identifier], Kind],
        *,
        frameworks_first: bool,
    ) -> None:
        self._get_kind = get_kind
        self._requested = {root.identifier.name: n for n, root in reversed(list(enumerate(roots)))}
        self._noted: set[BaseRequirement] = set()
        self._ranks: dict[Identifier, tuple[object, ...]] = {}
        self._seen: dict[str, int] = {}
        self._required_by: dict[str, str] = {}
        self._pinned: set[str] = set()
        self._losses: Counter[str] = Counter()
        self._losers: set[str] = set()
        self._promoted = {_FRAMEWORKS: 0} if frameworks_first else {}
        self._deferred: dict[str, _Turn] = {}
        self._deferrals: set[tuple[str, str | None]] = set()
        self._frameworks_priority = _Priority.REST

    def rank(self, identifier: Identifier) -> tuple[object, ...]:
        """Return a key by which the lowest node is decided next."""
        if (rank := self._ranks.get(identifier)) is None:
            place = self._requested.get(identifier.name, len(self._requested))
            turn, kind = self._get_turn(identifier), self._get_kind(identifier)
            rank = self._ranks[identifier] = (*turn, kind, place, *identifier[1:], identifier.kind)
        return rank

    def note_requirement(self, requirement: BaseRequirement, parent: Pin | None) -> None:
        if requirement in self._noted or (name := _get_group(requirement.identifier)) is None:
            return
        self._noted.add(requirement)
        self._seen.setdefault(name, len(self._seen))
        if parent and (group := _get_group(parent.identifier)) is not None:
            self._required_by.setdefault(name, group)
        if (
            name not in self._pinned
            and requirement.requirement
            and is_exact(requirement.requirement)
        ):
            self._pinned.add(name)
            self._ranks.clear()

    def note_conflict(self, conflict: GraphConflict) -> None:
        if conflict.candidate is None:
            return
        if conflict.pinned and conflict.pinned.identifier.kind is Kind.PACKAGE:
            self._defer(conflict.pinned.identifier, conflict.candidate.identifier)
        name = _get_group(conflict.candidate.identifier)
        *others, own = conflict.requirements
        rivals = [rival for rival in others if rival.parent]
        winners = [*(rival.parent for rival in rivals), *(conflict.pinned or ())[1:]]
        if name is None or not winners or name in self._losers:
            return
        self._losses[name] += 1
        if name != _FRAMEWORKS:
            if self._losses[name] >= LOSSES_BEFORE_PROMOTION and not self._must_yield(own, rivals):
                self._promote(name)
        elif own.identifier.kind is Kind.PACKAGE:
            self._defend_framework(conflict.candidate.identifier.name, map(_get_owner, winners))

    def note_dead_end(self, identifier: Identifier) -> None:
        if (name := _get_group(identifier)) is not None and self._losses[name]:
            self._promote(name)

    def _get_turn(self, identifier: Identifier) -> _Turn:
        name = _get_group(identifier)
        if name is None:
            return _Turn(_Priority.HARDWARE if identifier.kind is Kind.HARDWARE else _Priority.REST)
        if name in self._deferred:
            return self._deferred[name]
        if name in self._promoted:
            return _Turn(_Priority.PROMOTED, -self._promoted[name])
        if name == _FRAMEWORKS:
            return _Turn(self._frameworks_priority)
        if name in self._requested:
            return _Turn(_Priority.REQUESTED, -1 if name in self._pinned else self._requested[name])
        priority = _Priority.PINNED if name in self._pinned else _Priority.TRANSITIVE
        return _Turn(priority, self._seen.get(name, 0))

    def _defer(self, pinned: Identifier, loser: Identifier) -> None:
        pair, turn = (pinned.name, _get_group(loser)), self._get_turn(loser)
        if (
            pinned.name != loser.name
            and pair not in self._deferrals
            and self._get_turn(pinned) <= turn
        ):
            self._deferrals.add(pair)
            self._deferred[pinned.name] = turn._replace(deferrals=turn.deferrals + 1)
            self._restart()

    def _must_yield(self, own: BaseRequirement, rivals: Sequence[BaseRequirement]) -> bool:
        """Return whether it loses to what was promoted, which promoting it too would only undo."""
        if own.identifier.kind is not Kind.PACKAGE or own.requirement is None:
            return False
        return any(
            _get_owner(rival.parent) in self._promoted
            for rival in rivals
            if rival.requirement
            and are_disjoint(rival.requirement.specifier, own.requirement.specifier)
        )

    def _defend_framework(self, project: str, winners: Iterable[str]) -> None:
        """Decide frameworks earlier if one loses to a package requested later, or not at all."""
        places = [self._requested.get(name) for name in winners if name != _FRAMEWORKS]
        if None in places and self._frameworks_priority is _Priority.REST:
            self._frameworks_priority = _Priority.EARLY_FRAMEWORKS
            self._restart()
        own = self._requested.get(project)
        if own is not None and any(place and place > own for place in places):
            self._promote(_FRAMEWORKS)

    def _promote(self, loser: str) -> None:
        """Promote a loser, and those through which it is required, so that it is known in time."""
        if loser in self._losers:
            return
        self._losers.add(loser)
        name: str | None = loser
        while name is not None and self._promoted.get(name) != len(self._losers):
            self._promoted[name] = len(self._losers)
            self._deferred.pop(name, None)
            name = None if name in self._requested else self._required_by.get(name)
        self._restart()

    def _restart(self) -> None:
        self._losses.clear()
        self._ranks.clear()
        raise RestartError


def _get_group(identifier: Identifier) -> str | None:
    """Return the name under which a node is promoted, if it can be."""
    if identifier.kind is Kind.PACKAGE:
        return identifier.name
    return _FRAMEWORKS if Kind.PACKAGE < identifier.kind < Kind.CHOSEN_BUILD else None


def _get_owner(value: Value | None) -> str:
    return (
        value.name if isinstance(value, Candidate) and value.source is Source.INDEX else _FRAMEWORKS
    )
