"""Detect the local machine: its system, GPUs, driver, Python, CUDA toolkit and cuDNN.

Without an NVIDIA driver, this reads a few files and starts no process.
"""

import os
import re
import shutil
import sys
from pathlib import Path

from packaging.version import Version

from gpuresolve.catalog.gpus import PCI_VENDORS, identify
from gpuresolve.machine.info import (
    MachineInfo,
    OperatingSystem,
    find_first_value,
    merge_machine_info,
    normalize_cpu,
)
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.target import DriverOS, Gpu, Platform, Vendor
from gpuresolve.model.versions import parse_minor

ROOT = Path("/")

_DISPLAY_CLASS = "03"
_ACCELERATOR_CLASS = "12"
_NO_DRIVER = Issue(
    Code.DRIVER_NOT_LOADED, "an NVIDIA GPU is present, but no NVIDIA driver is loaded or visible"
)

_TOOLKIT_FILES = ("version.json", "version.txt", "include/cuda.h")
# Up to cuDNN 7 the version is in cudnn.h; later it has a header of its own.
_CUDNN_HEADERS = ("cudnn_version.h", "cudnn.h")


def detect(thorough: bool = False, root: Path = ROOT) -> MachineInfo:
    """Return the local machine, or the one described by the files below `root`.

    `thorough` adds what no plan depends on: the driver's CUDA version, other vendors' GPUs beside
    NVIDIA's, and the toolkit of a machine without a GPU.
    """
    system = detect_system()
    smi = _find_and_query_smi(root, thorough)
    sources = [system, smi, MachineInfo(python=find_active_python())]
    if system.system is OperatingSystem.LINUX:
        if not smi.gpus:
            sources += [*_read_driver_files(root), MachineInfo(_find_pci_gpus(root))]
        elif thorough:
            others = (gpu for gpu in _find_pci_gpus(root) if gpu.vendor is not Vendor.NVIDIA)
            sources.append(MachineInfo(tuple(others)))
        sources.append(read_machine_info(root / "etc/nv_tegra_release"))
    info = merge_machine_info([*sources, MachineInfo(gpus=())])
    has_nvidia = any(gpu.vendor is Vendor.NVIDIA for gpu in info.gpus or ())
    if thorough or has_nvidia:
        info = merge_machine_info([info, find_installed_cuda(root)])
    if has_nvidia and not (info.driver or info.driver_seen or info.l4t or info.problems):
        return info._replace(problems=(_NO_DRIVER,))
    return info


def _find_and_query_smi(root: Path, thorough: bool) -> MachineInfo:
    # WSL's copy and old Windows drivers' are often not on the PATH.
    elsewhere = [str(root / "usr/lib/wsl/lib")]
    if programs := os.environ.get("PROGRAMFILES"):
        elsewhere.append(str(Path(programs, "NVIDIA Corporation", "NVSMI")))
    program = shutil.which("nvidia-smi", path=os.pathsep.join([*os.get_exec_path(), *elsewhere]))
    if program is None:
        return MachineInfo()
    from gpuresolve.machine.programs import query_smi

    return query_smi(program, thorough)


def _read_driver_files(root: Path) -> list[MachineInfo]:
    """Read the loaded driver's /proc files, and the model of a Jetson, which is on no PCI bus."""
    folder = root / "proc/driver/nvidia"
    found = [read_machine_info(folder / "version")]
    cards = [read_machine_info(card) for card in sorted(folder.glob("gpus/*/information"))]
    found.append(MachineInfo(tuple(gpu for card in cards for gpu in card.gpus or ())))
    board = read_text_or_empty(root / "proc/device-tree/model").strip("\0\n")
    if board.lower().startswith(("nvidia", "jetson")):
        found.append(MachineInfo((identify(board),)))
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
            from gpuresolve.machine.formats.pci import identify_pci_device

            device_id = _read_hex(device / "device")
            name = "" if vendor is Vendor.NVIDIA else _find_pci_name(root, vendor_id, device_id)
            gpus.append(identify_pci_device(vendor, device_id, name))
    return tuple(gpus)


def _read_hex(path: Path) -> str:
    return read_text_or_empty(path).strip().removeprefix("0x")


def _find_pci_name(root: Path, vendor_id: str, device_id: str) -> str:
    """Return a product's name from the system's pci.ids. The catalog lists only NVIDIA's."""
    for folder in ("misc", "hwdata"):
        text = read_text_or_empty(root / "usr/share" / folder / "pci.ids")
        devices = text.partition(f"\n{vendor_id}  ")[2]
        for line in devices.split("\n")[1:]:
            if line.startswith(f"\t{device_id}  "):
                return line.split(None, 1)[1]
            if line[:1].isalnum():
                break
    return ""


