"""The projects that the catalog covers, and the names that they go by."""

from collections.abc import Mapping
from enum import StrEnum
from functools import cache
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

from gpuresolve.catalog.data import load_table


class Role(StrEnum):
    FRAMEWORK = "framework"
    COMPANION = "companion"
    LIBRARY = "library"
    """One of NVIDIA's wheels, which frameworks require."""


class Project(NamedTuple):
    name: str
    role: Role
    module: str | None = None
    """What to import."""
    aliases: tuple[str, ...] = ()
    """Other names that mean the project, whichever package a release is installed as."""
    packages: tuple[str, ...] = ()
    """Names that mean only the builds that are installed under that name."""
    built_against: str | None = None
    """The framework that a companion is built against."""
    major_suffices: str | None = None
    """A companion's releases that need only their leader's CUDA major, not its variant."""
    plain_is_cpu: bool = False
    """A package that requires the project's own name can only mean its CPU package."""
    tags_variants: bool = False
    """Its variants differ by a local version, so plain `==` matches them all."""
    extras: Mapping[str, str] = {}
    """Each extra that chooses CUDA, and a glob of the variants that it means."""
    newest_toolkit: bool = False
    """It compiles its kernels when it runs, so it takes the newest toolkit that the driver does."""
    is_runtime: bool = False
    """The library whose toolkit is the plan's CUDA."""


@cache
def projects() -> dict[str, Project]:
    return {name: _project(name, entry) for name, entry in load_table("projects").items()}


def _project(name: str, entry: dict[str, Any]) -> Project:
    lists = {key: tuple(value) for key, value in entry.items() if isinstance(value, list)}
    fields = {**entry, **lists, "role": Role(entry["role"])}
    return Project(name, built_against=fields.pop("leader", None), **fields)


@cache
def _by_any_name() -> dict[str, Project]:
    return {
        name: project
        for project in projects().values()
        for name in (project.name, *project.aliases, *project.packages)
    }


def find_project(name: str) -> Project | None:
    """The project that a package's name or an alias means."""
    return _by_any_name().get(canonicalize_name(name))


def find_framework(name: str) -> Project | None:
    """A framework or a companion, under any of its names."""
    project = find_project(name)
    return project if project and project.role is not Role.LIBRARY else None


def project_name(name: str) -> str:
    """One name for all that mean the same project or package."""
    project = find_project(name)
    return project.name if project else canonicalize_name(name)


def family_of(name: str) -> str:
    """The framework that a package is, or is built against."""
    project = find_project(name)
    return (project.built_against or project.name) if project else canonicalize_name(name)


def known_names() -> list[str]:
    return list(_by_any_name())
