"""Check a build's kernels, toolkit and cuDNN against a GPU and a driver."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product

from packaging.version import Version

from gpuresolve.model.candidate import Candidate, Provision, Source
from gpuresolve.model.gpu import FurtherKernels, GpuCode
from gpuresolve.model.issue import CheckResult, Issue
from gpuresolve.model.target import DriverOS, Gpu, Host, Target, Vendor
from gpuresolve.model.versions import Arch, Driver, parse_arch
from gpuresolve.vendors.nvidia import tables
from gpuresolve.vendors.nvidia.issues import NvidiaIssue


def sass_runs_on(sass: Arch, capability: Arch) -> bool:
    if sass[:2] == capability[:2]:
        return True
    if sass.suffix:
        return capability in tables.list_family(sass)
    return sass.major == capability.major and sass.minor <= capability.minor


def ptx_runs_on(ptx: Arch, capability: Arch) -> bool:
    return sass_runs_on(ptx, capability) if ptx.suffix else ptx <= capability


def check_kernels(
    sass: Sequence[Arch], ptx: Sequence[Arch], cuda: Version | None, gpu: Gpu
) -> Iterator[Issue]:
    capability = get_capability(gpu)
    if tables.is_jetson(capability):
        stand_ins = tables.list_jetson_stand_ins(capability, cuda) if cuda else []
        if any(arch[:2] == capability[:2] or arch in stand_ins for arch in sass):
            return
    elif any(sass_runs_on(arch, capability) for arch in sass):
        return
    elif any(ptx_runs_on(arch, capability) for arch in ptx):
        yield NvidiaIssue.PTX_ONLY(gpu=gpu)
        return
    below_all = all(capability < arch for arch in sass or ptx)
    kind = NvidiaIssue.KERNELS_TOO_NEW if below_all else NvidiaIssue.KERNELS_TOO_OLD
    yield kind(gpu=gpu, sass=list(sass))


def check_toolkit(cuda: Version, gpu: Gpu) -> Iterator[Issue]:
    capability = get_capability(gpu)
    support = tables.load_capabilities().get(capability)
    if support and support.last_cuda and cuda > support.last_cuda:
        yield NvidiaIssue.TOOLKIT_DROPPED_GPU(cuda=cuda, gpu=gpu, last=support.last_cuda)
    elif cuda.major < (major := tables.get_oldest_working_major(capability)):
        yield NvidiaIssue.TOOLKIT_FAILS_ON_GPU(cuda=cuda, gpu=gpu, major=f"CUDA {major} or later")
    elif support is None or cuda < support.first_cuda:
        yield NvidiaIssue.TOOLKIT_PREDATES_GPU(cuda=cuda, gpu=gpu)


def check_cudnn(cudnn: Version, cuda: Version, gpu: Gpu) -> Iterator[Issue]:
    if get_capability(gpu) < (floor := tables.get_cudnn_floor(cudnn, cuda)):
        yield NvidiaIssue.CUDNN_DROPPED_GPU(cudnn=cudnn, floor=floor, gpu=gpu)


def check_library_wheels(cuda: Version, gpu: Gpu) -> Iterator[Issue]:
    if tables.is_jetson(get_capability(gpu)) and cuda.major < tables.get_first_unified_arm_major():
        yield NvidiaIssue.SERVER_LIBRARIES(cuda=cuda.major, gpu=gpu)


def get_capability(gpu: Gpu) -> Arch:
    """Return a GPU's capability. The rules never guess one: see `normalize_target`."""
    if gpu.capability is None:
        raise ValueError(f"the compute capability of {gpu.name} is unknown")
    return gpu.capability


def follows_driver_tables(host: Host) -> bool:
    """Return whether the driver tables apply. A Jetson's driver has numbers of its own."""
    jetsons = (gpu.capability and tables.is_jetson(gpu.capability) for gpu in host.gpus)
    return not (host.l4t or any(jetsons))


def find_driver_floor(cuda: Version, system: DriverOS, *, fully: bool) -> Driver | None:
    """Return the oldest driver for a toolkit, `fully` or by minor-version compatibility."""
    own = tables.get_toolkit_floor(cuda, system)
    floors = [own] if fully else [own, tables.get_major_floor(cuda, system)]
    return min(filter(None, floors), default=None)


