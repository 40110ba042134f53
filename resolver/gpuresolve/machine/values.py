"""Parse a Python version or a platform given in an option or a machine file."""

import re

from gpuresolve.errors import InputError
from gpuresolve.model.target import Platform
from gpuresolve.text import did_you_mean, listed


def parse_python(text: str) -> str:
    """Return `3.9` for `3.9` or `3.9.1`, and `3.13t` for a free-threaded build."""
    match = re.fullmatch(r"([23]\.(?:0|[1-9][0-9]?))(?:\.[0-9]{1,2})?(t?)", text.strip())
    if not match:
        raise InputError(f"{text!r} is not a Python version", hint="write it like 3.12 or 3.13t")
    return match[1] + match[2]


def parse_platform(text: str) -> Platform:
    try:
        return Platform(text.strip().lower())
    except ValueError:
        known = [platform.value for platform in Platform]
        hint = did_you_mean(text.lower(), known) or f"choose {listed(known, 'or')}"
        raise InputError(f"{text!r} is not a platform", hint=hint) from None
