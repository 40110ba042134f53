"""A survey as a table of releases by variants."""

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


def table_lines(standings: Iterable[EvaluatedCandidate]) -> Iterator[str]:
    """Variants come and go, so a long history is cut into tables that each fit a terminal."""
    rows: Rows = {}
    legend: dict[str, set[str]] = {}
    for build, verdict, _ in standings:
        if build.variant == CPU and verdict.errors and verdict.errors[0].code is Code.CPU_BUILD:
            continue
        cells = rows.setdefault(build.version, {})
        if build.variant not in cells:
            codes = [each.code for each in verdict.errors[:1] or verdict.warnings]
            runs = _RUNS + "*" * bool(codes)
            cells[build.variant] = _MARKS.get(codes[0], "no") if verdict.errors else runs
            legend.setdefault(cells[build.variant], set()).update(codes)
    for block in _blocks(rows):
        yield from _block_lines(block)
        yield ""
    for mark, meanings in sorted(legend.items(), reverse=True):
        named = ", ".join(sorted(meanings))
        yield f"{mark:7} " + (f"runs{named and f', with {named}'}" if _RUNS in mark else named)


def format_releases(rows: Iterable[EvaluatedCandidate]) -> list[str]:
    """Return a table of a package's releases, each with its frameworks or why it does not run."""
    table = [("release", "runs", "with, or why not")]
    for release, (errors, warnings), frameworks in rows:
        if errors:
            table.append((str(release.version), "no", f"{errors[0].message} [{errors[0].code}]"))
        else:
            codes = "".join(dict.fromkeys(f" [{warning.code}]" for warning in warnings))
            table.append(
                (str(release.version), _RUNS, (join_words(frameworks) or "no framework") + codes)
            )
    return align_columns(table)


def _blocks(rows: Rows) -> Iterator[Rows]:
    block: Rows = {}
    for version, cells in rows.items():
        if block and len(_block_lines({**block, version: cells})[0]) > _WIDTH:
            yield block
            block = {}
        block[version] = cells
    if block:
        yield block


def _block_lines(rows: Rows) -> list[str]:
    variants = sorted({variant for cells in rows.values() for variant in cells}, key=_numerically)
    table = [
        ["release", *variants],
        *([str(v), *(cells.get(name, "-") for name in variants)] for v, cells in rows.items()),
    ]
    return align_columns(table)


def _numerically(variant: str) -> tuple[list[int], str]:
    return [int(number) for number in re.findall(r"\d+", variant)], variant
