"""Reading a machine from any text that holds the output of a known program."""

import re
from collections.abc import Callable

from gpuresolve.catalog.gpus import needs_arm
from gpuresolve.machine.formats import collect_env, failures, pci, smi, smi_csv, system, toolkit
from gpuresolve.machine.reading import AARCH64, Reading, System, merge
from gpuresolve.model.target import DriverOS
from gpuresolve.text import strip_colours

Parser = Callable[[str], Reading | None]

# Each parser runs only on a text that has one of its words. Where two disagree, the earlier wins.
_PARSERS: tuple[tuple[Parser, tuple[str, ...]], ...] = (
    (collect_env.read_collect_env, ("gpu models", "nvidia driver version", "is cuda available")),
    (smi.read_table, ("nvidia-smi", "mib /", "bus-id")),
    (smi.read_log, ("nvsmi log", "product name", "attached gpus")),
    (smi.read_xml, ("<product_name", "<nvidia_smi_log")),
    (smi.read_list, ("(uuid", "(s/n")),
    (system.read_kernel_module, ("nvidia unix",)),
    (toolkit.read_toolkit, ("cuda compilation", "cuda version ", '"cuda', "define cuda")),
    (toolkit.read_cudnn_header, ("cudnn_major",)),
    (toolkit.read_device_query, ("major/minor", "runtime version", "devicequery")),
    (pci.read_lspci, ("controller", "accelerators", " 0300: ", " 0302: ", " 0380: ")),
    (system.read_models, ("/proc/driver/nvidia", "video bios", "model: nvidia", "model: tesla")),
    (system.read_tegra_release, ("(release)",)),
    (system.read_ldd, ("ldd (",)),
    (system.read_rocminfo, ("gfx",)),
    (
        failures.read_failures,
        (
            "nvidia",
            "nvml",
            "device",
            "valid field",
            "condition",
            "gpu ",
            "ssh",
            "publickey",
            "host key",
            "connection",
            "not found",
        ),
    ),
)
_CSV_WORDS = ("name", "driver_version", "driver version", "kmd_version", "compute_cap")


def read_machine(text: str) -> Reading | None:
    """What a text says of a machine, or None where nothing in it is recognised. Never fails."""
    text = _without_markup(text)
    spaced = re.sub(r"[^\S\n]{2,}|[^\S\n ]", " ", text)
    lowered = spaced.lower()
    readings = [
        reading
        for parse, words in _PARSERS
        if any(word in lowered for word in words) and (reading := parse(spaced))
    ]
    table = smi_csv.read_with_header(text) if any(word in lowered for word in _CSV_WORDS) else None
    if not table and not any(reading.gpus for reading in readings):
        table = smi_csv.read_bare(text)
    if table:
        readings.append(table)
    return _with_implications(merge(readings)) if readings else None


def _without_markup(text: str) -> str:
    """Undo what terminals, Markdown and chat programs do to pasted output."""
    text = re.sub(r"`|\*\*|\\(?=[|_.#*\[\]\n])|[\0\u200b]", "", strip_colours(text))
    text = re.sub(r"[\xa0\u2000-\u200a\u202f\u3000]", " ", text)
    return re.sub(r"[\u2010-\u2015\u2212]", "-", text).replace("\r", "")


def _with_implications(reading: Reading) -> Reading:
    """Add what the driver's number and the GPU imply about the system."""
    if reading.system is System.WINDOWS or (reading.driver and smi.only_on_windows(reading.driver)):
        return reading._replace(driver_os=DriverOS.WINDOWS)
    if reading.cpu is None and any(map(needs_arm, reading.gpus or ())):
        reading = reading._replace(system=System.LINUX, cpu=AARCH64)
    if reading.driver and not re.fullmatch(r"[0-9]{3}\.[0-9]{2}", reading.driver.text):
        # Windows' numbers all have that shape.
        return reading._replace(system=reading.system or System.LINUX, driver_os=DriverOS.LINUX)
    if reading.driver and reading.system is System.LINUX and reading.driver_os is None:
        return reading._replace(driver_os=DriverOS.LINUX)
    return reading
