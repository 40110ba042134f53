"""The GPU code in a package, in terms that hold for every vendor. None means unknown."""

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
    """The oldest that it runs on, where no more than that is known."""


class GpuCode(NamedTuple):
    vendor: Vendor
    runtime: Library
    libraries: tuple[Library, ...] = ()
    kernels: Kernels = Kernels()


class BuiltAgainst(NamedTuple):
    """The framework that a package was compiled against, which its metadata cannot say."""

    project: str
    versions: str = ""
    """A specifier of the framework's releases."""
    runtime: Library | None = None
    """The framework must have the same major version of it."""
    cxx11_abi: bool | None = None
