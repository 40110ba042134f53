"""Refusals and rejections in words for a person."""

from collections.abc import Iterable, Iterator, Sequence

from gpuresolve.emit.header import format_target
from gpuresolve.emit.templating import shell_line
from gpuresolve.model.issue import Code, Issue, Remedy
from gpuresolve.model.plan import Plan, Refusal
from gpuresolve.redaction import redact
from gpuresolve.text import join_truncated

_REASONS_IN_BRIEF = 4
_NEARBY_RELEASES = 3


def refusal_lines(refusal: Refusal, *, in_full: bool = False) -> Iterator[str]:
    wanted = redact(join_truncated(refusal.request.requirements))
    yield f"no plan for {wanted} on {format_target(refusal.target)}"
    rejected = _one_per_cause(refusal.rejected)
    shown = rejected if in_full else _in_brief(rejected)
    yield from map(_line, shown)
    if hidden := len(rejected) - len(shown):
        yield f"  (--explain lists {hidden} more)"


def remedy_lines(remedy: Remedy) -> Iterator[str]:
    yield remedy.message
    if remedy.args:
        # Without `--emit`, pip is the default.
        is_default = remedy.args[-2:] == ("--installer", "pip")
        yield f"  gpuresolve {shell_line(remedy.args[:-2] if is_default else remedy.args)}"


def explanation_lines(plan: Plan) -> Iterator[str]:
    """Why each other build of the chosen releases, and of the next few, lost."""
    ruled_out = {each.build for each in plan.rejected}
    outranked = [each for each in plan.outranked if each.build not in ruled_out]
    losers = _one_per_cause([*outranked, *plan.rejected])
    for build in plan.builds:
        own = [each for each in losers if each.project == build.project]
        releases = sorted({each.version for each in own if each.version})
        yield f"{build} was chosen" + (" over:" if own else "; nothing else matches")
        for version in releases[:_NEARBY_RELEASES]:
            yield from (_line(each) for each in own if each.version == version)
        if later := releases[_NEARBY_RELEASES:]:
            yield f"  (--emit json goes on to {later[-1]})"


def _one_per_cause(rejections: Iterable[Issue]) -> list[Issue]:
    first: dict[tuple[str, Code], Issue] = {}
    for each in rejections:
        first.setdefault((each.build, each.code), each)
    return list(first.values())


def _in_brief(rejected: Sequence[Issue]) -> list[Issue]:
    """The nearest miss, then the first rejection for each other cause."""
    shown = [each for each in rejected if each.build == rejected[0].build]
    codes = {Code.CPU_BUILD, *(each.code for each in shown)}
    for each in rejected:
        if each.code not in codes:
            codes.add(each.code)
            shown.append(each)
    return shown[:_REASONS_IN_BRIEF]


def _line(rejection: Issue) -> str:
    code = "" if rejection.code is Code.OTHER else f" [{rejection.code}]"
    return f"  {rejection.build}: {rejection.facts.get('brief', rejection.message)}{code}"
