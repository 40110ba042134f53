"""The one provider: the graph of a factory, in the terms that the engine searches."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import and_
from typing import cast

from gpuresolve.model.candidate import Candidate
from gpuresolve.model.graph import BaseRequirement, Identifier, Kind, Pin
from gpuresolve.model.versions import parse_pep508
from gpuresolve.solve.engine.base import BaseProvider, NewCandidatesError
from gpuresolve.solve.factory import Factory
from gpuresolve.solve.order import DecisionOrder, GraphConflict
from gpuresolve.solve.requirements import get_version, summarize_conflict

_RECENT = 20


class Provider(BaseProvider[BaseRequirement, Pin, Identifier]):
    """`constraints` bind a node only if something else requires it."""

    def __init__(
        self, factory: Factory, constraints: Iterable[BaseRequirement], order: DecisionOrder
    ) -> None:
        self._factory, self._order = factory, order
        self._constraints: dict[Identifier, list[BaseRequirement]] = {}
        for constraint in constraints:
            self._constraints.setdefault(constraint.identifier, []).append(constraint)
        self._masks: dict[BaseRequirement, int | None] = {}
        self._bits: dict[Pin, int] = {}
        self._admitted: dict[Identifier, BaseRequirement] = {}
        self._tried: deque[Pin] = deque(maxlen=_RECENT)
        self._last_conflict: GraphConflict | None = None

    def describe_progress(self) -> str:
        """Return the conflict that holds the search up, or else what it is trying."""
        tried, conflict = self._tried.copy(), self._last_conflict
        if conflict and conflict.candidate in tried:
            return summarize_conflict(conflict.requirements, conflict.pinned)
        latest = next((pin for pin in reversed(tried) if isinstance(pin.value, Candidate)), None)
        return f"trying {latest.value}" if latest else "starting"

    def identify(self, requirement_or_candidate: BaseRequirement | Pin) -> Identifier:
        return requirement_or_candidate.identifier

    def rank(self, identifier: Identifier) -> tuple[object, ...]:
        return self._order.rank(identifier)

    def find_candidates(
        self, identifier: Identifier, requirements: Sequence[BaseRequirement]
    ) -> Iterator[Pin]:
        masks = [self.get_mask(requirement) for requirement in requirements]
        if None in masks:
            values = self._factory.find_values(identifier, requirements)
            return (
                Pin(identifier, v)
                for v in values
                if all(r.is_satisfied_by(v) for r in requirements)
            )
        allowed = reduce(and_, cast(list[int], masks))
        if admitted := self._admitted.get(identifier._replace(extra="")):
            requirements = [*requirements, admitted]
        values = self._factory.find_values(identifier, requirements) if allowed else ()
        pins = (Pin(identifier, value) for value in values)
        return (pin for pin in pins if allowed & (self.get_bit(pin) or 0))

    def is_satisfied_by(self, requirement: BaseRequirement, candidate: Pin) -> bool:
        return requirement.is_satisfied_by(candidate.value)

    def get_dependencies(self, candidate: Pin) -> Sequence[BaseRequirement]:
        self._tried.append(candidate)
        return self._factory.list_dependencies(candidate)

    def get_constraints(self, identifier: Identifier) -> Sequence[BaseRequirement]:
        return self._constraints.get(identifier, ())

    def get_bit(self, candidate: Pin) -> int | None:
        if (bit := self._bits.get(candidate)) is None:
            if not (versions := self._factory.get_versions(candidate.identifier)):
                return None
            bit = self._bits[candidate] = versions.get_bit(get_version(candidate.value))
        return bit

    def get_mask(self, requirement: BaseRequirement) -> int | None:
        if requirement not in self._masks:
            versions = self._factory.get_versions(requirement.identifier)
            self._masks[requirement] = requirement.match(versions) if versions else None
        return self._masks[requirement]

    def get_base(self, identifier: Identifier) -> Identifier | None:
        is_extra = identifier.extra and self._factory.get_versions(identifier)
        return identifier._replace(extra="") if is_extra else None

    def only_narrows(self, identifier: Identifier) -> bool:
        return identifier.kind in (Kind.PACKAGE, Kind.BUILD, Kind.COMPANION)

    def is_joint(self, requirement: BaseRequirement) -> bool:
        return requirement.versions is not None

    def note_requirement(self, requirement: BaseRequirement, parent: Pin | None) -> None:
        self._order.note_requirement(requirement, parent)

    def note_conflict(self, conflict: GraphConflict) -> None:
        self._last_conflict = conflict
        self._order.note_conflict(conflict)
        self._admit_prereleases(conflict)

    def _admit_prereleases(self, conflict: GraphConflict) -> None:
        """Offer a package's pre-releases if one is required only after the package is decided."""
        own = conflict.requirements[-1]
        key = own.identifier._replace(extra="")
        if conflict.pinned and key not in self._admitted and self._factory.get_versions(key):
            fitting = next(self.find_candidates(key, [own]), None)
            if fitting and get_version(fitting.value).is_prerelease:
                self._admitted[key] = BaseRequirement(
                    key, requirement=parse_pep508(f"{key.name}>=0.dev0")
                )
                raise NewCandidatesError

    def note_dead_end(self, identifier: Identifier) -> None:
        self._order.note_dead_end(identifier)
