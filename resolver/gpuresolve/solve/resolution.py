"""What a search for one Python ends in, and whether another Python could do better."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import reduce
from operator import and_
from typing import Generic, NamedTuple, TypeVar

from packaging.ranges import VersionRange
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.catalog.python import (
    applies_to,
    is_required,
    list_marker_extras,
    list_pythons,
)
from gpuresolve.model.candidate import Candidate, ReleaseGroup
from gpuresolve.model.graph import BaseRequirement, Identifier, Kind, Value
from gpuresolve.model.request import Request
from gpuresolve.model.versions import parse_pep508, parse_version
from gpuresolve.solve.factory import Factory
from gpuresolve.solve.order import GraphConflict
from gpuresolve.solve.requirements import (
    PYTHON,
    HardwareRequirement,
    ImpossibleRequirement,
    list_pep508,
)

F = TypeVar("F", bound=Factory)


class PythonBlame(Enum):
    """What a refusal may say of Python, given that several were tried and the user named none."""

    AS_FOUND = auto()
    NONE = auto()
    """The cause lies elsewhere."""
    EVERY = auto()
    """Each Python lacks one of the packages."""


class Score(NamedTuple):
    """Orders the solutions of one request for different Pythons. Higher is better."""

    prominent_wheels: int
    """Minus the requested packages and extensions to compile that have wheels for other Pythons."""
    requested: list[Version]
    frameworks: list[Version]
    wheels: int
    """Minus all the packages to compile."""


@dataclass
class Resolution(Generic[F]):
    """The value of every node, or None if there is no solution; and the conflicts met."""

    factory: F
    values: dict[Identifier, Value] | None
    conflicts: list[GraphConflict]
    requirements: list[BaseRequirement] = field(default_factory=list)
    """The edges of the solution's graph; or, if there is none, those that the proof rests on."""
    is_cut_short: bool = False
    """The search reached its limit, so there may be a solution, or a better one."""
    rejected: Sequence[Value] = ()
    """What a search that was cut short had rejected."""
    python_blame: PythonBlame = PythonBlame.AS_FOUND
    _other_pythons: dict[object, set[str]] = field(default_factory=dict)

    def list_candidates(self, *kinds: Kind) -> list[Candidate]:
        values = (value for key, value in (self.values or {}).items() if key.kind in kinds)
        return list(dict.fromkeys(value for value in values if isinstance(value, Candidate)))

    @property
    def builds(self) -> list[Candidate]:
        """The frameworks and companions: those requested, in order, then those that they need."""
        order = [key.name for key in self.values or () if key.kind is Kind.RELEASE]
        builds = self.list_candidates(Kind.BUILD, Kind.COMPANION)
        return sorted(builds, key=lambda build: [*order, build.project].index(build.project))

    @property
    def python(self) -> str:
        return str((self.values or {})[PYTHON])

    def list_involved(self) -> set[str]:
        """Return the projects that a failure's conflicts, or its proof, speak of."""
        met = [*self.requirements, *(r for c in self.conflicts for r in c.requirements)]
        parents = (
            r.issue.subject if isinstance(r, ImpossibleRequirement) else r.parent for r in met
        )
        names = {p.name for p in parents if isinstance(p, Candidate | Requirement)}
        names.update(r.identifier.name for r in met if r.identifier.kind is not Kind.IMPOSSIBLE)
        names.update(
            own.name for r in met if isinstance(r, ImpossibleRequirement) for own in r.lacking
        )
        return set(map(self.factory.catalog.projects.normalize, filter(None, names)))

    def is_about_packages(self) -> bool:
        """Return whether a proof of failure rests on ordinary packages alone, whatever the GPU."""
        return (
            self.factory.finder.has_index
            and not any(map(self.factory.catalog.projects.find, self.list_involved()))
            and not any(
                isinstance(last := c.requirements[-1], HardwareRequirement)
                or (isinstance(last, ImpossibleRequirement) and last.issue.is_error)
                for c in self.conflicts
            )
        )

    def find_other_pythons(self, conflict: GraphConflict) -> set[str]:
        """Return the Pythons with which a conflict might not arise."""
        # Hundreds of a package's releases may have the same conflict.
        key = tuple(map(_get_cause, conflict.requirements)), bool(conflict.pinned)
        if key not in self._other_pythons:
            self._other_pythons[key] = self._find_other_pythons(conflict)
        return self._other_pythons[key]

    def _find_other_pythons(self, conflict: GraphConflict) -> set[str]:
        first, *_ = requirements = conflict.requirements
        if isinstance(last := requirements[-1], HardwareRequirement):
            builds = last.parent.builds if isinstance(last.parent, ReleaseGroup) else [last.parent]
            return self.factory.list_other_pythons(filter(None, builds))
        if isinstance(first, ImpossibleRequirement):
            if not first.lacking:
                return set()
            without = map(self._list_pythons_without, first.lacking)
            return self.factory.find_other_pythons(first.lacking).union(*without)
        found: set[str] = set()
        if first.identifier.kind in (Kind.PACKAGE, Kind.BUILD, Kind.COMPANION):
            wanted = list_pep508(requirements)
            if wanted and not conflict.pinned:
                found = self.factory.find_other_pythons(wanted)
            if any("python" in str(requirement.marker) for requirement in wanted):
                found.update(p for p in list_pythons() if self._agree_with(p, requirements))
        return found - {self.factory.environment.python}

    def list_better_pythons(self) -> set[str]:
        """Return the Pythons that might give a solution, a newer release or a missing wheel."""
        if self.is_cut_short:
            return set()
        found = {python for c in self.conflicts for python in self.find_other_pythons(c)}
        if self.values is None:
            found |= self._list_pythons_against_proof()
        requested = {canonicalize_name(r.name) for r in self.factory.request.requirements}
        for key, value in (self.values or {}).items():
            if key.kind not in (Kind.PACKAGE, Kind.BUILD) or not isinstance(value, Candidate):
                continue
            ready = self._find_wheel_pythons(value) if key.kind is Kind.PACKAGE else set()
            if ready and self._is_prominent(value):
                # As with one Python, an older release's wheel is better than compiling.
                found |= self.factory.find_other_pythons([parse_pep508(key.name)])
            elif key.kind is Kind.BUILD or key.name in requested or value.wheel_source:
                wanted = list_pep508(r for r in self.requirements if r.identifier == key)
                found |= self.factory.find_other_pythons(
                    wanted or [parse_pep508(key.name)], value.release
                )
            found |= ready
        return found

    def _list_pythons_against_proof(self) -> set[str]:
        """Return the Pythons with another release for a premise, or on which one does not apply."""
        in_conflict = {member for conflict in self.conflicts for member in conflict.requirements}
        found: set[str] = set()
        for requirement in dict.fromkeys(
            list_pep508(self.requirements) or self.factory.list_requested()
        ):
            found |= self.factory.find_other_pythons([requirement])
        for requirement in set(list_pep508(r for r in self.requirements if r not in in_conflict)):
            found |= self._list_pythons_without(requirement)
        return found

    def _list_pythons_without(self, requirement: Requirement) -> set[str]:
        if "python" not in str(requirement.marker):
            return set()
        extras = ("", *list_marker_extras(requirement))
        others = (self.factory.environment._replace(python=python) for python in list_pythons())
        return {str(e.python) for e in others if not is_required(requirement.marker, e, extras)}

    def score(self) -> Score:
        packages = self.list_candidates(Kind.PACKAGE)
        chosen = {c.project: c.release for c in (*packages, *self.builds)}
        names = map(self.factory.catalog.projects.normalize, list_scored(self.factory.request))
        frameworks = sorted(self.list_candidates(Kind.BUILD), key=lambda build: build.project)
        return Score(
            -sum(bool(self._find_wheel_pythons(p)) for p in packages if self._is_prominent(p)),
            [chosen.get(name, NO_VERSION) for name in names],
            [build.version for build in frameworks],
            -sum(not package.is_wheel for package in packages),
        )

    def _is_prominent(self, package: Candidate) -> bool:
        """Return whether a package was requested, or is compiled against a framework."""
        requested = (canonicalize_name(r.name) for r in self.factory.request.requirements)
        return bool(package.built_against) or canonicalize_name(package.name) in requested

    def _find_wheel_pythons(self, package: Candidate) -> set[str]:
        """Return the Pythons that have a wheel of a release which this one would compile."""
        itself = parse_pep508(f"{package.name}==={package.version}")
        return set() if package.is_wheel else self.factory.find_other_pythons([itself])

    def _agree_with(self, python: str, requirements: Sequence[BaseRequirement]) -> bool:
        """Return whether these requirements' parents ask for overlapping ranges on a Python."""
        finder, environment = self.factory.finder, self.factory.environment
        other, wanted = environment._replace(python=python), []
        for member in requirements:
            if (own := member.requirement) and own.marker and isinstance(member.parent, Candidate):
                stated = finder.get_requirements(member.parent, environment)
                extras = ("", *list_marker_extras(own))
                wanted += [
                    r for r in stated if r.name == own.name and is_required(r.marker, other, extras)
                ]
            elif own and applies_to(own, other):
                wanted.append(own)
        return not reduce(
            and_, (r.specifier.to_range() for r in wanted), VersionRange.full()
        ).is_empty


def _get_cause(requirement: BaseRequirement) -> object:
    if isinstance(requirement, ImpossibleRequirement):
        return tuple(requirement.lacking)
    return requirement.requirement or requirement


NO_VERSION = parse_version("0")


def list_scored(request: Request) -> list[str]:
    """Return the names whose releases Python must not cost, most important first."""
    return [canonicalize_name(r.name) for r in request.requirements if not r.marker]
