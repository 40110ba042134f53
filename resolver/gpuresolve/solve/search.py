"""Finding the best solution. resolvelib finds one; its backjumping can skip a better one."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from packaging.requirements import Requirement

from gpuresolve.catalog.bundled import find_project
from gpuresolve.catalog.python import applies_to, get_python_range, list_pythons, sort_by_preference
from gpuresolve.catalog.specs import replace_specifier
from gpuresolve.catalog.store import Catalog
from gpuresolve.errors import InputError
from gpuresolve.model.candidate import Candidate, ReleaseGroup
from gpuresolve.model.request import Request
from gpuresolve.model.target import Target
from gpuresolve.model.versions import allows_python
from gpuresolve.solve.graph import Graph
from gpuresolve.solve.nodes import Kind, Need, Node
from gpuresolve.solve.packages import PackageIndex
from gpuresolve.solve.provider import Conflict, run_resolver
from gpuresolve.solve.shelf import Shelf

_MOST_INDEXED_PYTHONS = 3


class Search(NamedTuple):
    """The value of every node, or None; and the conflicts met on the way."""

    shelf: Shelf
    requirements: Sequence[Requirement]
    values: dict[Node, Any] | None
    conflicts: list[Conflict]

    def chosen(self, *kinds: Kind) -> list[Any]:
        return [value for node, value in (self.values or {}).items() if node.kind in kinds]

    @property
    def builds(self) -> list[Candidate]:
        """The frameworks and companions: those asked for, in order, then those that they need."""
        asked = [release.builds[0].project for release in self.chosen(Kind.RELEASE)]
        return sorted(
            self.chosen(Kind.BUILD, Kind.COMPANION),
            key=lambda build: asked.index(build.project) if build.project in asked else len(asked),
        )

    @property
    def python(self) -> str:
        return str(self.chosen(Kind.PYTHON)[0])


class Solver(NamedTuple):
    """A catalog, and an index where ordinary packages are to get versions too."""

    catalog: Catalog
    packages: PackageIndex | None = None

    def search(self, request: Request, target: Target, oldest_first: str | None = None) -> Search:
        first = None
        for attempt in self._attempts(request, target):
            search = self._search(request, attempt, oldest_first)
            if search.values is not None:
                return search
            first = first or search
        assert first is not None
        for attempt in () if target.runtime.python else self._hinted(first, target):
            if (search := self._search(request, attempt, oldest_first)).values is not None:
                return search
        return first

    def _hinted(self, refused: Search, target: Target) -> Iterator[Target]:
        """A framework that only a package needs may run, with a Python that was not tried."""
        request = refused.shelf.request
        needs = (each.needs[0] for each in refused.conflicts)
        stranded = (need.requirement for need in needs if need.node.kind is Kind.OBSTACLE)
        for requirement in dict.fromkeys(filter(None, stranded)):
            wanted = (replace_specifier(requirement, str(requirement.specifier)),)
            alone = self._builds_alone(request._replace(requirements=wanted), target)
            if alone.values and allows_python(get_python_range(request), alone.python):
                yield target._replace(runtime=target.runtime._replace(python=alone.python))
                return

    def _attempts(self, request: Request, target: Target) -> Iterator[Target]:
        """Markers and an index answer for one Python, so then each is tried in turn."""
        marked = any(each.marker for each in request.requirements)
        if target.runtime.python or not (self.packages or marked or get_python_range(request)):
            yield target
            return
        ideal = self._builds_alone(request, target)
        pythons = sort_by_preference(list_pythons(), target.runtime, request.installer)
        pythons = list(dict.fromkeys([ideal.python, *pythons] if ideal.values else pythons))
        pythons = [each for each in pythons if allows_python(get_python_range(request), each)]
        if not pythons:
            raise InputError(
                f"no known Python meets {get_python_range(request)}", "name one: --python"
            )
        attempts = [target._replace(runtime=target.runtime._replace(python=p)) for p in pythons]
        best_first = self._by_cost(request, attempts, ideal) if ideal.values else attempts[:1]
        yield from islice(best_first, _MOST_INDEXED_PYTHONS if self.packages else None)

    def _by_cost(self, request: Request, attempts: list[Target], ideal: Search) -> Iterator[Target]:
        """First the Pythons that cost none of the things asked for their best release."""
        costly: list[tuple[bool, int, int]] = []
        best = {(build.project, build.version) for build in ideal.builds}
        for place, attempt in enumerate(attempts):
            alone = self._builds_alone(request, attempt)
            cost = len(best - {(build.project, build.version) for build in alone.builds}) + sum(
                not self.packages.has_best_of(each, attempt.runtime)
                for each in _for_target(request.requirements, attempt)
                if self.packages and not find_project(each.name)
            )
            if cost:
                costly.append((alone.values is None, cost, place))
            else:
                yield attempt
        yield from (attempts[place] for *_, place in sorted(costly))

    def _builds_alone(self, request: Request, target: Target) -> Search:
        unmarked = tuple(each for each in request.requirements if not each.marker)
        return Solver(self.catalog)._search(request._replace(requirements=unmarked), target, None)

    def _search(self, request: Request, target: Target, oldest_first: str | None) -> Search:
        shelf = Shelf(self.catalog, request, target)
        graph = Graph(shelf, self.packages, oldest_first)
        requirements = _with_leaders(_for_target(request.requirements, target))
        roots = list(graph.roots(requirements))
        limits = [
            need
            for constraint in _for_target(request.constraints, target)
            for need in graph.needs_of(constraint, None)
        ]
        conflicts: list[Conflict] = []
        if self.packages:
            from gpuresolve.solve.package_search import resolve_with_packages

            values = resolve_with_packages(graph, roots, limits, conflicts)
            return Search(shelf, requirements, values, conflicts)
        values = run_resolver(graph, roots, limits, conflicts)
        if values is None or oldest_first or not conflicts:
            return Search(shelf, requirements, values, conflicts)
        for node in [root.node for root in roots if root.node.kind is Kind.RELEASE]:
            while better := run_resolver(graph, [*roots, _newer(node, values[node])], limits, []):
                values = better
            roots.append(Need(node, values[node], admits=values[node].__eq__))
        return Search(shelf, requirements, values, conflicts)


def _newer(node: Node, release: ReleaseGroup) -> Need:
    version = release.builds[0].version
    return Need(node, release, admits=lambda other: other.builds[0].version > version)


def _for_target(requirements: Sequence[Requirement], target: Target) -> list[Requirement]:
    return [each for each in requirements if applies_to(each, target.runtime)]


def _with_leaders(requirements: list[Requirement]) -> list[Requirement]:
    """A companion asked for alone brings its framework."""
    named = [project for each in requirements if (project := find_project(each.name))]
    missing = {project.built_against for project in named} - {project.name for project in named}
    return [*requirements, *map(Requirement, sorted(filter(None, missing)))]
