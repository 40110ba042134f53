"""Parse conda's match specs, environment.yml and conda-lock.yml, keeping each entry's line."""

import re
from collections.abc import Mapping

import yaml
from rattler import MatchSpec
from rattler.exceptions import InvalidMatchSpecError

from gpuresolve.errors import InputError
from gpuresolve.manifests.parsed import (
    MAX_REQUIREMENT_LENGTH,
    CondaSpec,
    LocatedText,
    Manifest,
    quote_input,
)
from gpuresolve.manifests.requirements import parse_lines
from gpuresolve.manifests.yaml_nodes import (
    get_origin,
    get_text,
    is_null,
    iter_items,
    parse_sections,
)
from gpuresolve.model.origin import Origin
from gpuresolve.text import suggest_close_matches


def parse_environment(text: str, path: str) -> Manifest:
    sections = parse_sections(text, path)
    if "dependencies" not in sections:
        is_typo = suggest_close_matches("dependencies", sections)
        hint = "check the spelling of the key" if is_typo else "list the packages under that key"
        raise InputError(f"{path} has no `dependencies:`", hint)
    manifest = Manifest()
    if channels := sections.get("channels"):
        manifest.channels = [get_text(node, path) for node in iter_items(channels, path)]
    _read_other_sections(sections, path, manifest)
    for node in iter_items(sections["dependencies"], path):
        if not isinstance(node, yaml.MappingNode):
            manifest.conda.append(parse_conda_spec(*get_text(node, path)))
            continue
        for key, value in node.value:
            if get_text(key, path).value.lower() != "pip":
                raise get_origin(key, path).make_error(
                    f"{quote_input(key.value)} cannot have entries of its own: only `pip:` does"
                )
            manifest.extend(_parse_pip_section(value, path))
    return manifest


def _read_other_sections(sections: Mapping[str, yaml.Node], path: str, manifest: Manifest) -> None:
    for key, node in sections.items():
        origin = get_origin(node, path)
        if key in ("channels", "dependencies") or is_null(node):
            continue
        if key == "name":
            manifest.name = get_text(node, path)
        elif key == "variables":
            _read_variables(node, path, manifest)
        elif key == "pip":
            manifest.extend(_parse_pip_section(node, path))
            message = "`pip:` is read here, but conda ignores it unless it is under `dependencies:`"
            manifest.warnings.append(LocatedText(message, origin))
        else:
            manifest.warnings.append(LocatedText(f"{quote_input(key)} is left out", origin))


def _parse_pip_section(node: yaml.Node, path: str) -> Manifest:
    return parse_lines(get_text(line, path) for line in iter_items(node, path))


def _read_variables(node: yaml.Node, path: str, manifest: Manifest) -> None:
    if not isinstance(node, yaml.MappingNode):
        raise get_origin(node, path).make_error("`variables:` takes a `NAME: value` on each line")
    for key, value in node.value:
        name, origin = get_text(key, path)
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            message = f"{quote_input(name)} is left out: no shell has a variable of such a name"
            manifest.warnings.append(LocatedText(message, origin))
        elif not (isinstance(value, yaml.ScalarNode) and value.value.isprintable()):
            message = f"{name} is left out: its value is not one line of text"
            manifest.warnings.append(LocatedText(message, origin))
        else:
            manifest.variables.append(LocatedText(f"{name}={value.value}", origin))


def parse_conda_spec(text: str, origin: Origin) -> CondaSpec:
    hint = "write it like numpy=1.26 or pytorch::pytorch=2.1.0=*cuda*"
    # rattler recurses, in Rust, once for each bracket.
    if len(text) > MAX_REQUIREMENT_LENGTH or text.count("(") > 50:
        raise origin.make_error(f"{quote_input(text)} is too long for a conda requirement", hint)
    try:
        spec = MatchSpec(text)
    except InvalidMatchSpecError as error:
        message = f"{quote_input(text)} is not a conda requirement: {error}"
        raise origin.make_error(message, hint) from error
    version, build = spec.version, spec.build
    if file := re.search(r"-([^-/]+)-([^-/]+)\.(?:conda|tar\.bz2)(?:#.*)?$", text):
        version, build = f"=={file[1]}", file[2]
    if build and " " in build:
        raise origin.make_error(f"{quote_input(text)} is not a conda requirement", hint)
    channel = text.partition("::")[0] if "://" in text.partition("::")[0] and "::" in text else None
    channel = channel or (spec.channel.name if spec.channel else None)
    return CondaSpec(text, spec.name.normalized, version, build, channel, origin)
