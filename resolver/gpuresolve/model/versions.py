"""Compute capabilities, driver numbers and dotted versions."""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from gpuresolve.errors import InputError

# The catalog repeats a few hundred strings, and parsing them is most of the cost of loading it.
parse_version = cache(Version)
parse_specifier = cache(SpecifierSet)
parse_pep508 = cache(Requirement)

LAST_PATCH = 99
"""Stands for the newest patch release of a Python."""


def to_minor(version: Version) -> Version:
    """Return 11.0 for 11.0.221."""
    return parse_version(f"{version.major}.{version.minor}")


def parse_minor(text: str, what: str, example: str) -> Version:
    """Return a user's `X.Y` or `X.Y.Z` as `X.Y`. Raises InputError."""
    if not re.fullmatch(r"[0-9]{1,4}(\.[0-9]{1,6}){1,3}", text.strip()):
        raise InputError(f"{text!r} is not a {what} version", hint=f"write it like {example}")
    return to_minor(Version(text))


@cache
def allows_version(specifier: str, version: Version) -> bool:
    """Return whether a range of the catalog holds a version, be it a pre-release or not."""
    return parse_specifier(specifier).contains(version, prereleases=True)


def strip_abi_flags(python: str) -> str:
    """Return `3.13` for `3.13t`."""
    return python.removesuffix("t")


def sort_pythons(pythons: Iterable[str]) -> tuple[str, ...]:
    return tuple(
        sorted(set(pythons), key=lambda python: (parse_version(strip_abi_flags(python)), python))
    )


@cache
def allows_python(requires_python: str | None, python: str) -> bool:
    """Return whether a Requires-Python allows the last patch release of a Python."""
    try:
        specifier = parse_specifier(requires_python or "")
    except InvalidSpecifier:
        return True  # As pip does.
    return specifier.contains(f"{strip_abi_flags(python)}.{LAST_PATCH}")


class Arch(NamedTuple):
    """A compute capability, or a compilation target with its `a` or `f` suffix."""

    major: int
    minor: int
    suffix: str = ""

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}{self.suffix}"

    @property
    def sm(self) -> str:
        """As nvcc spells it: `sm_90a`."""
        return f"sm_{self.major}{self.minor}{self.suffix}"


@cache
def parse_arch(text: str) -> Arch:
    """Read `8.6`, `9.0a`, `86`, `sm_86` or `compute_120f`. Raises ValueError."""
    match = re.fullmatch(r"(?:sm_?|compute_?)?([0-9]{1,2})\.?([0-9])([af]?)", text.lower())
    if not match:
        raise ValueError(f"{text!r} is not a compute capability")
    return Arch(int(match[1]), int(match[2]), match[3])


class Driver(NamedTuple):
    """A driver's version or a bare branch. `text` keeps the leading zeros that NVIDIA prints."""

    parts: tuple[int, ...]
    text: str

    def __str__(self) -> str:
        return self.text

    @classmethod
    def parse(cls, text: str) -> "Driver":
        """Read `470.57.02`, `431.60`, `535` or `R535`."""
        match = re.fullmatch(r"[Rr]?([1-9][0-9]{2,3}(?:\.[0-9]{1,4}){0,2})", text.strip())
        if not match:
            raise InputError(
                f"{text!r} is not a driver version",
                hint="give nvidia-smi's Driver Version (470.57.02, 431.60), not its CUDA Version; "
                "or a branch (535)",
            )
        return cls(tuple(map(int, match[1].split("."))), match[1])

    @property
    def branch(self) -> int:
        return self.parts[0]

    def meets(self, floor: "Driver") -> bool:
        """Return whether this is at or above the floor. A bare branch meets any floor in it."""
        return self.parts >= floor.parts[: len(self.parts)]
