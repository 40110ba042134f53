"""Turn requirements into candidates, and candidates into requirements, as any installer does."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cache, reduce
from operator import and_
from typing import Self

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.catalog.python import applies_to, get_default_python, sort_by_preference
from gpuresolve.finder.finder import PackageFinder
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.graph import BaseRequirement, Identifier, Kind, Pin, Value
from gpuresolve.model.issue import Issue
from gpuresolve.model.request import Request
from gpuresolve.model.target import Target
from gpuresolve.model.version_index import VersionIndex
from gpuresolve.model.versions import parse_pep508
from gpuresolve.solve.requirements import (
    ImpossibleRequirement,
    PackageRequirement,
    list_pep508,
    require_itself,
    require_unpinned,
)

_UNPINNED = "unpinned"


class Factory:
    """The graph of plain packages. A subclass adds nodes, or brings candidates of its own."""

    prefers_newest = False
    """Whether a solution is searched on for newer releases of what is requested."""
    is_acyclic = False

    def __init__(self, finder: PackageFinder, request: Request, target: Target) -> None:
        self.finder, self.request, self.target = finder, request, target
        self.catalog, self.environment = finder.catalog, target.runtime
        self.list_dependencies = cache(lambda pin: list(self.get_dependencies(pin)))
        self.get_versions = cache(self._find_versions)

    def list_requested(self) -> list[Requirement]:
        """Return the user's requirements that apply to the target, most important first."""
        return [r for r in self.request.requirements if applies_to(r, self.environment)]

    def has_frameworks(self) -> bool:
        """Return whether the catalog alone can tell something of the request."""
        return False

    def is_hopeless(self) -> bool:
        """Return whether a requested framework has no build that runs, which no index can mend."""
        return False

    def make_roots(self, requirement: Requirement) -> Iterator[BaseRequirement]:
        """Yield what one of the user's requirements stands for."""
        yield from self.require_listed(requirement, None)

    def make_requirements(
        self, requirement: Requirement, parent: Candidate | None
    ) -> Iterator[BaseRequirement]:
        """Yield a requirement on the package, and one on each extra, which is a node of its own."""
        name = canonicalize_name(requirement.name)
        if not self.lists_candidates(name):
            yield require_unpinned(requirement, parent)
            return
        for extra in ("", *sorted(map(canonicalize_name, requirement.extras))):
            yield PackageRequirement(Identifier(Kind.PACKAGE, name, extra), parent, requirement)

    def lists_candidates(self, name: str) -> bool:
        """Return whether a package gets a release, rather than being left to the installer."""
        return self.finder.lists_releases(name)

    def find_candidates(
        self, name: str, requirements: Sequence[Requirement]
    ) -> Iterable[Candidate]:
        return self.finder.find_candidates(name, requirements, self.environment)

    def _find_versions(self, identifier: Identifier) -> VersionIndex | None:
        """Return all the versions of an ordinary package. A framework's depend on the request."""
        name = identifier.name
        is_ordinary = identifier.kind is Kind.PACKAGE and not self.catalog.projects.find_framework(
            name
        )
        return (
            self.finder.get_versions(name) if is_ordinary and not self.has_sources(name) else None
        )

    def has_sources(self, name: str) -> bool:
        """Return whether wheels outside the indexes are among a package's candidates."""
        return False

    def explain_absence(self, requirement: Requirement) -> Issue:
        return self.finder.explain_absence(requirement, self.environment)

    def find_values(
        self, identifier: Identifier, requirements: Sequence[BaseRequirement]
    ) -> Iterable[Value]:
        """Return a node's values, best first. The provider drops those that do not satisfy."""
        provided = dict.fromkeys(value for r in requirements for value in r.provides)
        match identifier.kind:
            case Kind.PACKAGE:
                return self.find_candidates(identifier.name, list_pep508(requirements))
            case Kind.PYTHON:
                default = get_default_python()
                fallback = [self.environment.active_python or default, default]
                return self.sort_pythons(map(str, provided or fallback))
            case Kind.RANGE:
                ranges = [r.versions for r in requirements if r.versions is not None]
                return [] if len(ranges) > 1 and reduce(and_, ranges).is_empty else [_UNPINNED]
            case Kind.HARDWARE | Kind.EXTRA:
                return provided or [_UNPINNED]
        return provided

    def get_dependencies(self, pin: Pin) -> Iterable[BaseRequirement]:
        identifier, candidate = pin
        if identifier.kind is not Kind.PACKAGE or not isinstance(candidate, Candidate):
            return ()
        if fault := self.require_usable(candidate):
            return fault
        requirements: list[BaseRequirement] = []
        if identifier.extra:
            same = require_itself(identifier._replace(extra=""), candidate, [candidate])
            same.requirement = parse_pep508(f"{candidate.name}==={candidate.full_version}")
            requirements.append(same)
        stated = self.finder.select_requirements(candidate, self.environment, [identifier.extra])
        return [*requirements, *self.make_package_dependencies(candidate, self.fetch_ahead(stated))]

    def fetch_ahead(self, requirements: Sequence[Requirement]) -> Sequence[Requirement]:
        """Return those of a candidate's requirements that count, and start to fetch for them."""
        self.finder.prefetch(requirements, self.environment)
        return requirements

    def make_package_dependencies(
        self, package: Candidate, requirements: Sequence[Requirement]
    ) -> Iterator[BaseRequirement]:
        for requirement in requirements:
            yield from self.require_listed(requirement, package)

    def read_wheels(self, packages: Sequence[Candidate]) -> bool:
        """Learn more of a solution's packages, and return whether it must be solved again."""
        return False

    def learn_from(self, other: Self) -> None:
        """Take over what a solve of the same request for another Python has found out."""

    def get_order(self, identifier: Identifier) -> Kind:
        """Return the kind of node with which this one is decided."""
        return identifier.kind

    def find_other_pythons(
        self, requirements: Sequence[Requirement], above: Version | None = None
    ) -> set[str]:
        """Return the Pythons with a ready candidate for the requirements that this one lacks."""
        name = canonicalize_name(requirements[0].name)
        return self.finder.find_other_pythons(name, requirements, self.environment, above)

    def list_other_pythons(self, builds: Iterable[Candidate]) -> set[str]:
        """Return the Pythons of those builds that only this Python rules out."""
        return set()

    def sort_pythons(self, available: Iterable[str]) -> list[str]:
        return sort_by_preference(available, self.environment, self.request.installer)

    def require_usable(self, candidate: Candidate) -> list[BaseRequirement]:
        """Return a requirement that fails with the reason, if the candidate's files rule it out."""
        if (issue := self.finder.find_fault(candidate, self.environment)) is None:
            return []
        itself = parse_pep508(f"{candidate.name}==={candidate.full_version}")
        return [ImpossibleRequirement(issue.with_subject(candidate), candidate, [itself])]

    def require_listed(
        self, requirement: Requirement, parent: Candidate | None
    ) -> Iterable[BaseRequirement]:
        """Return the requirements on a package, or one that fails with why none of it matches."""
        name = canonicalize_name(requirement.name)
        if not self.lists_candidates(name) or any(self.find_candidates(name, [requirement])):
            return Factory.make_requirements(self, requirement, parent)
        issue = self.explain_absence(requirement)
        if parent:
            issue = issue.with_prefix(f"needs {strip_marker(requirement)}", ", but ")
        return [
            ImpossibleRequirement(issue.with_subject(parent or requirement), parent, [requirement])
        ]


def strip_marker(requirement: Requirement) -> Requirement:
    bare = copy(requirement)
    bare.marker = None
    return bare
