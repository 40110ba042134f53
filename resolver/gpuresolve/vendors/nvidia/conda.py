"""What conda's channels have of a CUDA toolkit: its libraries, and its compiler."""

from packaging.version import Version

from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.store import Catalog
from gpuresolve.model.candidate import Candidate, Source
from gpuresolve.model.target import Platform
from gpuresolve.model.versions import parse_version

LIBRARIES, COMPILER, CUDNN = "cudatoolkit", "nvcc", "cudnn"
"""The catalog's projects for them."""

FIRST_SPLIT_MAJOR = 12
"""From here on, conda-forge has the toolkit in parts, which `cuda-version` holds to one release."""


def find_conda_package(
    catalog: Catalog, project: str, platform: Platform, cuda: Version
) -> Candidate | None:
    """Return the newest package of a toolkit's minor release."""
    found = catalog.list_platform_builds(project, platform)
    return next((build for build in found if build.channel and build.cuda == cuda), None)


def can_conda_supply(catalog: Catalog, build: Candidate, cuda: Version) -> bool:
    """Return whether conda has all of this toolkit that a build expects on the system."""
    compiles = build.source is Source.SOURCE or (
        cuda.major >= FIRST_SPLIT_MAJOR
        and any(known.needs_compiler for known in catalog.find_known_issues(build))
    )
    needed = (LIBRARIES, COMPILER) if compiles else (LIBRARIES,)
    return all(find_conda_package(catalog, project, build.platform, cuda) for project in needed)


def get_newest_gcc(cuda: Version) -> int:
    """Return the last GCC major that this toolkit's nvcc accepts."""
    limits: dict[str, int] = load_table("recipes")["gcc"]["newest_from_cuda"]
    return max(gcc for first, gcc in limits.items() if cuda >= parse_version(first))
