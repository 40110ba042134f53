"""Find the root and members of a uv workspace, which is locked by its root's settings."""

import glob
from collections.abc import Iterator
from pathlib import Path

from gpuresolve.files import read_text
from gpuresolve.manifests.toml import Document, Node

_PROJECT_FILE = "pyproject.toml"


def find_members(uv: Node, root: Path) -> Iterator[Path]:
    """Yield the pyproject.toml of each member of the workspace that the file `root` declares."""

    def glob_folders(key: str) -> set[Path]:
        patterns = (node.require(str) for node in uv["workspace"][key].elements())
        # Path.glob refuses "." and absolute patterns.
        found = (glob.glob(pattern, root_dir=root.parent) for pattern in patterns)  # noqa: PTH207
        return {root.parent / name for names in found for name in names}

    for folder in sorted(glob_folders("members") - glob_folders("exclude")):
        member = folder / _PROJECT_FILE
        if member.is_file() and member.resolve() != root.resolve():
            yield member


def find_root(project: Path) -> Node | None:
    """Return `[tool.uv]` of the nearest enclosing project, if this one is in its workspace."""
    project = project.resolve()
    candidates = (folder / _PROJECT_FILE for folder in project.parents[1:])
    root = next(filter(Path.is_file, candidates), None)
    if root is None or "workspace" not in (text := read_text(root)):
        return None
    uv = Document(text, str(root)).root["tool"]["uv"]
    return uv if project in map(Path.resolve, find_members(uv, root)) else None
