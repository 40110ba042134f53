"""Requirements that are folders, such as `-e .`: no hash pins one, but its needs can be locked."""

import re
from copy import deepcopy
from pathlib import Path

from gpuresolve.errors import InputError
from gpuresolve.files import read_text
from gpuresolve.manifests.parsed import LocatedText, Manifest
from gpuresolve.model.issue import Code, Issue


def with_local_projects(manifest: Manifest) -> tuple[Manifest, list[Issue]]:
    """A copy in which each folder with static requirements is replaced by them."""
    whole, remarks = deepcopy(manifest), []
    pending, whole.unnamed = whole.unnamed, []
    seen: set[tuple[Path, str]] = set()
    for setting in pending:
        place, _, extras = setting.value.removeprefix("-e ").removesuffix("]").partition("[")
        path = Path(setting.origin.path).parent / place.removeprefix("file:") / "pyproject.toml"
        project = None if "://" in place else _static_project(path, extras, setting)
        if project is None:
            whole.unnamed.append(setting)
        elif (key := ((setting.origin.root / path).resolve(), extras)) not in seen:
            seen.add(key)
            whole.requirements += project.requirements
            whole.sources += project.sources
            pending += project.unnamed
            message = f"{setting.origin}: only what {place} needs is included; add the folder with"
            remarks.append(Issue(Code.OTHER, f"{message} `pip install --no-deps {setting.value}`"))
    return whole, remarks


def _static_project(path: Path, extras: str, asker: LocatedText) -> Manifest | None:
    root = asker.origin.root
    if not (root / path).is_file():
        return None
    text = read_text(path, root=root)
    if not re.search(r"(?m)^\s*\[(project|tool\.poetry)\b", text):
        return None
    from gpuresolve.manifests.pyproject.parser import parse_pyproject

    try:
        return parse_pyproject(text, str(path), re.findall(r"[\w.-]+", extras), folder=root)
    except InputError as error:
        raise asker.origin.make_error(str(error), error.hint) from error
