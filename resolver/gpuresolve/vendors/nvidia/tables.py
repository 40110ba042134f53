"""Look up which NVIDIA drivers, toolkits and cuDNN releases support which GPUs."""

from functools import cache
from typing import Any, NamedTuple

from packaging.version import Version

from gpuresolve.catalog.data import load_table
from gpuresolve.model.target import DriverOS
from gpuresolve.model.versions import Arch, Driver, parse_arch, parse_version


class CapabilitySupport(NamedTuple):
    """The toolkits and drivers for one capability. Without a last one, it is still supported."""

    generation: str
    first_cuda: Version
    last_cuda: Version | None
    first_driver: Driver | None
    last_branch: int | None
    jetson: bool


def _load_drivers(table: str) -> Any:
    return load_table("nvidia/drivers")[table]


def _load_archs(table: str) -> Any:
    return load_table("nvidia/architectures")[table]


@cache
def load_capabilities() -> dict[Arch, CapabilitySupport]:
    """Return the support for every known compute capability, oldest first."""
    return {
        parse_arch(number): CapabilitySupport(
            row["generation"],
            parse_version(row["cuda"][0]),
            parse_version(row["cuda"][1]) if len(row["cuda"]) > 1 else None,
            Driver.parse(row["first_driver"]) if "first_driver" in row else None,
            row.get("last_branch"),
            row.get("jetson", False),
        )
        for number, row in _load_archs("capabilities")["by_number"].items()
    }


def is_jetson(capability: Arch) -> bool:
    support = load_capabilities().get(capability)
    return support is not None and support.jetson


def list_family(sass: Arch) -> list[Arch]:
    """Return the other capabilities that machine code with the `f` suffix runs on."""
    return list(map(parse_arch, _load_archs("families")["members"].get(str(sass), ())))


def list_jetson_stand_ins(capability: Arch, cuda: Version) -> list[Arch]:
    """Return the other capabilities whose machine code this Jetson runs."""
    return [
        parse_arch(row["sass"])
        for row in _load_archs("jetson_exceptions")
        if parse_arch(row["capability"]) == capability and cuda >= parse_version(row["from_cuda"])
    ]


@cache
def get_oldest_working_major(capability: Arch) -> int:
    majors: dict[str, int] = _load_archs("oldest_working_cuda")["from_capability"]
    return max((major for at, major in majors.items() if capability >= parse_arch(at)), default=0)


@cache
def get_cudnn_floor(cudnn: Version, cuda: Version) -> Arch:
    """Return the lowest capability that this cuDNN, built for this CUDA, runs on."""
    return max(
        parse_arch(row["capability"])
        for row in _load_archs("cudnn_floors")
        if cudnn >= parse_version(row.get("from_cudnn", "0"))
        and cuda >= parse_version(row.get("from_cuda", "0"))
    )


@cache
def list_toolkits() -> list[Version]:
    """Return every CUDA minor release with a known driver floor, oldest first."""
    return sorted(map(parse_version, _load_drivers("toolkit_floors")["by_cuda"]))


@cache
def get_toolkit_floor(cuda: Version, system: DriverOS) -> Driver | None:
    """Return the oldest driver that fully supports a CUDA minor release."""
    row = _load_drivers("toolkit_floors")["by_cuda"].get(f"{cuda.major}.{cuda.minor}")
    return Driver.parse(row[system]) if row else None


@cache
def get_major_floor(cuda: Version, system: DriverOS) -> Driver | None:
    """Return the oldest driver that runs this CUDA by minor-version compatibility."""
    row = _load_drivers("major_floors")["by_cuda"].get(str(cuda.major))
    return Driver.parse(row[system]) if row else None


@cache
def load_branches() -> dict[int, Version]:
    """Return the CUDA version that each driver branch reports, oldest first."""
    by_branch = _load_drivers("branches")["cuda"]
    return {int(branch): parse_version(cuda) for branch, cuda in by_branch.items()}


@cache
def get_branch(driver: Driver) -> int:
    """Return the branch that a driver belongs to: 470 for Windows' 475.14."""
    earlier = (branch for branch in load_branches() if branch <= driver.branch)
    return max(earlier, default=driver.branch)


def find_driver_reporting(cuda: Version) -> Driver | None:
    """Return the oldest branch whose nvidia-smi prints this CUDA version."""
    found = [branch for branch, reported in load_branches().items() if reported == cuda]
    return Driver.parse(str(found[0])) if found else None


def get_jetson_cuda(driver: Driver) -> Version | None:
    """Return the CUDA version that a Jetson's driver reports, if it is known."""
    reported = _load_drivers("jetson_branches")["cuda"].get(str(driver.branch))
    return parse_version(reported) if reported else None


def get_l4t_cuda(l4t: str | None) -> Version | None:
    """Return the CUDA version of a release of Jetson Linux, if it is known."""
    reported = l4t and _load_drivers("jetson_linux")["cuda"].get(l4t.partition(".")[0])
    return parse_version(reported) if reported else None


def get_first_unified_arm_major() -> int:
    """Return the first CUDA major in which Jetsons and Arm servers share their libraries."""
    return int(_load_drivers("arm_libraries")["unified_from_cuda"])


def get_first_wsl_branch() -> int:
    """Return the branch from which every Windows driver serves CUDA under WSL2."""
    return int(_load_drivers("wsl")["first_branch"])


def meets_floor(driver: Driver, floor: Driver) -> bool:
    """Return whether a driver reaches a floor. The bare branch 550 meets Windows' 551.61."""
    return driver.meets(floor) or driver.parts == (get_branch(floor),)
