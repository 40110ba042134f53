"""What the rules can find, as values. The words are made only when someone reads them."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from gpuresolve.model.issue import Code, Remark
from gpuresolve.model.target import Gpu, Host


class Why(Enum):
    """Each finding: its code, whether it rules a build out, and its sentence."""

    KERNELS_TOO_NEW = Code.GPU_TOO_OLD, True, "has no kernels for {gpu}: it covers {sass}"
    KERNELS_TOO_OLD = Code.GPU_TOO_NEW, True, "has no kernels for {gpu}: it covers {sass}"
    KERNELS_UNKNOWN = Code.OTHER, True, "its architectures are unknown"
    PTX_ONLY = (
        Code.PTX_JIT,
        False,
        "reaches {gpu} only through PTX: the first run compiles kernels, which can take minutes",
    )
    TOOLKIT_DROPPED_GPU = (
        Code.GPU_TOO_OLD,
        True,
        "CUDA {cuda} has dropped {gpu}; {last} was the last",
    )
    TOOLKIT_FAILS_ON_GPU = Code.GPU_TOO_NEW, True, "CUDA {cuda} fails on {gpu}, which needs {major}"
    TOOLKIT_PREDATES_GPU = (
        Code.TOOLKIT_PREDATES_GPU,
        False,
        "CUDA {cuda} predates {gpu}: kernels run, but NVRTC and cuFFT are reported to fail",
    )
    TOOLKIT_UNKNOWN = Code.OTHER, True, "the driver that CUDA {cuda} needs is unknown"
    CUDNN_DROPPED_GPU = Code.GPU_TOO_OLD, True, "cuDNN {cudnn} needs capability {floor}, not {gpu}"
    DRIVER_BELOW_TOOLKIT = (
        Code.DRIVER_TOO_OLD,
        True,
        "CUDA {cuda} needs driver {floor}, not {driver}",
    )
    DRIVER_BELOW_PTX = (
        Code.DRIVER_TOO_OLD,
        True,
        "reaches {gpu} only through CUDA {cuda}'s PTX, which needs driver {floor}, not {driver}",
    )
    MINOR_VERSION_COMPAT = (
        Code.MINOR_VERSION_COMPAT,
        False,
        "CUDA {cuda} runs on driver {driver} by minor-version compatibility; "
        "code compiled to PTX at run time needs driver {floor}",
    )
    DRIVER_PREDATES_GPU = Code.DRIVER_TOO_OLD, True, "{gpu} needs driver {floor}, not {driver}"
    DRIVER_DROPPED_GPU = (
        Code.GPU_TOO_OLD,
        True,
        "driver {driver} has dropped {gpu}; {last} was the last",
    )
    NO_DRIVER_SERVES_BOTH = (
        Code.GPU_TOO_OLD,
        True,
        "CUDA {cuda} needs driver {floor}, but drivers for {gpu} end at {last}",
    )
    JETPACK_TOO_OLD = (
        Code.DRIVER_TOO_OLD,
        True,
        "CUDA {cuda} needs a newer JetPack: driver {driver} is that of CUDA {figure}",
    )
    L4T_TOO_OLD = (
        Code.DRIVER_TOO_OLD,
        True,
        "CUDA {cuda} needs a newer JetPack: Jetson Linux {l4t} is that of CUDA {figure}",
    )
    OTHER_VENDOR = (
        Code.GPU_UNSUPPORTED,
        True,
        "AMD's and Intel's GPUs are not supported yet",
    )
    SERVER_LIBRARIES = (
        Code.CUDA_LIBRARY_MISSING,
        True,
        "installs CUDA {cuda}'s libraries for Arm servers; {gpu} needs JetPack's",
    )
    NO_SUCH_PYTHON = Code.PYTHON_ABI, True, "has no file for Python {python}, only for {pythons}"
    OTHER_PLATFORM = Code.NO_SUCH_BUILD, True, "is built for {built}, not for {platform}"
    GLIBC_TOO_OLD = Code.GLIBC, True, "needs glibc {floor}, not {glibc}"
    CPU_ONLY = Code.CPU_BUILD, True, "is a CPU-only build"
    COMPANION_MISMATCH = Code.COMPANION_MISMATCH, True, "is not built for {leader}"
    STOPPING_BUG = Code.KNOWN_BUG, True, "{reason} ({firmness})"
    KNOWN_BUG = Code.KNOWN_BUG, False, "{reason} ({firmness})"
    DRIVER_ADVISORY = Code.DRIVER_ADVISORY, False, "{reason} ({firmness})"
    LISTING_UNVERIFIED = (
        Code.UNVERIFIED_BUILD,
        False,
        "is announced by a release matrix, but its files have not been seen",
    )
    KERNELS_UNVERIFIED = (
        Code.UNVERIFIED_BUILD,
        False,
        "its architectures are inferred from a neighbouring build, not measured",
    )
    SOURCE_BUILD = Code.SOURCE_BUILD, False, "must be compiled; `--emit recipe` gives the settings"

    def __init__(self, code: Code, blocks: bool, sentence: str) -> None:
        self.code = code
        self.blocks = blocks
        self.sentence = sentence

    def __call__(self, **facts: object) -> "Reason":
        return Reason(self, facts)


class Reason(NamedTuple):
    why: Why
    facts: Mapping[str, object]

    @property
    def code(self) -> Code:
        return self.why.code

    @property
    def message(self) -> str:
        return self.why.sentence.format_map({key: _word(fact) for key, fact in self.facts.items()})

    def about(self, subject: object) -> Remark:
        return Remark(self.code, f"{subject}: {self.message}")


def _word(fact: object) -> object:
    match fact:
        case Gpu():
            return fact.description
        case Host(driver=driver, label=label):
            return f"{driver} ({label})" if label else driver
        case list():
            return " ".join(map(str, fact)) or "nothing"
    return fact
