"""One solve of a whole requirement set against indexes, keeping what an older lock pinned."""

from collections.abc import Iterator, Mapping, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.addresses import below, without_credentials
from gpuresolve.catalog.projects import find_project
from gpuresolve.catalog.store import Catalog
from gpuresolve.errors import ExternalError, InputError
from gpuresolve.lock.closure import Closure
from gpuresolve.lock.fetcher import Fetcher
from gpuresolve.lock.hashes import hashed, remarks_on_hashes
from gpuresolve.lock.index import OnlineIndex
from gpuresolve.lock.inputs import Inputs, entries_by_name
from gpuresolve.lock.places import Place, Places, Via
from gpuresolve.lock.results import Kept, Solved, build_pins
from gpuresolve.lock.stock import Stock
from gpuresolve.lock.wording import with_origins, with_remarks
from gpuresolve.model.plan import Plan, Refusal
from gpuresolve.model.request import Request
from gpuresolve.model.target import Target
from gpuresolve.model.versions import as_requirement
from gpuresolve.net.settings import package_indexes
from gpuresolve.solve import solve
from gpuresolve.solve.environment import applies
from gpuresolve.solve.specs import is_exact, release_specifier, with_specifier
from gpuresolve.text import listed

_MOST_COMPLETIONS = 5


class SetSolver:
    def __init__(
        self, inputs: Inputs, target: Target, catalog: Catalog, fetcher: Fetcher, *, locking: bool
    ) -> None:
        self._inputs, self._target, self._catalog = inputs, target, catalog
        self._locking = locking
        self._client = fetcher.client
        manifest, runtime = inputs.manifest, target.runtime
        self._entries = [
            entry
            for entry in (*manifest.requirements, *manifest.constraints)
            if applies(entry.requirement, runtime)
        ]
        stock = Stock(fetcher, self._places(), runtime.platform, catalog, inputs.only_binary)
        self._index = OnlineIndex(stock, locking=locking, prereleases=manifest.has_option("--pre"))

    def solve(self, kept: Kept) -> Solved | Refusal:
        request = self._inputs.request
        self._index.preferred = kept.versions
        self._index.pinned = {
            canonicalize_name(r.name) for r in request.requirements if is_exact(r)
        }
        self._check_names()
        widened = request
        for _ in range(_MOST_COMPLETIONS):
            outcome = self._outcome(widened, kept)
            if isinstance(outcome, Refusal):
                return with_origins(outcome, self._inputs)
            closure = Closure(outcome, self._index)
            unmet = [with_specifier(each, str(each.specifier)) for each in closure.unmet()]
            # What conda is told to hold back, pip must not replace.
            limits = [as_requirement(c.requirement) for c in outcome.constraints if c.conda]
            if not unmet and (not outcome.releases or {*limits} <= {*widened.constraints}):
                return self._solved(outcome._replace(request=request), closure)
            widened = widened._replace(
                requirements=(*widened.requirements, *unmet),
                constraints=(*widened.constraints, *limits),
                from_files=widened.from_files.union(unmet),
            )
        raise ExternalError(f"no choice of versions was found that meets {listed(unmet)}")

    def solve_again(self, plan: Plan, versions: Mapping[str, Version]) -> Solved | Refusal:
        """With the plan's own Python and builds, and these versions wherever they fit."""
        asked = plan.target
        self._target = asked._replace(runtime=asked.runtime._replace(python=plan.python))
        outcome = self.solve(Kept(list(build_pins(plan)), versions))
        if isinstance(outcome, Refusal):
            return outcome
        return outcome._replace(plan=outcome.plan._replace(target=asked))

    def _outcome(self, request: Request, kept: Kept) -> Plan | Refusal:
        for pins in _ever_looser(kept.builds):
            held = request._replace(constraints=(*request.constraints, *pins))
            outcome = solve(held, self._target, self._catalog, self._index, with_remedies=False)
            if isinstance(outcome, Plan):
                return outcome
        return solve(request, self._target, self._catalog, self._index)

    def _solved(self, plan: Plan, closure: Closure) -> Solved:
        remarks, packages = list(closure.remarks()), []
        entries = entries_by_name(self._entries)
        for package in closure.packages() if self._locking else ():
            own = entries.get(package.name, ())
            packages.append(hashed(package, own, self._client, self._catalog))
            remarks += remarks_on_hashes(packages[-1], own)
        offers = {release.name: closure.offer_of(release) for release in plan.releases}
        offers |= {package.name: package.offer for package in packages}
        variant_index = below(self._client.addresses.variant_index)
        urls = {
            name: without_credentials(offer.files[0].url)
            for name, offer in offers.items()
            if offer.place.via is Via.URL
            or (offer.place.url.startswith(variant_index) and not offer.version.local)
        }
        return Solved(with_remarks(plan, self._inputs, remarks), tuple(packages), urls)

    def _places(self) -> Places:
        main, *further = package_indexes(self._inputs.addresses)
        indexes = [Place(Via.MAIN_INDEX, main), *(Place(Via.INDEX, url) for url in further)]
        searched = [] if self._inputs.manifest.has_option("--no-index") else indexes
        tied = self._inputs.tied(self._entries)
        return Places(indexes[0], (*searched, *self._inputs.pages), tied)

    def _check_names(self) -> None:
        """A misspelt name is bad input, where a release that does not fit is a refusal."""
        runtime = self._target.runtime
        asked = [
            requirement
            for requirement in self._inputs.request.requirements
            if not find_project(requirement.name) and applies(requirement, runtime)
        ]
        for requirement in asked:
            self._index.expect(requirement, runtime)
        origins = {entry.requirement: f"{entry.origin}: " for entry in self._entries}
        for requirement in asked:
            name = canonicalize_name(requirement.name)
            if not self._index.stock.listings(name):
                places = (
                    without_credentials(each.url) for each in self._index.stock.places.of(name)
                )
                raise InputError(
                    f"{origins.get(requirement, '')}no index has a package named {name}",
                    hint=f"check the spelling; it was looked for in {listed(places) or 'no place'}",
                )


def _ever_looser(builds: Sequence[Requirement]) -> Iterator[Sequence[Requirement]]:
    """The same builds, then the same releases."""
    if builds:
        yield builds
        yield [with_specifier(each, str(release_specifier(each.specifier))) for each in builds]
