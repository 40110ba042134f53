"""Variant names, and the CUDA release that each stands for."""

import re
from dataclasses import replace

from packaging.version import Version

from gpuresolve.catalog.facts import clear_fact, set_fact
from gpuresolve.model.candidate import CPU, Candidate, Evidence
from gpuresolve.model.versions import parse_version


def is_variant(word: str) -> bool:
    """Return whether a word is like `cpu` or `cu118`, not another vendor's or `cu121_full`."""
    return word == CPU or parse_cuda_variant(word) is not None


def parse_cuda_variant(variant: str) -> Version | None:
    """Return the CUDA release of a variant: 11.8 for `cu118`."""
    match = re.fullmatch(r"cu([1-9][0-9]?)([0-9])", variant)
    return Version(f"{match[1]}.{match[2]}") if match else None


def find_cuda_tag(text: str) -> Version | None:
    """Return the CUDA in a text: 12.1 for `cu121`, 9.2 for `cu92`, the major for `cu12`."""
    if not (match := re.search(r"(?<![a-z])cu(?:da)?(1\d|[89])(\d?)(?!\d)", text)):
        return None
    return parse_version(".".join(filter(None, match.groups())))


def format_variant(cuda: Version | None) -> str:
    return f"cu{cuda.major}{cuda.minor}" if cuda else CPU


def replace_variant(build: Candidate, variant: str, evidence: Evidence) -> Candidate:
    """Return the build as this variant, with the CUDA release that the variant implies."""
    build = replace(clear_fact(build, "cuda"), variant=variant)
    cuda = parse_cuda_variant(variant)
    return set_fact(build, "cuda", evidence, cuda=cuda) if cuda else build
