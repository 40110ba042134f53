"""Parse what describes a machine's software, other than nvidia-smi's output.

That is `torch.utils.collect_env` and its copies, nvcc, CUDA's version files and headers,
deviceQuery, the driver's /proc files, Jetson's release file, ldd and rocminfo.
"""

from gpuresolve.catalog.gpus import clean_name, identify
from gpuresolve.machine.formats.fields import (
    DRIVER,
    MINOR,
    REST_OF_LINE,
    find_all,
    find_oldest_driver,
    find_value,
    find_values,
    is_identified,
    search,
    split_sections,
)
from gpuresolve.machine.info import AARCH64, MachineInfo, OperatingSystem, normalize_cpu
from gpuresolve.model.target import DriverOS, Gpu, Vendor
from gpuresolve.model.versions import parse_version


def read_kernel_module(text: str) -> MachineInfo | None:
    """Parse /proc/driver/nvidia/version, or the same line in the kernel log."""
    matches = find_all(rf"nvidia unix ([^\n]{{0,60}}?) ({DRIVER})", text)
    if not matches:
        return None
    cpu = search(r"x86_64|aarch64|ppc64le", matches[0][1])
    return MachineInfo(
        driver=find_oldest_driver(match[2] for match in matches),
        driver_os=DriverOS.LINUX,
        system=OperatingSystem.LINUX,
        cpu=normalize_cpu(cpu[0]) if cpu else None,
    )


def read_models(text: str) -> MachineInfo | None:
    """Parse /proc/driver/nvidia/gpus/*/information, ignoring the `Model` line of lscpu."""
    listed = map(identify, find_values("model", REST_OF_LINE, text))
    gpus = tuple(gpu for gpu in listed if is_identified(gpu) and gpu.name[0].isalpha())
    return MachineInfo(gpus, system=OperatingSystem.LINUX) if gpus else None


def read_tegra_release(text: str) -> MachineInfo | None:
    match = search(r"\br([0-9]{2}) \(release\), revision ?: ?([0-9]{1,3}(?:\.[0-9]{1,3})?)", text)
    if not match:
        return None
    return MachineInfo(system=OperatingSystem.LINUX, cpu=AARCH64, l4t=f"{match[1]}.{match[2]}")


def read_ldd(text: str) -> MachineInfo | None:
    matches = find_all(rf"\bldd \([^)\n]{{1,80}}\) ({MINOR})", text)
    found = [parse_version(match[1]) for match in matches]
    return MachineInfo(system=OperatingSystem.LINUX, glibc=min(found)) if found else None


def read_rocminfo(text: str) -> MachineInfo | None:
    agents = [body for _, body in split_sections(r"\bagent [0-9]{1,3}\b", text)]
    found = [
        (clean_name(find_value("marketing name", r"[^\n]{0,200}", body) or target), target.lower())
        for body in agents
        if (target := find_value("name", r"gfx[0-9a-f]{3,4}\b", body))
    ]
    if not found:
        return None
    gpus = tuple(Gpu(name, vendor=Vendor.AMD) for name, _ in found)
    return MachineInfo(gpus, system=OperatingSystem.LINUX, gfx_targets=tuple(dict.fromkeys(found)))
