"""What a solve of a whole set ends in, and what of it the next one keeps."""

from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from gpuresolve.model.plan import Plan

if TYPE_CHECKING:
    from gpuresolve.finder.closure import Locked


class Preferences(NamedTuple):
    """What an older lock chose."""

    builds: Sequence[Requirement] = ()
    versions: Mapping[str, Version] = MappingProxyType({})
    conda: Sequence[str] = ()
    """As `name=version=build`."""


class Solved(NamedTuple):
    plan: Plan
    packages: Sequence["Locked"] = ()
    """With their hashes. Empty unless the solve was for a lock."""
    urls: Mapping[str, str] = MappingProxyType({})
    """The packages that only a URL tells from their namesakes on the main index."""
    conda: Mapping[str, Any] = MappingProxyType({})
    """conda-lock's document, for a conda lock."""
    contested: Mapping[str, str | None] = MappingProxyType({})
    """The packages that pip could take from another index, with a URL if a version cannot tell."""
    no_deps: bool = False
    """An override leaves a requirement unmet, so pip must be given everything, with --no-deps."""
    oldest_python: str | None = None
    """For uv, which locks for several Pythons: the first with all the packages asked for."""


def build_pins(plan: Plan) -> Iterator[Requirement]:
    """Constraints under which a solve chooses the plan's builds again."""
    for build in (*plan.builds, *plan.libraries):
        if build.channel and build.cuda:
            yield Requirement(f"{build.project}=={build.version}+{build.variant}")
        else:
            yield Requirement(f"{build.name}==={build.full_version}")
