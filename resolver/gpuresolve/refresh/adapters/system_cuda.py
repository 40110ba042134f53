"""Adapter for wheels that load CUDA from the system, or from packages that an extra installs."""

from collections.abc import Iterator

from gpuresolve.catalog.facts import format_variant, replace_fields, set_fact
from gpuresolve.errors import ExternalError
from gpuresolve.model.candidate import Candidate, Provision
from gpuresolve.model.versions import parse_specifier
from gpuresolve.refresh.conda_packages import find_lower_bound
from gpuresolve.refresh.facts import apply_documented_facts
from gpuresolve.refresh.settings import Row, load_refresh_settings, select_extras_rows
from gpuresolve.refresh.wheels import METADATA, SampleWheel

# From this major on, a toolkit's libraries keep their names and their interface within a major.
_FIRST_STABLE_MAJOR = 11


def describe_wheel(wheel: SampleWheel) -> Iterator[Candidate]:
    stated = apply_project_facts(wheel.add_requires(wheel.draft))
    if stated.sass == () or not (wheel.measurement.sass or wheel.measurement.ptx):
        yield stated
        return
    system = make_system_build(wheel, stated)
    row = next(select_extras_rows(system), None)
    if row is None:
        yield system
        return
    packaged = _add_extras(wheel, system, row)
    yield packaged
    if remaining := tuple(python for python in system.pythons if python not in packaged.pythons):
        yield replace_fields(system, variant=f"{system.variant}-system", pythons=remaining)


def apply_project_facts(build: Candidate) -> Candidate:
    """Return the build with its project's documented facts applied."""
    return apply_documented_facts(build, load_refresh_settings(build.project).facts)


def make_system_build(wheel: SampleWheel, stated: Candidate) -> Candidate:
    """Return the build that uses the system's CUDA. Measured facts refine the `stated` ones."""
    build = wheel.add_measurement(stated)
    if build.cuda is None:
        raise ExternalError(f"{wheel.link.filename} has GPU code, but does not say for which CUDA")
    same_major = f">={build.cuda},<{build.cuda.major + 1}"
    is_stable = build.cuda.major >= _FIRST_STABLE_MAJOR
    build = replace_fields(
        build,
        variant=format_variant(build.cuda),
        libraries=Provision.SYSTEM,
        cuda_range=stated.cuda_range or (same_major if is_stable else None),
    )
    if build.cudnn is None or build.cudnn_range:
        return build
    major, minor = build.cudnn.major, build.cudnn.minor
    return replace_fields(build, cudnn_range=f">={major}.{minor},<{major + 1}")


def _add_extras(wheel: SampleWheel, system: Candidate, row: Row) -> Candidate:
    """Return the build whose extras install its CUDA libraries."""
    pythons = tuple(python for python in system.pythons if python in row.get("pythons", [python]))
    bare = replace_fields(system, extras=tuple(row["extras"]), pythons=pythons, cudnn_range=None)
    build = wheel.add_requires(bare, bare.extras)
    if build.libraries is not Provision.PACKAGES:
        raise ExternalError(f"the extras of {wheel.link.filename} install no CUDA libraries")
    # An extra that pins cuDNN pins the other libraries too.
    return add_cudnn_floor(build) if build.cudnn_range else replace_fields(build, cuda_range=None)


def add_cudnn_floor(build: Candidate) -> Candidate:
    """Return the build with the lower bound of its cuDNN range, if any, as its cuDNN version."""
    floor = find_lower_bound(parse_specifier((build.cudnn_range or "").replace("~=", ">=")))
    return set_fact(build, "cudnn", METADATA, cudnn=floor) if floor else build