def find_active_python() -> str | None:
    """Return the active environment's Python version, which under pipx or uvx is not our own."""
    for setting in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if (home := os.environ.get(setting)) and (python := find_python_version(Path(home))):
            return python
    program = shutil.which("python") or shutil.which("python3")
    if program is None:
        return None
    folder = Path(program).parent
    if folder.name == "shims":
        return _find_pyenv_python(folder.parent)
    prefix = folder.parent if folder.name in ("bin", "Scripts") else folder
    return _parse_name(Path(os.path.realpath(program)).name) or find_python_version(prefix)


def _find_pyenv_python(home: Path) -> str | None:
    """Return the version that pyenv's shim would start, or None for other managers' shims."""
    if not (home / "versions").is_dir():
        return None
    try:
        here = Path.cwd()
    except OSError:
        return None
    files = [*(folder / ".python-version" for folder in (here, *here.parents)), home / "version"]
    texts = filter(None, map(read_text_or_empty, files))
    choice = os.environ.get("PYENV_VERSION") or next(texts, "")
    name = re.split(r"[:\s]", choice.strip())[0]
    return find_python_version(home / "versions" / name) or _parse_name(f"python{name}")


def find_python_version(prefix: Path) -> str | None:
    # conda links lib/python3.1 to python3.12, and a system may hold several versions.
    folders = (path for path in prefix.glob("lib/python*") if not path.is_symlink())
    if len(versions := {_parse_name(folder.name) for folder in folders} - {None}) == 1:
        return versions.pop()
    settings = read_text_or_empty(prefix / "pyvenv.cfg")
    if stated := re.search(r"^version(?:_info)? *= *([23]\.[0-9]+)", settings, re.MULTILINE):
        return stated[1]
    dlls = sorted(prefix.glob("python*.dll"))
    libraries = (re.fullmatch(r"python([23])([0-9]+t?)", dll.stem) for dll in dlls)
    return next((f"{match[1]}.{match[2]}" for match in libraries if match), None)


def _parse_name(name: str) -> str | None:
    match = re.match(r"python([23]\.[0-9]+t?)", name)
    return match[1] if match else None


def find_installed_cuda(root: Path) -> MachineInfo:
    """Return the installed toolkit and cuDNN, in the order that a framework's build searches."""
    chosen = [Path(home) for name in ("CUDA_HOME", "CUDA_PATH") if (home := os.environ.get(name))]
    nvcc = shutil.which("nvcc")
    if nvcc:
        chosen.append(Path(os.path.realpath(nvcc)).parent.parent)
    usual = [root / "usr/local/cuda", root / "opt/cuda"]
    toolkit = _find_toolkit(chosen)
    if toolkit is None and nvcc:
        from gpuresolve.machine.programs import query_nvcc

        toolkit = query_nvcc(nvcc).toolkit
    system = root / "usr/include"
    folders = [home / "include" for home in chosen + usual]
    folders += [system, *sorted(system.glob("*-linux-gnu"))]
    headers = (folder / name for folder in folders for name in _CUDNN_HEADERS)
    cudnn = find_first_value(read_machine_info(header).cudnn for header in headers)
    return MachineInfo(toolkit=toolkit or _find_toolkit(usual), cudnn=cudnn)


def _find_toolkit(homes: list[Path]) -> Version | None:
    files = (home / name for home in homes for name in _TOOLKIT_FILES)
    return find_first_value(read_machine_info(file).toolkit for file in files)


# cuda.h is a megabyte long, and states its version near the top.
_HEAD_LENGTH = 50_000


def detect_system() -> MachineInfo:
    if sys.platform == "win32":
        cpu = normalize_cpu(os.environ.get("PROCESSOR_ARCHITECTURE", "amd64"))
        return MachineInfo(system=OperatingSystem.WINDOWS, cpu=cpu, driver_os=DriverOS.WINDOWS)
    kernel = os.uname()
    if sys.platform == "darwin":
        return MachineInfo(system=OperatingSystem.MAC, cpu=normalize_cpu(kernel.machine))
    return MachineInfo(
        system=OperatingSystem.LINUX,
        cpu=normalize_cpu(kernel.machine),
        driver_os=DriverOS.WINDOWS if "microsoft" in kernel.release.lower() else DriverOS.LINUX,
        glibc=_detect_glibc(),
    )


def get_default_platform() -> Platform:
    """Return the platform to assume for a GPU machine: the local one, if CUDA runs on it."""
    own = detect_system().platform
    return own if own and not own.is_mac else Platform.LINUX_64


def read_text_or_empty(path: Path) -> str:
    """Return a file's text, or an empty string if it is missing or unreadable."""
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def read_machine_info(path: Path) -> MachineInfo:
    """Return the machine facts in a local file. The parsers are imported only if it exists."""
    text = read_text_or_empty(path)[:_HEAD_LENGTH]
    if not text:
        return MachineInfo()
    from gpuresolve.machine.parser import parse_machine_info

    return parse_machine_info(text) or MachineInfo()


def _detect_glibc() -> Version | None:
    try:
        name, _, version = (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")
    except (OSError, ValueError):
        return None
    return parse_minor(".".join(version.split(".")[:2]), name, "2.28") if version else None
