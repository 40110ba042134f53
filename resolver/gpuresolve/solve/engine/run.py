"""Run resolvelib, verify its answer, and fall back to backjumping."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

from resolvelib import AbstractProvider, BaseReporter, ResolutionError, ResolutionImpossible
from resolvelib.resolvers import Criterion, Resolution

from gpuresolve.solve.engine.guide import MAX_ROUNDS, C, Conflict, Guide, K, R, RestartError

_MAX_DEAD_ENDS = 10


class SearchResult(NamedTuple, Generic[R, C, K]):
    pins: dict[K, C] | None
    """All that the roots lead to, or None if there is no solution."""
    conflicts: list[Conflict[R, C]]
    """Those met on the way. After backjumping has failed, just those that prove the failure."""


class _Reporter(BaseReporter[R, C, K]):
    """Records every conflict: resolvelib's own account of a failure keeps only the last few."""

    def __init__(self, guide: Guide[R, C, K]) -> None:
        self.conflicts: list[Conflict[R, C]] = []
        self._guide = guide
        self._dead_ends = 0

    def adding_requirement(self, requirement: R, parent: C | None) -> None:
        self._guide.note_requirement(requirement, parent)

    def rejecting_candidate(self, criterion: Criterion[R, C], candidate: C) -> None:
        self.record(Conflict(candidate, tuple(criterion.iter_requirement())))

    def resolving_conflicts(self, causes: object) -> None:
        self._dead_ends += 1
        if self._dead_ends > _MAX_DEAD_ENDS and not self._guide.is_acyclic():
            raise ResolutionError
        self._guide.note_dead_end()

    def record(self, conflict: Conflict[R, C]) -> None:
        self.conflicts.append(conflict)
        self._guide.note_conflict(conflict)


def search(
    provider: AbstractProvider[R, C, K], roots: Sequence[R], guide: Guide[R, C, K] | None = None
) -> SearchResult[R, C, K]:
    """Return a solution or the conflicts that leave none. Raises ResolutionTooDeep."""
    guide = guide or Guide()
    reporter = _Reporter(guide)
    try:
        # Resolver.resolve would also build a result graph, and recurses without end on some cycles.
        state = _restarting(lambda: Resolution(provider, reporter).resolve(roots, MAX_ROUNDS))
        if (pins := _verify(provider, roots, state.mapping)) is not None:
            return SearchResult(pins, reporter.conflicts)
    except ResolutionError as error:
        if isinstance(error, ResolutionImpossible) and guide.is_acyclic():
            causes = tuple(cause.requirement for cause in error.causes)
            return SearchResult(None, reporter.conflicts or [Conflict(None, causes)] * bool(causes))
    from gpuresolve.solve.engine.backjumping import BackjumpingResolver

    resolver = BackjumpingResolver(provider, guide, reporter.record)
    outcome = _restarting(lambda: resolver.resolve(roots))
    if isinstance(outcome, list):
        return SearchResult(None, outcome)
    return SearchResult(_verify(provider, roots, outcome), reporter.conflicts)


T = TypeVar("T")


def _restarting(run: Callable[[], T]) -> T:
    while True:
        with suppress(RestartError):
            return run()


def _verify(
    provider: AbstractProvider[R, C, K], roots: Sequence[R], pins: Mapping[K, C]
) -> dict[K, C] | None:
    """Return the pins that the roots lead to, or None if these leave a requirement unmet.

    Backtracking leaves pins behind that nothing requires any more.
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
