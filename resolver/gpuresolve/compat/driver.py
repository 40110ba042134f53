"""Whether a driver serves a toolkit and a GPU, and the oldest one that would."""

from collections.abc import Iterable, Iterator

from packaging.version import Version

from gpuresolve.catalog import nvidia
from gpuresolve.compat.gpu import capability_of
from gpuresolve.compat.reasons import Reason, Why
from gpuresolve.model.target import DriverOS, Gpu, Host
from gpuresolve.model.versions import Driver


def follows_driver_tables(host: Host) -> bool:
    """A Jetson's driver comes with its board's software and has numbers of its own."""
    jetsons = (gpu.capability and nvidia.is_jetson(gpu.capability) for gpu in host.gpus)
    return not (host.l4t or any(jetsons))


def cuda_floor(cuda: Version, system: DriverOS, *, fully: bool) -> Driver | None:
    """The oldest driver for a toolkit, `fully` or by minor-version compatibility."""
    own = nvidia.toolkit_floor(cuda, system)
    floors = [own] if fully else [own, nvidia.major_floor(cuda, system)]
    return min(filter(None, floors), default=None)


def newest(drivers: Iterable[Driver | None]) -> Driver | None:
    return max(filter(None, drivers), default=None)


def first_driver(gpu: Gpu) -> Driver | None:
    """The first Linux driver that lists a GPU of this capability."""
    support = nvidia.capabilities().get(capability_of(gpu))
    return support.first_driver if support else None


def first_branch(gpu: Gpu) -> Driver | None:
    first = first_driver(gpu)
    return Driver.parse(str(first.branch)) if first else None


def last_branch(gpu: Gpu) -> int | None:
    support = nvidia.capabilities().get(capability_of(gpu))
    return gpu.last_branch or (support.last_branch if support else None)


def judge_driver_for_gpus(host: Host) -> Iterator[Reason]:
    if host.driver is None or host.driver_seen or not follows_driver_tables(host):
        return
    for gpu in host.nvidia_gpus:
        if (first := first_branch(gpu)) and host.driver.branch < first.branch:
            yield Why.DRIVER_PREDATES_GPU(gpu=gpu, floor=first, driver=host)
        elif (last := last_branch(gpu)) and nvidia.branch_of(host.driver) > last:
            yield Why.DRIVER_DROPPED_GPU(gpu=gpu, last=last, driver=host)


def judge_driver_for_toolkit(
    cuda: Version, host: Host, *, strict: bool = False, through_ptx: Gpu | None = None
) -> Iterator[Reason]:
    """`through_ptx` is a GPU of the host that the build reaches through PTX alone."""
    if not follows_driver_tables(host):
        figure = host.driver and nvidia.jetson_cuda(host.driver)
        if figure and figure.major < cuda.major:
            yield Why.JETPACK_TOO_OLD(cuda=cuda, driver=host, figure=figure)
        elif (figure := nvidia.l4t_cuda(host.l4t)) and figure.major < cuda.major:
            yield Why.L4T_TOO_OLD(cuda=cuda, l4t=host.l4t, figure=figure)
        return
    floor = cuda_floor(cuda, host.driver_os, fully=strict or through_ptx is not None)
    full = cuda_floor(cuda, host.driver_os, fully=True)
    if floor is None:
        yield Why.TOOLKIT_UNKNOWN(cuda=cuda)
    elif host.driver is None:
        for gpu in host.nvidia_gpus:
            if (last := last_branch(gpu)) and nvidia.branch_of(floor) > last:
                yield Why.NO_DRIVER_SERVES_BOTH(cuda=cuda, floor=floor, gpu=gpu, last=last)
    elif not nvidia.meets(host.driver, floor):
        why = Why.DRIVER_BELOW_PTX if through_ptx else Why.DRIVER_BELOW_TOOLKIT
        yield why(cuda=cuda, floor=floor, driver=host, gpu=through_ptx)
    elif full is None or not nvidia.meets(host.driver, full):
        yield Why.MINOR_VERSION_COMPAT(cuda=cuda, floor=full or f"for CUDA {cuda}", driver=host)
