"""The one resolvelib provider, and the order in which it decides.

resolvelib backtracks to the last decision that touches a conflict, which for a package as popular
as numpy is nearly always an innocent one, and then tries all its releases. So a package that keeps
losing is promoted ahead of those that it loses to, and the search starts again. Each is promoted
only once, so the restarts end.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum, auto

from resolvelib import AbstractProvider

from gpuresolve.catalog.specs import is_exact
from gpuresolve.model.candidate import Candidate, Source
from gpuresolve.model.graph import BaseRequirement, Identifier, Kind, Pin, Value
from gpuresolve.solve.engine.guide import Conflict, Guide, RestartError
from gpuresolve.solve.factory import Factory
from gpuresolve.solve.requirements import ChoiceRequirement

GraphConflict = Conflict[BaseRequirement, Pin]

_LOSSES_BEFORE_PROMOTION = 5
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


class Provider(
    AbstractProvider[BaseRequirement, Pin, Identifier], Guide[BaseRequirement, Pin, Identifier]
):
    """`constraints` bind a node only if something else requires it."""

    def __init__(
        self,
        factory: Factory,
        roots: Sequence[BaseRequirement],
        constraints: Iterable[BaseRequirement],
    ) -> None:
        self._factory = factory
        self._constraints: dict[Identifier, list[BaseRequirement]] = {}
        for constraint in constraints:
            self._constraints.setdefault(constraint.identifier, []).append(constraint)
        self._requested = {root.identifier.name: n for n, root in reversed(list(enumerate(roots)))}
        self._dependencies: dict[Pin, list[BaseRequirement]] = {}
        self._has_packages = False
        self._seen: dict[str, int] = {}
        self._required_by: dict[str, str] = {}
        self._pinned: set[str] = set()
        self._losses: Counter[str] = Counter()
        self._last_loser: str | None = None
        self._losers: set[str] = set()
        self._promoted: dict[str, int] = {}
        self._frameworks_priority = _Priority.REST

    def identify(self, requirement_or_candidate: BaseRequirement | Pin) -> Identifier:
        return requirement_or_candidate.identifier

    def get_preference(
        self, identifier: Identifier, *_: object, **__: object
    ) -> tuple[_Priority, int, Kind, int, tuple[str, str]]:
        place = self._requested.get(identifier.name, len(self._requested))
        return (
            *self._get_priority(identifier),
            self._factory.get_order(identifier),
            place,
            identifier[1:],
        )

    def find_matches(
        self,
        identifier: Identifier,
        requirements: Mapping[Identifier, Iterator[BaseRequirement]],
        incompatibilities: Mapping[Identifier, Iterator[Pin]],
    ) -> Callable[[], Iterator[Pin]]:
        wanted = list(requirements[identifier])
        if base := self.get_base(identifier):
            # An extra gets only releases that its package could have, which saves fetches.
            wanted += (
                r for r in requirements.get(base, ()) if not isinstance(r, ChoiceRequirement)
            )
            wanted += self.get_constraints(base)
        wanted += self.get_constraints(identifier)
        refused = {pin.value for pin in incompatibilities[identifier]}
        return lambda: (
            Pin(identifier, value)
            for value in self._factory.find_values(identifier, wanted)
            if value not in refused and all(r.is_satisfied_by(value) for r in wanted)
        )

    def is_satisfied_by(self, requirement: BaseRequirement, candidate: Pin) -> bool:
        return requirement.is_satisfied_by(candidate.value)

    def get_dependencies(self, candidate: Pin) -> list[BaseRequirement]:
        if candidate not in self._dependencies:
            self._dependencies[candidate] = list(self._factory.get_dependencies(candidate))
        return self._dependencies[candidate]

    def get_constraints(self, identifier: Identifier) -> Sequence[BaseRequirement]:
        return self._constraints.get(identifier, ())

    def is_acyclic(self) -> bool:
        """Return whether no package from an index was met: only those can require each other."""
        return not self._has_packages

    def only_narrows(self, identifier: Identifier) -> bool:
        return identifier.kind in (Kind.PACKAGE, Kind.BUILD, Kind.COMPANION)

    def is_joint(self, requirement: BaseRequirement) -> bool:
        return requirement.versions is not None

    def get_base(self, identifier: Identifier) -> Identifier | None:
        is_extra = identifier.extra and identifier.kind is Kind.PACKAGE
        return identifier._replace(extra="") if is_extra else None

    def is_same(self, candidate: Pin, base: Pin) -> bool:
        return candidate.value == base.value

    def note_requirement(self, requirement: BaseRequirement, parent: Pin | None) -> None:
        if (name := _get_group(requirement.identifier)) is None:
            return
        self._has_packages |= name != _FRAMEWORKS
        self._seen.setdefault(name, len(self._seen))
        if parent and (group := _get_group(parent.identifier)) is not None:
            self._required_by.setdefault(name, group)
        if requirement.requirement and is_exact(requirement.requirement):
            self._pinned.add(name)

    def note_conflict(self, conflict: GraphConflict) -> None:
        if conflict.candidate is None or self.is_acyclic():
            return
        self._last_loser = name = _get_group(conflict.candidate.identifier)
        *others, own = conflict.requirements
        rivals = [rival for rival in others if rival.parent]
        winners = [*(rival.parent for rival in rivals), *(conflict.pinned or ())[1:]]
        if name is None or not winners:
            return
        self._losses[name] += 1
        if name != _FRAMEWORKS:
            if self._losses[name] >= _LOSSES_BEFORE_PROMOTION and not self._must_yield(own, rivals):
                self._promote(name)
        elif own.identifier.kind is Kind.PACKAGE:
            self._defend_framework(conflict.candidate.identifier.name, map(_get_owner, winners))

    def note_dead_end(self) -> None:
        if self._last_loser is not None and self._losses[self._last_loser]:
            self._promote(self._last_loser)

    def _get_priority(self, identifier: Identifier) -> tuple[_Priority, int]:
        name = _get_group(identifier)
        if name is None:
            return _Priority.HARDWARE if identifier.kind is Kind.HARDWARE else _Priority.REST, 0
        if name in self._promoted:
            return _Priority.PROMOTED, -self._promoted[name]
        if name == _FRAMEWORKS:
            return self._frameworks_priority, 0
        if name in self._requested:
            return _Priority.REQUESTED, -1 if name in self._pinned else self._requested[name]
        return _Priority.PINNED if name in self._pinned else _Priority.TRANSITIVE, self._seen.get(
            name, 0
        )

    def _must_yield(self, own: BaseRequirement, rivals: Sequence[BaseRequirement]) -> bool:
        """Return whether it loses to what was promoted, which promoting it too would only undo."""
        if own.identifier.kind is not Kind.PACKAGE or own.requirement is None:
            return False
        wanted = own.requirement.specifier.to_range()
        return any(
            _get_owner(rival.parent) in self._promoted
            for rival in rivals
            if rival.requirement and rival.requirement.specifier.to_range().is_disjoint(wanted)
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
            name = None if name in self._requested else self._required_by.get(name)
        self._restart()

    def _restart(self) -> None:
        self._losses.clear()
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
