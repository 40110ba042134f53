"""Parse a pyproject.toml: the standard tables, setuptools' dynamic ones, and Poetry's."""

from collections.abc import Sequence
from pathlib import Path

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from gpuresolve.files import read_text
from gpuresolve.manifests.parsed import LocatedText, Manifest, add_marker
from gpuresolve.manifests.pyproject.poetry import apply_poetry_sources, read_poetry
from gpuresolve.manifests.pyproject.uv import apply_uv
from gpuresolve.manifests.requirements import parse_requirements
from gpuresolve.manifests.toml_nodes import TomlDocument, TomlNode, parse_requirement_node
from gpuresolve.text import suggest_close_matches


def parse_pyproject(
    text: str, path: str, extras: Sequence[str] = (), groups: Sequence[str] = ()
) -> Manifest:
    """Return the project's dependencies, with those of the named extras and dependency groups."""
    root = TomlDocument(text, path).root
    poetry = root["tool"]["poetry"]
    if poetry["dependencies"] and not root["project"]["dependencies"]:
        return read_poetry(poetry, extras, groups)
    collector = _DependencyCollector(root, extras, groups)
    manifest = collector.manifest
    if python := root["project"]["requires-python"]:
        manifest.requires_python = python.require_text()
    apply_uv(root["tool"]["uv"], manifest, collector.selected)
    if not manifest.index_tiers:
        apply_poetry_sources(poetry, manifest, groups)
    if pdm := root["tool"]["pdm"]["source"] or root["tool"]["pdm"]["resolution"]:
        manifest.warnings.append(LocatedText(f"{pdm} is not honoured here", pdm.origin))
    return manifest


class _DependencyCollector:
    """Collects each list of requirements once, however the lists refer to each other."""

    def __init__(self, root: TomlNode, extras: Sequence[str], groups: Sequence[str]) -> None:
        self.manifest = Manifest()
        self._root = root
        self._name = canonicalize_name(root["project"]["name"].get(str, ""))
        self.selected: set[tuple[str, str]] = set()
        self._collect(self._get_project_field("dependencies"))
        for extra in extras:
            self._collect_named("extra", extra, root["project"])
        for group in groups:
            self._collect_named("dependency group", group, root["dependency-groups"])

    def _get_project_field(self, key: str) -> TomlNode:
        dynamic = self._root["project"]["dynamic"]
        if key not in dynamic.get(list, []):
            return self._root["project"][key]
        if files := self._root["tool"]["setuptools"]["dynamic"][key]:
            return files
        raise dynamic.origin.make_error(
            f"the project's {key} are dynamic: only running its build would tell them",
            f"list them under project.{key}, or name the requirements file that they come from",
        )

    def _collect_named(
        self, kind: str, name: str, referrer: TomlNode, marker: Marker | None = None
    ) -> None:
        if kind == "extra":
            table = self._get_project_field("optional-dependencies")
        else:
            table = self._root["dependency-groups"]
        lists = {canonicalize_name(key): node for key, node in table.items()}
        if (name := canonicalize_name(name)) not in lists:
            hint = suggest_close_matches(name, lists)
            raise referrer.origin.make_error(f"there is no {kind} {name!r}", hint)
        if (kind, name) not in self.selected:
            self.selected.add((kind, name))
            self._collect(lists[name], marker)
            if marker:
                # It may be requested again, under another marker or none.
                self.selected.remove((kind, name))

    def _collect(self, listing: TomlNode, marker: Marker | None = None) -> None:
        if isinstance(listing.value, dict) and listing["file"]:
            for file in listing["file"].as_list():
                path = Path(file.origin.path).parent / file.require(str)
                self.manifest.extend(parse_requirements(read_text(path), str(path)))
            return
        listing.get(list, [])  # Raises if it is not a list.
        for node in listing.as_list():
            if isinstance(node.value, dict):
                self._collect_named("dependency group", node["include-group"].require(str), node)
                continue
            entry = add_marker(parse_requirement_node(node), marker)
            if canonicalize_name(entry.requirement.name) != self._name:
                self.manifest.requirements.append(entry)
                continue
            for extra in sorted(entry.requirement.extras):
                self._collect_named("extra", extra, node, entry.requirement.marker)
