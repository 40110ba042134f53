"""conda's version specs as ranges, so that one piece of code compares them and pip's."""

import re
from collections.abc import Iterable
from functools import cache, reduce
from operator import and_, or_

from packaging.ranges import VersionRange
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version


@cache
def conda_range(spec: str | None) -> VersionRange:
    """`1.7.*`, `>=1,<2|==3`. A clause that PEP 440 cannot express admits everything."""
    alternatives = (each.split(",") for each in (spec or "*").split("|"))
    return reduce(or_, (reduce(and_, map(_clause, clauses)) for clauses in alternatives))


def _clause(text: str) -> VersionRange:
    text = text.strip("() ")
    version = text.lstrip("<>=!~")
    operator = text.removesuffix(version)
    if operator not in ("", "==", "!="):
        version = version.rstrip(".*")
    try:
        return SpecifierSet((operator or "==") + re.sub(r"\.?\*$", ".*", version)).to_range()
    except InvalidSpecifier:
        return VersionRange.full()


def conda_needs(depends: Iterable[str]) -> dict[str, VersionRange]:
    """By package, from a build's `cudnn >=7.6,<8.0a0` and the like."""
    needs: dict[str, VersionRange] = {}
    for name, version, *_ in ([*spec.split(), "*"] for spec in depends):
        needs[name] = needs.get(name, VersionRange.full()) & conda_range(version)
    return needs


def series(version: Version) -> VersionRange:
    """Every release that begins so: 11.2.0 and 11.2.2 for 11.2."""
    return conda_range(f"{version}.*")


def exact_version(spec: str | None) -> Version | None:
    """The version in `==1.7.1`."""
    try:
        return Version(spec.lstrip("=")) if spec and spec.startswith("==") else None
    except InvalidVersion:
        return None
