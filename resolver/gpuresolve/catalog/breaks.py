"""Find the bounds that are known to mend an error on import."""

import re
from typing import NamedTuple

from packaging.requirements import Requirement

from gpuresolve.catalog.data import load_table
from gpuresolve.model.versions import parse_pep508


class Bound(NamedTuple):
    requirement: Requirement
    reason: str
    by_conda: bool = False
    """conda has installed that package, and so must apply the bound."""


def find_bounds(output: str) -> list[Bound]:
    rows = (row for row in load_table("breaks")["breaks"] if re.search(row["error"], output))
    return [Bound(parse_pep508(text), row["reason"]) for row in rows for text in row["bounds"]]
