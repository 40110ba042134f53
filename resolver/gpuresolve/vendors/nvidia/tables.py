"""NVIDIA's platform: which drivers, toolkits and cuDNN releases go with which GPUs."""

from functools import cache
from typing import Any, NamedTuple

from packaging.version import Version

from gpuresolve.catalog.data import load_table
from gpuresolve.model.target import DriverOS
from gpuresolve.model.versions import Arch, Driver, parse_arch, parse_version


class CapabilitySupport(NamedTuple):
    """What supports one compute capability. No last toolkit or branch: still supported."""

    generation: str
    first_cuda: Version
    last_cuda: Version | None
    first_driver: Driver | None
    last_branch: int | None
    jetson: bool


def _drivers(table: str) -> Any:
    return load_table("nvidia/drivers")[table]


def _architectures(table: str) -> Any:
    return load_table("nvidia/architectures")[table]


@cache
def load_capabilities() -> dict[Arch, CapabilitySupport]:
    """Every known compute capability, oldest first."""
    return {
        parse_arch(number): CapabilitySupport(
            row["generation"],
            parse_version(row["cuda"][0]),
            parse_version(row["cuda"][1]) if len(row["cuda"]) > 1 else None,
            Driver.parse(row["first_driver"]) if "first_driver" in row else None,
            row.get("last_branch"),
            row.get("jetson", False),
        )
        for number, row in _architectures("capabilities")["by_number"].items()
    }


def is_jetson(capability: Arch) -> bool:
    support = load_capabilities().get(capability)
    return support is not None and support.jetson


def list_family(sass: Arch) -> list[Arch]:
    """The other capabilities that machine code with the `f` suffix runs on."""
    return [
        parse_arch(member) for member in _architectures("families")["members"].get(str(sass), ())
    ]


def list_jetson_stand_ins(capability: Arch, cuda: Version) -> list[Arch]:
    """Machine code for other capabilities that this Jetson runs."""
    return [
        parse_arch(row["sass"])
        for row in _architectures("jetson_exceptions")
        if parse_arch(row["capability"]) == capability and cuda >= parse_version(row["from_cuda"])
    ]


@cache
def get_oldest_working_major(capability: Arch) -> int:
    majors: dict[str, int] = _architectures("oldest_working_cuda")["from_capability"]
    return max((major for at, major in majors.items() if capability >= parse_arch(at)), default=0)


@cache
def get_cudnn_floor(cudnn: Version, cuda: Version) -> Arch:
    """The lowest capability that this cuDNN, built for this CUDA, runs on."""
    return max(
        parse_arch(row["capability"])
        for row in _architectures("cudnn_floors")
        if cudnn >= parse_version(row.get("from_cudnn", "0"))
        and cuda >= parse_version(row.get("from_cuda", "0"))
    )


@cache
def list_toolkits() -> list[Version]:
    """Every CUDA minor release with a known driver floor, oldest first."""
    return sorted(map(parse_version, _drivers("toolkit_floors")["by_cuda"]))


@cache
def get_toolkit_floor(cuda: Version, system: DriverOS) -> Driver | None:
    """The oldest driver that fully supports a CUDA minor release."""
    row = _drivers("toolkit_floors")["by_cuda"].get(f"{cuda.major}.{cuda.minor}")
    return Driver.parse(row[system]) if row else None


@cache
def get_major_floor(cuda: Version, system: DriverOS) -> Driver | None:
    """The oldest driver that runs this CUDA by minor-version compatibility."""
    row = _drivers("major_floors")["by_cuda"].get(str(cuda.major))
    return Driver.parse(row[system]) if row else None


@cache
def load_branches() -> dict[int, Version]:
    """Each driver branch and the CUDA figure that it reports, oldest first."""
    return {
        int(branch): parse_version(cuda) for branch, cuda in _drivers("branches")["cuda"].items()
    }


@cache
def get_branch(driver: Driver) -> int:
    """The branch that a driver belongs to: 470 for Windows' 475.14."""
    return max(
        (branch for branch in load_branches() if branch <= driver.branch), default=driver.branch
    )


def find_driver_reporting(cuda: Version) -> Driver | None:
    """The oldest branch whose nvidia-smi prints this CUDA figure."""
    found = [branch for branch, figure in load_branches().items() if figure == cuda]
    return Driver.parse(str(found[0])) if found else None


def get_jetson_cuda(driver: Driver) -> Version | None:
    """The CUDA figure of a Jetson's driver, where it is known."""
    figure = _drivers("jetson_branches")["cuda"].get(str(driver.branch))
    return parse_version(figure) if figure else None


def get_l4t_cuda(l4t: str | None) -> Version | None:
    """The CUDA of a release of Jetson Linux, where it is known."""
    figure = l4t and _drivers("jetson_linux")["cuda"].get(l4t.partition(".")[0])
    return parse_version(figure) if figure else None


def get_first_unified_arm_major() -> int:
    """Before this CUDA, Jetsons and Arm servers had libraries of their own."""
    return int(_drivers("arm_libraries")["unified_from_cuda"])


def get_first_wsl_branch() -> int:
    """From this branch on, every Windows driver serves CUDA under WSL2."""
    return int(_drivers("wsl")["first_branch"])


def meets_floor(driver: Driver, floor: Driver) -> bool:
    """Whether a driver is at or above a floor. The bare branch 550 meets Windows' 551.61."""
    return driver.meets(floor) or driver.parts == (get_branch(floor),)
