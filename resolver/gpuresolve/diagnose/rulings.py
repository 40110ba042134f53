"""Decide which error codes the known facts confirm, exclude, make unlikely or leave open."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from packaging.version import Version

from gpuresolve.catalog import nvidia
from gpuresolve.compat.gpu import capability_of
from gpuresolve.compat.rules import judge_system_toolkit
from gpuresolve.diagnose.facts import Facts
from gpuresolve.diagnose.proofs import Proofs, common, of_log, of_suspects
from gpuresolve.diagnose.suspects import Suspect
from gpuresolve.model.build import Source
from gpuresolve.model.codes import Code
from gpuresolve.model.target import Target
from gpuresolve.model.versions import Arch
from gpuresolve.solve.settling import readings, settled

# A build that is accepted with one of these warnings may still fail with the matching error.
_ERROR_FOR_WARNING = {
    Code.PTX_JIT: Code.GPU_TOO_NEW,
    Code.TOOLKIT_PREDATES_GPU: Code.GPU_TOO_NEW,
    Code.MINOR_VERSION_COMPAT: Code.DRIVER_TOO_OLD,
}


class Rulings(NamedTuple):
    shown: Proofs
    excluded: set[Code]
    doubted: set[Code]
    unfounded: set[Code]
    """Codes that depend on an unknown fact about the machine."""


def rulings_on(facts: Facts, packages: Sequence[Suspect], target: Target) -> Rulings:
    """Return the assessment. For an ambiguous GPU, keep only what holds for every model."""
    targets = list(readings(target)) or [settled(target)]
    assessments = [_assess_target(facts, packages, possible) for possible in targets]
    return Rulings(
        common([assessment.shown for assessment in assessments]),
        set.intersection(*(assessment.excluded for assessment in assessments)),
        set.intersection(*(assessment.doubted for assessment in assessments)),
        assessments[0].unfounded,
    )


def unfounded(target: Target) -> dict[Code, str]:
    """Map each code that depends on an unknown machine fact to the option that supplies it."""
    has_driver = all(host.driver for host in target.hosts)
    return {
        code: option
        for code, option, known in (
            (Code.GPU_TOO_NEW, "--gpu", target.gpus),
            (Code.GPU_TOO_OLD, "--gpu", target.gpus),
            (Code.DRIVER_TOO_OLD, "--driver", has_driver),
            (Code.DRIVER_ADVISORY, "--driver", has_driver),
            (Code.PYTHON_ABI, "--python", target.runtime.python),
            (Code.GLIBC, "--glibc", target.runtime.glibc),
        )
        if not known
    }


def _assess_target(facts: Facts, packages: Sequence[Suspect], target: Target) -> Rulings:
    groups = [*of_suspects(packages, target), [of_log(facts, packages, target)]]
    unknown = set(unfounded(target))
    confirmed = {
        code: finding
        for alternatives in reversed(groups)
        for code, finding in common(alternatives).items()
        # An advisory applies to every driver that is not known to be safe.
        if code is not Code.DRIVER_ADVISORY or code not in unknown
    }
    possible = _add_implied_errors([code for group in groups for found in group for code in found])
    excluded = set(_iter_checked_codes(facts, packages)) - possible - unknown
    # No build is too old for the oldest generation.
    if {capability_of(gpu).major for gpu in target.gpus} == {min(nvidia.capabilities()).major}:
        excluded.add(Code.GPU_TOO_NEW)
    unlikely = set(_iter_unlikely_codes(facts, packages, target, confirmed))
    return Rulings(confirmed, excluded, unlikely - _add_implied_errors(confirmed), unknown)


def _add_implied_errors(codes: Collection[Code]) -> set[Code]:
    return {*codes, *(_ERROR_FOR_WARNING[code] for code in codes if code in _ERROR_FOR_WARNING)}


def _iter_checked_codes(facts: Facts, packages: Sequence[Suspect]) -> Iterator[Code]:
    """Yield the codes for which enough is known about the build to run the rule."""
    frameworks = (package for package in packages if not package.project.leader)
    builds = [build for package in frameworks for build in package.builds]
    # The architectures of a source build depend on who compiled it.
    prebuilt = bool(builds) and all(build.source is not Source.SOURCE for build in builds)
    if facts.archs or (prebuilt and all(build.sass for build in builds)):
        yield Code.GPU_TOO_NEW
        # A separately installed cuDNN may have dropped the GPU.
        if facts.cudnn or not any(build.cudnn_range for build in builds):
            yield Code.GPU_TOO_OLD
    if facts.cuda or (prebuilt and all(build.cuda for build in builds)):
        yield Code.DRIVER_TOO_OLD
    if prebuilt:
        yield from (Code.CPU_BUILD, Code.DRIVER_ADVISORY, Code.PYTHON_ABI)


def _iter_unlikely_codes(
    facts: Facts, packages: Sequence[Suspect], target: Target, confirmed: Proofs
) -> Iterator[Code]:
    """Yield the codes that the age of the GPU or of the driver makes unlikely."""
    known = (package.build.cuda for package in packages if package.build)
    cuda = facts.cuda or next(filter(None, known), None) or facts.cuda_at_most
    is_old = {_is_old_gpu(capability_of(gpu), cuda) for gpu in target.gpus}
    if is_old == {False} or Code.GPU_TOO_NEW in _add_implied_errors(confirmed):
        yield Code.GPU_TOO_OLD
    elif is_old == {True}:
        yield Code.GPU_TOO_NEW
    newest = Version(f"{nvidia.toolkits()[-1].major}.0")
    drivers = Target(tuple(host._replace(gpus=()) for host in target.hosts))
    is_known = Code.DRIVER_TOO_OLD not in unfounded(target)
    if is_known and not judge_system_toolkit(newest, drivers).reasons:
        yield Code.DRIVER_TOO_OLD


def _is_old_gpu(capability: Arch, cuda: Version | None) -> bool:
    """Return whether builds may omit the GPU. They drop one about a major release before CUDA."""
    support = nvidia.capabilities().get(capability)
    if support is None:
        return False
    if support.last_cuda:
        return cuda is None or cuda.major >= support.last_cuda.major - 1
    return cuda is not None and cuda.major >= support.first_cuda.major + 2
