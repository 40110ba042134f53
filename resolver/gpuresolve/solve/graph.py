"""The decisions of one solve: the options for each node, and what follows from each choice."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cache, partial, reduce
from itertools import tee
from operator import and_

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpuresolve.catalog.bundled import find_known_issues, find_project, matches_build, projects
from gpuresolve.catalog.projects import Project, Role
from gpuresolve.catalog.python import evaluate_marker, get_default_python, sort_by_preference
from gpuresolve.catalog.specs import matches_release
from gpuresolve.model.candidate import Candidate, ReleaseGroup
from gpuresolve.model.versions import parse_pep508
from gpuresolve.solve import supplies
from gpuresolve.solve.agreement import (
    MACHINE,
    conda_ranges,
    leader_need,
    machine_needs,
    shared_needs,
    supply_needs,
    system_needs,
    toolkit_need,
)
from gpuresolve.solve.assumed_pins import assumed_pins
from gpuresolve.solve.nodes import Choice, Kind, Need, Node, either
from gpuresolve.solve.packages import IndexedPackages, PackageIndex, open_need
from gpuresolve.solve.shelf import Shelf

_OPEN = "open"


class Graph:
    """`oldest_first` names a project whose releases are tried upwards, to find the nearest."""

    def __init__(
        self, shelf: Shelf, index: PackageIndex | None = None, oldest_first: str | None = None
    ) -> None:
        self._shelf = shelf
        self._runtime = shelf.target.runtime
        self._oldest_first = oldest_first
        self._packages = IndexedPackages(index, shelf, self.needs_of) if index else None
        self._admitted: dict[Requirement, Iterator[ReleaseGroup]] = {}
        self._requirements = cache(self._requirements_by_python)

    def roots(self, requirements: Iterable[Requirement]) -> Iterator[Need]:
        yield from (Need(Node(kind), kind.name) for kind in (*MACHINE, Kind.PYTHON))
        for requirement in requirements:
            project = find_project(requirement.name)
            if project and project.role is not Role.LIBRARY:
                yield Need(
                    Node(Kind.RELEASE, project.name),
                    requirement,
                    admits=partial(_admits_a_build, requirement),
                    requirement=requirement,
                )
            elif self._packages and not project:
                yield from self._packages.absences(requirement, None)
            yield from self.needs_of(requirement, None)

    def needs_of(self, requirement: Requirement, origin: object) -> Iterator[Need]:
        """The needs that a requirement stands for."""
        project = find_project(requirement.name)
        if project and origin and self._is_incidental(requirement, project, origin):
            project = None
        if project and project.role is not Role.LIBRARY:
            if project.built_against:
                yield Need(
                    _build_node(projects()[project.built_against]), project.built_against, origin
                )
            yield Need(
                _build_node(project),
                requirement,
                origin,
                lambda build: matches_build(requirement, build),
                requirement=requirement,
            )
        elif project:
            yield supplies.library_need(requirement, origin)
        elif self._packages:
            yield from self._packages.need(requirement, origin)
        else:
            yield open_need(requirement, origin)

    def options(self, node: Node, needs: Sequence[Need]) -> Iterable[object]:
        offers = [offer for need in needs for offer in need.offers]
        match node.kind:
            case Kind.GPUS | Kind.DRIVER | Kind.GLIBC:
                return [node.kind.name]
            case Kind.RELEASE:
                return self._releases(node.name, needs)
            case Kind.BUILD | Kind.COMPANION:
                return offers or self._builds(node.name, needs)
            case Kind.PACKAGE if self._packages:
                return self._packages.options(node, needs)
            case Kind.LIBRARY | Kind.TOOLKIT | Kind.CUDNN_SUPPLY:
                return supplies.options(self._shelf, node, needs)
            case Kind.PYTHON:
                fallback = [
                    self._runtime.active_python or get_default_python(),
                    get_default_python(),
                ]
                return self._pythons(map(str, offers or fallback))
            case Kind.CUDNN | Kind.OPEN:
                ranges = [need.versions for need in needs if need.versions is not None]
                return [] if len(ranges) > 1 and reduce(and_, ranges).is_empty else [_OPEN]
        return dict.fromkeys(offers)

    def needs(self, choice: Choice) -> Iterator[Need]:
        match choice.node.kind:
            case Kind.RELEASE:
                yield from self._release_needs(choice.value)
            case Kind.BUILD | Kind.COMPANION:
                yield leader_need(choice.value)
                yield from self._build_needs(choice.value)
            case Kind.LIBRARY:
                yield from self._library_needs(choice.value)
            case Kind.TOOLKIT:
                yield toolkit_need(f"=={choice.value}", f"the toolkit {choice.value}")
            case Kind.CUDNN_SUPPLY:
                yield from supply_needs(choice.value)
            case Kind.MARKERS:
                build, python = choice.value
                yield Need(Node(Kind.PYTHON), f"Python {python}", build, python.__eq__)
                for requirement in self._requirements(build)[1][python]:
                    yield from self.needs_of(requirement, build)
            case Kind.PACKAGE if self._packages:
                yield from self._packages.needs(choice)

    def _is_incidental(self, requirement: Requirement, project: Project, origin: object) -> bool:
        """Whether a framework is required only as an ordinary package, with no GPU in mind."""
        if project.role is not Role.FRAMEWORK:
            return False
        if project.plain_is_cpu and canonicalize_name(requirement.name) == project.name:
            return True
        return (
            isinstance(origin, Candidate)
            and projects()[origin.project].built_against != project.name
            and all(
                find_project(each.name) is not project for each in self._shelf.request.requirements
            )
        )

    def _releases(self, project: str, needs: Sequence[Need]) -> Iterable[ReleaseGroup]:
        requirement = next(need.requirement for need in needs if need.requirement)
        if requirement not in self._admitted:
            admitted = self._shelf.admitted(project, requirement)
            self._admitted[requirement] = tee(map(ReleaseGroup, map(tuple, admitted)), 1)[0]
        # A copy of a tee replays what has been read, and reads no further than it is asked to.
        releases = copy(self._admitted[requirement])
        return reversed(list(releases)) if project == self._oldest_first else releases

    def _builds(self, project: str, needs: Sequence[Need]) -> Iterator[Candidate]:
        wanted = [need.requirement for need in needs if need.requirement]
        prereleases = any(requirement.specifier.prereleases for requirement in wanted)
        for version in self._shelf.releases(project):
            if (prereleases or not version.is_prerelease) and all(
                matches_release(requirement, version) for requirement in wanted
            ):
                yield from self._shelf.builds(project, version)

    def _release_needs(self, release: ReleaseGroup) -> Iterator[Need]:
        """One of its builds, and what those that run share, so a hopeless one fails early."""
        best = release.builds[0]
        yield from machine_needs(self._shelf.verdict(best), release)
        running = [build for build in release.builds if not self._shelf.verdict(build).errors]
        node = _build_node(projects()[best.project])
        yield Need(node, release, release, running.__contains__, offers=running)
        by_node: dict[Node, dict[Candidate, list[Need]]] = {}
        for build in running:
            for need in (*shared_needs(build), *self._early_requirements(build)):
                by_node.setdefault(need.node, {}).setdefault(build, []).append(need)
        for by_build in by_node.values():
            if len(by_build) == len(running):
                yield either(list(by_build.values()), release)

    def _early_requirements(self, build: Candidate) -> Iterator[Need]:
        """From the catalog alone: an index is asked only about builds that are tried."""
        if leader := projects()[build.project].built_against:
            for requirement in map(parse_pep508, build.requires):
                if requirement.name == leader and not requirement.marker:
                    yield from self.needs_of(requirement, build)
        elif len(self._shelf.request.requirements) > 1 and not self._packages:
            for requirement in self._requirements(build)[0]:
                if requirement.specifier and not find_project(requirement.name):
                    yield open_need(requirement, build)

    def _library_needs(self, library: Candidate | supplies.Pinned) -> Iterator[Need]:
        if isinstance(library, Candidate):
            yield from self._build_needs(library)
        elif self._packages:
            yield from self._packages.need(library.requirement, library)

    def _build_needs(self, build: Candidate) -> Iterator[Need]:
        yield from machine_needs(self._shelf.verdict(build), build)
        if self._shelf.verdict(build).errors:
            return
        if self._packages and (obstacles := self._packages.obstacles(build)):
            yield from obstacles
            return
        yield from shared_needs(build)
        yield from system_needs(build, self._shelf.request.installer, self._shelf.catalog)
        yield from (open_need(requirement, build) for requirement in conda_ranges(build))
        always, by_python = self._requirements(build)
        for requirement in always:
            if build.channel and not find_project(requirement.name):
                yield open_need(requirement, build)  # conda's to meet, not an index's.
            else:
                yield from self.needs_of(requirement, build)
        if any(by_python.values()):
            pairs = [(build, python) for python in by_python]
            yield Need(
                Node(Kind.MARKERS, build.project), build, build, pairs.__contains__, None, pairs
            )

    def _requirements_by_python(
        self, build: Candidate
    ) -> tuple[list[Requirement], dict[str, list[Requirement]]]:
        """A build's requirements and traps: those for all its Pythons, and the rest by Python."""
        traps = [
            parse_pep508(trap.constraint) for trap in find_known_issues(build) if trap.constraint
        ]
        if self._packages and not build.channel:
            stated = self._packages.requirements(build, ("", *build.extras))
            # The catalog adds the libraries that come through a plugin, for this build's toolkit.
            added = [*supplies.ranged_libraries(build), *traps]
            if self._packages.is_unread(build):
                added += assumed_pins(self._shelf, build)
            return [*stated, *filter(self._packages.is_listed, added)], {}
        pythons = self._pythons(build.pythons or [get_default_python()])
        always: list[Requirement] = []
        by_python: dict[str, list[Requirement]] = {python: [] for python in pythons}
        assumed = assumed_pins(self._shelf, build)
        for requirement in (*map(parse_pep508, build.requires), *assumed, *traps):
            where = [
                each
                for each in pythons
                if evaluate_marker(requirement.marker, build.platform, each)
            ]
            if len(where) == len(pythons):
                always.append(requirement)
            else:
                for python in where:
                    by_python[python].append(requirement)
        return always, by_python

    def _pythons(self, available: Iterable[str]) -> list[str]:
        return sort_by_preference(available, self._runtime, self._shelf.request.installer)


def _build_node(project: Project) -> Node:
    return Node(Kind.COMPANION if project.built_against else Kind.BUILD, project.name)


def _admits_a_build(requirement: Requirement, release: ReleaseGroup) -> bool:
    return any(matches_build(requirement, build) for build in release.builds)