def find_user_driver(host: Host) -> Driver | None:
    """Return the driver whose libcuda programs load: cuda-compat's, else the kernel's."""
    in_compat = host.forward_compat and tables.find_driver_reporting(host.forward_compat)
    return in_compat or host.driver


def find_newest_driver(drivers: Iterable[Driver | None]) -> Driver | None:
    return max(filter(None, drivers), default=None)


def find_first_driver(gpu: Gpu) -> Driver | None:
    """Return the first Linux driver that lists a GPU of this capability."""
    support = tables.load_capabilities().get(get_capability(gpu))
    return support.first_driver if support else None


def find_first_branch(gpu: Gpu) -> Driver | None:
    first = find_first_driver(gpu)
    return Driver.parse(str(first.branch)) if first else None


def find_last_branch(gpu: Gpu) -> int | None:
    support = tables.load_capabilities().get(get_capability(gpu))
    return gpu.last_branch or (support.last_branch if support else None)


def check_driver_for_gpus(host: Host) -> Iterator[Issue]:
    if host.driver is None or host.driver_seen or not follows_driver_tables(host):
        return
    for gpu in host.used_gpus:
        if (first := find_first_branch(gpu)) and host.driver.branch < first.branch:
            yield NvidiaIssue.DRIVER_PREDATES_GPU(gpu=gpu, floor=first, driver=host)
        elif (last := find_last_branch(gpu)) and tables.get_branch(host.driver) > last:
            yield NvidiaIssue.DRIVER_DROPPED_GPU(gpu=gpu, last=last, driver=host)


def check_driver_for_toolkit(
    cuda: Version, host: Host, *, strict: bool = False, through_ptx: Gpu | None = None
) -> Iterator[Issue]:
    """Yield the driver's issues. `through_ptx` is a GPU that is reached through PTX alone."""
    if not follows_driver_tables(host):
        figure = host.driver and tables.get_jetson_cuda(host.driver)
        if figure and figure.major < cuda.major:
            yield NvidiaIssue.JETPACK_TOO_OLD(cuda=cuda, driver=host, figure=figure)
        elif (figure := tables.get_l4t_cuda(host.l4t)) and figure.major < cuda.major:
            yield NvidiaIssue.L4T_TOO_OLD(cuda=cuda, l4t=host.l4t, figure=figure)
        return
    floor = find_driver_floor(cuda, host.driver_os, fully=strict or through_ptx is not None)
    full = find_driver_floor(cuda, host.driver_os, fully=True)
    if host.forward_compat and host.driver and full and not tables.meets_floor(host.driver, full):
        yield NvidiaIssue.FORWARD_COMPAT(cuda=cuda, driver=host, compat=host.forward_compat)
        label = ", ".join(
            filter(None, [host.label, f"the driver in cuda-compat {host.forward_compat}"])
        )
        host = host._replace(driver=find_user_driver(host), label=label)
    if floor is None:
        yield NvidiaIssue.TOOLKIT_UNKNOWN(cuda=cuda)
    elif host.driver is None:
        for gpu in host.used_gpus:
            if (last := find_last_branch(gpu)) and tables.get_branch(floor) > last:
                yield NvidiaIssue.NO_DRIVER_SERVES_BOTH(cuda=cuda, floor=floor, gpu=gpu, last=last)
    elif not tables.meets_floor(host.driver, floor):
        kind = NvidiaIssue.DRIVER_BELOW_PTX if through_ptx else NvidiaIssue.DRIVER_BELOW_TOOLKIT
        yield kind(cuda=cuda, floor=floor, driver=host, gpu=through_ptx)
    elif full is None or not tables.meets_floor(host.driver, full):
        yield NvidiaIssue.MINOR_VERSION_COMPAT(
            cuda=cuda, floor=full or f"for CUDA {cuda}", driver=host
        )


def check_build(build: Candidate, host: Host, strict_driver: bool) -> Iterator[Issue]:
    """Yield what every rule finds for a build on one machine."""
    if (cuda := build.cuda) is None:
        return
    through_ptx = None
    for gpu in dict.fromkeys(host.used_gpus):
        for issue in _list_gpu_issues(build, cuda, gpu):
            if issue.kind is NvidiaIssue.PTX_ONLY:
                through_ptx = gpu
            yield issue
    yield from check_driver_for_gpus(host)
    yield from check_driver_for_toolkit(cuda, host, strict=strict_driver, through_ptx=through_ptx)


