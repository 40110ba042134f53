"""The order in which a solve with an index decides, and how a dead end changes it.

resolvelib backtracks to the last decision that touches a conflict, which for a package as popular
as numpy is nearly always an innocent one, and then tries all its releases. So a package that keeps
losing is moved ahead of those that it loses to, and the search starts again. Each moves only
once, so the restarts end.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum, auto
from typing import Any

from gpuresolve.catalog.specs import is_exact
from gpuresolve.model.plan import Release
from gpuresolve.solve.nodes import Choice, Decisions, Kind, Need, Node
from gpuresolve.solve.packages import name_and_extra
from gpuresolve.solve.provider import Provider

_LOSSES_BEFORE_MOVING = 5
_FRAMEWORKS = ""
"""They move together, since they have an order among themselves."""


class RestartError(Exception):
    """The order has changed, so the search must begin again."""


class _Turn(IntEnum):
    MACHINE = auto()
    MOVED = auto()
    ASKED = auto()
    EARLY_FRAMEWORKS = auto()
    PINNED = auto()
    NEEDED = auto()
    REST = auto()


class PackageProvider(Provider):
    def __init__(self, decisions: Decisions, limits: Iterable[Need], roots: Sequence[Need]) -> None:
        super().__init__(decisions, limits, roots)
        self._moved: dict[str, int] = {}
        self._have_lost: set[str] = set()
        self._frameworks_turn = _Turn.REST
        self._needed_by: dict[str, str] = {}
        self._found: dict[str, int] = {}
        self._pinned: set[str] = set()
        self._losses: Counter[str] = Counter()
        self._loser: str | None = None

    def get_preference(
        self,
        identifier: Node,
        resolutions: Mapping[Node, Choice],
        candidates: Mapping[Node, Iterator[Choice]],
        information: Mapping[Node, Any],
        backtrack_causes: Sequence[Any],
    ) -> tuple[Any, ...]:
        return self.turn_of(identifier)

    def turn_of(self, identifier: Node) -> tuple[Any, ...]:
        usual = super().get_preference(identifier, {}, {}, {}, ())
        name = _mover(identifier)
        if name is None:
            return _Turn.MACHINE if identifier.kind < Kind.PACKAGE else _Turn.REST, 0, *usual
        if name in self._moved:
            return _Turn.MOVED, -self._moved[name], *usual
        if name == _FRAMEWORKS:
            return self._frameworks_turn, 0, *usual
        if name in self._places:
            return _Turn.ASKED, -1 if name in self._pinned else self._places[name], *usual
        turn = _Turn.PINNED if name in self._pinned else _Turn.NEEDED
        return turn, self._found.get(name, 0), *usual

    def find_matches(
        self,
        identifier: Node,
        requirements: Mapping[Node, Iterator[Need]],
        incompatibilities: Mapping[Node, Iterator[Choice]],
    ) -> Callable[[], Iterator[Choice]]:
        """An extra is offered only releases that its package could have, which saves fetches."""
        name, extra = name_and_extra(identifier)
        if identifier.kind is Kind.PACKAGE and extra:
            plain = requirements.get(Node(Kind.PACKAGE, name), ())
            needs = [
                *requirements[identifier],
                *(need for need in plain if need.origin is not need.words),
            ]
            requirements = {identifier: iter([*needs, *self.limits_on(Node(Kind.PACKAGE, name))])}
        return super().find_matches(identifier, requirements, incompatibilities)

    def note_need(self, need: Need, choice: Choice | None) -> None:
        if (name := _mover(need.node)) is None:
            return
        self._found.setdefault(name, len(self._found))
        if choice and (needer := _mover(choice.node)) is not None:
            self._needed_by.setdefault(name, needer)
        if need.requirement and is_exact(need.requirement):
            self._pinned.add(name)

    def note_rejection(self, choice: Choice, needs: Sequence[Need]) -> None:
        """The last of the needs is the choice's own."""
        self._loser = name = _mover(choice.node)
        rivals = [need for need in needs[:-1] if need.origin]
        if name is None or not rivals:
            return
        self._losses[name] += 1
        if name != _FRAMEWORKS:
            if self._losses[name] >= _LOSSES_BEFORE_MOVING and not self._must_yield(
                needs[-1], rivals
            ):
                self._move(name)
        elif needs[0].node.kind is Kind.PACKAGE:
            self._defend_framework(choice.node.name, rivals)

    def note_dead_end(self) -> None:
        """The last rejection was of a node's last option."""
        if self._loser is not None and self._losses[self._loser]:
            self._move(self._loser)

    def _must_yield(self, own: Need, rivals: Sequence[Need]) -> bool:
        """Whether it loses to what was moved ahead, which moving it too would only undo."""
        if own.node.kind is not Kind.PACKAGE or own.requirement is None:
            return False
        wanted = own.requirement.specifier.to_range()
        return any(
            (rival.origin.name if isinstance(rival.origin, Release) else _FRAMEWORKS) in self._moved
            for rival in rivals
            if rival.requirement and rival.requirement.specifier.to_range().is_disjoint(wanted)
        )

    def _defend_framework(self, project: str, rivals: Sequence[Need]) -> None:
        """Its release counts for more than that of a package asked for later, or not at all."""
        needers = [need.origin.name for need in rivals if isinstance(need.origin, Release)]
        places = [self._places.get(name) for name in needers]
        if None in places and self._frameworks_turn is _Turn.REST:
            self._frameworks_turn = _Turn.EARLY_FRAMEWORKS
            self._restart()
        own = self._places.get(project)
        if own is not None and any(place and place > own for place in places):
            self._move(_FRAMEWORKS)

    def _move(self, loser: str) -> None:
        """Those through which it is needed move too, or it would not be known in time."""
        if loser in self._have_lost:
            return
        self._have_lost.add(loser)
        name: str | None = loser
        rank = len(self._have_lost)
        while name is not None and self._moved.get(name) != rank:
            self._moved[name] = rank
            name = None if name in self._places else self._needed_by.get(name)
        self._restart()

    def _restart(self) -> None:
        self._losses.clear()
        raise RestartError


def _mover(node: Node) -> str | None:
    if node.kind is Kind.PACKAGE:
        return name_and_extra(node)[0]
    return _FRAMEWORKS if Kind.PACKAGE < node.kind < Kind.LEADER else None
