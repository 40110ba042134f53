"""The order among the builds of one release that all run."""

from typing import NamedTuple

from packaging.version import Version

from gpuresolve.catalog.data import load_table
from gpuresolve.model.candidate import CPU, Candidate, Provision, Source
from gpuresolve.model.issue import CheckResult, Code
from gpuresolve.model.target import Target


class Rank(NamedTuple):
    """Lower is better, and the first field that differs decides."""

    fails: bool
    needs_compiling: bool
    lacks_cudnn: bool
    through_ptx: bool
    predates_gpu: bool
    channel: int
    has_known_bug: bool
    needs_system_cuda: bool
    unsupplied: bool
    kernel_age: int
    minor_version_compat: bool
    not_default: bool
    toolkit: tuple[int, int]
    source: int


_LOSSES = Rank._make(
    (
        "it does not run",
        "it must be compiled",
        "it has no cuDNN",
        "it reaches the GPU only through PTX",
        "its toolkit predates the GPU",
        "its source comes later in the order of channels",
        "it has a known bug",
        "it needs CUDA installed on the system",
        "no conda channel has its toolkit",
        "it has no kernels for the newest GPUs",
        "the driver runs it only by minor-version compatibility",
        "it is not the release's default variant",
        "its toolkit suits the driver less well",
        "the same variant comes from a plainer source",
    )
)


def rank(
    build: Candidate,
    verdict: CheckResult,
    target: Target,
    default_cuda: Version | None,
    supplied: bool,
) -> Rank:
    compat = verdict.has_warning(Code.MINOR_VERSION_COMPAT)
    driver_known = any(host.driver for host in target.hosts)
    major, minor = (build.cuda.major, build.cuda.minor) if build.cuda else (0, 0)
    channels = load_table("policy")["channels"]
    return Rank(
        fails=bool(verdict.errors),
        needs_compiling=build.source is Source.SOURCE,
        lacks_cudnn=build.variant != CPU and not (build.cudnn or build.cudnn_range),
        through_ptx=verdict.has_warning(Code.JIT_COMPILED),
        predates_gpu=verdict.has_warning(Code.TOOLKIT_PREDATES_GPU),
        channel=channels.index(build.channel) if build.channel in channels else len(channels),
        has_known_bug=verdict.has_warning(Code.KNOWN_BUG),
        needs_system_cuda=build.libraries is Provision.SYSTEM,
        unsupplied=not supplied,
        kernel_age=0 if target.gpus else -max((arch.major for arch in build.sass or ()), default=0),
        minor_version_compat=compat,
        not_default=not driver_known and build.cuda != default_cuda,
        # Minor-version compatibility is surest over the shortest distance.
        toolkit=(major, minor) if compat else (-major, -minor),
        source=list(Source).index(build.source),
    )


def loss(loser: Rank, winner: Rank) -> str:
    """Why one build ranks below another."""
    if loser > winner:
        return next(str(why) for why, a, b in zip(_LOSSES, loser, winner, strict=True) if a != b)
    return "it does not combine with the other requirements"
