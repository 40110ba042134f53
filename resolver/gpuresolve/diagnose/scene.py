"""All that is known of where a log was written: the machine, and what is installed there."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from packaging.ranges import VersionRange
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.catalog.store import Catalog
from gpuresolve.diagnose.builds import (
    PossibleBuilds,
    find_possible_builds,
    parse_valid_specs,
    use_installed_builds,
)
from gpuresolve.diagnose.facts import LogFacts
from gpuresolve.environment.conda import parse_pin
from gpuresolve.environment.packages import Environment, Package
from gpuresolve.environment.prefix import Prefix, find_active_prefix, list_distributions
from gpuresolve.environment.releases import describe_pinned
from gpuresolve.errors import InputError
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.target import Target


class Scene(NamedTuple):
    facts: LogFacts
    target: Target
    catalog: Catalog
    packages: Sequence[PossibleBuilds]
    """The frameworks and their companions."""
    releases: Sequence[Candidate]
    """The other packages that were given or that the traceback runs through, if pinned."""
    installed: Mapping[str, Version | None]
    """Every package that is known to be there, with its version if that is known too."""
    involved: Sequence[str]
    """The packages that were given, then those that the traceback runs through."""
    pinned: Sequence[str]
    """The packages that were given with a version, but for the frameworks."""
    prefix: Prefix | None
    """The active environment, if the log may be from it."""
    is_here: bool
    """Whether the target's GPUs are those that detection finds."""

    @property
    def builds(self) -> list[Candidate]:
        """The builds that are known exactly."""
        return [package.build for package in self.packages if package.build]

    @property
    def cuda(self) -> Version | None:
        """The CUDA of the framework, else of the log, else of another package."""
        own, others = ((each.cuda for each in group) for group in (self.builds, self.releases))
        return next(filter(None, (*own, self.facts.cuda, *others)), None)

    def has(self, requirement: Requirement) -> bool:
        """Return whether a release that meets it is known to be installed."""
        version = self.installed.get(canonicalize_name(requirement.name))
        return version is not None and requirement.specifier.contains(version, prereleases=True)


def describe_scene(
    given: Sequence[Requirement],
    facts: LogFacts,
    target: Target,
    catalog: Catalog,
    *,
    is_local: bool,
    use_active: bool,
) -> Scene:
    """Return the scene. `is_local` says that no option describes another machine."""
    prefix = _find_prefix(facts, catalog, is_local) if use_active else None
    packages = find_possible_builds(given, facts, target.runtime, catalog)
    installed = _index_versions(list(parse_valid_specs(facts.packages)))
    if prefix and facts.get_values("site"):
        with suppress(InputError):
            installed |= {name: d.version for name, d in list_distributions(prefix.sites).items()}
            if not given:
                packages = use_installed_builds(packages, prefix, target, catalog)
    stated = _index_versions(given)
    installed |= {name: version or installed.get(name) for name, version in stated.items()}
    involved = {name: installed.get(name) for name in (*stated, *facts.imported)}
    releases = list(_describe_releases(involved, target, catalog))
    is_here = is_local and not facts.gpus
    pinned = [
        n for n, version in stated.items() if version and not catalog.projects.find_framework(n)
    ]
    return Scene(
        facts, target, catalog, packages, releases, installed, [*involved], pinned, prefix, is_here
    )


def _index_versions(requirements: Sequence[Requirement]) -> dict[str, Version | None]:
    return {canonicalize_name(r.name): parse_pin(str(r.specifier)) for r in requirements}


def _find_prefix(facts: LogFacts, catalog: Catalog, is_local: bool) -> Prefix | None:
    """Return the active environment if the traceback runs through it, or names no other.

    Logged paths may be remote, so none is opened.
    """
    sites = facts.get_values("site")
    is_activated = any(map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    if not (sites or (is_local and is_activated)):
        return None
    try:
        prefix = find_active_prefix()
        if sites:
            is_meant = any(facts.mentions(str(own)) for own in prefix.sites)
        else:
            is_meant = any(map(catalog.projects.find_framework, list_distributions(prefix.sites)))
    except InputError:
        return None
    return prefix if is_meant else None


def _describe_releases(
    versions: Mapping[str, Version | None], target: Target, catalog: Catalog
) -> Iterator[Candidate]:
    """Yield each pinned package that is no framework, with what the catalog knows of its wheel."""
    environment = Environment("", target.runtime, catalog, target)
    for name, version in versions.items():
        if version:
            environment.add(Package(name, VersionRange.singleton(version), "", version=version))
    describe_pinned(environment)
    yield from (package.release for package in environment.packages.values() if package.release)
