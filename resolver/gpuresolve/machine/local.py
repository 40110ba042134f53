"""Detect the local machine: its GPUs, driver, Python, CUDA toolkit and cuDNN.

Without an NVIDIA driver, this reads a few files and starts no process.
"""

import os
import shutil
from pathlib import Path

from gpuresolve.catalog.gpus import PCI_VENDORS, identify
from gpuresolve.machine.installed import active_python, installed_cuda
from gpuresolve.machine.reading import Reading, System, merge
from gpuresolve.machine.this_system import read_if_there, reading_of, this_system
from gpuresolve.model.codes import Code, Remark
from gpuresolve.model.target import Gpu, Vendor

ROOT = Path("/")

_DISPLAY_CLASS = "03"
_ACCELERATOR_CLASS = "12"
_NO_DRIVER = Remark(
    Code.DRIVER_NOT_LOADED, "an NVIDIA GPU is present, but no NVIDIA driver is loaded or visible"
)


def detect(thorough: bool = False, root: Path = ROOT) -> Reading:
    """Return the local machine, or the one described by the files below `root`.

    `thorough` adds what no plan depends on: the driver's CUDA version, other vendors' GPUs beside
    NVIDIA's, and the toolkit of a machine without a GPU.
    """
    system = this_system()
    smi = _find_and_query_smi(root, thorough)
    sources = [system, smi, Reading(python=active_python())]
    if system.system is System.LINUX:
        if not smi.gpus:
            sources += [*_read_driver_files(root), Reading(_find_pci_gpus(root))]
        elif thorough:
            others = (gpu for gpu in _find_pci_gpus(root) if gpu.vendor is not Vendor.NVIDIA)
            sources.append(Reading(tuple(others)))
        sources.append(reading_of(root / "etc/nv_tegra_release"))
    info = merge([*sources, Reading(gpus=())])
    has_nvidia = any(gpu.vendor is Vendor.NVIDIA for gpu in info.gpus or ())
    if thorough or has_nvidia:
        info = merge([info, installed_cuda(root)])
    if has_nvidia and not (info.driver or info.driver_seen or info.l4t or info.problems):
        return info._replace(problems=(_NO_DRIVER,))
    return info


def _find_and_query_smi(root: Path, thorough: bool) -> Reading:
    # WSL's copy and old Windows drivers' are often not on the PATH.
    elsewhere = [str(root / "usr/lib/wsl/lib")]
    if programs := os.environ.get("PROGRAMFILES"):
        elsewhere.append(str(Path(programs, "NVIDIA Corporation", "NVSMI")))
    program = shutil.which("nvidia-smi", path=os.pathsep.join([*os.get_exec_path(), *elsewhere]))
    if program is None:
        return Reading()
    from gpuresolve.machine.programs import ask_smi

    return ask_smi(program, thorough)


def _read_driver_files(root: Path) -> list[Reading]:
    """Read the loaded driver's /proc files, and the model of a Jetson, which is on no PCI bus."""
    folder = root / "proc/driver/nvidia"
    found = [reading_of(folder / "version")]
    cards = [reading_of(card) for card in sorted(folder.glob("gpus/*/information"))]
    found.append(Reading(tuple(gpu for card in cards for gpu in card.gpus or ())))
    board = read_if_there(root / "proc/device-tree/model").strip("\0\n")
    if board.lower().startswith(("nvidia", "jetson")):
        found.append(Reading((identify(board),)))
    return found


def _find_pci_gpus(root: Path) -> tuple[Gpu, ...]:
    gpus = []
    for device in sorted((root / "sys/bus/pci/devices").glob("*")):
        kind = _read_hex(device / "class")[:2]
        if kind not in (_DISPLAY_CLASS, _ACCELERATOR_CLASS):
            continue
        vendor_id = _read_hex(device / "vendor")
        vendor = PCI_VENDORS.get(vendor_id)
        if vendor is Vendor.AMD or (vendor and kind == _DISPLAY_CLASS):
            from gpuresolve.machine.formats.pci import gpu_of

            device_id = _read_hex(device / "device")
            name = "" if vendor is Vendor.NVIDIA else _find_pci_name(root, vendor_id, device_id)
            gpus.append(gpu_of(vendor, device_id, name))
    return tuple(gpus)


def _read_hex(path: Path) -> str:
    return read_if_there(path).strip().removeprefix("0x")


def _find_pci_name(root: Path, vendor_id: str, device_id: str) -> str:
    """Return a product's name from the system's pci.ids. The catalog lists only NVIDIA's."""
    for folder in ("misc", "hwdata"):
        devices = read_if_there(root / "usr/share" / folder / "pci.ids").partition(
            f"\n{vendor_id}  "
        )[2]
        for line in devices.split("\n")[1:]:
            if line.startswith(f"\t{device_id}  "):
                return line.split(None, 1)[1]
            if line[:1].isalnum():
                break
    return ""
