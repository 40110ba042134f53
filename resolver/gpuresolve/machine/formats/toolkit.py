"""Parse CUDA toolkit and cuDNN versions from nvcc, version files, headers and deviceQuery."""

from itertools import takewhile

from gpuresolve.catalog.gpus import identify
from gpuresolve.machine.formats.fields import (
    MINOR,
    find_value,
    parse_capability,
    parse_optional_version,
    search,
    split_sections,
)
from gpuresolve.machine.info import MachineInfo, OperatingSystem
from gpuresolve.model.versions import parse_version

_TOOLKIT = (
    rf"cuda compilation tools, ?release ({MINOR})",
    # version.txt has no colon, unlike nvidia-smi's version, which is the driver's.
    rf"(?<![a-z] )\bcuda version ({MINOR})\.[0-9]",
    # version.json also lists the driver that came with the toolkit, which need not be running.
    rf'"cuda(?:_cudart)?"\s{{0,9}}:\s{{0,9}}\{{[^{{}}]{{0,200}}"version"\s{{0,9}}:\s{{0,9}}"({MINOR})',
)


def read_toolkit(text: str) -> MachineInfo | None:
    for pattern in _TOOLKIT:
        if match := search(pattern, text):
            return MachineInfo(toolkit=parse_version(match[1]))
    if number := _find_macro_value("CUDA_VERSION|CUDART_VERSION", text):
        major, rest = divmod(int(number), 1000)
        return MachineInfo(toolkit=parse_version(f"{major}.{rest // 10}"))
    return None


def read_cudnn_header(text: str) -> MachineInfo | None:
    parts = (_find_macro_value(f"CUDNN_{part}", text) for part in ("MAJOR", "MINOR", "PATCHLEVEL"))
    version = ".".join(takewhile(bool, parts))
    return MachineInfo(cudnn=parse_version(version)) if version else None


def _find_macro_value(macro: str, text: str) -> str:
    match = search(rf"define (?:{macro}) ([0-9]{{1,6}})\b", text)
    return match[1] if match else ""


def read_device_query(text: str) -> MachineInfo | None:
    """Parse the deviceQuery sample. Its `Driver Version` is the CUDA that the driver supports."""
    devices = split_sections(r"\bdevice [0-9]{1,3} ?: ?[\"“]([^\"”\n]{1,120})[\"”]", text)
    gpus = tuple(
        identify(name[1], parse_capability(find_value("major/minor version number", MINOR, body)))
        for name, body in devices
    )
    versions = search(
        rf"driver version / runtime version:? ({MINOR}) ?/ ?({MINOR})", text
    ) or search(rf"cuda driver version = ({MINOR}), cuda runtime version = ({MINOR})", text)
    if not versions and not gpus:
        return None
    system = OperatingSystem.LINUX if search("/devicequery", text) else None
    return MachineInfo(
        gpus=gpus or None,
        driver_seen=bool(gpus),
        driver_cuda=parse_optional_version(versions[1] if versions else None),
        toolkit=parse_optional_version(versions[2] if versions else None),
        system=OperatingSystem.WINDOWS if search(r"devicequery\.exe|tcc or wddm", text) else system,
    )
