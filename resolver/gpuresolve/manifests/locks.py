"""Parse lock files: pylock.toml, uv.lock, poetry.lock and conda-lock.yml."""

from collections.abc import Iterator

import yaml

from gpuresolve.manifests.listings import add_conda_file, make_exact_pin
from gpuresolve.manifests.parsed import (
    InputKind,
    InstallStep,
    LocatedText,
    Manifest,
    ParsedRequirement,
    parse_requirement,
    quote_input,
)
from gpuresolve.manifests.toml_nodes import TomlDocument, TomlNode
from gpuresolve.manifests.yaml_nodes import get_origin, get_text, iter_items, parse_sections


def parse_toml_lock(text: str, path: str) -> InstallStep:
    root = TomlDocument(text, path).root
    manifest = Manifest()
    if python := root["requires-python"]:
        manifest.requires_python = python.require_text()
    for package in (root["packages"] or root["package"]).as_list():
        if not package["version"] or _is_built_from_source(package):
            manifest.unnamed.append(package["name"].require_text())
        else:
            manifest.requirements.append(_parse_package(package))
    return InstallStep(manifest, InputKind.LOCK)


def _is_built_from_source(package: TomlNode) -> bool:
    source = package["source"]
    kinds = ("vcs", "directory", "git", "editable", "virtual")
    return any(package[key] or source[key] for key in kinds) or source["type"].value in kinds


def _parse_package(package: TomlNode) -> ParsedRequirement:
    """Return a locked package as a requirement. The three formats spell its keys differently."""
    name, version, source = package["name"], package["version"].require(str), package["source"]
    files = [*package["wheels"].as_list(), *package["files"].as_list()]
    files += package["archive"].as_list()
    index = package["index"] or source["registry"] or source["url"]
    urls = [file["url"].require(str) for file in files if file["url"]]
    if source["url"] and source["type"].value != "legacy":
        urls, index = [source["url"].require(str)], package["index"]
    wheel = urls[0] if len(urls) == 1 and not index else ""
    text = f"{name.require(str)}{f' @ {wheel} ' if '.whl' in wheel else f'==={version} '}"
    markers = " or ".join(f"({marker})" for marker in _iter_markers(package))
    return ParsedRequirement(
        parse_requirement(f"{text}; {markers}" if markers else text, name.origin),
        name.origin,
        tuple(digest for file in files for digest in _iter_hashes(file)),
        index.require(str) if index else None,
    )


def _iter_markers(package: TomlNode) -> Iterator[str]:
    """Yield the markers, or none if one tests an extra or a group: any may be requested."""
    stated = package["marker"] or package["resolution-markers"] or package["markers"]
    is_by_group = isinstance(stated.value, dict)
    nodes = [node for _, node in stated.items()] if is_by_group else stated.as_list()
    markers = [node.require(str) for node in nodes]
    if not any("extra" in marker or "dependency_groups" in marker for marker in markers):
        yield from markers


def _iter_hashes(file: TomlNode) -> Iterator[str]:
    if file["hash"]:
        yield file["hash"].require(str)
    for algorithm, digest in file["hashes"].items():
        yield f"{algorithm}:{digest.require(str)}"


def parse_conda_lock(text: str, path: str, platform: str) -> InstallStep:
    """Return the packages that a conda-lock.yml lists for one platform."""
    sections = parse_sections(text, path)
    manifest, platforms = Manifest(), set()
    for node in iter_items(sections["package"], path) if "package" in sections else ():
        name, version, subdir, manager, url = _iter_required_fields(node, path)
        platforms.add(subdir.value)
        if subdir.value != platform:
            continue
        if manager.value.lower() not in ("conda", "pip"):
            message = f"the manager is {quote_input(manager.value)}, not conda or pip"
            raise manager.origin.make_error(message)
        if manager.value.lower() == "conda":
            add_conda_file(manifest, name.origin, url)
        elif ".whl" in url.value:
            requirement = parse_requirement(f"{name.value} @ {url.value}", url.origin)
            hashes = _get_sha256(node, path)
            manifest.requirements.append(ParsedRequirement(requirement, name.origin, hashes))
        else:
            manifest.requirements.append(make_exact_pin(name.value, version.value, name.origin))
    return InstallStep(manifest, InputKind.LOCK, tuple(sorted(platforms)))


def _iter_required_fields(node: yaml.Node, path: str) -> Iterator[LocatedText]:
    fields = _to_dict(node, path)
    for key in ("name", "version", "platform", "manager", "url"):
        if key not in fields:
            raise get_origin(node, path).make_error(f"this package has no `{key}:`")
        yield get_text(fields[key], path)


def _get_sha256(node: yaml.Node, path: str) -> tuple[str, ...]:
    digest = _to_dict(_to_dict(node, path).get("hash"), path).get("sha256")
    return (f"sha256:{get_text(digest, path).value}",) if digest else ()


def _to_dict(node: yaml.Node | None, path: str) -> dict[str, yaml.Node]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return {get_text(key, path).value.lower(): value for key, value in pairs}
