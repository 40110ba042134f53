"""Solve a graph that has no cycle with resolvelib, and record the conflicts that it meets."""

from collections.abc import Mapping, Sequence

from resolvelib import BaseReporter, ResolutionImpossible, ResolutionTooDeep
from resolvelib.resolvers import Criterion, Resolution

from gpuresolve.solve.engine.base import BaseProvider, C, Conflict, K, R, SearchResult

_MAX_ROUNDS = 200_000


class _Reporter(BaseReporter[R, C, K]):
    """Records every conflict: resolvelib's own account of a failure keeps only the last few."""

    def __init__(self) -> None:
        self.conflicts: list[Conflict[R, C]] = []

    def rejecting_candidate(self, criterion: Criterion[R, C], candidate: C) -> None:
        self.conflicts.append(Conflict(candidate, tuple(criterion.iter_requirement())))


def search_acyclic(
    provider: BaseProvider[R, C, K], roots: Sequence[R]
) -> SearchResult[R, C, K] | None:
    """Return a solution or the conflicts that leave none; None if resolvelib gives neither."""
    reporter = _Reporter[R, C, K]()
    try:
        # Resolver.resolve would also build a result graph, which nothing here needs.
        state = Resolution(provider, reporter).resolve(roots, _MAX_ROUNDS)
    except ResolutionImpossible as error:
        causes = tuple(cause.requirement for cause in error.causes)
        return SearchResult(None, reporter.conflicts or [Conflict(None, causes)] * bool(causes))
    except ResolutionTooDeep:
        return None
    pins = verify_pins(provider, roots, state.mapping)
    return None if pins is None else SearchResult(pins, reporter.conflicts)


def verify_pins(
    provider: BaseProvider[R, C, K], roots: Sequence[R], pins: Mapping[K, C]
) -> dict[K, C] | None:
    """Return the pins that the roots lead to, or None if these leave a requirement unmet.

    resolvelib revises a pin without undoing what followed from it.
    """
    reached: dict[K, C] = {}
    pending = list(reversed(roots))
    while pending:
        identifier = provider.identify(requirement := pending.pop())
        if identifier not in pins or not provider.is_satisfied_by(requirement, pins[identifier]):
            return None
        if identifier not in reached:
            reached[identifier] = pins[identifier]
            pending += provider.get_dependencies(pins[identifier])
    return reached
