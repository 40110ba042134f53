"""One build against one target: every rule, for every GPU of every machine."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from packaging.version import Version

from gpuresolve.catalog.known_issues import KnownIssue, find_known_issues
from gpuresolve.catalog.projects import Role, find_project
from gpuresolve.model.candidate import CPU, NEUTRAL, Candidate, Grade, Provision, Source
from gpuresolve.model.issue import Code
from gpuresolve.model.target import Gpu, Host, PythonEnvironment, Target
from gpuresolve.model.versions import parse_pep508, parse_specifier
from gpuresolve.vendors.nvidia import tables
from gpuresolve.vendors.nvidia.issues import Reason, Why
from gpuresolve.vendors.nvidia.rules import (
    check_cudnn,
    check_driver_for_gpus,
    check_driver_for_toolkit,
    check_kernels,
    check_library_wheels,
    check_toolkit,
)


class CheckResult(NamedTuple):
    """A build runs if there is no reason against it."""

    errors: tuple[Reason, ...]
    warnings: tuple[Reason, ...]

    @classmethod
    def from_issues(cls, findings: Iterable[Reason]) -> "CheckResult":
        found = list(findings)
        return cls(
            tuple(reason for reason in found if reason.why.blocks),
            tuple(reason for reason in found if not reason.why.blocks),
        )

    def has_warning(self, why: Why) -> bool:
        return any(warning.why is why for warning in self.warnings)


def check_candidate(
    build: Candidate, target: Target, *, strict_driver: bool = False, cpu: bool = False
) -> CheckResult:
    """Apply every rule. `cpu` says that a CPU build is wanted. Capabilities must be known."""
    return CheckResult.from_issues(_findings(build, target, strict_driver, cpu))


def check_system_toolkit(
    cuda: Version, target: Target, *, strict_driver: bool = False
) -> CheckResult:
    """Apply the rules that concern a toolkit by itself."""
    return CheckResult.from_issues(
        reason
        for host in target.hosts
        for reason in (
            *(found for gpu in host.supported_gpus for found in check_toolkit(cuda, gpu)),
            *check_driver_for_toolkit(cuda, host, strict=strict_driver),
        )
    )


def check_python_environment(build: Candidate, runtime: PythonEnvironment) -> Iterator[Reason]:
    if build.platform is not runtime.platform:
        yield Why.OTHER_PLATFORM(built=build.platform, platform=runtime.platform)
    if runtime.python and build.pythons and runtime.python not in build.pythons:
        yield Why.NO_SUCH_PYTHON(python=runtime.python, pythons=list(build.pythons))
    if runtime.glibc and build.glibc and runtime.glibc < build.glibc:
        yield Why.GLIBC_TOO_OLD(floor=build.glibc, glibc=runtime.glibc)


def check_companion(companion: Candidate, leader: Candidate) -> Iterator[Reason]:
    """A companion must admit its leader's release, and suit its variant."""
    admitted = all(
        requirement.specifier.contains(leader.version, prereleases=True)
        for requirement in map(parse_pep508, companion.requires)
        if requirement.name == leader.project
    )
    if not (admitted and suits_variant(companion, leader)):
        yield Why.COMPANION_MISMATCH(leader=leader)


def suits_variant(companion: Candidate, leader: Candidate) -> bool:
    if companion.channel != leader.channel:
        return False
    if companion.variant in (NEUTRAL, leader.variant):
        return True
    project = find_project(companion.project)
    if not (project and project.major_suffices and companion.cuda and leader.cuda):
        return False
    loose = parse_specifier(project.major_suffices).contains(companion.version, prereleases=True)
    return loose and companion.cuda.major == leader.cuda.major


def role_of(build: Candidate) -> Role:
    project = find_project(build.project)
    return project.role if project else Role.FRAMEWORK


def _findings(build: Candidate, target: Target, strict_driver: bool, cpu: bool) -> Iterator[Reason]:
    if build.variant == CPU and not cpu:
        yield Why.CPU_ONLY()
    if build.cuda:
        for host in target.hosts:
            yield from _judge_host(build, build.cuda, host, strict_driver)
    yield from check_python_environment(build, target.runtime)
    for trap in find_known_issues(build):
        if (trap.warning or trap.refuses) and any(_springs(trap, host) for host in target.hosts):
            yield _finding_of(trap)
    yield from _judge_evidence(build)


def _judge_host(
    build: Candidate, cuda: Version, host: Host, strict_driver: bool
) -> Iterator[Reason]:
    through_ptx = None
    for gpu in dict.fromkeys(host.supported_gpus):
        for reason in _judge_gpu(build, cuda, gpu):
            if reason.why is Why.PTX_ONLY:
                through_ptx = gpu
            yield reason
    yield from check_driver_for_gpus(host)
    yield from check_driver_for_toolkit(cuda, host, strict=strict_driver, through_ptx=through_ptx)


def _judge_gpu(build: Candidate, cuda: Version, gpu: Gpu) -> Iterator[Reason]:
    if build.sass is not None:
        yield from check_kernels(build.sass, build.ptx, cuda, gpu)
    for reason in check_toolkit(cuda, gpu):
        if build.source is Source.SOURCE and reason.why is Why.TOOLKIT_PREDATES_GPU:
            yield Why.PTX_ONLY(gpu=gpu)
        yield reason
    if build.is_wheel and build.libraries is Provision.PACKAGES:
        yield from check_library_wheels(cuda, gpu)
    # Where it takes a range, this is the oldest in it, and no later one has a lower floor.
    if build.cudnn:
        yield from check_cudnn(build.cudnn, cuda, gpu)


def _judge_evidence(build: Candidate) -> Iterator[Reason]:
    inferred = {fact for fact, (grade, _) in build.evidence.items() if grade is Grade.INFERRED}
    if "listing" in inferred:
        yield Why.LISTING_UNVERIFIED()
    if build.source is Source.SOURCE:
        yield Why.SOURCE_BUILD()
    elif build.variant not in (CPU, NEUTRAL) and role_of(build) is Role.FRAMEWORK:
        if build.sass is None or build.cuda is None:
            yield Why.KERNELS_UNKNOWN()
        elif "archs" in inferred:
            yield Why.KERNELS_UNVERIFIED()


def _springs(trap: KnownIssue, host: Host) -> bool:
    """Whether a trap concerns this host. An unknown driver may be above any ceiling."""
    if trap.capabilities and not any(gpu.capability in trap.capabilities for gpu in host.gpus):
        return False
    return not (trap.driver_above and host.driver and tables.meets(trap.driver_above, host.driver))


def _finding_of(trap: KnownIssue) -> Reason:
    warning = Why.DRIVER_ADVISORY if trap.warning is Code.DRIVER_ADVISORY else Why.KNOWN_BUG
    why = Why.STOPPING_BUG if trap.refuses else warning
    return why(reason=trap.reason, firmness=trap.firmness)
