"""Find what each argument of `check` means: a spec, an environment, or files."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.specs import parse_spec
from gpuresolve.catalog.store import Catalog
from gpuresolve.environment.prefix import Prefix, find_prefix
from gpuresolve.errors import InputError
from gpuresolve.inputs.choices import is_path
from gpuresolve.machine.local import read_text_or_empty
from gpuresolve.manifests.parsed import LocatedText
from gpuresolve.repository.kinds import ReadOptions

if TYPE_CHECKING:
    from gpuresolve.project.config import ProjectConfig, ProjectTarget

_FILE_NAME = r"(?i)(docker|container)file.*|[\w.-]+\.(def|in|json|whl)"


class ProjectOutput(NamedTuple):
    """A file that `gpuresolve lock` writes for one of a project's targets."""

    path: Path
    target: "ProjectTarget"
    project: "ProjectConfig"


def is_spec(word: str) -> bool:
    """Return whether a word is a spec. It may also name a folder with nothing to check."""
    if is_path(word) or re.fullmatch(_FILE_NAME, word):
        return False
    try:
        parse_spec(word)
        path = Path(word)
        has_files = _list_files(path) or any(
            (path / n).is_file() for n in ("setup.py", "pixi.toml")
        )
        return not (path.is_dir() and (find_prefix(path) or has_files))
    except InputError:
        return re.match(r"[\w.-]+ *[<>=!~\[]", word) is not None
    except OSError:
        return True  # It is too long for a file's name.


def find_inputs(
    name: str, reading: ReadOptions
) -> Sequence[Prefix | ProjectOutput | Path | str | LocatedText]:
    """Return the environment or the file that a name means, or else the files in its folder.

    A text among those tells of a framework that the project needs and no file installs.
    """
    path = Path(name)
    try:
        is_folder = name != "-" and path.is_dir()
        is_python = re.fullmatch(r"python[\d.]*t?(\.exe)?", path.name) and path.is_file()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {name!r}: {error}") from error
    if (is_folder or is_python) and (prefix := find_prefix(path)):
        return [prefix]
    if not is_folder:
        return [name]
    from gpuresolve.repository.checked import list_checked_files

    found, hints = list_checked_files(path, reading)
    if not ((files := sorted({*_list_files(path), *found})) or hints):
        raise InputError(
            f"{name} is not a Python environment, and has no file that says what to install",
            hint="name a venv, a conda prefix, a requirements file, a lock or a Dockerfile",
        )
    files = [file for file in files if file.stat().st_size]
    is_locked = re.search(
        r"(?m)^ *\[tool\.gpuresolve[].]", read_text_or_empty(path / "pyproject.toml")
    )
    return _find_project_inputs(path, files, reading.catalog) if is_locked else [*files, *hints]


def _list_files(folder: Path) -> list[Path]:
    globs = load_table("installers")["project_files"]["patterns"]
    found = (file for glob in globs for file in folder.glob(glob))
    return sorted({file for file in found if file.is_file()})


def _find_project_inputs(
    folder: Path, files: list[Path], catalog: Catalog
) -> list[ProjectOutput | Path]:
    """Return a locked project's outputs, and the files that they do not stand for."""
    from gpuresolve.project.config import PROJECT_FILE, read_project

    project = read_project(folder, catalog)
    outputs, covered = [], {folder / PROJECT_FILE}
    for target in project.targets:
        manifest = target.manifest
        covered |= {folder / e.origin.path for e in manifest.requirements + manifest.constraints}
        covered |= {folder / spec.origin.path for spec in manifest.conda}
        outputs += [ProjectOutput(folder / p, target, project) for p in target.outputs.values()]
    covered |= {output.path for output in outputs}
    return [*outputs, *(file for file in files if file not in covered)]
