"""Add to the graph what no installer knows: builds, hardware, and the libraries that they share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import cache, cached_property
from itertools import takewhile, tee
from operator import attrgetter
from typing import TYPE_CHECKING

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.projects import Project, Role
from gpuresolve.catalog.python import applies_to, get_default_python, is_required
from gpuresolve.catalog.specs import are_disjoint, is_exact, strip_local_versions
from gpuresolve.finder.finder import PackageFinder
from gpuresolve.model.candidate import CPU, Candidate, ReleaseGroup, Source
from gpuresolve.model.graph import BaseRequirement, Conditional, Identifier, Kind, Pin, Value
from gpuresolve.model.issue import Code
from gpuresolve.model.request import Request
from gpuresolve.model.target import Target
from gpuresolve.model.versions import parse_pep508
from gpuresolve.solve.factory import Factory
from gpuresolve.solve.policy import BestForTarget
from gpuresolve.solve.requirements import (
    HARDWARE,
    PYTHON,
    UNWANTED,
    AnyOfRequirement,
    BuildRequirement,
    ChoiceRequirement,
    ExtraRequirement,
    HardwareRequirement,
    PackageRequirement,
    VariantRequirement,
    list_pep508,
    require_itself,
    require_unpinned,
)

if TYPE_CHECKING:
    from gpuresolve.catalog.breaks import KnownBreak


class BuildFactory(Factory):
    """`oldest_first` names a project whose releases are tried upwards, to find the nearest."""

    def __init__(
        self,
        finder: PackageFinder,
        request: Request,
        target: Target,
        oldest_first: str | None = None,
    ) -> None:
        super().__init__(finder, request, target)
        self.policy = BestForTarget(self.catalog, request, target)
        self._projects, self._planner = self.catalog.projects, self.policy.planner
        self._oldest_first, self.prefers_newest = oldest_first, oldest_first is None
        self.is_acyclic = not finder.has_index
        self._releases: dict[Requirement, Iterator[ReleaseGroup]] = {}
        self._split_requirements = cache(self._split_requirements_by_python)

    def list_requested(self) -> list[Requirement]:
        """Return them with the framework of each companion that is asked for alone."""
        requested = super().list_requested()
        named = [project for r in requested if (project := self._projects.find(r.name))]
        missing = {project.built_against for project in named} - {project.name for project in named}
        return [*requested, *map(Requirement, sorted(filter(None, missing)))]

    def has_frameworks(self) -> bool:
        return any(self._projects.find_framework(r.name) for r in self.request.requirements)

    def is_hopeless(self) -> bool:
        return any(
            all(
                self.policy.check(r.builds[0]).errors
                for r in self._find_releases(project.name, own)
            )
            for own in self.request.requirements
            if not own.marker and (project := self._projects.find_framework(own.name))
        )

    def make_roots(self, requirement: Requirement) -> Iterator[BaseRequirement]:
        if (project := self._projects.find(requirement.name)) is None:
            yield from super().make_roots(requirement)
            return
        if project.role is not Role.LIBRARY:
            yield self._require_build(Identifier(Kind.RELEASE, project.name), requirement, None)
        yield from self.make_requirements(requirement, None)

    def make_requirements(
        self, requirement: Requirement, parent: Candidate | None
    ) -> Iterator[BaseRequirement]:
        project = self._projects.find(requirement.name)
        if project is None or (parent and self._is_incidental(requirement, project, parent)):
            yield from super().make_requirements(requirement, parent)
            return
        yield from self._require_surroundings(requirement, project, parent)
        if project.role is Role.LIBRARY:
            identifier = Identifier(Kind.LIBRARY, canonicalize_name(requirement.name))
            yield from self._planner.make_path_requirements(requirement, parent)
            yield PackageRequirement(identifier, parent, requirement)
        else:
            yield self._require_build(identify_build(project), requirement, parent)

    def find_values(
        self, identifier: Identifier, requirements: Sequence[BaseRequirement]
    ) -> Iterable[Value]:
        match identifier.kind:
            case Kind.RELEASE:
                return self._find_releases(identifier.name, list_pep508(requirements)[0])
            case Kind.BUILD | Kind.COMPANION if not any(r.provides for r in requirements):
                wanted = list_pep508(requirements)
                return self.policy.find_builds(identifier.name, wanted, prereleases=False)
            case Kind.LIBRARY | Kind.SYSTEM_LIBRARY:
                return self._planner.find_libraries(identifier, requirements)
        return super().find_values(identifier, requirements)

    def get_dependencies(self, pin: Pin) -> Iterable[BaseRequirement]:
        match pin.identifier.kind, pin.value:
            case Kind.RELEASE, ReleaseGroup() as release:
                return self._make_release_dependencies(release)
            case Kind.BUILD | Kind.COMPANION, Candidate() as build:
                return [self._require_framework(build), *self._make_build_dependencies(build)]
            case Kind.LIBRARY, Candidate() as library if library.is_from_catalog:
                return self._make_build_dependencies(library)
            case Kind.LIBRARY, Candidate() as library:
                return self._make_pin_dependencies(library)
            case Kind.SYSTEM_LIBRARY, Candidate() as library:
                return self._planner.make_library_dependencies(library)
            case Kind.MARKERS, Conditional(build, python):
                own = _require_python(build, [python])
                return [own, *self._make_all(self._split_requirements(build)[1][python], build)]
            case Kind.EXTRA, Conditional(candidate, extra):
                stated = self.finder.select_requirements(candidate, self.environment, [extra])
                return self._make_all(stated, candidate)
        return super().get_dependencies(pin)

    def fetch_ahead(self, requirements: Sequence[Requirement]) -> Sequence[Requirement]:
        """Return just one that the user's own exclude, if there is one: the rest need no fetch."""
        for requirement in requirements if self.finder.has_index else ():
            for own in self._limits.get(canonicalize_name(requirement.name), ()):
                if are_disjoint(own, requirement.specifier):
                    return [requirement]
        return super().fetch_ahead(requirements)

    @cached_property
    def _limits(self) -> dict[str, list[SpecifierSet]]:
        limits: dict[str, list[SpecifierSet]] = {}
        for own in (*self.request.requirements, *self.request.constraints):
            if applies_to(own, self.environment) and not self._projects.find(own.name):
                limits.setdefault(canonicalize_name(own.name), []).append(own.specifier)
        return limits

    def list_breaks(self, candidate: Candidate) -> list["KnownBreak"]:
        """Return a release's known breaks. With Python still open, those that hold on all."""
        found = self.catalog.breaks.find(
            self._projects.normalize(candidate.name), candidate.version
        )
        pythons = [self.environment.python] if self.environment.python else candidate.pythons
        return [
            known
            for known in found
            if all(
                applies_to(known.bound, self.environment._replace(python=python))
                for python in pythons or [get_default_python()]
            )
        ]

    def make_bounds(
        self, candidate: Candidate, stated: Iterable[Requirement]
    ) -> Iterator[BaseRequirement]:
        """Yield the limits of a candidate's known breaks, and its release for those of others."""
        from gpuresolve.solve.bounds import limit_if_present, state_presence

        breaks = self.list_breaks(candidate)
        required = {canonicalize_name(r.name) for r in stated} if breaks else set()
        for known in breaks:
            name = known.bound.name
            if name in required or name in self._asked or known.adds:
                yield from self._require_bound(known, candidate)
            elif self.finder.has_index:
                yield limit_if_present(known, candidate)
        is_sole = candidate.is_from_catalog or not self._projects.find(candidate.name)
        if self.finder.has_index and is_sole and candidate.project in self.catalog.breaks.bounded:
            yield state_presence(candidate)

    def _require_bound(self, known: "KnownBreak", parent: Candidate) -> Iterator[BaseRequirement]:
        project, made = self._projects.find_framework(known.bound.name), []
        if project and project.name in self._asked:
            made.append(self._require_build(identify_build(project), known.bound, parent))
        elif self.finder.is_listed(known.bound):
            made += self.make_requirements(known.bound, parent)
        for requirement in made:
            if requirement.requirement or requirement.versions is not None:
                requirement.description = known
            yield requirement
        if project and project.built_against:
            yield from self._limit_framework(self._projects[project.built_against], known, parent)

    def _limit_framework(
        self, framework: Project, known: "KnownBreak", parent: Candidate
    ) -> Iterator[BaseRequirement]:
        """Yield the limit that a bound on a companion implies for its framework.

        The framework is decided first, so each later build would be tried with each companion.
        """
        builds = self.policy.find_builds(known.bound.name, [known.bound])
        newest = max(builds, key=attrgetter("version"), default=None)
        for pin in map(parse_pep508, newest.requires if newest else ()):
            if pin.name == framework.name and is_exact(pin) and len(pin.specifier) == 1:
                release = next(iter(strip_local_versions(pin.specifier))).version
                limit = parse_pep508(f"{pin.name}<={release}")
                requirement = self._require_build(identify_build(framework), limit, parent)
                requirement.description = f"{limit} for {known}"
                yield requirement

    @cached_property
    def _asked(self) -> dict[str, list[SpecifierSet]]:
        """What the user requires of each project or package, which is therefore in any plan."""
        asked: dict[str, list[SpecifierSet]] = {}
        for own in self.list_requested():
            asked.setdefault(self._projects.normalize(own.name), []).append(own.specifier)
        return asked

    @cached_property
    def _meets_packages(self) -> bool:
        """Whether a build's dependencies may be limited from outside, as by another framework.

        If not, no known break is looked up.
        """
        families = set(map(self._projects.get_family, self._asked))
        is_one_framework = len(families) < 2 and all(map(self._projects.find, self._asked))
        return self.finder.has_index or not is_one_framework

    def get_order(self, identifier: Identifier) -> Kind:
        is_early = identifier.kind is Kind.LIBRARY and self._planner.is_shared(identifier.name)
        return Kind.COMPANION if is_early else identifier.kind

    def find_other_pythons(
        self, requirements: Sequence[Requirement], above: Version | None = None
    ) -> set[str]:
        if (project := self._projects.find_framework(requirements[0].name)) is None:
            return super().find_other_pythons(requirements, above)
        builds = self.policy.find_builds(project.name, requirements, prereleases=False)
        return self.list_other_pythons(takewhile(lambda b: not above or b.version > above, builds))

    def list_other_pythons(self, builds: Iterable[Candidate]) -> set[str]:
        return {
            python
            for build in builds
            if {issue.code for issue in self.policy.check(build).errors} == {Code.PYTHON_ABI}
            for python in build.pythons
        }

    def _is_incidental(self, requirement: Requirement, project: Project, parent: Candidate) -> bool:
        """Return whether a framework is required as a plain package, with no GPU in mind."""
        name = canonicalize_name(requirement.name)
        if project.role is Role.LIBRARY:
            return False
        if project.plain_is_cpu and name == project.name:
            named = (*self.request.requirements, *self.request.constraints)
            is_named = any(self._projects.find(r.name) is project for r in named)
            return parent.is_from_catalog or not (self.policy.wants_cpu or is_named)
        if not parent.is_from_catalog:
            if name == project.name and not self.policy.backend.has_plain_names:
                return False
            # A package that names a project's CPU edition gets just that, as it would from pip.
            return (name != project.name or bool(project.packages)) and not any(
                (build.name == name or build.channel)
                and (self.policy.is_cpu_meant(build) or build.variant != CPU)
                for build in self.policy.find_builds(project.name)
            )
        return (
            project.role is Role.FRAMEWORK
            and self._projects[parent.project].built_against != project.name
            and all(self._projects.find(r.name) is not project for r in self.request.requirements)
        )

    def _find_releases(self, project: str, requirement: Requirement) -> Iterable[ReleaseGroup]:
        if requirement not in self._releases:
            self._releases[requirement] = tee(self.policy.find_releases(project, requirement), 1)[0]
        # A copy of a tee replays what has been read, and reads no further than it is asked to.
        releases = copy(self._releases[requirement])
        return reversed(list(releases)) if project == self._oldest_first else releases

    def _make_all(
        self, requirements: Iterable[Requirement], parent: Candidate
    ) -> Iterator[BaseRequirement]:
        for requirement in requirements:
            if parent.channel and not self._projects.find(requirement.name):
                yield require_unpinned(requirement, parent)  # conda's to meet, not an index's.
            elif self.is_only_on_own_page(requirement, parent):
                yield require_unpinned(requirement, parent)
            else:
                yield from self.make_requirements(requirement, parent)

    def is_only_on_own_page(self, requirement: Requirement, build: Candidate) -> bool:
        """Return whether a build's pin is left to its page of links, which only a lock reads."""
        if build.source is not Source.FIND_LINKS or self.finder.reads_wheel(build):
            return False
        name = canonicalize_name(requirement.name)
        is_asked = is_exact(requirement) and self.lists_candidates(name)
        return is_asked and not any(self.find_candidates(name, [requirement]))

    def _make_release_dependencies(self, release: ReleaseGroup) -> Iterator[BaseRequirement]:
        """Yield a choice of its builds, and what all of them require, so that it can fail early."""
        best = release.builds[0]
        yield HardwareRequirement(HARDWARE, release, errors=self.policy.check(best).errors)
        running = [build for build in release.builds if not self.policy.check(build).errors]
        yield require_itself(identify_build(self._projects[best.project]), release, running)
        by_node: dict[Identifier, dict[Candidate, list[BaseRequirement]]] = {}
        for build in running:
            for requirement in (*self._make_shared(build), *self._make_early(build)):
                by_build = by_node.setdefault(requirement.identifier, {})
                by_build.setdefault(build, []).append(requirement)
        for by_build in by_node.values():
            if len(by_build) == len(running):
                yield AnyOfRequirement(list(by_build.values()), release)

    def _make_pin_dependencies(self, pin: Candidate) -> Iterator[BaseRequirement]:
        yield from self._planner.make_toolkit_requirements(pin)
        if self.lists_candidates(pin.name):
            yield from super().make_requirements(parse_pep508(pin.requires[0]), pin)

    def _make_shared(self, build: Candidate) -> Iterator[BaseRequirement]:
        """Yield its requirements on what an environment has only one of."""
        if build.pythons:
            yield _require_python(build, build.pythons)
        yield from self._planner.make_shared_requirements(build)

    def _make_early(self, build: Candidate) -> Iterator[BaseRequirement]:
        """Yield the requirements that cost no fetch: an index is asked only of builds tried."""
        if framework := self._projects[build.project].built_against:
            stated = map(parse_pep508, build.requires)
            yield from self._make_all(
                (r for r in stated if r.name == framework and not r.marker), build
            )
        elif len(self.request.requirements) > 1 and not self.finder.has_index:
            for requirement in self._split_requirements(build)[0]:
                if requirement.specifier and not self._projects.find(requirement.name):
                    yield require_unpinned(requirement, build)

    def _make_build_dependencies(self, build: Candidate) -> Iterator[BaseRequirement]:
        yield HardwareRequirement(HARDWARE, build, errors=self.policy.check(build).errors)
        if self.policy.check(build).errors:
            return
        if fault := self.require_usable(build):
            yield from fault
            return
        yield from self._make_shared(build)
        yield from self._planner.make_system_requirements(build)
        for spec in build.conda_depends:
            # A wheel beside it could replace these.
            if spec.partition(" ")[0] in load_table("conda")["shared_with_pip"]["packages"]:
                with suppress(InvalidRequirement):  # conda's syntax is wider than pip's.
                    yield require_unpinned(parse_pep508(spec), build)
        always, by_python = self._split_requirements(build)
        yield from self._make_all(always if build.channel else self.fetch_ahead(always), build)
        if self._meets_packages and not build.channel:
            yield from self.make_bounds(build, always)
        yield from self._provide_extras(build)
        if any(by_python.values()):
            values = [Conditional(build, python) for python in by_python]
            yield require_itself(Identifier(Kind.MARKERS, build.project), build, values)

    def _split_requirements_by_python(
        self, build: Candidate
    ) -> tuple[list[Requirement], dict[str, list[Requirement]]]:
        """Return a build's requirements for all its Pythons, and the others by Python."""
        known = (issue.constraint for issue in self.catalog.find_known_issues(build))
        added = self._planner.list_implied_requirements(build, self.finder.reads_wheel(build))
        added += map(parse_pep508, filter(None, known))
        stated = self.finder.get_requirements(build, self.environment)
        pythons = self.sort_pythons(build.pythons or [get_default_python()])
        environments = [self.environment._replace(python=python) for python in pythons]
        always: list[Requirement] = []
        by_python: dict[str, list[Requirement]] = {python: [] for python in pythons}
        for requirement in (
            *stated,
            *(r for r in added if build.channel or self.finder.is_listed(r)),
        ):
            where = [
                e for e in environments if is_required(requirement.marker, e, ("", *build.extras))
            ]
            if len(where) == len(pythons):
                always.append(requirement)
            else:
                for environment in where:
                    by_python[str(environment.python)].append(requirement)
        return always, by_python

    def _provide_extras(self, candidate: Candidate) -> Iterator[BaseRequirement]:
        """Yield, for each extra of a catalog's project, the choice between that extra and none."""
        project = self._projects.find(candidate.name)
        if project and (candidate.is_from_catalog or project.role is Role.LIBRARY):
            for extra in self.finder.list_extras(candidate, self.environment):
                identifier = Identifier(Kind.EXTRA, _get_extras_key(project, candidate.name), extra)
                yield require_itself(
                    identifier, candidate, [UNWANTED, Conditional(candidate, extra)]
                )

    def _require_surroundings(
        self, requirement: Requirement, project: Project, parent: Candidate | None
    ) -> Iterator[BaseRequirement]:
        """Yield the requirements on a project's extras, and on a companion's framework."""
        if project.built_against:
            framework = self._projects[project.built_against]
            yield BaseRequirement(identify_build(framework), parent, framework.name)
        for extra in sorted(map(canonicalize_name, requirement.extras)):
            # A user's extra that only names a variant gives way to the build's own.
            if self.finder.has_index and (parent or extra not in project.extras):
                identifier = Identifier(
                    Kind.EXTRA, _get_extras_key(project, requirement.name), extra
                )
                yield ExtraRequirement(identifier, parent, requirement)

    def _require_build(
        self, identifier: Identifier, requirement: Requirement, parent: Candidate | None
    ) -> BaseRequirement:
        return BuildRequirement(
            identifier,
            parent,
            requirement=requirement,
            policy=self.policy,
            requirements=[requirement],
        )

    def _require_framework(self, build: Candidate) -> BaseRequirement:
        """Return what ties a companion to its framework, which is always decided before it."""
        framework = self._projects[build.project].built_against
        identifier = Identifier(Kind.CHOSEN_BUILD, framework or build.project)
        if framework is None:
            return require_itself(identifier, build, [build])
        words = f"{framework} {build.variant}" + (f" from {build.channel}" if build.channel else "")
        return VariantRequirement(identifier, build, words, catalog=self.catalog)


def identify_build(project: Project) -> Identifier:
    return Identifier(Kind.COMPANION if project.built_against else Kind.BUILD, project.name)


def _get_extras_key(project: Project, name: str) -> str:
    """Return the name of a project's extras: a library's packages are installed side by side."""
    return canonicalize_name(name) if project.role is Role.LIBRARY else project.name


def _require_python(build: Candidate, pythons: Sequence[str]) -> BaseRequirement:
    words = f"Python {', '.join(pythons)}"
    return ChoiceRequirement(PYTHON, build, words, provides=pythons, code=Code.PYTHON_ABI)
