"""Parse the output of `python -m torch.utils.collect_env`, and of vLLM's and other copies."""

from packaging.version import Version

from gpuresolve.catalog.gpus import clean_name, identify
from gpuresolve.machine.formats.fields import (
    DRIVER,
    MINOR,
    REST_OF_LINE,
    find_all,
    find_oldest_driver,
    find_value,
    find_values,
    identify_distinct_gpus,
    is_identified,
    parse_optional_version,
    search,
)
from gpuresolve.machine.info import MachineInfo, OperatingSystem, normalize_cpu
from gpuresolve.model.target import DriverOS, Gpu, Vendor
from gpuresolve.model.versions import parse_version

# Pasted without a code fence, the report comes out as one line.
_GPU_ROW = (
    r"\bgpu ([0-9]{1,3}) ?: ?([^\n]{1,120}?)"
    r"(?= ?(?:$|\(uuid|\bgpu [0-9]{1,3} ?:|\bmig [0-9]|nvidia driver version))"
)
_SYSTEMS = {
    OperatingSystem.LINUX: r"linux|ubuntu|debian|centos|fedora|red hat|suse|rocky|euler|nixos",
    OperatingSystem.WINDOWS: r"windows",
    OperatingSystem.MAC: r"mac ?os|darwin",
}


def read_collect_env(text: str) -> MachineInfo | None:
    if not search(r"gpu models and configuration|nvidia driver version ?:|is cuda available", text):
        return None
    gpus = _parse_gpus(text)
    if not gpus and (intel := _parse_intel_gpus(text)):
        gpus = intel
    # `Python platform` is the more exact, but old releases print only `OS`.
    platforms = find_values("python platform", REST_OF_LINE, text)
    about = " ".join(platforms + find_values("os", REST_OF_LINE, text))
    system = next((system for system, words in _SYSTEMS.items() if search(words, about)), None)
    cpu = search(r"x86_64|aarch64|arm64|ppc64le", about)
    glibcs = find_values("libc version", rf"glibc-{MINOR}", text)
    python = search(r"\bpython version ?: ?([23]\.[0-9]{1,2})([^\n]{0,200})", text)
    return MachineInfo(
        gpus=gpus,
        driver=find_oldest_driver(find_values("nvidia driver version", DRIVER, text)),
        driver_os=DriverOS.WINDOWS if search(r"windows|microsoft|wsl", about) else None,
        driver_seen=bool(gpus),
        system=system or (OperatingSystem.LINUX if glibcs else None),
        cpu=normalize_cpu(cpu[0]) if cpu else None,
        glibc=min(filter(None, map(_parse_glibc, glibcs)), default=None),
        python=python[1] + ("t" if "free-threading" in python[2] else "") if python else None,
        # This is nvcc's version. The framework's own CUDA version is on another line.
        toolkit=parse_optional_version(find_value("cuda runtime version", MINOR, text)),
        cudnn=_parse_cudnn(text),
    )


def _parse_gpus(text: str) -> tuple[Gpu, ...] | None:
    fields = find_all(r"gpu models and configuration ?: ?([^\n]{0,200})", text)
    if not fields:
        return None
    rows = find_all(_GPU_ROW, text[fields[0].start() :])
    listed = identify_distinct_gpus((row[1], row[2]) for row in rows) or ()
    # A single GPU is printed on the same line as the label.
    alone = (identify(field[1]) for field in fields if not search(_GPU_ROW, field[1]))
    known = (gpu for gpu in alone if is_identified(gpu) or gpu.vendor is not Vendor.NVIDIA)
    return (*listed, *dict.fromkeys(known)) or (() if search(r"^no cuda", fields[0][1]) else None)


def _parse_intel_gpus(text: str) -> tuple[Gpu, ...]:
    names = find_all(r"_xpudeviceproperties\(name='([^'\n]{1,120})'", text)
    return tuple(Gpu(clean_name(name[1]), vendor=Vendor.INTEL) for name in names)


def _parse_glibc(text: str) -> Version | None:
    version = parse_version(text.partition("-")[2])
    # Before 3.8, Python read its own binary's oldest symbols and not the system's library.
    return version if version >= parse_version("2.12") else None


def _parse_cudnn(text: str) -> Version | None:
    """Return the newest cuDNN version. The report lists every copy that it found."""
    number = r"[0-9]{1,2}(?:\.[0-9]{1,2}){1,2}"
    files = [match[1] for match in find_all(rf"libcudnn\w{{0,30}}\.so\.({number})", text)]
    versions = files or find_values("cudnn version", number, text)
    return max(map(parse_version, versions), default=None)
