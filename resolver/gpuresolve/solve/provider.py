"""The resolvelib provider, and one run of the resolver."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from resolvelib import AbstractProvider, BaseReporter, ResolutionImpossible, ResolutionTooDeep
from resolvelib.resolvers import Criterion, Resolution

from gpuresolve.errors import InputError
from gpuresolve.solve.nodes import Choice, Decisions, Kind, Need, Node
from gpuresolve.vendors.nvidia.conda import CUDNN

MAX_ROUNDS = 200_000


class Conflict(NamedTuple):
    """Needs of one node that nothing meets together, met while trying `choice`."""

    choice: Choice | None
    needs: tuple[Need, ...]


class Provider(AbstractProvider[Need, Choice, Node]):
    def __init__(self, decisions: Decisions, limits: Iterable[Need], roots: Sequence[Need]) -> None:
        self._decisions = decisions
        self._limits: dict[Node, list[Need]] = {}
        for limit in limits:
            self._limits.setdefault(limit.node, []).append(limit)
        self._places = {root.node.name: place for place, root in reversed(list(enumerate(roots)))}
        self._needs: dict[Choice, list[Need]] = {}

    def identify(self, requirement_or_candidate: Need | Choice) -> Node:
        return requirement_or_candidate.node

    def get_preference(
        self,
        identifier: Node,
        resolutions: Mapping[Node, Choice],
        candidates: Mapping[Node, Iterator[Choice]],
        information: Mapping[Node, Any],
        backtrack_causes: Sequence[Any],
    ) -> tuple[Any, ...]:
        place_in_request = self._places.get(identifier.name, len(self._places))
        # cuDNN's wheel must agree with every build, so it cannot wait with the other libraries.
        is_cudnn = identifier.kind is Kind.LIBRARY and CUDNN in identifier.name
        return Kind.COMPANION if is_cudnn else identifier.kind, place_in_request, identifier.name

    def find_matches(
        self,
        identifier: Node,
        requirements: Mapping[Node, Iterator[Need]],
        incompatibilities: Mapping[Node, Iterator[Choice]],
    ) -> Callable[[], Iterator[Choice]]:
        needs = [*requirements[identifier], *self.limits_on(identifier)]
        refused = {choice.value for choice in incompatibilities[identifier]}
        return lambda: (
            Choice(identifier, value)
            for value in self._decisions.options(identifier, needs)
            if value not in refused and all(need.admits(value) for need in needs)
        )

    def is_satisfied_by(self, requirement: Need, candidate: Choice) -> bool:
        return requirement.admits(candidate.value)

    def get_dependencies(self, candidate: Choice) -> list[Need]:
        if candidate not in self._needs:
            self._needs[candidate] = list(self._decisions.needs(candidate))
        return self._needs[candidate]

    def limits_on(self, node: Node) -> Sequence[Need]:
        return self._limits.get(node, ())


class ConflictLog(BaseReporter[Need, Choice, Node]):
    """resolvelib's own account of a failure keeps only the last few causes."""

    def __init__(self, provider: Provider, conflicts: list[Conflict]) -> None:
        self._provider = provider
        self._conflicts = conflicts

    def rejecting_candidate(self, criterion: Criterion[Need, Choice], candidate: Choice) -> None:
        self.add(candidate, list(criterion.iter_requirement()))

    def add(self, choice: Choice | None, needs: Sequence[Need]) -> None:
        self._conflicts.append(Conflict(choice, (*needs, *self._provider.limits_on(needs[0].node))))


class ThriftyResolution(Resolution[Need, Choice, Node]):
    """resolvelib checks every pin against all its needs twice a round, though few have changed."""

    def __init__(self, provider: Provider, log: ConflictLog) -> None:
        super().__init__(provider, log)
        self._satisfied: dict[Node, tuple[Choice | None, Criterion[Need, Choice]]] = {}

    def _is_current_pin_satisfying(self, name: Node, criterion: Criterion[Need, Choice]) -> bool:
        """A criterion is replaced, never changed, so the same two objects give the same answer."""
        pin, known = self.state.mapping.get(name), self._satisfied.get(name)
        if known and known[0] is pin and known[1] is criterion:
            return True
        if pin is None or not super()._is_current_pin_satisfying(name, criterion):
            return False
        self._satisfied[name] = pin, criterion
        return True


def run_resolver(
    decisions: Decisions, roots: Sequence[Need], limits: Iterable[Need], conflicts: list[Conflict]
) -> dict[Node, Any] | None:
    """The value of every node that the roots lead to, or None. Adds to `conflicts`.

    `limits` bind a node only if something else needs it.
    """
    provider = Provider(decisions, limits, roots)
    log = ConflictLog(provider, conflicts)
    known = len(conflicts)
    try:
        # Resolver.resolve would also build a result graph, and recurses without end on some cycles.
        state = ThriftyResolution(provider, log).resolve(roots, MAX_ROUNDS)
    except ResolutionImpossible as failure:
        if len(conflicts) == known and failure.causes:
            log.add(None, [cause.requirement for cause in failure.causes])
        return None
    except ResolutionTooDeep:
        raise too_long() from None
    return values_reached(provider, roots, state.mapping)


def too_long() -> InputError:
    return InputError(
        "the search for a plan is too long to finish, though one may exist",
        hint="narrow the versions of one or two requirements",
    )


def values_reached(
    provider: Provider, roots: Sequence[Need], pins: Mapping[Node, Choice]
) -> dict[Node, Any]:
    """Backtracking leaves pins behind that nothing needs any more."""
    reached: dict[Node, Any] = {}
    pending = [root.node for root in reversed(roots)]
    while pending:
        if (node := pending.pop()) not in reached:
            reached[node] = pins[node].value
            pending += [need.node for need in provider.get_dependencies(pins[node])]
    return reached
