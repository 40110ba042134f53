"""A complete search: conflict-directed backjumping, with learning.

Every dead end knows the few pins that caused it. The search jumps back to the last of them, and
never makes that combination again.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Generic, NamedTuple

from resolvelib import AbstractProvider, ResolutionTooDeep
from resolvelib.structs import IteratorMapping, RequirementInformation

from gpuresolve.solve.engine.guide import MAX_ROUNDS, C, Conflict, Guide, K, R


@dataclass
class Nogood(Generic[R, C]):
    """Candidates that cannot all be pinned, and the conflicts that prove it."""

    candidates: set[C] = field(default_factory=set)
    proof: dict[int, Conflict[R, C]] = field(default_factory=dict)

    def absorb(self, other: "Nogood[R, C]", *, without: C) -> None:
        self.candidates |= other.candidates - {without}
        self.proof |= other.proof


class _Decision(NamedTuple, Generic[R, C, K]):
    identifier: K
    untried: Iterator[C]
    nogood: Nogood[R, C]
    """Why the candidates tried so far have failed."""


class BackjumpingResolver(Generic[R, C, K]):
    """Searches any resolvelib provider whose candidates are hashable. Nogoods outlast restarts."""

    def __init__(
        self,
        provider: AbstractProvider[R, C, K],
        guide: Guide[R, C, K],
        report: Callable[[Conflict[R, C]], None],
    ) -> None:
        self._provider, self._guide, self._report = provider, guide, report
        self._learned: dict[C, list[Nogood[R, C]]] = {}
        self._required: dict[K, list[RequirementInformation[R, C]]] = {}
        self._pins: dict[K, C] = {}

    def resolve(self, roots: Sequence[R]) -> Mapping[K, C] | list[Conflict[R, C]]:
        """Return the pins, or the conflicts that together leave no solution."""
        self._required, self._pins = {}, {}
        for root in roots:
            if nogood := self._require(root, None):
                return list(nogood.proof.values())
        trail: list[_Decision[R, C, K]] = []
        for _ in range(MAX_ROUNDS):
            if (identifier := self._choose_identifier()) is None:
                return self._pins
            trail.append(self._open_decision(identifier))
            while not self._decide(trail[-1]):
                if failure := self._jump_back(trail):
                    return list(failure.proof.values())
        raise ResolutionTooDeep(MAX_ROUNDS)

    def _choose_identifier(self) -> K | None:
        required, pins = self._required, self._pins
        candidates, information = (
            IteratorMapping(required, self._find),
            IteratorMapping(required, iter),
        )
        return min(
            (key for key, requirements in required.items() if requirements and key not in pins),
            key=lambda key: self._provider.get_preference(key, pins, candidates, information, ()),
            default=None,
        )

    def _open_decision(self, identifier: K) -> _Decision[R, C, K]:
        candidates = self._find(self._required[identifier])
        key = self._guide.get_base(identifier)
        if key is not None and (base := self._pins.get(key)) is not None:
            # Trying an extra of any other release would cost a request, and fail.
            same = (candidate for candidate in candidates if self._guide.is_same(candidate, base))
            return _Decision(identifier, same, Nogood({base}))
        return _Decision(identifier, candidates, Nogood())

    def _decide(self, decision: _Decision[R, C, K]) -> bool:
        for candidate in decision.untried:
            if (nogood := self._pin(decision.identifier, candidate)) is None:
                return True
            decision.nogood.absorb(nogood, without=candidate)
        return False

    def _pin(self, identifier: K, candidate: C) -> Nogood[R, C] | None:
        """Pin a candidate and add its requirements, or return why that fails."""
        self._pins[identifier] = candidate
        identify = self._provider.identify
        for known in self._learned.get(candidate, ()):
            if all(self._pins.get(identify(member)) == member for member in known.candidates):
                del self._pins[identifier]
                return known
        for requirement in self._provider.get_dependencies(candidate):
            if nogood := self._require(requirement, candidate):
                self._unpin(candidate)
                return nogood
        return None

    def _unpin(self, candidate: C) -> None:
        del self._pins[self._provider.identify(candidate)]
        for requirement in self._provider.get_dependencies(candidate):
            required = self._required.get(self._provider.identify(requirement), [])
            while required and required[-1].parent == candidate:
                required.pop()

    def _require(self, requirement: R, parent: C | None) -> Nogood[R, C] | None:
        self._guide.note_requirement(requirement, parent)
        identifier = self._provider.identify(requirement)
        required = self._required.setdefault(identifier, [])
        required.append(RequirementInformation(requirement, parent))
        pin = self._pins.get(identifier)
        is_met = pin is not None and self._provider.is_satisfied_by(requirement, pin)
        if is_met and not self._guide.is_joint(requirement):
            return None
        if next(self._find(required), None) is None:
            rivals = self._minimize(identifier, required[:-1], required[-1], limit=1)
            conflict = Conflict(parent, (*(rival.requirement for rival in rivals), requirement))
            culprits = [rival.parent for rival in rivals]
        elif pin is not None and not is_met:
            conflict, culprits = Conflict(parent, (requirement,), pin), [pin]
        else:
            return None
        self._report(conflict)
        return Nogood({c for c in (parent, *culprits) if c is not None}, {id(conflict): conflict})

    def _jump_back(self, trail: list[_Decision[R, C, K]]) -> Nogood[R, C] | None:
        """Undo decisions as far as the last culprit. Return the nogood if it has no culprit."""
        identifier, _, nogood = trail.pop()
        first, *later = self._required[identifier]
        parents = (info.parent for info in (first, *self._minimize(identifier, later, first)))
        nogood.candidates |= {parent for parent in parents if parent is not None}
        if not nogood.candidates:
            return nogood
        for candidate in nogood.candidates:
            self._learned.setdefault(candidate, []).append(nogood)
        while (last := self._pins[trail[-1].identifier]) not in nogood.candidates:
            self._unpin(last)
            trail.pop()
        self._unpin(last)
        trail[-1].nogood.absorb(nogood, without=last)
        return None

    def _minimize(
        self,
        identifier: K,
        others: Sequence[RequirementInformation[R, C]],
        kept: RequirementInformation[R, C],
        limit: int | None = None,
    ) -> list[RequirementInformation[R, C]]:
        """Return the earliest of the others that, with `kept`, leave the candidates that all do."""
        needed = list(others)
        if self._guide.only_narrows(identifier):
            candidates = set(islice(self._find([*needed, kept]), limit))
            for dropped in reversed(others):
                fewer = [other for other in needed if other is not dropped]
                if set(islice(self._find([*fewer, kept]), limit)) == candidates:
                    needed = fewer
        return needed

    def _find(self, required: Sequence[RequirementInformation[R, C]]) -> Iterator[C]:
        requirements = [info.requirement for info in required]
        key = self._provider.identify(requirements[0])
        matches = self._provider.find_matches(key, {key: iter(requirements)}, {key: iter(())})
        return iter(matches() if callable(matches) else matches)
