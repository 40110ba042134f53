"""Infer CUDA and cuDNN versions from a wheel's name, library names and requirements."""

import re
from collections.abc import Iterable
from contextlib import suppress

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.metadata import RawMetadata
from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from gpuresolve.binaries.headers import CudaFacts, parse_cuda_version, parse_cudnn_version
from gpuresolve.catalog.python import build_marker_environment
from gpuresolve.model.target import Platform

# auditwheel and PyTorch put a hash into the name of a library that they copy into a wheel.
_LIBRARY = re.compile(
    r"(?:lib)?(cudart|cudnn)(?:[-.][0-9a-f]{8})?(?:\.so\.([0-9.]+)|(64_[0-9]+)(?:\.[0-9a-f]+)?\.dll)"
)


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


def find_pinned_cudnn(metadata: RawMetadata, filename: str) -> Version | None:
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


def _evaluate_marker(marker: Marker, metadata: RawMetadata, filename: str) -> bool:
    linux = Platform.LINUX_AARCH64 if "aarch64" in filename else Platform.LINUX_64
    # No framework chooses its cuDNN by Python version, so any version will do.
    environment = build_marker_environment(Platform.WIN_64 if "-win" in filename else linux, "3.12")
    extras = ("", *metadata.get("provides_extra", ()))
    return any(marker.evaluate({**environment, "extra": extra}) for extra in extras)
