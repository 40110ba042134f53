"""Assess causes by applying the compatibility rules to the possible builds and the log's facts.

Each error code is confirmed, excluded, unlikely, undecidable or left open.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from packaging.version import Version

from gpuresolve.check.fitness import findings_from, judge_build, mismatches
from gpuresolve.compat.driver import judge_driver_for_gpus
from gpuresolve.compat.gpu import capability_of, judge_cudnn, judge_kernels
from gpuresolve.compat.rules import judge, judge_system_toolkit
from gpuresolve.diagnose.facts import Facts
from gpuresolve.diagnose.suspects import Suspect
from gpuresolve.model.build import Build, Libraries
from gpuresolve.model.codes import Code
from gpuresolve.model.finding import Finding
from gpuresolve.model.target import Target

Proofs = dict[Code, Finding]

# cuBLAS and cuDNN each need a few hundred megabytes to start.
_MIN_FREE_BYTES = 300 * 2**20
_LOGGED_BUILD = "the build in the log"


def of_suspects(packages: Sequence[Suspect], target: Target) -> Iterator[list[Proofs]]:
    """Yield, for each package and each pair, the findings for every possible build."""
    for package in packages:
        yield [_check_build(build, target) for build in package.builds]
        if not package.exists:
            message = f"{package.requirement} has no build for {target.runtime.platform}"
            yield [_index_by_code([Finding(Code.NO_SUCH_BUILD, message)])]
    for extension, framework in product(packages, packages):
        if extension.project.leader == framework.project.name:
            pairs = product(extension.builds, framework.builds)
            yield [_index_by_code(found for _, found in mismatches(pair)) for pair in pairs]


def of_log(facts: Facts, packages: Sequence[Suspect], target: Target) -> Proofs:
    """Return the findings from the log alone. They need no catalog, so any framework gets them."""
    return _index_by_code(
        (
            *_check_logged_kernels(facts, target),
            *_cite_log(_check_capability_range(facts, target), facts, "lowest", "capability"),
            *_cite_log(_check_cuda(facts, target), facts, "cuda", "capability", "driver"),
            *(
                finding
                for host in target.hosts
                for finding in findings_from(judge_driver_for_gpus(host), "the machine")
            ),
            *_check_cudnn(facts, packages, target),
            *_cite_log(_check_free_memory(facts), facts, "free"),
        )
    )


def common(groups: Sequence[Proofs]) -> Proofs:
    """Return the findings that are in every group."""
    first = groups[0] if groups else {}
    return {code: first[code] for code in first if all(code in group for group in groups)}


def _index_by_code(findings: Iterable[Finding]) -> Proofs:
    return {finding.code: finding for finding in reversed(list(findings))}


def _check_build(build: Build, target: Target) -> Proofs:
    """Return a build's findings. Keep a rejected build's warnings: the log may be about one."""
    warnings = findings_from(judge(build, target).warnings, build)
    return _index_by_code((*judge_build(build, target).findings, *warnings))


def _check_logged_kernels(facts: Facts, target: Target) -> Iterator[Finding]:
    cuda, cudnn, archs = facts.cuda, facts.cudnn, facts.archs
    for gpu in target.gpus:
        if archs:
            kernels = findings_from(judge_kernels(*archs, cuda, gpu), _LOGGED_BUILD)
            yield from _cite_log(kernels, facts, "archs", "capability")
        if cudnn:
            floors = findings_from(judge_cudnn(cudnn, cuda or Version("0"), gpu), _LOGGED_BUILD)
            yield from _cite_log(floors, facts, "cudnn", "capability")


def _check_capability_range(facts: Facts, target: Target) -> Iterator[Finding]:
    lowest, highest = facts.capability("lowest"), facts.capability("highest")
    for capability in map(capability_of, target.gpus):
        if lowest and capability < lowest:
            message = f"{_LOGGED_BUILD} needs capability {lowest} or more, not {capability}"
            yield Finding(Code.GPU_TOO_OLD, message)
        elif highest and capability > highest:
            message = f"{_LOGGED_BUILD} goes up to capability {highest}, not {capability}"
            yield Finding(Code.GPU_TOO_NEW, message)


def _check_cuda(facts: Facts, target: Target) -> Iterator[Finding]:
    if cuda := facts.cuda:
        verdict = judge_system_toolkit(cuda, target)
        # The warnings depend on the minor version, which a library's file name does not give.
        warnings = verdict.warnings if len(cuda.release) > 1 else ()
        yield from findings_from(verdict.reasons + warnings, _LOGGED_BUILD)


def _check_cudnn(facts: Facts, packages: Sequence[Suspect], target: Target) -> Iterator[Finding]:
    asked = set(map(int, facts.values("cudnn_asked")))
    builds = filter(None, (package.build for package in packages))
    present = [
        *(host.cudnn for host in target.hosts),
        facts.machine.cudnn,
        *(build.cudnn for build in builds if build.libraries is not Libraries.SYSTEM),
    ]
    majors = {cudnn.major for cudnn in present if cudnn}
    if asked and majors and not asked & majors:
        message = f"cuDNN {max(asked)} is asked for, but cuDNN {max(majors)} is installed"
        yield Finding(Code.CUDNN_MISMATCH, message)


def _check_free_memory(facts: Facts) -> Iterator[Finding]:
    if (free := facts.free_bytes) is not None and free < _MIN_FREE_BYTES:
        yield Finding(Code.OUT_OF_MEMORY, f"only {free / 2**20:.0f} MiB of GPU memory was free")


def _cite_log(findings: Iterable[Finding], facts: Facts, *names: str) -> Iterator[Finding]:
    lines = tuple(line.text for line in facts.quotes(*names))
    return (finding._replace(evidence=lines + finding.evidence) for finding in findings)
