"""What a plan is made for. `None` means unknown everywhere, never a default."""

from enum import StrEnum
from typing import NamedTuple

from packaging.version import Version

from gpuresolve.model.versions import Arch, Driver

OVERRIDE_VARIABLE = "HSA_OVERRIDE_GFX_VERSION"
"""Makes ROCm take a GPU for another target."""


class Platform(StrEnum):
    LINUX_64 = "linux-64"
    LINUX_AARCH64 = "linux-aarch64"
    WIN_64 = "win-64"
    OSX_64 = "osx-64"
    OSX_ARM64 = "osx-arm64"

    @property
    def is_linux(self) -> bool:
        return self.startswith("linux")

    @property
    def is_mac(self) -> bool:
        return self.startswith("osx")


class DriverOS(StrEnum):
    """Whose driver numbers apply. Under WSL they are Windows'."""

    LINUX = "linux"
    WINDOWS = "windows"


class Vendor(StrEnum):
    NVIDIA = "nvidia"
    AMD = "amd"
    INTEL = "intel"
    APPLE = "apple"


class Gpu(NamedTuple):
    """One physical GPU."""

    name: str
    capability: Arch | None = None
    """NVIDIA's compute capability."""
    vendor: Vendor = Vendor.NVIDIA
    alternatives: tuple["Gpu", ...] = ()
    """What a cut or ambiguous name could be, where their architectures differ."""
    last_branch: int | None = None
    """Where this model's last driver branch comes before its capability's."""
    integrated: bool = False
    """Another vendor's graphics within the processor."""
    chip: str | None = None
    """Another vendor's architecture: `gfx1100`, `bmg-g21`, `m3`."""

    @property
    def arch(self) -> str | None:
        """Its architecture as its vendor's compiler spells it: `sm_86`, `gfx1100`."""
        return self.capability.sm if self.capability else self.chip

    @property
    def description(self) -> str:
        """`A100 (8.0)`, or `capability 8.0` where that is all its name says."""
        if self.capability and self.name in (str(self.capability), self.capability.sm):
            return f"capability {self.capability}"
        if self.vendor is Vendor.APPLE or self.name == self.chip:
            return self.name
        return f"{self.name} ({self.capability or self.chip or 'several'})"


class Host(NamedTuple):
    """One machine's GPUs and driver, and the CUDA installed on it."""

    gpus: tuple[Gpu, ...] = ()
    driver: Driver | None = None
    driver_os: DriverOS = DriverOS.LINUX
    driver_seen: bool = False
    """The driver was seen running these GPUs, so no table may say that it cannot."""
    toolkit: Version | None = None
    cudnn: Version | None = None
    label: str = ""
    """How messages name this machine among several: its file or instance type."""
    options: tuple[str, ...] = ()
    """The options that describe it among several: `("--machine", "node1.txt")`."""
    idle_gpus: tuple[Gpu, ...] = ()
    """Those of its GPUs that no plan needs to serve, such as integrated graphics beside a card."""
    l4t: str | None = None
    """A Jetson's release of Jetson Linux, which fixes its driver."""
    rocm: Version | None = None
    """The ROCm that is installed on it."""
    other_driver: str | None = None
    """AMD's or Intel's driver: a release such as `30.10`, or `module 6.14.14`."""
    forward_compat: Version | None = None
    """The CUDA of the cuda-compat libraries that programs load in place of the driver's own."""
    nodes: int = 1
    """How many of a cluster's nodes it stands for."""

    @property
    def used_gpus(self) -> tuple[Gpu, ...]:
        idle = self.idle_gpus
        return tuple(gpu for gpu in self.gpus if gpu not in idle) if idle else self.gpus

    def with_driver(self, driver: Driver | None) -> "Host":
        """Return it with another driver, of which nothing has been seen."""
        return self._replace(driver=driver, driver_seen=False, forward_compat=None)

    def get_gpus(self, vendor: Vendor) -> tuple[Gpu, ...]:
        """Return the GPUs of one vendor that are to be used."""
        return tuple(gpu for gpu in self.used_gpus if gpu.vendor is vendor)


class PythonEnvironment(NamedTuple):
    """Where the packages are installed."""

    platform: Platform = Platform.LINUX_64
    glibc: Version | None = None
    python: str | None = None
    """Pinned: `3.9`, or `3.13t` for a free-threaded build."""
    active_python: str | None = None
    """That of the environment in use, which a plan keeps where it costs nothing."""


class Target(NamedTuple):
    """Every machine that a plan must run on, and the runtime that they share."""

    hosts: tuple[Host, ...] = (Host(),)
    runtime: PythonEnvironment = PythonEnvironment()

    def with_python(self, python: str | None) -> "Target":
        return self._replace(runtime=self.runtime._replace(python=python))

    @property
    def gpus(self) -> tuple[Gpu, ...]:
        """The distinct GPUs that a plan must serve."""
        return tuple(dict.fromkeys(gpu for host in self.hosts for gpu in host.used_gpus))

    @property
    def vendors(self) -> tuple[Vendor, ...]:
        """Those of the GPUs that a plan must serve. No plan serves two."""
        return tuple(dict.fromkeys(gpu.vendor for gpu in self.gpus))
