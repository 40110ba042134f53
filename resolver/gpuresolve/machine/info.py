"""Define the facts known about a machine, and merge those from several sources."""

import re
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple, TypeVar

from packaging.version import Version

from gpuresolve.errors import InputError
from gpuresolve.model.issue import Issue
from gpuresolve.model.target import DriverOS, Gpu, Platform, Vendor
from gpuresolve.model.versions import Driver
from gpuresolve.text import join_words, suggest_close_matches

T = TypeVar("T")

X86_64 = "x86_64"
AARCH64 = "aarch64"


class OperatingSystem(StrEnum):
    LINUX = "linux"
    WINDOWS = "windows"
    MAC = "macos"


PLATFORMS = {
    (OperatingSystem.LINUX, X86_64): Platform.LINUX_64,
    (OperatingSystem.LINUX, AARCH64): Platform.LINUX_AARCH64,
    (OperatingSystem.WINDOWS, X86_64): Platform.WIN_64,
    (OperatingSystem.MAC, X86_64): Platform.OSX_64,
    (OperatingSystem.MAC, AARCH64): Platform.OSX_ARM64,
}


class MachineInfo(NamedTuple):
    """What one source says about a machine. A field is None if the source does not state it."""

    gpus: tuple[Gpu, ...] | None = None
    """Empty if the machine is known to have none."""
    driver: Driver | None = None
    driver_os: DriverOS | None = None
    driver_seen: bool = False
    """Whether the driver itself listed the GPUs."""
    driver_cuda: Version | None = None
    """The newest CUDA that the driver supports; not an installed toolkit."""
    system: OperatingSystem | None = None
    cpu: str | None = None
    glibc: Version | None = None
    python: str | None = None
    toolkit: Version | None = None
    cudnn: Version | None = None
    l4t: str | None = None
    """The release of Jetson Linux."""
    gfx_targets: tuple[tuple[str, str], ...] = ()
    """Pairs of an AMD GPU's name and its gfx target, the counterpart of a compute capability."""
    problems: tuple[Issue, ...] = ()
    """Explanations of the error messages found in the source."""

    @property
    def platform(self) -> Platform | None:
        """The platform. The CPU defaults to x86-64, because nvidia-smi never names it."""
        return PLATFORMS.get((self.system, self.cpu or X86_64)) if self.system else None

    @property
    def wsl(self) -> bool:
        return self.system is OperatingSystem.LINUX and self.driver_os is DriverOS.WINDOWS


def normalize_cpu(name: str) -> str:
    """Return the canonical name of a CPU architecture."""
    name = name.lower()
    return {"amd64": X86_64, "x64": X86_64, "arm64": AARCH64}.get(name, name)


def find_first_value(values: Iterable[T | None]) -> T | None:
    return next((value for value in values if value is not None), None)


def merge_machine_info(infos: Sequence[MachineInfo]) -> MachineInfo:
    """Merge several sources about one machine. If two state a fact, the earlier wins."""
    fullest = max(infos, key=_score_gpu_listing)
    nvidia = _get_nvidia_gpus(fullest)
    others = next(filter(None, map(_get_other_gpus, infos)), [])
    first_values = MachineInfo._make(map(find_first_value, zip(*infos, strict=True)))
    return first_values._replace(
        gpus=None if fullest.gpus is None else (*nvidia, *others),
        driver_seen=any(
            info.driver_seen and len(_get_nvidia_gpus(info)) == len(nvidia) for info in infos
        ),
        gfx_targets=tuple(pair for info in infos for pair in info.gfx_targets),
        problems=tuple(dict.fromkeys(problem for info in infos for problem in info.problems)),
    )


def _get_other_gpus(info: MachineInfo) -> list[Gpu]:
    return [gpu for gpu in info.gpus or () if gpu.vendor is not Vendor.NVIDIA]


def _get_nvidia_gpus(info: MachineInfo) -> list[Gpu]:
    return [gpu for gpu in info.gpus or () if gpu.vendor is Vendor.NVIDIA]


def _score_gpu_listing(info: MachineInfo) -> tuple[int, bool, bool]:
    """Return a sort key for completeness. Listings overlap, so only the fullest one is used."""
    gpus = _get_nvidia_gpus(info)
    return len(gpus), all(gpu.capability for gpu in gpus), info.gpus is not None


def parse_python(text: str) -> str:
    """Return `3.9` for `3.9` or `3.9.1`, and `3.13t` for a free-threaded build."""
    match = re.fullmatch(r"([23]\.(?:0|[1-9][0-9]?))(?:\.[0-9]{1,2})?(t?)", text.strip())
    if not match:
        raise InputError(f"{text!r} is not a Python version", hint="write it like 3.12 or 3.13t")
    return match[1] + match[2]


def parse_platform(text: str) -> Platform:
    try:
        return Platform(text.strip().lower())
    except ValueError:
        known = [platform.value for platform in Platform]
        hint = suggest_close_matches(text.lower(), known) or f"choose {join_words(known, 'or')}"
        raise InputError(f"{text!r} is not a platform", hint=hint) from None


class Machine(NamedTuple):
    """A machine's facts, with the label and command-line options that its `Host` keeps."""

    info: MachineInfo
    label: str = ""
    options: tuple[str, ...] = ()
