"""Identify the local operating system, CPU and C library, and read local system files."""

import os
import sys
from pathlib import Path

from packaging.version import Version

from gpuresolve.machine.info import MachineInfo, OperatingSystem, normalize_cpu
from gpuresolve.model.target import DriverOS, Platform
from gpuresolve.model.versions import parse_minor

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
