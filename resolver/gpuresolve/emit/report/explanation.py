"""Explain to a person which candidates run and why others do not, in lines and in tables."""

from collections.abc import Iterable, Iterator, Sequence

from gpuresolve.emit.header import format_target
from gpuresolve.emit.templating import shell_join
from gpuresolve.model.issue import Code, Issue, Remedy
from gpuresolve.model.plan import Plan, Refusal
from gpuresolve.redaction import redact
from gpuresolve.text import join_truncated

_REASONS_IN_BRIEF = 4
_NEARBY_RELEASES = 3


def refusal_lines(refusal: Refusal, *, in_full: bool = False) -> Iterator[str]:
    wanted = redact(join_truncated(refusal.request.requirements))
    yield f"no plan for {wanted} on {format_target(refusal.target)}"
    rejected = _deduplicate(refusal.rejected)
    shown = rejected if in_full else _shorten(rejected)
    yield from map(_format_rejection, shown)
    if hidden := len(rejected) - len(shown):
        yield f"  (--explain lists {hidden} more)"


def remedy_lines(remedy: Remedy) -> Iterator[str]:
    yield remedy.message
    if remedy.args:
        # Without `--emit`, pip is the default.
        is_default = remedy.args[-2:] == ("--installer", "pip")
        yield f"  gpuresolve {shell_join(remedy.args[:-2] if is_default else remedy.args)}"


def explanation_lines(plan: Plan) -> Iterator[str]:
    """Yield why each other build of the chosen releases, and of the next few, lost."""
    ruled_out = {issue.build for issue in plan.rejected}
    outranked = [issue for issue in plan.outranked if issue.build not in ruled_out]
    losers = _deduplicate([*outranked, *plan.rejected])
    for build in plan.builds:
        own = [issue for issue in losers if issue.project == build.project]
        releases = sorted({issue.version for issue in own if issue.version})
        yield f"{build} was chosen" + (" over:" if own else "; nothing else matches")
        for version in releases[:_NEARBY_RELEASES]:
            yield from (_format_rejection(issue) for issue in own if issue.version == version)
        if later := releases[_NEARBY_RELEASES:]:
            yield f"  (--emit json goes on to {later[-1]})"


def _deduplicate(rejections: Iterable[Issue]) -> list[Issue]:
    first: dict[tuple[str, Code], Issue] = {}
    for issue in rejections:
        first.setdefault((issue.build, issue.code), issue)
    return list(first.values())


def _shorten(rejected: Sequence[Issue]) -> list[Issue]:
    """Return the nearest miss, then the first rejection for each other cause."""
    shown = [issue for issue in rejected if issue.build == rejected[0].build]
    codes = {Code.CPU_BUILD, *(issue.code for issue in shown)}
    for issue in rejected:
        if issue.code not in codes:
            codes.add(issue.code)
            shown.append(issue)
    return shown[:_REASONS_IN_BRIEF]


def _format_rejection(rejection: Issue) -> str:
    code = "" if rejection.code is Code.OTHER else f" [{rejection.code}]"
    return f"  {rejection.build}: {rejection.facts.get('brief', rejection.message)}{code}"
