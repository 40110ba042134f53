"""Adapter for wheels that load CUDA from the system, or from packages that an extra installs."""

from collections.abc import Iterator
from dataclasses import replace

from gpuresolve.catalog.facts import with_fact
from gpuresolve.catalog.variants import variant_of
from gpuresolve.errors import ExternalError
from gpuresolve.model.build import Build, Libraries
from gpuresolve.model.versions import as_specifier
from gpuresolve.refresh.conda_sets import lowest
from gpuresolve.refresh.documented import with_documented
from gpuresolve.refresh.extras import extras_rows
from gpuresolve.refresh.settings import Row, settings_of
from gpuresolve.refresh.wheel import METADATA, Wheel

# From this major on, a toolkit's libraries keep their names and their interface within a major.
_FIRST_STABLE_MAJOR = 11


def describe_wheel(wheel: Wheel) -> Iterator[Build]:
    stated = documented(wheel.with_requires(wheel.draft))
    if stated.sass == () or not (wheel.measurement.sass or wheel.measurement.ptx):
        yield stated
        return
    system = on_system(wheel, stated)
    row = next(extras_rows(system), None)
    if row is None:
        yield system
        return
    packaged = _add_extras(wheel, system, row)
    yield packaged
    if remaining := tuple(python for python in system.pythons if python not in packaged.pythons):
        yield replace(system, variant=f"{system.variant}-system", pythons=remaining)


def documented(build: Build) -> Build:
    """Return the build with its project's documented facts applied."""
    return with_documented(build, settings_of(build.project).facts)


def on_system(wheel: Wheel, stated: Build) -> Build:
    """Return the build that uses the system's CUDA. Measured facts refine the `stated` ones."""
    build = wheel.with_measured(stated)
    if build.cuda is None:
        raise ExternalError(f"{wheel.link.filename} has GPU code, but does not say for which CUDA")
    same_major = f">={build.cuda},<{build.cuda.major + 1}"
    is_stable = build.cuda.major >= _FIRST_STABLE_MAJOR
    build = replace(
        build,
        variant=variant_of(build.cuda),
        libraries=Libraries.SYSTEM,
        cuda_range=stated.cuda_range or (same_major if is_stable else None),
    )
    if build.cudnn is None or build.cudnn_range:
        return build
    major, minor = build.cudnn.major, build.cudnn.minor
    return replace(build, cudnn_range=f">={major}.{minor},<{major + 1}")


def _add_extras(wheel: Wheel, system: Build, row: Row) -> Build:
    """Return the build whose extras install its CUDA libraries."""
    pythons = tuple(python for python in system.pythons if python in row.get("pythons", [python]))
    bare = replace(system, extras=tuple(row["extras"]), pythons=pythons, cudnn_range=None)
    build = wheel.with_requires(bare, bare.extras)
    if build.libraries is not Libraries.PACKAGES:
        raise ExternalError(f"the extras of {wheel.link.filename} install no CUDA libraries")
    # An extra that pins cuDNN pins the other libraries too.
    return with_cudnn_floor(build) if build.cudnn_range else replace(build, cuda_range=None)


def with_cudnn_floor(build: Build) -> Build:
    """Return the build with the lower bound of its cuDNN range, if any, as its cuDNN version."""
    floor = lowest(as_specifier((build.cudnn_range or "").replace("~=", ">=")))
    return with_fact(build, "cudnn", METADATA, cudnn=floor) if floor else build
