"""Find the active Python and the installed CUDA toolkit and cuDNN from their files."""

import os
import re
import shutil
from pathlib import Path

from packaging.version import Version

from gpuresolve.machine.reading import Reading, first_stated
from gpuresolve.machine.this_system import read_if_there, reading_of

_TOOLKIT_FILES = ("version.json", "version.txt", "include/cuda.h")
# Up to cuDNN 7 the version is in cudnn.h; later it has a header of its own.
_CUDNN_HEADERS = ("cudnn_version.h", "cudnn.h")


def active_python() -> str | None:
    """Return the active environment's Python version, which under pipx or uvx is not our own."""
    for setting in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if (home := os.environ.get(setting)) and (python := python_of(Path(home))):
            return python
    program = shutil.which("python") or shutil.which("python3")
    if program is None:
        return None
    folder = Path(program).parent
    if folder.name == "shims":
        return _find_pyenv_python(folder.parent)
    prefix = folder.parent if folder.name in ("bin", "Scripts") else folder
    return _parse_name(Path(os.path.realpath(program)).name) or python_of(prefix)


def _find_pyenv_python(home: Path) -> str | None:
    """Return the version that pyenv's shim would start, or None for other managers' shims."""
    if not (home / "versions").is_dir():
        return None
    try:
        here = Path.cwd()
    except OSError:
        return None
    files = [*(folder / ".python-version" for folder in (here, *here.parents)), home / "version"]
    choice = os.environ.get("PYENV_VERSION") or next(filter(None, map(read_if_there, files)), "")
    name = re.split(r"[:\s]", choice.strip())[0]
    return python_of(home / "versions" / name) or _parse_name(f"python{name}")


def python_of(prefix: Path) -> str | None:
    # conda links lib/python3.1 to python3.12, and a system may hold several versions.
    folders = {
        _parse_name(path.name) for path in prefix.glob("lib/python*") if not path.is_symlink()
    }
    if len(versions := folders - {None}) == 1:
        return versions.pop()
    settings = read_if_there(prefix / "pyvenv.cfg")
    if stated := re.search(r"^version(?:_info)? *= *([23]\.[0-9]+)", settings, re.MULTILINE):
        return stated[1]
    libraries = (
        re.fullmatch(r"python([23])([0-9]+t?)", dll.stem)
        for dll in sorted(prefix.glob("python*.dll"))
    )
    return next((f"{match[1]}.{match[2]}" for match in libraries if match), None)


def _parse_name(name: str) -> str | None:
    match = re.match(r"python([23]\.[0-9]+t?)", name)
    return match[1] if match else None


def installed_cuda(root: Path) -> Reading:
    """Return the installed toolkit and cuDNN, in the order that a framework's build searches."""
    chosen = [Path(home) for name in ("CUDA_HOME", "CUDA_PATH") if (home := os.environ.get(name))]
    nvcc = shutil.which("nvcc")
    if nvcc:
        chosen.append(Path(os.path.realpath(nvcc)).parent.parent)
    usual = [root / "usr/local/cuda", root / "opt/cuda"]
    toolkit = _find_toolkit(chosen)
    if toolkit is None and nvcc:
        from gpuresolve.machine.programs import ask_nvcc

        toolkit = ask_nvcc(nvcc).toolkit
    system = root / "usr/include"
    folders = [home / "include" for home in chosen + usual]
    folders += [system, *sorted(system.glob("*-linux-gnu"))]
    cudnn = first_stated(
        reading_of(folder / name).cudnn for folder in folders for name in _CUDNN_HEADERS
    )
    return Reading(toolkit=toolkit or _find_toolkit(usual), cudnn=cudnn)


def _find_toolkit(homes: list[Path]) -> Version | None:
    return first_stated(
        reading_of(home / name).toolkit for home in homes for name in _TOOLKIT_FILES
    )
