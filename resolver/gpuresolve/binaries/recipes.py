"""Load `measuring.toml`, which says where each package records how it was built."""

import re
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

from gpuresolve.catalog.paths import curated


class Recipe(NamedTuple):
    """The files to read in a package. The comment atop `measuring.toml` describes the fields."""

    headers: tuple[dict[str, str], ...] = ()
    libraries: tuple[str, ...] = ()
    linking: tuple[str, ...] = ()


def table() -> dict[str, Any]:
    return curated("measuring")


def recipe_for(package: str) -> Recipe:
    name = canonicalize_name(package)
    for entry in table()["recipes"]:
        if any(fnmatchcase(name, pattern) for pattern in entry["packages"]):
            return Recipe(*(tuple(entry.get(field, ())) for field in Recipe._fields))
    return Recipe()


def is_library(member: str) -> bool:
    return bool(re.search(r"\.(so(\.[0-9]+)*|dll|pyd)$", member))


def is_vendored(member: str) -> bool:
    """Return whether a library is a third party's, whose kernels say nothing of the package."""
    return any(fnmatchcase(f"/{member}", pattern) for pattern in table()["vendored"])
