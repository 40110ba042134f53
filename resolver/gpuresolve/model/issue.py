"""The codes that programs rely on, and the remark that carries one."""

from enum import StrEnum
from typing import NamedTuple


class Code(StrEnum):
    # Rejections and findings
    GPU_TOO_NEW = "gpu-too-new"
    GPU_TOO_OLD = "gpu-too-old"
    DRIVER_TOO_OLD = "driver-too-old"
    GPU_UNSUPPORTED = "gpu-unsupported"
    CPU_BUILD = "cpu-build"
    NO_SUCH_BUILD = "no-such-build"
    PYTHON_ABI = "python-abi"
    GLIBC = "glibc"
    COMPANION_MISMATCH = "companion-mismatch"
    CUDA_LIBRARY_MISSING = "cuda-library-missing"
    CUDNN_MISMATCH = "cudnn-mismatch"
    DEPENDENCY_BREAK = "dependency-break"
    DRIVER_NOT_LOADED = "driver-not-loaded"
    OUT_OF_MEMORY = "out-of-memory"
    CONTAINER_RUNTIME = "container-runtime"
    OTHER = "other"
    # Either a finding or a warning
    DRIVER_ADVISORY = "driver-advisory"
    KNOWN_BUG = "known-bug"
    # Warnings
    MINOR_VERSION_COMPAT = "minor-version-compat"
    PTX_JIT = "ptx-jit"
    TOOLKIT_PREDATES_GPU = "toolkit-predates-gpu"
    NO_GPU_DETECTED = "no-gpu-detected"
    UNVERIFIED_BUILD = "unverified-build"
    STALE_CATALOG = "stale-catalog"
    SOURCE_BUILD = "source-build"
    SYSTEM_CUDA = "system-cuda"


class Remark(NamedTuple):
    """A warning or a reason, in words."""

    code: Code
    message: str
