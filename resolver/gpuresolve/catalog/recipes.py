"""Read from `compiling.toml` how a GPU package is compiled."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.model.candidate import Candidate, Evidence, Grade
from gpuresolve.model.gpu import BuiltAgainst, Kernels
from gpuresolve.model.recipe import BuildRecipe, KernelRows
from gpuresolve.model.versions import allows_version, parse_arch


def find_recipe(
    table: Mapping[str, Any], package: Candidate, *, is_known: bool
) -> BuildRecipe | None:
    """Return a source archive's recipe. An extension that no table knows gets the usual one."""
    rows = [
        row
        for row in table["recipes"]
        if package.name in row["names"] and _applies(row, "versions", package.version)
    ]
    usual = table["extension"]
    is_usual = package.built_against and package.built_against.project == usual["built_against"]
    if is_usual and (rows or not is_known):
        rows.insert(0, usual)
    if not rows:
        return None
    own = {
        key: row[key]
        for row in rows
        for key in ("needs_gpu", "kernels", "python", "fault")
        if key in row
    }
    return BuildRecipe(
        Evidence(Grade(rows[-1]["grade"]), rows[-1]["source"]),
        tuple(text for row in rows for text in row.get("requires", ())),
        {name: value for row in rows for name, value in row.get("gpu_variables", {}).items()},
        **own,
    )


def read_setup_script(
    table: Mapping[str, Any],
    known: BuiltAgainst | None,
    script: str,
    build_requires: Iterable[Requirement],
    package: Candidate | None = None,
) -> BuiltAgainst | None:
    """Return the framework that a setup.py compiles GPU code against, and its releases."""
    usual = table["extension"]
    is_required = any(canonicalize_name(r.name) == usual["built_against"] for r in build_requires)
    is_bound = known or is_required or re.search(usual["imports"], script)
    if not (is_bound and usual["sign"] in script):
        return None
    # One that names a standard overrides the one that the framework's headers need.
    newest = max(re.findall(r"[-/]std[=:](?:c|gnu)\+\+([0-9]{2})", script), default="")
    documented = find_documented_bond(table, package) if package else None
    return documented or _bind_to_standard(table, newest)


def find_documented_bond(table: Mapping[str, Any], package: Candidate) -> BuiltAgainst | None:
    """Return the framework's releases that a release compiles against, if a row tells."""
    standards = [
        row["standard"]
        for row in table["recipes"]
        if "standard" in row and package.name in row["names"]
        if _applies(row, "versions", package.version)
    ]
    return _bind_to_standard(table, standards[-1]) if standards else None


def find_standard(table: Mapping[str, Any], built: BuiltAgainst) -> str | None:
    """Return the C++ standard that limits a build to these releases of its framework."""
    by_number: Mapping[str, str] = table["standards"]["by_number"]
    return next((number for number, own in by_number.items() if own == built.versions), None)


def _bind_to_standard(table: Mapping[str, Any], standard: str) -> BuiltAgainst:
    versions = table["standards"]["by_number"].get(standard, "")
    return BuiltAgainst(table["extension"]["built_against"], versions)


def list_tool_limits(table: Mapping[str, Any], framework: Candidate) -> tuple[str, ...]:
    rows = table["tool_limits"] if framework.project == table["extension"]["built_against"] else ()
    return tuple(row["constraint"] for row in rows if _applies(row, "framework", framework.version))


def has_known_kernels(rows: KernelRows, version: Version) -> bool:
    return any(_applies(row, "versions", version) for row in rows)


def select_kernels(rows: KernelRows, version: Version, cuda: Version) -> Kernels:
    """Return the kernels that a release has when that toolkit compiles it, if the rows know it."""
    built = [r for r in rows if _applies(r, "versions", version) and _applies(r, "cuda", cuda)]
    native, portable = (
        tuple(sorted({arch for row in built for arch in row.get(key, "").split()}, key=parse_arch))
        for key in ("sass", "ptx")
    )
    return Kernels(native, portable) if has_known_kernels(rows, version) else Kernels()


def _applies(row: Mapping[str, Any], key: str, version: Version) -> bool:
    return allows_version(row.get(key, ""), version)
