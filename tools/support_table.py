"""Rewrite the support table in docs/frameworks.md from the bundled catalog."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpuresolve.catalog.data import find_bundled_folder
from gpuresolve.catalog.facts import get_grade
from gpuresolve.catalog.projects import Role
from gpuresolve.catalog.store import Catalog
from gpuresolve.model.candidate import Candidate, Grade
from gpuresolve.model.target import Platform

PAGE = Path(__file__).resolve().parents[1] / "docs" / "frameworks.md"
_HEAD = "| Project | Platform | Releases | CUDA | GPU builds | Kernels measured |\n"


def replace_table(page: str) -> str:
    """Return the page, with the table as the catalog has it."""
    rows = "".join(f"| {' | '.join(cells)} |\n" for cells in _make_rows())
    table = f"{_HEAD}|{' --- |' * 6}\n{rows}"
    return re.sub(rf"{re.escape(_HEAD)}(?:\|.*\n)*", table, page)


def _make_rows() -> Iterator[Sequence[str]]:
    catalog = Catalog(find_bundled_folder())
    for project in catalog.projects.values():
        for platform in Platform if project.role is not Role.LIBRARY else ():
            if builds := [
                b for b in catalog.list_platform_builds(project.name, platform) if b.cuda
            ]:
                yield project.name, platform, *_make_cells(builds)


def _make_cells(builds: Sequence[Candidate]) -> Iterator[str]:
    for values in ({b.version for b in builds}, {b.cuda for b in builds if b.cuda}):
        yield " to ".join(dict.fromkeys(map(str, (min(values), max(values)))))
    yield str(len(builds))
    yield str(sum(get_grade(build, "archs") is Grade.MEASURED for build in builds))


if __name__ == "__main__":
    PAGE.write_text(replace_table(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
