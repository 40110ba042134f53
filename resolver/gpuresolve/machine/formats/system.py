"""Parse Linux system information: the driver's /proc files, Jetson's release, ldd, rocminfo."""

from gpuresolve.catalog.gpus import clean_name, identify
from gpuresolve.machine.formats.fields import (
    DRIVER,
    MINOR,
    REST_OF_LINE,
    find_all,
    oldest_driver,
    search,
    sections,
    value,
    values,
)
from gpuresolve.machine.reading import AARCH64, Reading, System, cpu_named
from gpuresolve.model.target import DriverOS, Gpu, Vendor
from gpuresolve.model.versions import as_version


def read_kernel_module(text: str) -> Reading | None:
    """Parse /proc/driver/nvidia/version, or the same line in the kernel log."""
    matches = find_all(rf"nvidia unix ([^\n]{{0,60}}?) ({DRIVER})", text)
    if not matches:
        return None
    cpu = search(r"x86_64|aarch64|ppc64le", matches[0][1])
    return Reading(
        driver=oldest_driver(match[2] for match in matches),
        driver_os=DriverOS.LINUX,
        system=System.LINUX,
        cpu=cpu_named(cpu[0]) if cpu else None,
    )


def read_models(text: str) -> Reading | None:
    """Parse /proc/driver/nvidia/gpus/*/information, ignoring the `Model` line of lscpu."""
    listed = map(identify, values("model", REST_OF_LINE, text))
    gpus = tuple(
        gpu for gpu in listed if (gpu.capability or gpu.meanings) and gpu.name[0].isalpha()
    )
    return Reading(gpus, system=System.LINUX) if gpus else None


def read_tegra_release(text: str) -> Reading | None:
    match = search(r"\br([0-9]{2}) \(release\), revision ?: ?([0-9]{1,3}(?:\.[0-9]{1,3})?)", text)
    return (
        Reading(system=System.LINUX, cpu=AARCH64, l4t=f"{match[1]}.{match[2]}") if match else None
    )


def read_ldd(text: str) -> Reading | None:
    found = [
        as_version(match[1]) for match in find_all(rf"\bldd \([^)\n]{{1,80}}\) ({MINOR})", text)
    ]
    return Reading(system=System.LINUX, glibc=min(found)) if found else None


def read_rocminfo(text: str) -> Reading | None:
    agents = [body for _, body in sections(r"\bagent [0-9]{1,3}\b", text)]
    found = [
        (clean_name(value("marketing name", r"[^\n]{0,200}", body) or target), target.lower())
        for body in agents
        if (target := value("name", r"gfx[0-9a-f]{3,4}\b", body))
    ]
    if not found:
        return None
    gpus = tuple(Gpu(name, vendor=Vendor.AMD) for name, _ in found)
    return Reading(gpus, system=System.LINUX, gfx_targets=tuple(dict.fromkeys(found)))
