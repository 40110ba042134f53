"""What this machine's dynamic loader finds: CUDA libraries, and copies that shadow a wheel's."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.version import Version

from gpuresolve.catalog.bundled import role_of
from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.projects import Role
from gpuresolve.catalog.specs import matches_release
from gpuresolve.emit.loading import LIBRARY_PATH
from gpuresolve.environment.contents import Environment, InstalledLibrary
from gpuresolve.environment.prefix import Prefix
from gpuresolve.machine.local import read_text_or_empty
from gpuresolve.model.candidate import Candidate, Provision
from gpuresolve.model.issue import Code, Issue, Remedy
from gpuresolve.model.versions import parse_pep508
from gpuresolve.text import join_truncated

_STANDARD_FOLDERS = ("usr/lib", "usr/lib64", "usr/lib/*-linux-gnu")
_LIBRARY = re.compile(r"(lib[\w-]+)\.so\.(\d+(?:\.\d+)*)")


def library_path() -> list[Path]:
    return [Path(part) for part in os.environ.get(LIBRARY_PATH, "").split(os.pathsep) if part]


def loadable(
    library: str, detected: Version | None, root: Path = Path("/")
) -> list[InstalledLibrary]:
    """Each release of a library on the loader's path, then the one that detection found."""
    configured = (
        Path(line.strip())
        for file in sorted(root.glob("etc/ld.so.conf.d/*.conf"))
        for line in read_text_or_empty(file).splitlines()
        if line.startswith("/")
    )
    standard = (folder for pattern in _STANDARD_FOLDERS for folder in root.glob(pattern))
    found = [
        InstalledLibrary(version, str(folder))
        for folder in (*library_path(), *configured, *standard)
        if (version := _newest_name(_matching(folder, f"{library}.so.*")))
    ]
    return [
        *found,
        *([InstalledLibrary(detected, "this machine")] if detected or not found else []),
    ]


def _matching(folder: Path, pattern: str) -> list[Path]:
    try:
        return sorted(folder.glob(pattern))
    except (OSError, ValueError):
        return []


def _newest_name(files: Iterable[Path]) -> Version | None:
    """A library's links lead to the name with its whole version."""
    names = (_LIBRARY.fullmatch(file.resolve().name) for file in files)
    return max((Version(name[2]) for name in names if name), default=None)


def judge_shadows(prefix: Prefix, contents: Environment) -> None:
    """The loader searches LD_LIBRARY_PATH before a library's own RUNPATH."""
    folders = library_path()
    if not folders or not any(build.cuda for _, build in contents.builds()):
        return
    unseen = {file.name: file for file in _carried(prefix)}
    for folder in folders:
        names = [file.name for file in _matching(folder, "lib*.so*") if file.name in unseen]
        pairs = [(folder / name, unseen.pop(name)) for name in names]
        shadows = [(copy, own) for copy, own in pairs if copy.resolve() != own.resolve()]
        if shadows:
            _tell_of(folder, shadows, contents)


def _carried(prefix: Prefix) -> Iterator[Path]:
    for site in reversed(prefix.sites):
        for pattern in load_table("installers")["shadowing"]["carried"]:
            yield from site.glob(pattern)


def _tell_of(folder: Path, shadows: list[tuple[Path, Path]], contents: Environment) -> None:
    builds = [build for _, build in contents.builds() if role_of(build) is Role.FRAMEWORK]
    breaking = tuple({name for build in builds for name in _breaking(build)})
    older = {}
    for copy, own in shadows:
        version, expected = _newest_name([copy]), _carried_version(own, contents)
        if version and expected and _is_older(version, expected):
            older[own.name] = f"{copy} is {version}, but the wheel's is {expected}"
    harmful = [name for name in older if name.startswith(breaking)]
    names = harmful or [own.name for _, own in shadows]
    finding = Issue(
        Code.LIBRARY_MISMATCH if any("cudnn" in n for n in names) else Code.LIBRARY_MISSING,
        f"{folder}, on {LIBRARY_PATH}, shadows the wheels' own {join_truncated(names)}",
        tuple(older[name] for name in names if name in older)[:4],
        (Remedy(f"take {folder} off {LIBRARY_PATH}"),),
    )
    if harmful:
        contents.fail(None, finding)
    else:
        contents.warn(None, finding)


def _breaking(build: Candidate) -> Iterator[str]:
    """The libraries of which an older copy on the path is known to break this build."""
    table = load_table("installers")["shadowing"]
    for name in table["breaking"]:
        safe = parse_pep508(table["preloaded"][name]) if name in table["preloaded"] else None
        if not (safe and safe.name == build.project and matches_release(safe, build.version)):
            yield name


def _carried_version(file: Path, contents: Environment) -> Version | None:
    """That of NVIDIA's wheel of this name; else the cuDNN that a framework bundles."""
    stem = re.sub(r"^lib|[_.].*", "", file.name).lower()
    for package in contents.packages.values():
        if re.fullmatch(rf"nvidia-{re.escape(stem)}(-cu\d+)?", package.name):
            return package.version
    bundled = (build.cudnn for _, build in contents.builds() if build.cudnn)
    return next(bundled, None) if stem == "cudnn" else None


def judge_system_beside(contents: Environment) -> None:
    """A wheel that brings its own CUDA still meets the system's: in nvcc, and by the loader."""
    for package, build in contents.builds():
        if build.libraries is not Provision.SYSTEM and role_of(build) is Role.FRAMEWORK:
            for words in _clashes(build, contents):
                message = f"{build} brings its own libraries, and {words}"
                contents.warn(package.origin, Issue(Code.SYSTEM_LIBRARIES, message))


def _clashes(build: Candidate, contents: Environment) -> Iterator[str]:
    if build.cuda is None:
        return
    links_late = "libnvJitLink" in _breaking(build) and "nvjitlink" in str(build.requires)
    for cuda, where in contents.toolkits or ():
        if cuda and cuda.major != build.cuda.major:
            yield f"{where} has CUDA {cuda}: it runs, but extensions will not compile against it"
        elif cuda and links_late and _is_older(cuda, build.cuda):
            yield f"{where} has CUDA {cuda}: on {LIBRARY_PATH}, its libnvJitLink can break imports"
    for cudnn, where in contents.cudnns or ():
        if cudnn and build.cudnn and _is_older(cudnn, build.cudnn):
            yield f"{where} has cuDNN {cudnn}: on {LIBRARY_PATH}, it can be loaded in their place"


def _is_older(found: Version, expected: Version) -> bool:
    """An earlier minor release, whose library has the same name."""
    is_whole = len(found.release) > 1
    return is_whole and found.major == expected.major and found.minor < expected.minor
