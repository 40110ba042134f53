"""The GPU code in a package, in terms that hold for every vendor. None means unknown."""

from enum import StrEnum
from typing import NamedTuple

from packaging.version import Version

from gpuresolve.model.target import Vendor


class Library(NamedTuple):
    """A vendor's library that the code loads."""

    name: str
    """As people write it: `CUDA`, `cuDNN`, `ROCm`."""
    built_with: Version | None = None
    """The version that the package carries or pins, or else was built with."""
    accepts: str | None = None
    """A specifier of the versions that it can load, where it fixes none."""


class Kernels(NamedTuple):
    """Architectures by name, such as `8.6` or `gfx1100`. Only their vendor compares them."""

    native: tuple[str, ...] | None = None
    """Machine code: SASS, or AMD's code objects."""
    portable: tuple[str, ...] = ()
    """Code that the driver compiles: PTX."""
    oldest: str | None = None
    newest: str | None = None
    """The oldest and the newest that it runs on, where no more than that is known."""


class FurtherKernels(NamedTuple):
    """Those of a library beside a package's main one. Where they do not run, it does without."""

    library: str
    kernels: Kernels
    default_on: tuple[int, ...] = ()
    """The GPU majors on which the package uses them unasked."""


class GpuCode(NamedTuple):
    vendor: Vendor
    runtime: Library
    libraries: tuple[Library, ...] = ()
    kernels: Kernels = Kernels()
    further: tuple[FurtherKernels, ...] = ()
    needs: tuple[str, ...] = ()
    """The file names of the vendor's libraries that it loads and does not carry."""
    by_toolkit: tuple["GpuCode", ...] = ()
    """Where it has a library for each toolkit, of which it loads the one for its framework's."""


class TorchAbi(StrEnum):
    """How a library calls torch. Through C++, it loads only with the minor that it was built on."""

    CXX11 = "cxx11"
    PRE_CXX11 = "pre-cxx11"
    MSVC = "msvc"
    STABLE = "stable"
    """The C interface, which later releases keep."""


class BuiltAgainst(NamedTuple):
    """The framework that a package was compiled against, which its metadata cannot say."""

    project: str
    versions: str = ""
    """A specifier of the framework's releases."""
    runtime: Library | None = None
    """The framework must have the same major version of it."""
    cxx11_abi: bool | None = None
    is_for_one_minor: bool = False
    """Its binaries load only with the minor release that they were built on, whichever that is."""