def check_package(
    package: Candidate, code: GpuCode, host: Host, strict_driver: bool
) -> Iterator[Issue]:
    """Yield what the rules find for a package from an index, of which less may be known."""
    oldest, newest, cuda = code.kernels.oldest, code.kernels.newest, package.cuda
    gpus = dict.fromkeys(host.used_gpus)
    for gpu in gpus:
        if oldest and get_capability(gpu) < parse_arch(oldest):
            yield NvidiaIssue.BELOW_FLOOR(floor=oldest, gpu=gpu)
        elif newest and get_capability(gpu) > parse_arch(newest):
            yield NvidiaIssue.ABOVE_CEILING(ceiling=newest, gpu=gpu)
        elif cuda is None and package.sass is not None:
            yield from check_kernels(package.sass, package.ptx, None, gpu)
    if cuda is None:
        return
    for issue in check_build(package, host, strict_driver):
        # Its own kernels say whether it runs, and it may use neither NVRTC nor cuFFT.
        is_blind = package.wheel_source and not (package.has_kernels or package.built_against)
        if is_blind or issue.kind is not NvidiaIssue.TOOLKIT_PREDATES_GPU:
            yield issue
    for further, gpu in list_ptx_uses(code, gpus):
        for issue in check_driver_for_toolkit(cuda, host, through_ptx=gpu):
            if issue.kind is NvidiaIssue.DRIVER_BELOW_PTX:
                is_default = get_capability(gpu).major in further.default_on
                kind = (
                    NvidiaIssue.DEFAULT_PTX_FAILS if is_default else NvidiaIssue.FURTHER_PTX_FAILS
                )
                yield kind(**issue.facts, library=further.library)


def list_ptx_uses(code: GpuCode, gpus: Iterable[Gpu]) -> Iterator[tuple[FurtherKernels, Gpu]]:
    """Yield each further library that reaches a GPU through PTX alone.

    One that is the default on other GPUs has a replacement on this one.
    """
    for gpu, further in product(gpus, code.further):
        sass, ptx = (list(map(parse_arch, names or ())) for names in further.kernels[:2])
        is_used = not further.default_on or get_capability(gpu).major in further.default_on
        found = check_kernels(sass, ptx, None, gpu)
        if is_used and any(issue.kind is NvidiaIssue.PTX_ONLY for issue in found):
            yield further, gpu


def check_system_toolkit(
    cuda: Version, target: Target, *, strict_driver: bool = False
) -> CheckResult:
    """Return what the rules find for a toolkit by itself."""
    issues: list[Issue] = []
    for host in target.hosts:
        own = host._replace(gpus=host.get_gpus(Vendor.NVIDIA))
        issues += (issue for gpu in own.gpus for issue in check_toolkit(cuda, gpu))
        issues += check_driver_for_toolkit(cuda, own, strict=strict_driver)
    return CheckResult.from_issues(issues)


@lru_cache(maxsize=4096)
def _list_gpu_issues(build: Candidate, cuda: Version, gpu: Gpu) -> tuple[Issue, ...]:
    """Return a build's issues on one GPU. The search for a remedy asks the same many times."""
    return tuple(_check_gpu(build, cuda, gpu))


def _check_gpu(build: Candidate, cuda: Version, gpu: Gpu) -> Iterator[Issue]:
    if build.sass is not None:
        yield from check_kernels(build.sass, build.ptx, cuda, gpu)
    for issue in check_toolkit(cuda, gpu):
        if build.source is Source.SOURCE and issue.kind is NvidiaIssue.TOOLKIT_PREDATES_GPU:
            yield NvidiaIssue.PTX_ONLY(gpu=gpu)
        yield issue
    if build.is_wheel and build.libraries is Provision.PACKAGES:
        yield from check_library_wheels(cuda, gpu)
    # Where it takes a range, this is the oldest in it, and no later one has a lower floor.
    if build.cudnn:
        yield from check_cudnn(build.cudnn, cuda, gpu)
