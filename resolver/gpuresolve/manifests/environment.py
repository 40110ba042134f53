"""Parse conda's environment.yml and match specs."""

import re
from collections.abc import Mapping

import yaml
from rattler import MatchSpec
from rattler.exceptions import InvalidMatchSpecError

from gpuresolve.errors import InputError
from gpuresolve.manifests.entries import (
    MAX_REQUIREMENT_LENGTH,
    CondaSpec,
    Manifest,
    Origin,
    Setting,
    quoted,
)
from gpuresolve.manifests.requirements import parse_lines
from gpuresolve.manifests.yaml_nodes import entries_of, is_null, origin_of, sections_of, text_of
from gpuresolve.text import did_you_mean


def parse_environment(text: str, path: str) -> Manifest:
    sections = sections_of(text, path)
    if "dependencies" not in sections:
        similar_key = did_you_mean("dependencies", sections)
        hint = (
            "check the spelling of the key" if similar_key else "list the packages under that key"
        )
        raise InputError(f"{path} has no `dependencies:`", hint)
    manifest = Manifest()
    if "channels" in sections:
        manifest.channels = [text_of(node, path) for node in entries_of(sections["channels"], path)]
    _read_other_sections(sections, path, manifest)
    for node in entries_of(sections["dependencies"], path):
        if not isinstance(node, yaml.MappingNode):
            manifest.conda.append(parse_conda_spec(*text_of(node, path)))
            continue
        for key, value in node.value:
            if text_of(key, path).value.lower() != "pip":
                raise origin_of(key, path).error(
                    f"{quoted(key.value)} cannot have entries of its own: only `pip:` does"
                )
            manifest.extend(_parse_pip_section(value, path))
    return manifest


def _read_other_sections(sections: Mapping[str, yaml.Node], path: str, manifest: Manifest) -> None:
    for key, node in sections.items():
        origin = origin_of(node, path)
        if key in ("channels", "dependencies") or is_null(node):
            continue
        if key == "name":
            manifest.name = text_of(node, path)
        elif key == "variables":
            _read_variables(node, path, manifest)
        elif key == "pip":
            manifest.extend(_parse_pip_section(node, path))
            message = "`pip:` is read here, but conda ignores it unless it is under `dependencies:`"
            manifest.warnings.append(Setting(message, origin))
        else:
            manifest.warnings.append(Setting(f"{quoted(key)} is left out", origin))


def _parse_pip_section(node: yaml.Node, path: str) -> Manifest:
    return parse_lines(text_of(line, path) for line in entries_of(node, path))


def _read_variables(node: yaml.Node, path: str, manifest: Manifest) -> None:
    if not isinstance(node, yaml.MappingNode):
        raise origin_of(node, path).error("`variables:` takes a `NAME: value` on each line")
    for key, value in node.value:
        name, origin = text_of(key, path)
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            message = f"{quoted(name)} is left out: no shell has a variable of such a name"
            manifest.warnings.append(Setting(message, origin))
        elif not (isinstance(value, yaml.ScalarNode) and value.value.isprintable()):
            message = f"{name} is left out: its value is not one line of text"
            manifest.warnings.append(Setting(message, origin))
        else:
            manifest.variables.append(Setting(f"{name}={value.value}", origin))


def parse_conda_spec(text: str, origin: Origin) -> CondaSpec:
    hint = "write it like numpy=1.26 or pytorch::pytorch=2.1.0=*cuda*"
    # rattler recurses, in Rust, once for each bracket.
    if len(text) > MAX_REQUIREMENT_LENGTH or text.count("(") > 50:
        raise origin.error(f"{quoted(text)} is too long for a conda requirement", hint)
    try:
        spec = MatchSpec(text)
    except InvalidMatchSpecError as error:
        raise origin.error(f"{quoted(text)} is not a conda requirement: {error}", hint) from error
    version, build = spec.version, spec.build
    if file := re.search(r"-([^-/]+)-([^-/]+)\.(?:conda|tar\.bz2)(?:#.*)?$", text):
        version, build = f"=={file[1]}", file[2]
    if build and " " in build:
        raise origin.error(f"{quoted(text)} is not a conda requirement", hint)
    channel = text.partition("::")[0] if "://" in text.partition("::")[0] and "::" in text else None
    channel = channel or (spec.channel.name if spec.channel else None)
    return CondaSpec(text, spec.name.normalized, version, build, channel, origin)
