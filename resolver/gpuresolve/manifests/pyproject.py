"""pyproject.toml: the standard tables and setuptools' dynamic lists."""

from collections.abc import Sequence
from pathlib import Path

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from gpuresolve.files import read_text
from gpuresolve.manifests.entries import (
    Manifest,
    Setting,
    with_marker,
)
from gpuresolve.manifests.poetry import apply_poetry_sources, read_poetry
from gpuresolve.manifests.requirements import parse_requirements
from gpuresolve.manifests.toml import Document, Node, entry_of
from gpuresolve.manifests.uv import apply_uv
from gpuresolve.text import did_you_mean


def parse_pyproject(
    text: str, path: str, extras: Sequence[str] = (), groups: Sequence[str] = ()
) -> Manifest:
    """The project's dependencies, with those of the named extras and dependency groups."""
    root = Document(text, path).root
    poetry = root["tool"]["poetry"]
    if poetry["dependencies"] and not root["project"]["dependencies"]:
        return read_poetry(poetry, extras, groups)
    lists = _Lists(root, extras, groups)
    manifest = lists.manifest
    if python := root["project"]["requires-python"]:
        manifest.requires_python = python.setting()
    apply_uv(root["tool"]["uv"], manifest, lists.taken)
    if not manifest.index_tiers:
        apply_poetry_sources(poetry, manifest, groups)
    if pdm := root["tool"]["pdm"]["source"] or root["tool"]["pdm"]["resolution"]:
        manifest.warnings.append(Setting(f"{pdm} is not honoured here", pdm.origin))
    return manifest


class _Lists:
    """Gathers lists of requirements, each once, however they refer to each other."""

    def __init__(self, root: Node, extras: Sequence[str], groups: Sequence[str]) -> None:
        self.manifest = Manifest()
        self._root = root
        self._name = canonicalize_name(root["project"]["name"].get(str, ""))
        self.taken: set[tuple[str, str]] = set()
        self._take(self._table("dependencies"))
        for extra in extras:
            self._take_named("extra", extra, root["project"])
        for group in groups:
            self._take_named("dependency group", group, root["dependency-groups"])

    def _table(self, key: str) -> Node:
        dynamic = self._root["project"]["dynamic"]
        if key not in dynamic.get(list, []):
            return self._root["project"][key]
        if files := self._root["tool"]["setuptools"]["dynamic"][key]:
            return files
        raise dynamic.origin.error(
            f"the project's {key} are dynamic: only running its build would tell them",
            f"list them under project.{key}, or name the requirements file that they come from",
        )

    def _take_named(self, kind: str, name: str, asker: Node, marker: Marker | None = None) -> None:
        is_extra = kind == "extra"
        table = (
            self._table("optional-dependencies") if is_extra else self._root["dependency-groups"]
        )
        lists = {canonicalize_name(key): node for key, node in table.items()}
        if (name := canonicalize_name(name)) not in lists:
            raise asker.origin.error(f"there is no {kind} {name!r}", did_you_mean(name, lists))
        if (kind, name) not in self.taken:
            self.taken.add((kind, name))
            self._take(lists[name], marker)
            if marker:
                # It may be asked for again, under another marker or none.
                self.taken.remove((kind, name))

    def _take(self, listing: Node, marker: Marker | None = None) -> None:
        if isinstance(listing.value, dict) and listing["file"]:
            for file in listing["file"].elements():
                path = Path(file.origin.path).parent / file.require(str)
                self.manifest.extend(parse_requirements(read_text(path), str(path)))
            return
        listing.get(list, [])
        for node in listing.elements():
            if isinstance(node.value, dict):
                self._take_named("dependency group", node["include-group"].require(str), node)
                continue
            entry = with_marker(entry_of(node), marker)
            if canonicalize_name(entry.requirement.name) != self._name:
                self.manifest.requirements.append(entry)
                continue
            for extra in sorted(entry.requirement.extras):
                self._take_named("extra", extra, node, entry.requirement.marker)
