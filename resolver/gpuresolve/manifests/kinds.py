"""Detect the format of an input file and call its parser."""

import re
from pathlib import Path

from gpuresolve.manifests.listings import parse_listing
from gpuresolve.manifests.read import parse_manifest
from gpuresolve.manifests.steps import Step


def is_dockerfile(text: str, path: str) -> bool:
    name = Path(path).name.lower()
    if re.match(r"(docker|container)file(?!.*\.(txt|ya?ml)$)", name) or name.endswith("dockerfile"):
        return True
    has_from = _has_line(r"(?i:FROM +(--\S+ +)?[\w$][^\s=<>]*( +AS +\S+)? *$)", text)
    return has_from and not _has_line(r"(dependencies|channels):|\[project\]", text)


def parse_step(text: str, path: str, platform: str) -> Step:
    """Parse a lock, a listing or a manifest, but no Dockerfile. Parsers are imported on demand."""
    if _has_line(r"\[\[packages?\]\]|lock-version *=", text):
        from gpuresolve.manifests.locks import parse_toml_lock

        return parse_toml_lock(text, path)
    if _has_line(r"(?i:package) *: *$", text) and _has_line(r"(- +)?(?i:manager) *:", text):
        from gpuresolve.manifests.locks import parse_conda_lock

        return parse_conda_lock(text, path, platform)
    if listing := parse_listing(text, path):
        return listing
    return Step(parse_manifest(text, path), first_index=_has_line(r"\[+tool\.uv", text))


def _has_line(pattern: str, text: str) -> bool:
    return re.search(rf"^[ \t]{{0,80}}(?:{pattern})", text, re.M) is not None
