"""Identify the local operating system, CPU and C library, and read local system files."""

import os
import sys
from pathlib import Path

from packaging.version import Version

from gpuresolve.machine.reading import Reading, System, cpu_named
from gpuresolve.model.target import DriverOS, Platform
from gpuresolve.model.versions import parse_minor

# cuda.h is a megabyte long, and states its version near the top.
_HEAD_LENGTH = 50_000


def this_system() -> Reading:
    if sys.platform == "win32":
        cpu = cpu_named(os.environ.get("PROCESSOR_ARCHITECTURE", "amd64"))
        return Reading(system=System.WINDOWS, cpu=cpu, driver_os=DriverOS.WINDOWS)
    kernel = os.uname()
    if sys.platform == "darwin":
        return Reading(system=System.MAC, cpu=cpu_named(kernel.machine))
    return Reading(
        system=System.LINUX,
        cpu=cpu_named(kernel.machine),
        driver_os=DriverOS.WINDOWS if "microsoft" in kernel.release.lower() else DriverOS.LINUX,
        glibc=_detect_glibc(),
    )


def default_platform() -> Platform:
    """Return the platform to assume for a GPU machine: the local one, if CUDA runs on it."""
    own = this_system().platform
    return own if own and not own.is_mac else Platform.LINUX_64


def read_if_there(path: Path) -> str:
    """Return a file's text, or an empty string if it is missing or unreadable."""
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def reading_of(path: Path) -> Reading:
    """Return the machine facts in a local file. The parsers are imported only if it exists."""
    text = read_if_there(path)[:_HEAD_LENGTH]
    if not text:
        return Reading()
    from gpuresolve.machine.recognise import read_machine

    return read_machine(text) or Reading()


def _detect_glibc() -> Version | None:
    try:
        name, _, version = (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")
    except (OSError, ValueError):
        return None
    return parse_minor(".".join(version.split(".")[:2]), name, "2.28") if version else None
