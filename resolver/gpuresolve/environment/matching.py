"""An installer's backtracking, over a framework and its companions."""

from collections.abc import Callable, Iterable, Sequence

from gpuresolve.catalog.bundled import family_of, find_framework
from gpuresolve.model.candidate import Candidate


def is_framework(name: str) -> bool:
    return find_framework(name) is not None


def first_match(
    choices: Sequence[Sequence[Candidate]], go_together: Callable[[Candidate, Candidate], bool]
) -> list[Candidate]:
    """One build of each list, the earliest that all go together; else the first of each.

    Companions depend only on their framework, so they are searched apart from each other.
    """
    leaders = [each for each in choices if family_of(each[0].project) == each[0].project]
    companions = [each for each in choices if each not in leaders]
    if len(leaders) == 1:
        for leader in _in_turn(leaders[0], choices[0], go_together):
            fitting = [
                next((b for b in each if go_together(b, leader)), None) for each in companions
            ]
            if all(fitting):
                return [leader, *filter(None, fitting)]
    return [each[0] for each in choices]


def _in_turn(
    leaders: Sequence[Candidate],
    first: Sequence[Candidate],
    go_together: Callable[[Candidate, Candidate], bool],
) -> Iterable[Candidate]:
    """A companion that is decided first steers its framework."""
    if first is leaders:
        return leaders
    return (leader for companion in first for leader in leaders if go_together(companion, leader))
