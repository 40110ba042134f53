"""Read CUDA versions and architectures from build headers, which are searched but never run."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from gpuresolve.catalog.python import build_marker_environment
from gpuresolve.model.target import Platform
from gpuresolve.model.versions import Arch, parse_arch, to_minor

if TYPE_CHECKING:
    from packaging.metadata import RawMetadata

_MAX_HEADER_LENGTH = 2**18
_TARGET = r"\b(sm_|compute_|)([0-9]{1,2}\.?[0-9][af]?)\b"

# auditwheel and PyTorch put a hash into the name of a library that they copy into a wheel.
_LIBRARY = re.compile(
    r"(?:lib)?(cudart|cudnn)(?:[-.][0-9a-f]{8})?(?:\.so\.([0-9.]+)|(64_[0-9]+)(?:\.[0-9a-f]+)?\.dll)"
)


class CudaFacts(NamedTuple):
    """What is known of a build's GPU code. None is unknown; a version may be only a major."""

    cuda: Version | None = None
    cudnn: Version | None = None
    sass: tuple[Arch, ...] | None = None
    ptx: tuple[Arch, ...] | None = None

    def merge(self, other: "CudaFacts") -> "CudaFacts":
        """Return these facts with gaps filled, and versions made more precise, from `other`."""
        return CudaFacts(
            _refine_version(self.cuda, other.cuda),
            _refine_version(self.cudnn, other.cudnn),
            other.sass if self.sass is None else self.sass,
            other.ptx if self.ptx is None else self.ptx,
        )


NO_GPU_CODE = CudaFacts(sass=(), ptx=())


def read_header(text: str, patterns: Mapping[str, str]) -> CudaFacts:
    """Return the facts that one header's patterns, from `measuring.toml`, find in its text."""

    def extract(key: str) -> str | None:
        found = key in patterns and re.search(patterns[key], text[:_MAX_HEADER_LENGTH], re.M)
        return ".".join(found.groups()) if found else None

    if extract("no_cuda") is not None:
        return NO_GPU_CODE
    facts = CudaFacts(
        parse_cuda_version(extract("cuda") or ""), parse_cudnn_version(extract("cudnn") or "")
    )
    if targets := _parse_nvcc_targets(extract("nvcc_flags") or ""):
        return facts._replace(sass=_to_archs(targets, "sm_"), ptx=_to_archs(targets, "compute_"))
    if targets := re.findall(_TARGET, extract("targets") or ""):
        every = _to_archs(targets, "sm_", "compute_", "")
        return facts._replace(sass=every, ptx=_to_archs(targets, "compute_", ""))
    if targets := re.findall(_TARGET, extract("capabilities") or ""):
        return facts._replace(sass=_to_archs(targets, "sm_", ""))
    return facts


def parse_cuda_version(text: str) -> Version | None:
    """Parse `11.8.89`, `12`, or Windows' `64_112` and `64_12`."""
    if windows := re.fullmatch(r"64_([6-9]|1[0-9])([0-9]?)", text):
        text = ".".join(filter(None, windows.groups()))
    version = _parse_dotted(text)
    return to_minor(version) if version and len(version.release) > 1 else version


def parse_cudnn_version(text: str) -> Version | None:
    return _parse_dotted(text.removeprefix("64_"))


def _parse_dotted(text: str) -> Version | None:
    return Version(text) if re.fullmatch(r"[0-9]{1,2}(\.[0-9]{1,6}){0,3}", text) else None


def _parse_nvcc_targets(flags: str) -> list[tuple[str, str]]:
    """Return the `code=` targets of `-gencode`. Its `arch=` only names the source dialect."""
    codes = " ".join(re.findall(r"\bcode=([^;\s]+)", flags))
    return [target for target in re.findall(_TARGET, codes) if target[0]]


def _to_archs(targets: Iterable[tuple[str, str]], *prefixes: str) -> tuple[Arch, ...]:
    return tuple(sorted({parse_arch(number) for prefix, number in targets if prefix in prefixes}))


def _refine_version(known: Version | None, other: Version | None) -> Version | None:
    """Return `other` if it only adds digits to `known`, or if nothing is known."""
    if known and other and other.release[: len(known.release)] == known.release:
        return other
    return known or other


def parse_library_names(names: Iterable[str]) -> CudaFacts:
    """Return the CUDA and cuDNN versions on which all the library names agree."""
    found: dict[str, set[Version | None]] = {"cudart": set(), "cudnn": set()}
    for name in names:
        if match := _LIBRARY.fullmatch(name.rpartition("/")[2]):
            read = _parse_runtime_version if match[1] == "cudart" else parse_cudnn_version
            found[match[1]].add(read(match[2] or match[3]))
    cuda, cudnn = (versions.pop() if len(versions) == 1 else None for versions in found.values())
    return CudaFacts(cuda, cudnn)


def parse_cuda_from_name(name: str, version: Version) -> Version | None:
    """Return the CUDA in a name: 11.2 for `mxnet-cu112` or `1.0+cu112`, 12 for `jax-cuda12-*`."""
    named = re.search(r"[-+]cu(?:da)?([0-9]{2,3})(?![0-9])", f"{name} {version}")
    return parse_cuda_version(f"64_{named[1]}") if named else None


def find_pinned_cudnn(metadata: "RawMetadata", filename: str) -> Version | None:
    """Return the cuDNN version that the wheel pins on its platform, if there is exactly one."""
    pins = set()
    for text in metadata.get("requires_dist", ()):
        if re.match(r"(?i)nvidia[-_]cudnn([-_]cu[0-9]+)?(?![\w-])", text):
            with suppress(InvalidRequirement, UndefinedComparison, UndefinedEnvironmentName):
                requirement = Requirement(text)
                marker, specifier = requirement.marker, requirement.specifier
                if not marker or _evaluate_marker(marker, metadata, filename):
                    pins |= {spec.version for spec in specifier if spec.operator == "=="}
    return parse_cudnn_version(pins.pop()) if len(pins) == 1 else None


def _parse_runtime_version(text: str) -> Version | None:
    """Parse a CUDA runtime's suffix. From 11, keep the major: `.so.11.0` is any CUDA 11."""
    version = parse_cuda_version(text)
    return Version(str(version.major)) if version and version.major >= 11 else version


def _evaluate_marker(marker: Marker, metadata: "RawMetadata", filename: str) -> bool:
    linux = Platform.LINUX_AARCH64 if "aarch64" in filename else Platform.LINUX_64
    # No framework chooses its cuDNN by Python version, so any version will do.
    environment = build_marker_environment(Platform.WIN_64 if "-win" in filename else linux, "3.12")
    extras = ("", *metadata.get("provides_extra", ()))
    return any(marker.evaluate({**environment, "extra": extra}) for extra in extras)
