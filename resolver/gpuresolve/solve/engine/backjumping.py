"""A complete search: conflict-directed backjumping, with learning.

What an identifier still allows is a mask of its candidates' bits, and bit 0 stands for leaving it
out. A dead end gives a nogood. The search jumps back to the decision that made the nogood hold, and
restates it without that decision's requirements, so that it rules the candidate out for good.

Some identifiers have no mask, as their candidates depend on what requires them. A conflict over one
blames the parents' very pins, and what it teaches holds only for this resolver.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Generic, cast

from resolvelib.structs import RequirementInformation

from gpuresolve.solve.engine.acyclic import verify_pins
from gpuresolve.solve.engine.base import (
    BaseProvider,
    Budget,
    BudgetError,
    C,
    Conflict,
    K,
    NewCandidatesError,
    R,
    RestartError,
    SearchResult,
)
from gpuresolve.solve.engine.nogoods import ANYTHING, Nogood, Nogoods

_LEFT_OUT = 1


@dataclass(eq=False, slots=True)
class _Decision(Generic[R, C, K]):
    identifier: K
    untried: Iterator[C]
    nogood: Nogood = field(default_factory=Nogood)
    """Why the candidates tried so far have failed."""
    failed: int = 0
    """The mask of all that fail for those reasons."""
    candidate: C = field(init=False)
    """The one that is being tried."""
    bit: int = 0
    added: list[R] = field(default_factory=list)
    """The candidate's requirements."""
    before: dict[Hashable, int] = field(default_factory=dict)
    """What the identifiers allowed before the candidate narrowed them."""


