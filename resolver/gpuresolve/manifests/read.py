"""Detect the format of an input file and call its parser."""

import re
from pathlib import Path

from gpuresolve.errors import InputError
from gpuresolve.files import read_text
from gpuresolve.manifests.entries import Manifest

_TOML_TABLE = r"^[ \t]*\[(project|build-system|dependency-groups|tool\.[\w.-]+)\]"
_YAML_KEY = r"(?i)^[ \t]*(dependencies|channels)[ \t]*:"


def read_manifest(path: str | Path) -> Manifest:
    """Read a requirements file, a pyproject.toml or an environment.yml. `-` is standard input."""
    return parse_manifest(read_text(path), str(path))


def parse_manifest(text: str, path: str) -> Manifest:
    """Parse a manifest, detecting its format by name or content. Parsers are imported on demand."""
    name = Path(path).name.lower()
    if name in ("setup.py", "setup.cfg", "pipfile"):
        raise InputError(
            f"cannot take requirements from {path}",
            hint="give a requirements file, a pyproject.toml or an environment.yml",
        )
    if name.endswith(".toml") or re.search(_TOML_TABLE, text, re.M):
        from gpuresolve.manifests.pyproject import parse_pyproject

        return parse_pyproject(text, path)
    if name.endswith((".yml", ".yaml")) or re.search(_YAML_KEY, text, re.M):
        from gpuresolve.manifests.environment import parse_environment

        return parse_environment(text, path)
    from gpuresolve.manifests.requirements import parse_requirements

    return parse_requirements(text, path)
