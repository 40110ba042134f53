"""Search one factory's graph for a solution, and then for newer releases of what is requested."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, takewhile
from typing import Generic

from packaging.requirements import Requirement

from gpuresolve.catalog.python import applies_to
from gpuresolve.model.candidate import Candidate, ReleaseGroup
from gpuresolve.model.graph import BaseRequirement, Identifier, Kind, Pin, Value
from gpuresolve.progress import report
from gpuresolve.solve.engine.acyclic import search_acyclic
from gpuresolve.solve.engine.base import Budget
from gpuresolve.solve.engine.nogoods import Nogoods
from gpuresolve.solve.order import LOSSES_BEFORE_PROMOTION, DecisionOrder, GraphConflict
from gpuresolve.solve.provider import Provider
from gpuresolve.solve.requirements import (
    HARDWARE,
    PYTHON,
    HardwareRequirement,
    MinimumRequirement,
    get_version,
    require_itself,
)
from gpuresolve.solve.resolution import F, Resolution


class Search(Generic[F]):
    """`alone` is what the catalog makes of the request with no index."""

    def __init__(
        self, factory: F, budget: Budget, nogoods: Nogoods, alone: Resolution[F] | None
    ) -> None:
        self._factory, self._budget, self._nogoods = factory, budget, nogoods
        finder, environment, requested = (
            factory.finder,
            factory.environment,
            factory.list_requested(),
        )
        constraints = [c for c in factory.request.constraints if applies_to(c, environment)]
        is_refuted = alone is not None and alone.values is None
        if not is_refuted:
            factory.fetch_ahead(requested)
            for build in alone.builds if alone else ():
                finder.prefetch_build(build, environment)
        self._roots = [BaseRequirement(HARDWARE), BaseRequirement(PYTHON)]
        self._roots += self._make_located(requested, factory.make_roots)
        self._constraints = self._make_located(
            constraints, lambda c: factory.make_requirements(c, None)
        )
        keys = dict.fromkeys(root.identifier for root in self._roots)
        self._requested = [
            key for key in keys if key.kind in (Kind.RELEASE, Kind.PACKAGE) and not key.extra
        ]
        # What the catalog refutes fails again at once, before any other package is read.
        self._order = DecisionOrder(self._roots, factory.get_order, frameworks_first=is_refuted)

    def run(self, *, improve: bool) -> Resolution[F]:
        """Return the first solution; with `improve`, one in which nothing asked for could be newer.

        The first need not be that: the order of decisions changes during a search, and resolvelib's
        backjumping can skip a solution.
        """
        best = self._search()
        if not improve or (self._factory.is_acyclic and not best.conflicts):
            return best
        for key in self._requested:
            while best.values and self._has_newer(key, best.values[key]):
                better = self._search(list(self._list_minimums(best.values, key)))
                if better.values is None or _count_source_builds(better) > _count_source_builds(
                    best
                ):
                    best.is_cut_short |= better.is_cut_short
                    break
                best = replace(better, conflicts=best.conflicts, is_cut_short=best.is_cut_short)
        return best

    def _has_newer(self, key: Identifier, chosen: Value) -> bool:
        """Return whether the request alone would put a newer release ahead of the chosen one."""
        own = [r for r in (*self._roots, *self._constraints) if r.identifier == key]
        pins = self._make_provider().find_candidates(key, own)
        ahead = takewhile(lambda pin: pin.value != chosen, pins)
        newer = (pin for pin in ahead if get_version(pin.value) > get_version(chosen))
        return not all(map(self._cannot_run, newer))

    def _cannot_run(self, pin: Pin) -> bool:
        """Return whether it is a framework's release that the hardware alone rules out."""
        needs = self._factory.list_dependencies(pin) if pin.identifier.kind is Kind.RELEASE else ()
        return any(isinstance(need, HardwareRequirement) and need.errors for need in needs)

    def _list_minimums(
        self, values: dict[Identifier, Value], raised: Identifier
    ) -> Iterator[BaseRequirement]:
        """Yield the constraints under which a solution has one newer release, at no other's cost.

        Among frameworks alone, only those asked for earlier count. A package that nobody asked for
        may give up a few releases, but no more: a far older one agrees only by stating no bounds.
        """
        held = self._requested
        if self._factory.is_acyclic:
            held = held[: held.index(raised) + 1]
        for key, value in values.items():
            if key in held or (key.kind is Kind.BUILD and not self._factory.is_acyclic):
                yield MinimumRequirement(key, version=get_version(value), is_strict=key == raised)
            elif key.kind is Kind.PACKAGE and not key.extra:
                versions = self._factory.finder.get_versions(key.name)
                older = versions.iter_newest_first((versions.get_bit(get_version(value)) or 1) - 1)
                near = islice((v for v in older if not v.is_prerelease), LOSSES_BEFORE_PROMOTION)
                yield MinimumRequirement(key, version=min(near, default=get_version(value)))

    def _make_provider(self, minimums: Sequence[BaseRequirement] = ()) -> Provider:
        return Provider(self._factory, [*self._constraints, *minimums], self._order)

    def _search(self, minimums: Sequence[BaseRequirement] = ()) -> Resolution[F]:
        provider, roots = self._make_provider(minimums), self._roots
        with report(provider.describe_progress):
            result = search_acyclic(provider, roots) if self._factory.is_acyclic else None
            if result is None:
                from gpuresolve.solve.engine.backjumping import BackjumpingResolver

                result = BackjumpingResolver(provider, self._budget, self._nogoods).resolve(roots)
        conflicts = [_complete(conflict, provider) for conflict in result.conflicts]
        if result.pins is None:
            failure = Resolution(self._factory, None, conflicts, list(result.premises))
            rejected = [pin.value for pin in result.unfinished or ()]
            return replace(failure, is_cut_short=bool(rejected), rejected=rejected)
        values = {identifier: pin.value for identifier, pin in result.pins.items()}
        edges = chain(
            roots, self._constraints, *map(provider.get_dependencies, result.pins.values())
        )
        return Resolution(self._factory, values, conflicts, list(edges))

    def _make_located(
        self,
        requirements: Iterable[Requirement],
        make: Callable[[Requirement], Iterable[BaseRequirement]],
    ) -> list[BaseRequirement]:
        """Return the graph's requirements for the user's own, each with the line that states it."""
        located = []
        for requirement in requirements:
            for made in make(requirement):
                made.origin = self._factory.request.origins.get(requirement)
                located.append(made)
        return located


def _complete(conflict: GraphConflict, provider: Provider) -> GraphConflict:
    """Return a conflict with all that takes part in it among its requirements."""
    _, requirements, pinned = conflict
    identifier = requirements[0].identifier
    if pinned and isinstance(pinned.value, Candidate | ReleaseGroup):
        requirements = (require_itself(identifier, pinned.value, [pinned.value]), *requirements)
    constraints = (c for c in provider.get_constraints(identifier) if c not in requirements)
    return conflict._replace(requirements=(*requirements, *constraints))


def _count_source_builds(resolution: Resolution[F]) -> int:
    return sum(not package.is_wheel for package in resolution.list_candidates(Kind.PACKAGE))
