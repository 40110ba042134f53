"""Define the facts known about a machine, and merge those from several sources."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple, TypeVar

from packaging.version import Version

from gpuresolve.model.codes import Remark
from gpuresolve.model.target import DriverOS, Gpu, Platform, Vendor
from gpuresolve.model.versions import Driver

T = TypeVar("T")

X86_64 = "x86_64"
AARCH64 = "aarch64"


class System(StrEnum):
    LINUX = "linux"
    WINDOWS = "windows"
    MAC = "macos"


PLATFORMS = {
    (System.LINUX, X86_64): Platform.LINUX_64,
    (System.LINUX, AARCH64): Platform.LINUX_AARCH64,
    (System.WINDOWS, X86_64): Platform.WIN_64,
    (System.MAC, X86_64): Platform.OSX_64,
    (System.MAC, AARCH64): Platform.OSX_ARM64,
}


class Reading(NamedTuple):
    """What one source says about a machine. A field is None if the source does not state it."""

    gpus: tuple[Gpu, ...] | None = None
    """Empty if the machine is known to have none."""
    driver: Driver | None = None
    driver_os: DriverOS | None = None
    driver_seen: bool = False
    """Whether the driver itself listed the GPUs."""
    driver_cuda: Version | None = None
    """The newest CUDA that the driver supports; not an installed toolkit."""
    system: System | None = None
    cpu: str | None = None
    glibc: Version | None = None
    python: str | None = None
    toolkit: Version | None = None
    cudnn: Version | None = None
    l4t: str | None = None
    """The release of Jetson Linux."""
    gfx_targets: tuple[tuple[str, str], ...] = ()
    """Pairs of an AMD GPU's name and its gfx target, the counterpart of a compute capability."""
    problems: tuple[Remark, ...] = ()
    """Explanations of the error messages found in the source."""

    @property
    def platform(self) -> Platform | None:
        """The platform. The CPU defaults to x86-64, because nvidia-smi never names it."""
        return PLATFORMS.get((self.system, self.cpu or X86_64)) if self.system else None

    @property
    def wsl(self) -> bool:
        return self.system is System.LINUX and self.driver_os is DriverOS.WINDOWS


def cpu_named(name: str) -> str:
    """Return the canonical name of a CPU architecture."""
    name = name.lower()
    return {"amd64": X86_64, "x64": X86_64, "arm64": AARCH64}.get(name, name)


def first_stated(values: Iterable[T | None]) -> T | None:
    return next((value for value in values if value is not None), None)


def merge(infos: Sequence[Reading]) -> Reading:
    """Merge several sources about one machine. If two state a fact, the earlier wins."""
    fullest = max(infos, key=_score_gpu_listing)
    nvidia = _get_nvidia_gpus(fullest)
    others = next(filter(None, map(_get_other_gpus, infos)), [])
    first_values = Reading._make(map(first_stated, zip(*infos, strict=True)))
    return first_values._replace(
        gpus=None if fullest.gpus is None else (*nvidia, *others),
        driver_seen=any(
            info.driver_seen and len(_get_nvidia_gpus(info)) == len(nvidia) for info in infos
        ),
        gfx_targets=tuple(pair for info in infos for pair in info.gfx_targets),
        problems=tuple(dict.fromkeys(problem for info in infos for problem in info.problems)),
    )


def _get_other_gpus(info: Reading) -> list[Gpu]:
    return [gpu for gpu in info.gpus or () if gpu.vendor is not Vendor.NVIDIA]


def _get_nvidia_gpus(info: Reading) -> list[Gpu]:
    return [gpu for gpu in info.gpus or () if gpu.vendor is Vendor.NVIDIA]


def _score_gpu_listing(info: Reading) -> tuple[int, bool, bool]:
    """Return a sort key for completeness. Listings overlap, so only the fullest one is used."""
    gpus = _get_nvidia_gpus(info)
    return len(gpus), all(gpu.capability for gpu in gpus), info.gpus is not None