class BackjumpingResolver(Generic[R, C, K]):
    """One search. Searches of the same packages for other roots may share their `nogoods`."""

    def __init__(self, provider: BaseProvider[R, C, K], budget: Budget, nogoods: Nogoods) -> None:
        self._provider, self._budget, self._nogoods = provider, budget, nogoods
        self._conflicts: list[Conflict[R, C]] = []
        self._rejected: list[C] = []
        self._bits: dict[C, int] = {}
        self._dead_ends: set[K] = set()
        self._exhausted: dict[K, Nogood] = {}
        """Why all the candidates failed, at each identifier's latest dead end."""
        self._token = object()
        """A term on it is met in this search alone."""

    def resolve(self, roots: Sequence[R]) -> SearchResult[R, C, K]:
        while True:
            try:
                return self._search(roots)
            except NewCandidatesError:
                self._nogoods.clear()
                self._exhausted.clear()
            except RestartError:
                continue
            except BudgetError:
                return SearchResult(None, self._conflicts, unfinished=self._rejected)

    def _search(self, roots: Sequence[R]) -> SearchResult[R, C, K]:
        self._allowed: dict[Hashable, int] = {self._token: 1}
        self._required: dict[K, list[RequirementInformation[R, C]]] = {}
        self._pins: dict[K, C] = {}
        self._pending: set[K] = set()
        self._trail: list[_Decision[R, C, K]] = []
        for root in roots:
            if nogood := self._require(root, None, {}):
                return self._refute(nogood)
        probed_from: int | None = None
        while self._pending:
            # After a jump, earlier dead ends go first, to see at once whether they are still dead.
            probes = self._pending & self._dead_ends if probed_from is not None else None
            if probed_from is not None and not probes:
                while len(self._trail) > probed_from:
                    self._undo(self._trail.pop())
                probed_from = None
            self._open_decision(min(probes or self._pending, key=self._provider.rank))
            self._recall_dead_end(self._trail[-1])
            while not self._decide(self._trail[-1]):
                if not self._jump_back(nogood := self._give_up(self._trail.pop())):
                    return self._refute(nogood)
                probed_from = min(probed_from or len(self._trail), len(self._trail))
        return SearchResult(verify_pins(self._provider, roots, self._pins), self._conflicts)

    def _open_decision(self, identifier: K) -> None:
        required, base = self._required[identifier], self._provider.get_base(identifier)
        if base is None:
            self._trail.append(_Decision(identifier, self._find(identifier, required)))
            return
        # Trying an extra of a release that its package cannot have would cost a request, and fail.
        within = self._get_allowed(base)
        found = self._find(identifier, [*required, *self._required[base]])
        untried = (candidate for candidate in found if self._get_bit(candidate) & within)
        self._trail.append(_Decision(identifier, untried, Nogood({base: within})))

    def _recall_dead_end(self, decision: _Decision[R, C, K]) -> None:
        """Rule out at once what failed last time, since older parents tend to widen a range.

        Not for a narrower range: the proof would then speak of candidates that play no part.
        """
        identifier = decision.identifier
        if (
            (known := self._exhausted.get(identifier))
            and not known.terms[identifier] & ~self._get_allowed(identifier)
            and known.holds(self._get_allowed, without=identifier)
        ):
            self._rule_out(decision, known)

    def _decide(self, decision: _Decision[R, C, K]) -> bool:
        """Pin the next candidate that meets no conflict, and return whether there was one."""
        for candidate in decision.untried:
            decision.candidate, decision.bit = candidate, self._get_bit(candidate)
            if decision.bit & decision.failed:
                continue
            if known := self._nogoods.find(decision.identifier, decision.bit, self._get_allowed):
                self._rule_out(decision, known)
                continue
            if (nogood := self._pin(decision)) is None:
                return True
            self._undo(decision)
            self._learn(decision, nogood)
        return False

    def _pin(self, decision: _Decision[R, C, K]) -> Nogood | None:
        """Pin a candidate and add its requirements, until one of them fails."""
        identifier, candidate = decision.identifier, decision.candidate
        decision.added, decision.before = [], {identifier: self._get_allowed(identifier)}
        self._pins[identifier], self._allowed[identifier] = candidate, decision.bit
        self._pending.remove(identifier)
        for requirement in self._provider.get_dependencies(candidate):
            decision.added.append(requirement)
            if nogood := self._require(requirement, candidate, decision.before):
                return nogood
        return None

    def _undo(self, decision: _Decision[R, C, K]) -> None:
        del self._pins[decision.identifier]
        self._pending.add(decision.identifier)
        self._allowed |= decision.before
        for identifier in map(self._provider.identify, decision.added):
            self._required[identifier].pop()
            if not self._required[identifier]:
                self._pending.discard(identifier)

    def _require(
        self, requirement: R, parent: C | None, before: dict[Hashable, int]
    ) -> Nogood | None:
        """Add a requirement. If it cannot be met, report the conflict and return a nogood."""
        provider, identifier = self._provider, self._provider.identify(requirement)
        provider.note_requirement(requirement, parent)
        required = self._required.setdefault(identifier, [])
        required.append(RequirementInformation(requirement, parent))
        if (pin := self._pins.get(identifier)) is None:
            self._pending.add(identifier)
        if (mask := self._get_mask(requirement)) is not None:
            before.setdefault(identifier, allowed := self._get_allowed(identifier))
            self._allowed[identifier] = left = allowed & mask
            if left == allowed or (left and provider.get_base(identifier) is not None):
                return None
            is_met = pin is None
        else:
            is_met = pin is None or provider.is_satisfied_by(requirement, pin)
            if is_met and pin is not None and not provider.is_joint(requirement):
                return None
        if next(self._find(identifier, required), None) is None:
            rivals = self._minimize(identifier, required[:-1], required[-1], limit=1)
            conflict = Conflict(parent, (*(rival.requirement for rival in rivals), requirement))
        elif not is_met:
            rivals, conflict = [], Conflict(parent, (requirement,), pin)
        else:
            return None
        self._conflicts.append(conflict)
        provider.note_conflict(conflict)
        if mask is not None:
            return Nogood({identifier: left}, [conflict])
        nogood = Nogood(
            {identifier: self._allowed[identifier]} if conflict.pinned else {}, [conflict]
        )
        return self._blame(nogood, [*rivals, required[-1]])

    def _blame(self, nogood: Nogood, culprits: Sequence[RequirementInformation[R, C]]) -> Nogood:
        """Add the pins that these requirements come from, for an identifier that has no mask."""
        nogood.restrict(self._token, 1)
        for culprit in culprits:
            nogood.causes.append(culprit)
            if (parent := culprit.parent) is not None:
                nogood.restrict(self._provider.identify(parent), self._get_bit(parent))
        return nogood

    def _give_up(self, decision: _Decision[R, C, K]) -> Nogood:
        """Return why an identifier has no candidate left."""
        identifier, nogood = decision.identifier, decision.nogood
        first, *later = required = self._required[identifier]
        if not nogood.causes:
            nogood.causes.append(Conflict(None, tuple(info.requirement for info in required)))
        self._provider.note_dead_end(identifier)
        if not self._has_mask(identifier):
            return self._blame(nogood, [first, *self._minimize(identifier, later, first)])
        self._dead_ends.add(identifier)
        if failed := decision.failed & self._get_allowed(identifier):
            self._exhausted[identifier] = Nogood({**nogood.terms, identifier: failed}, [nogood])
        nogood.restrict(identifier, decision.failed | self._get_allowed(identifier))
        return nogood

    def _jump_back(self, nogood: Nogood) -> bool:
        """Undo decisions until the nogood no longer holds. Return False if it always does."""
        while self._trail:
            self._undo(self._trail[-1])
            if not nogood.holds(self._get_allowed):
                self._learn(self._trail[-1], nogood)
                return True
            self._trail.pop()
        return False

    def _learn(self, decision: _Decision[R, C, K], nogood: Nogood) -> None:
        """Restate a nogood as one that rules out the candidate which was just undone."""
        self._rejected.append(decision.candidate)
        self._budget.spend()
        terms, learned = dict(nogood.terms), Nogood(causes=[nogood])
        for requirement in decision.added:
            key, mask = self._provider.identify(requirement), self._get_mask(requirement)
            if mask is not None and self._get_allowed(key) & ~terms.get(key, ANYTHING):
                terms[key] |= ~mask
                learned.restrict(decision.identifier, decision.bit)
                learned.causes.append(RequirementInformation(requirement, None))
        for term in terms.items():
            learned.restrict(*term)
        if not self._has_mask(decision.identifier):
            learned.restrict(self._token, 1)
        self._nogoods.add(decision.identifier, learned)
        self._rule_out(decision, learned)

    def _rule_out(self, decision: _Decision[R, C, K], nogood: Nogood) -> None:
        decision.failed |= nogood.terms[decision.identifier]
        decision.nogood.absorb(nogood, without=decision.identifier)

    def _refute(self, nogood: Nogood) -> SearchResult[R, C, K]:
        """Return the proof of a nogood that the roots alone make hold."""
        keys = [cast(K, key) for key in nogood.terms if key is not self._token]
        premises = [info.requirement for key in keys for info in self._required.get(key, ())]
        premises += (c for key in keys for c in self._provider.get_constraints(key))
        conflicts: list[Conflict[R, C]] = []
        for cause in nogood.iter_proof():
            if isinstance(cause, RequirementInformation):
                premises.append(cause.requirement)
            elif isinstance(cause, Conflict):
                conflicts.append(cause)
        by_mask: dict[K, dict[int, R]] = {}
        for premise in premises:
            if (mask := self._get_mask(premise)) is not None:
                by_mask.setdefault(self._provider.identify(premise), {}).setdefault(mask, premise)
        return SearchResult(None, [self._restate(c, by_mask) for c in conflicts], premises)

    def _restate(self, conflict: Conflict[R, C], premises: dict[K, dict[int, R]]) -> Conflict[R, C]:
        """Return a conflict with a rival from the proof: the one that it met may play no part."""
        own = conflict.requirements[-1]
        if mask := self._get_mask(own):
            for other, rival in premises.get(self._provider.identify(own), {}).items():
                if not mask & other:
                    return Conflict(conflict.candidate, (rival, own))
        return conflict

    def _minimize(
        self,
        identifier: K,
        others: Sequence[RequirementInformation[R, C]],
        kept: RequirementInformation[R, C],
        limit: int | None = None,
    ) -> list[RequirementInformation[R, C]]:
        """Return the earliest of the others that, with `kept`, leave the candidates that all do."""
        needed = list(others)
        if needed and self._provider.only_narrows(identifier):
            candidates = set(islice(self._find(identifier, [*needed, kept]), limit))
            for dropped in reversed(others):
                fewer = [other for other in needed if other is not dropped]
                if set(islice(self._find(identifier, [*fewer, kept]), limit)) == candidates:
                    needed = fewer
        return needed

    def _find(self, identifier: K, required: Sequence[RequirementInformation[R, C]]) -> Iterator[C]:
        requirements = [info.requirement for info in required]
        requirements += self._provider.get_constraints(identifier)
        return self._provider.find_candidates(identifier, requirements)

    def _get_allowed(self, key: Hashable) -> int:
        if (allowed := self._allowed.get(key)) is None:
            allowed = ANYTHING
            for constraint in self._provider.get_constraints(cast(K, key)):
                if (mask := self._get_mask(constraint)) is not None:
                    allowed &= mask | _LEFT_OUT
            self._allowed[key] = allowed
        return allowed

    def _has_mask(self, identifier: K) -> bool:
        return self._provider.get_mask(self._required[identifier][0].requirement) is not None

    def _get_mask(self, requirement: R) -> int | None:
        mask = self._provider.get_mask(requirement)
        return None if mask is None else mask << 1

    def _get_bit(self, candidate: C) -> int:
        if (bit := self._bits.get(candidate)) is None:
            bit = self._bits[candidate] = (
                self._provider.get_bit(candidate) or 1 << len(self._bits)
            ) << 1
        return bit
