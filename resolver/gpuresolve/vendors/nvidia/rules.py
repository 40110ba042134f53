"""Whether a build's kernels, toolkit and cuDNN serve a GPU."""

from collections.abc import Iterable, Iterator, Sequence

from packaging.version import Version

from gpuresolve.model.target import DriverOS, Gpu, Host
from gpuresolve.model.versions import Arch, Driver
from gpuresolve.vendors.nvidia import tables
from gpuresolve.vendors.nvidia.issues import Reason, Why


def sass_runs_on(sass: Arch, capability: Arch) -> bool:
    if sass[:2] == capability[:2]:
        return True
    if sass.suffix:
        return capability in tables.family(sass)
    return sass.major == capability.major and sass.minor <= capability.minor


def ptx_runs_on(ptx: Arch, capability: Arch) -> bool:
    return sass_runs_on(ptx, capability) if ptx.suffix else ptx <= capability


def check_kernels(
    sass: Sequence[Arch], ptx: Sequence[Arch], cuda: Version | None, gpu: Gpu
) -> Iterator[Reason]:
    capability = get_capability(gpu)
    if tables.is_jetson(capability):
        stand_ins = tables.jetson_stand_ins(capability, cuda) if cuda else []
        if any(arch[:2] == capability[:2] or arch in stand_ins for arch in sass):
            return
    elif any(sass_runs_on(arch, capability) for arch in sass):
        return
    elif any(ptx_runs_on(arch, capability) for arch in ptx):
        yield Why.PTX_ONLY(gpu=gpu)
        return
    below_all = all(capability < arch for arch in sass or ptx)
    why = Why.KERNELS_TOO_NEW if below_all else Why.KERNELS_TOO_OLD
    yield why(gpu=gpu, sass=list(sass))


def check_toolkit(cuda: Version, gpu: Gpu) -> Iterator[Reason]:
    capability = get_capability(gpu)
    support = tables.capabilities().get(capability)
    if support and support.last_cuda and cuda > support.last_cuda:
        yield Why.TOOLKIT_DROPPED_GPU(cuda=cuda, gpu=gpu, last=support.last_cuda)
    elif cuda.major < (major := tables.oldest_working_cuda_major(capability)):
        yield Why.TOOLKIT_FAILS_ON_GPU(cuda=cuda, gpu=gpu, major=f"CUDA {major} or later")
    elif support is None or cuda < support.first_cuda:
        yield Why.TOOLKIT_PREDATES_GPU(cuda=cuda, gpu=gpu)


def check_cudnn(cudnn: Version, cuda: Version, gpu: Gpu) -> Iterator[Reason]:
    if get_capability(gpu) < (floor := tables.cudnn_floor(cudnn, cuda)):
        yield Why.CUDNN_DROPPED_GPU(cudnn=cudnn, floor=floor, gpu=gpu)


def check_library_wheels(cuda: Version, gpu: Gpu) -> Iterator[Reason]:
    if tables.is_jetson(get_capability(gpu)) and cuda.major < tables.first_unified_arm_major():
        yield Why.SERVER_LIBRARIES(cuda=cuda.major, gpu=gpu)


def get_capability(gpu: Gpu) -> Arch:
    """The rules never guess: callers settle an unknown capability first."""
    if gpu.capability is None:
        raise ValueError(f"the compute capability of {gpu.name} is unknown")
    return gpu.capability


def follows_driver_tables(host: Host) -> bool:
    """A Jetson's driver comes with its board's software and has numbers of its own."""
    jetsons = (gpu.capability and tables.is_jetson(gpu.capability) for gpu in host.gpus)
    return not (host.l4t or any(jetsons))


def find_driver_floor(cuda: Version, system: DriverOS, *, fully: bool) -> Driver | None:
    """The oldest driver for a toolkit, `fully` or by minor-version compatibility."""
    own = tables.toolkit_floor(cuda, system)
    floors = [own] if fully else [own, tables.major_floor(cuda, system)]
    return min(filter(None, floors), default=None)


def newest(drivers: Iterable[Driver | None]) -> Driver | None:
    return max(filter(None, drivers), default=None)


def find_first_driver(gpu: Gpu) -> Driver | None:
    """The first Linux driver that lists a GPU of this capability."""
    support = tables.capabilities().get(get_capability(gpu))
    return support.first_driver if support else None


def find_first_branch(gpu: Gpu) -> Driver | None:
    first = find_first_driver(gpu)
    return Driver.parse(str(first.branch)) if first else None


def find_last_branch(gpu: Gpu) -> int | None:
    support = tables.capabilities().get(get_capability(gpu))
    return gpu.last_branch or (support.last_branch if support else None)


def check_driver_for_gpus(host: Host) -> Iterator[Reason]:
    if host.driver is None or host.driver_seen or not follows_driver_tables(host):
        return
    for gpu in host.supported_gpus:
        if (first := find_first_branch(gpu)) and host.driver.branch < first.branch:
            yield Why.DRIVER_PREDATES_GPU(gpu=gpu, floor=first, driver=host)
        elif (last := find_last_branch(gpu)) and tables.branch_of(host.driver) > last:
            yield Why.DRIVER_DROPPED_GPU(gpu=gpu, last=last, driver=host)


def check_driver_for_toolkit(
    cuda: Version, host: Host, *, strict: bool = False, through_ptx: Gpu | None = None
) -> Iterator[Reason]:
    """`through_ptx` is a GPU of the host that the build reaches through PTX alone."""
    if not follows_driver_tables(host):
        figure = host.driver and tables.jetson_cuda(host.driver)
        if figure and figure.major < cuda.major:
            yield Why.JETPACK_TOO_OLD(cuda=cuda, driver=host, figure=figure)
        elif (figure := tables.l4t_cuda(host.l4t)) and figure.major < cuda.major:
            yield Why.L4T_TOO_OLD(cuda=cuda, l4t=host.l4t, figure=figure)
        return
    floor = find_driver_floor(cuda, host.driver_os, fully=strict or through_ptx is not None)
    full = find_driver_floor(cuda, host.driver_os, fully=True)
    if floor is None:
        yield Why.TOOLKIT_UNKNOWN(cuda=cuda)
    elif host.driver is None:
        for gpu in host.supported_gpus:
            if (last := find_last_branch(gpu)) and tables.branch_of(floor) > last:
                yield Why.NO_DRIVER_SERVES_BOTH(cuda=cuda, floor=floor, gpu=gpu, last=last)
    elif not tables.meets(host.driver, floor):
        why = Why.DRIVER_BELOW_PTX if through_ptx else Why.DRIVER_BELOW_TOOLKIT
        yield why(cuda=cuda, floor=floor, driver=host, gpu=through_ptx)
    elif full is None or not tables.meets(host.driver, full):
        yield Why.MINOR_VERSION_COMPAT(cuda=cuda, floor=full or f"for CUDA {cuda}", driver=host)
