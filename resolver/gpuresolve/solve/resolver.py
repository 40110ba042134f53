"""Resolve a request: choose the Python, run the engine, and return what it chose."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import reduce
from itertools import chain
from operator import and_
from typing import Generic, NamedTuple, TypeVar

from packaging.ranges import VersionRange
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from resolvelib import ResolutionTooDeep

from gpuresolve.catalog.python import (
    applies_to,
    get_python_range,
    is_required,
    list_marker_extras,
    list_pythons,
    sort_by_preference,
)
from gpuresolve.errors import InputError
from gpuresolve.finder.finder import PackageFinder
from gpuresolve.model.candidate import Candidate, ReleaseGroup
from gpuresolve.model.graph import BaseRequirement, Identifier, Kind, Value
from gpuresolve.model.request import Request
from gpuresolve.model.target import Target
from gpuresolve.model.versions import allows_python, parse_pep508, parse_version
from gpuresolve.solve.engine.guide import Conflict
from gpuresolve.solve.engine.run import search
from gpuresolve.solve.factory import Factory
from gpuresolve.solve.provider import GraphConflict, Provider
from gpuresolve.solve.requirements import (
    HARDWARE,
    PYTHON,
    ChoiceRequirement,
    HardwareRequirement,
    ImpossibleRequirement,
    NewerReleaseRequirement,
    list_pep508,
    require_itself,
)

_PYTHONS_ALWAYS_TRIED = 3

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
    """All that hold in the solution: the edges of its graph."""
    python_blame: PythonBlame = PythonBlame.AS_FOUND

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

    def find_other_pythons(self, conflict: GraphConflict) -> set[str]:
        """Return the Pythons with which a conflict might not arise."""
        first, *_ = requirements = conflict.requirements
        if isinstance(last := requirements[-1], HardwareRequirement):
            builds = last.parent.builds if isinstance(last.parent, ReleaseGroup) else [last.parent]
            return self.factory.list_other_pythons(filter(None, builds))
        if isinstance(first, ImpossibleRequirement):
            return self.factory.find_other_pythons(first.lacking) if first.lacking else set()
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
        found = {python for c in self.conflicts for python in self.find_other_pythons(c)}
        for requirement in self.factory.list_requested() if self.values is None else ():
            found |= self.factory.find_other_pythons([requirement])
        requested = {canonicalize_name(r.name) for r in self.factory.request.requirements}
        for key, value in (self.values or {}).items():
            if key.kind not in (Kind.PACKAGE, Kind.BUILD) or not isinstance(value, Candidate):
                continue
            ready = self._find_wheel_pythons(value) if key.kind is Kind.PACKAGE else set()
            if ready and self._is_prominent(value):
                # As with one Python, an older release's wheel is better than compiling.
                found |= self.factory.find_other_pythons([parse_pep508(key.name)])
            elif key.kind is Kind.BUILD or key.name in requested:
                wanted = list_pep508(r for r in self.requirements if r.identifier == key)
                found |= self.factory.find_other_pythons(
                    wanted or [parse_pep508(key.name)], value.version
                )
            found |= ready
        return found

    def score(self) -> Score:
        packages = self.list_candidates(Kind.PACKAGE)
        chosen = {c.project: c.version for c in (*packages, *self.builds)}
        names = map(self.factory.catalog.projects.normalize, _list_scored(self.factory.request))
        frameworks = sorted(self.list_candidates(Kind.BUILD), key=lambda build: build.project)
        return Score(
            -sum(bool(self._find_wheel_pythons(p)) for p in packages if self._is_prominent(p)),
            [chosen.get(name, _NO_VERSION) for name in names],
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


_NO_VERSION = parse_version("0")


class Resolver(Generic[F]):
    """The one resolver. `make_factory` says which graph it solves."""

    def __init__(
        self, finder: PackageFinder, make_factory: Callable[[PackageFinder, Request, Target], F]
    ) -> None:
        self._finder, self._make_factory = finder, make_factory

    def resolve(
        self, request: Request, target: Target, *, any_python: bool = False
    ) -> Resolution[F]:
        """Return the best resolution on a normalized target; with `any_python`, the first found.

        The catalog's builds state their Pythons, so there Python is a node of the graph. Markers
        and an index answer for one Python, and then each that could be better is tried in turn.
        """
        is_marked = any(r.marker for r in request.requirements) or get_python_range(request)
        if target.runtime.python or not (self._finder.has_index or is_marked):
            return self._resolve(request, target)
        ideal = self._resolve_catalog(request, target)
        best: Resolution[F] | None = None
        failures: list[Resolution[F]] = []
        promising: set[str] = set()
        for python in self._order_pythons(request, target, ideal):
            attempt = target.with_python(python)
            is_due = not best and (
                len(failures) < _PYTHONS_ALWAYS_TRIED or not self._finder.has_index
            )
            if not (is_due or python in promising):
                continue
            if best and (0, self._bound(request, attempt)) < best.score()[:2]:
                continue
            resolution = self._resolve(request, attempt, [*failures, *filter(None, [best])])
            if resolution.values is None:
                failures.append(resolution)
                promising |= set() if best else resolution.list_better_pythons()
            elif any_python:
                return resolution
            elif best is None or resolution.score() > best.score():
                best, promising = resolution, resolution.list_better_pythons()
                if not promising:
                    break
        return best or self._choose_failure(failures)

    def _order_pythons(
        self, request: Request, target: Target, ideal: "Resolution[F]"
    ) -> Iterator[str]:
        """Yield the Pythons, first those that have the newest release of all that is requested."""
        pythons = sort_by_preference(list_pythons(), target.runtime, request.installer)
        pythons = list(dict.fromkeys([ideal.python, *pythons] if ideal.values else pythons))
        pythons = [python for python in pythons if allows_python(get_python_range(request), python)]
        if not pythons:
            raise InputError(
                f"no known Python meets {get_python_range(request)}", "name one: --python"
            )
        newest = {(build.project, build.version) for build in ideal.builds}
        costly: list[tuple[bool, int, int]] = []
        for place, python in enumerate(pythons if ideal.values else pythons[:1]):
            attempt = target.with_python(python)
            alone = self._resolve_catalog(request, attempt)
            cost = len(newest - {(build.project, build.version) for build in alone.builds}) + sum(
                not self._finder.has_newest(requirement, attempt.runtime)
                for requirement in request.requirements
                if applies_to(requirement, attempt.runtime)
                and not self._finder.catalog.projects.find(requirement.name)
            )
            if cost:
                costly.append((alone.values is None, cost, place))
            else:
                yield python
        yield from (pythons[place] for *_, place in sorted(costly))

    def _bound(self, request: Request, target: Target) -> list[Version]:
        """Return the newest releases that a Python has of what is requested, conflicts aside."""
        bounds = self._resolve_catalog(request, target).score().requested
        for place, name in enumerate(_list_scored(request)):
            if not self._finder.catalog.projects.find(name):
                wanted = [
                    r
                    for r in request.requirements
                    if canonicalize_name(r.name) == name and not r.marker
                ]
                found = self._finder.find_candidates(name, wanted, target.runtime)
                bounds[place] = max((candidate.version for candidate in found), default=_NO_VERSION)
        return bounds

    def _choose_failure(self, failures: Sequence[Resolution[F]]) -> Resolution[F]:
        """Return the failure that owes least to its Python, which the user did not ask for."""
        options = []
        for failure in failures:
            others = [c for c in failure.conflicts if not failure.find_other_pythons(c)]
            if others or not failure.conflicts:
                chosen = replace(failure, conflicts=others, python_blame=PythonBlame.NONE)
                options.append((len(others) < len(failure.conflicts), chosen))
        if options:
            return min(options, key=lambda option: option[0])[1]
        conflicts = [conflict for failure in failures for conflict in failure.conflicts[:1]]
        return replace(failures[0], conflicts=conflicts, python_blame=PythonBlame.EVERY)

    def _resolve_catalog(self, request: Request, target: Target) -> Resolution[F]:
        unmarked = tuple(
            requirement for requirement in request.requirements if not requirement.marker
        )
        offline = Resolver(PackageFinder(self._finder.catalog), self._make_factory)
        return offline._resolve(request._replace(requirements=unmarked), target)

    def _resolve(
        self, request: Request, target: Target, earlier: Sequence[Resolution[F]] = ()
    ) -> Resolution[F]:
        factory = self._make_factory(self._finder, request, target)
        for resolution in earlier:
            factory.learn_from(resolution.factory)
        roots = [BaseRequirement(HARDWARE), BaseRequirement(PYTHON)]
        roots += _make_located(request, factory.list_requested(), factory.make_roots)
        constraints = _make_located(
            request,
            [c for c in request.constraints if applies_to(c, target.runtime)],
            lambda constraint: factory.make_requirements(constraint, None),
        )
        best, is_acyclic = _search(factory, roots, constraints)
        if best.values is None or not (best.conflicts and is_acyclic and factory.prefers_newest):
            return best
        # resolvelib's backjumping can skip a better solution, so each framework asks for one.
        for key in [root.identifier for root in roots if root.identifier.kind is Kind.RELEASE]:
            while isinstance(release := (best.values or {})[key], ReleaseGroup):
                newer = NewerReleaseRequirement(key, than=release.builds[0].version)
                if (better := _search(factory, [*roots, newer], constraints)[0]).values is None:
                    break
                best = replace(better, conflicts=best.conflicts)
            roots.append(ChoiceRequirement(key, provides=[release]))
        return best


def _search(
    factory: F, roots: Sequence[BaseRequirement], constraints: Sequence[BaseRequirement]
) -> tuple[Resolution[F], bool]:
    """Return one run of the engine, and whether its graph was acyclic."""
    provider = Provider(factory, roots, constraints)
    try:
        pins, conflicts = search(provider, roots, provider)
    except ResolutionTooDeep:
        raise InputError(
            "the search for a plan is too long to finish, though one may exist",
            hint="narrow the versions of one or two requirements",
        ) from None
    for place, (candidate, requirements, pinned) in enumerate(conflicts):
        identifier = requirements[0].identifier
        if pinned and isinstance(pinned.value, Candidate | ReleaseGroup):
            requirements = (require_itself(identifier, pinned.value, [pinned.value]), *requirements)
        conflicts[place] = Conflict(
            candidate, (*requirements, *provider.get_constraints(identifier)), pinned
        )
    values = {identifier: pin.value for identifier, pin in (pins or {}).items()}
    edges = [*roots, *constraints, *chain(*map(provider.get_dependencies, (pins or {}).values()))]
    return Resolution(factory, values or None, conflicts, edges), provider.is_acyclic()


def _make_located(
    request: Request,
    requirements: Iterable[Requirement],
    make: Callable[[Requirement], Iterable[BaseRequirement]],
) -> list[BaseRequirement]:
    """Return the graph's requirements for the user's own, each with the line that states it."""
    located = []
    for requirement in requirements:
        for made in make(requirement):
            made.origin = request.origins.get(requirement)
            located.append(made)
    return located


def _list_scored(request: Request) -> list[str]:
    """Return the names whose releases Python must not cost, most important first."""
    return [canonicalize_name(r.name) for r in request.requirements if not r.marker]
