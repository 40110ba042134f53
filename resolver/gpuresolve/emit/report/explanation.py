"""Explain to a person which candidates run and why others do not, in lines and in tables."""

import re
from collections.abc import Iterable, Iterator

from packaging.version import Version

from gpuresolve.emit.header import format_target
from gpuresolve.emit.templating import shell_join
from gpuresolve.model.candidate import CPU
from gpuresolve.model.issue import Code, Issue, Remedy
from gpuresolve.model.plan import EvaluatedCandidate, Plan, Refusal
from gpuresolve.redaction import redact
from gpuresolve.text import align_columns, join_truncated, join_words

_NEARBY_RELEASES = 3


def format_refusal(refusal: Refusal, *, in_full: bool = False) -> Iterator[str]:
    wanted = redact(join_truncated(refusal.request.requirements))
    is_unfinished = any(issue.code is Code.SEARCH_LIMIT for issue in refusal.rejected[:1])
    yield f"no plan {'was found ' * is_unfinished}for {wanted} on {format_target(refusal.target)}"
    rejected = _deduplicate(refusal.rejected)
    shown = rejected if in_full else _deduplicate(refusal.rejected[: refusal.blocking])
    for rejection in shown:
        yield _format_rejection(rejection)
        yield from (f"    {line}" for line in rejection.evidence)
    if hidden := len(rejected) - len(shown):
        yield f"  (--explain lists {hidden} more)"


def format_remedy(remedy: Remedy) -> Iterator[str]:
    yield remedy.message
    if remedy.args:
        # Without `--emit`, pip is the default.
        is_default = remedy.args[-2:] == ("--installer", "pip")
        yield f"  gpuresolve {shell_join(remedy.args[:-2] if is_default else remedy.args)}"


def explain_choice(plan: Plan) -> Iterator[str]:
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


def _format_rejection(rejection: Issue) -> str:
    code = "" if rejection.code is Code.OTHER else f" [{rejection.code}]"
    return f"  {rejection.build}: {rejection.facts.get('brief', rejection.message)}{code}"


_WIDTH = 100
_RUNS = "yes"
_MARKS = {
    Code.GPU_TOO_NEW: "new",
    Code.GPU_TOO_OLD: "old",
    Code.DRIVER_TOO_OLD: "driver",
    Code.PYTHON_ABI: "python",
    Code.GLIBC: "glibc",
    Code.KNOWN_BUG: "bug",
}

Rows = dict[Version, dict[str, str]]


def format_builds(candidates: Iterable[EvaluatedCandidate]) -> Iterator[str]:
    """Yield tables of releases by variants. A long history is cut into some that fit a terminal."""
    rows: Rows = {}
    legend: dict[str, set[str]] = {}
    for build, result, _ in candidates:
        if build.variant == CPU and result.errors and result.errors[0].code is Code.CPU_BUILD:
            continue
        cells = rows.setdefault(build.version, {})
        if build.variant not in cells:
            codes = [issue.code for issue in result.errors[:1] or result.warnings]
            runs = _RUNS + "*" * bool(codes)
            cells[build.variant] = _MARKS.get(codes[0], "no") if result.errors else runs
            legend.setdefault(cells[build.variant], set()).update(codes)
    for block in _split_rows(rows):
        yield from _format_block(block)
        yield ""
    for mark, causes in sorted(legend.items(), reverse=True):
        named = ", ".join(sorted(causes))
        yield f"{mark:7} " + (f"runs{named and f', with {named}'}" if _RUNS in mark else named)


def format_releases(rows: Iterable[EvaluatedCandidate]) -> list[str]:
    """Return a table of a package's releases, each with its frameworks or why it does not run."""
    table = [("release", "runs", "with, or why not")]
    for release, (errors, warnings), frameworks in rows:
        if errors:
            table.append((str(release.version), "no", f"{errors[0].message} [{errors[0].code}]"))
        else:
            codes = "".join(dict.fromkeys(f" [{warning.code}]" for warning in warnings))
            beside = join_words(frameworks) or "no framework"
            table.append((str(release.version), _RUNS, beside + codes))
    return align_columns(table)


def _split_rows(rows: Rows) -> Iterator[Rows]:
    block: Rows = {}
    for version, cells in rows.items():
        if block and len(_format_block({**block, version: cells})[0]) > _WIDTH:
            yield block
            block = {}
        block[version] = cells
    if block:
        yield block


def _format_block(rows: Rows) -> list[str]:
    variants = sorted({variant for cells in rows.values() for variant in cells}, key=_rank_variant)
    table = [
        ["release", *variants],
        *([str(v), *(cells.get(name, "-") for name in variants)] for v, cells in rows.items()),
    ]
    return align_columns(table)


def _rank_variant(variant: str) -> tuple[list[int], str]:
    return [int(number) for number in re.findall(r"\d+", variant)], variant
