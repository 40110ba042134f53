"""Read from `compiling.toml` how a GPU package is compiled."""

from collections.abc import Mapping
from typing import Any

from packaging.version import Version

from gpuresolve.model.candidate import Candidate, Evidence, Grade
from gpuresolve.model.gpu import Kernels
from gpuresolve.model.recipe import BuildRecipe, KernelRows
from gpuresolve.model.versions import parse_arch, parse_specifier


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
    own = {key: row[key] for row in rows for key in ("needs_gpu", "kernels", "fault") if key in row}
    return BuildRecipe(
        Evidence(Grade(rows[-1]["grade"]), rows[-1]["source"]),
        tuple(text for row in rows for text in row.get("requires", ())),
        {name: value for row in rows for name, value in row.get("gpu_variables", {}).items()},
        **own,
    )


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
    return parse_specifier(row.get(key, "")).contains(version, prereleases=True)
