"""Read the file names of NVIDIA's shared libraries, and find the wheel that supplies each."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from gpuresolve.catalog.data import load_table
from gpuresolve.model.versions import parse_pep508, parse_version

_FIRST_MAJOR_WITH_WHEELS = 11
_FIRST_SPLIT_CUDNN = 8
# auditwheel, delvewheel and PyTorch put a hash into the name of a library that they copy.
_COPIED = r"[-.][0-9a-f]{8}\.so"
_ELF_NAME = re.compile(r"lib([\w-]+?)(?:[-.][0-9a-f]{8})*\.so(?:\.([0-9]{1,4})(?:\.[0-9]+)*)?")
_PE_NAME = re.compile(r"(\w+?)64_(1[0-9]|[5-9])[0-9_]*(?:[-.][0-9a-f]+)?\.dll")


class Soname(NamedTuple):
    stem: str
    """`cublasLt` for `libcublasLt.so.12` and `cublasLt64_12.dll`."""
    major: int | None

    @property
    def family(self) -> str:
        """The stem that all the parts of one library share: `cudnn` for `cudnn_ops`."""
        return "npp" if self.stem.startswith("npp") else re.split("[_-]", self.stem)[0]


def _get_setting(name: str) -> Any:
    return load_table("nvidia/libraries")[name]


def parse_soname(path: str) -> Soname | None:
    name = path.rpartition("/")[2]
    match = _ELF_NAME.fullmatch(name) or _PE_NAME.fullmatch(name)
    return Soname(match[1], int(match[2]) if match[2] else None) if match else None


def is_nvidia_library(path: str) -> bool:
    soname = parse_soname(path)
    return soname is not None and (
        is_of_driver(soname) or soname.stem.startswith(tuple(_get_setting("stems")))
    )


def is_of_driver(soname: Soname) -> bool:
    return soname.stem in _get_setting("driver")


def comes_with_framework(soname: Soname) -> bool:
    return soname.family not in _get_setting("in_no_framework")


def is_named_in(library: str, packages: Iterable[str]) -> bool:
    """Return whether a package is named for a library, as NVIDIA's wheels are."""
    soname = parse_soname(library)
    return soname is not None and any(soname.family.lower() in name for name in packages)


def list_missing(needed: Iterable[str], carried: Iterable[str]) -> tuple[str, ...]:
    """Return the needed libraries that a wheel does not carry.

    From 8 on, cuDNN's main file only loads its other parts, and a wheel may carry just that.
    """
    have = set(filter(None, map(parse_soname, carried)))
    if not any(soname.stem.startswith("cudnn_") for soname in have):
        have = {s for s in have if s.stem != "cudnn" or (s.major or 0) < _FIRST_SPLIT_CUDNN}
    sonames = {name.rpartition("/")[2]: parse_soname(name) for name in needed}
    missing = (
        f"lib{soname.stem}.so.{soname.major}" if re.search(_COPIED, name) and soname.major else name
        for name, soname in sonames.items()
        if soname and soname not in have
    )
    return tuple(sorted(set(missing)))


def find_cuda_major(names: Iterable[str]) -> Version | None:
    """Return the CUDA major on which the libraries that are numbered by it agree."""
    sonames = filter(None, map(parse_soname, names))
    majors = {s.major for s in sonames if s.major and s.stem in _get_setting("numbered_by_cuda")}
    return parse_version(str(majors.pop())) if len(majors) == 1 else None


def has_same_paths(project: str) -> bool:
    """Return whether a library's wheels for two CUDA majors overwrite each other."""
    return project in _get_setting("same_paths")


def keeps_to_minor(wheel: str) -> bool:
    return wheel in _get_setting("same_minor")


def can_coexist(project: str) -> bool:
    """Return whether a library's wheels for two CUDA majors differ in folder and in file name."""
    return project in map(_get_setting("wheels").get, _get_setting("numbered_by_cuda"))


def find_wheel(soname: Soname, cuda: Version) -> Requirement | None:
    """Return the requirement that installs a library for a CUDA major, if a wheel has it."""
    project = _get_setting("wheels").get(soname.family)
    if soname.stem in _get_setting("numbered_by_cuda") and soname.major:
        cuda = parse_version(str(soname.major))
    if not project or not soname.major or cuda.major < _FIRST_MAJOR_WITH_WHEELS:
        return None
    has_suffix = cuda.major < _get_setting("unsuffixed_from") or has_same_paths(project)
    # The version of a wheel begins with the number in its library's name, but for NVTX's.
    major = cuda.major if soname.stem == "nvToolsExt" else soname.major
    return parse_pep508(f"{project}{f'-cu{cuda.major}' * has_suffix}=={major}.*")


def get_wheel_folder(wheel: str, cuda: Version) -> str:
    """Return the folder below site-packages that holds a wheel's `lib` or `bin`."""
    project = re.sub(r"-cu[0-9]+$", "", wheel)
    if project == wheel:
        return f"nvidia/cu{cuda.major}"
    return project.replace("-", "/", 1).replace("-", "_")
