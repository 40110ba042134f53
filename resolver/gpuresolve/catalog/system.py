"""Look up what packages need of the system, and which system packages provide it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.store import Catalog
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.system import SystemRequirement, Use
from gpuresolve.model.versions import allows_version
from gpuresolve.text import join_words

HEADERS = "Python.h"


class SystemPackages(NamedTuple):
    debian: Sequence[str]
    conda: str | None = None
    """None if it comes with conda's Python, or conda-forge has no library of that name."""
    words: str | None = None
    """What to call it, if not by its name."""
    programs: Sequence[str] = ()
    variable: str | None = None
    """For a program: any of these on the PATH will do, or the one that this variable names."""


def get_provider(name: str) -> SystemPackages:
    return SystemPackages(**load_table("system")["providers"]["by_name"][name])


def has_provider(name: str) -> bool:
    return name in load_table("system")["providers"]["by_name"]


def is_listed(package: str) -> bool:
    """Return whether the table tells what the package needs, so that its wheel need not."""
    return any(_select_rows(package))


def list_for_build(build: Candidate, catalog: Catalog) -> Iterator[SystemRequirement]:
    label = f"{build.name} {build.version}"
    for known in catalog.find_known_issues(build):
        for names, use in ((known.needs_system, Use.RUN), (known.jit_needs_system, Use.JIT)):
            yield from (
                SystemRequirement(name, label, use, known.reason, known.waived_by) for name in names
            )


def list_for_package(
    package: str, version: Version | None, *, is_pure: bool = False
) -> Iterator[SystemRequirement]:
    """Yield what the table says of a Linux wheel. With no version, it is of the newest release."""
    for row in _select_rows(package):
        is_meant = allows_version(row.get("versions", ""), version or Version("999"))
        if is_meant and (is_pure or not row.get("only_pure")):
            for key, use in (("needs", Use.RUN), ("optional", Use.OPTIONAL)):
                yield from (SystemRequirement(name, package, use) for name in row.get(key, ()))


def list_for_links(package: str, linked: Mapping[str, bool]) -> Iterator[SystemRequirement]:
    """Yield the sonames that have a provider. `linked` says whether each is loaded at import."""
    for name in filter(has_provider, linked):
        yield SystemRequirement(name, package, Use.RUN if linked[name] else Use.OPTIONAL)


def list_unprovided(linked: Mapping[str, bool]) -> list[str]:
    """Return those that are loaded at import, and that nothing is known to have."""
    given = re.compile(load_table("system")["given"]["pattern"])
    return [n for n in linked if linked[n] and not (has_provider(n) or given.search(n))]


def list_for_source(package: str, url: str = "") -> Iterator[SystemRequirement]:
    """Yield what building it may take. Only running its code would tell that it takes less."""
    names = ["git"] * ("git+" in url) + ["cc", "c++", HEADERS]
    return (SystemRequirement(name, package, Use.BUILD) for name in names)


def list_debian_packages(requirements: Iterable[SystemRequirement]) -> list[str]:
    return sorted({package for r in requirements for package in get_provider(r.name).debian})


def list_conda_packages(requirements: Iterable[SystemRequirement]) -> list[str]:
    return sorted({conda for r in requirements if (conda := get_provider(r.name).conda)})


def group_by_need(requirements: Iterable[SystemRequirement]) -> list[list[SystemRequirement]]:
    """Return them in groups that one sentence can tell of: packages with the very same needs."""
    by_package: dict[SystemRequirement, list[SystemRequirement]] = {}
    for requirement in requirements:
        by_package.setdefault(requirement._replace(name=""), []).append(requirement)
    groups: dict[frozenset[SystemRequirement], list[SystemRequirement]] = {}
    for needs in by_package.values():
        groups.setdefault(frozenset(r._replace(needed_by="") for r in needs), []).extend(needs)
    return list(groups.values())


def describe_need(group: Sequence[SystemRequirement]) -> str:
    """Return `torch 2.14.1 needs a C compiler (why)`."""
    first, packages = group[0], dict.fromkeys(r.needed_by for r in group)
    names = join_words(dict.fromkeys(get_provider(r.name).words or r.name for r in group))
    needs, are = ("need", "are") if len(packages) > 1 else ("needs", "is")
    verb = {Use.OPTIONAL: "can use", Use.BUILD: f"{are} built, which may take"}.get(
        first.use, needs
    )
    return f"{join_words(packages)} {verb} {names}" + f" ({first.reason})" * bool(first.reason)


def _select_rows(package: str) -> Iterator[Mapping[str, Any]]:
    name = canonicalize_name(package)
    return (row for row in load_table("system")["packages"] if name in row["names"])
