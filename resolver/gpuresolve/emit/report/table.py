"""Show which candidates run, as a table."""

import re
from collections.abc import Iterable, Iterator

from packaging.version import Version

from gpuresolve.model.candidate import CPU
from gpuresolve.model.issue import Code
from gpuresolve.model.plan import EvaluatedCandidate
from gpuresolve.text import align_columns, join_words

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


def table_lines(candidates: Iterable[EvaluatedCandidate]) -> Iterator[str]:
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
