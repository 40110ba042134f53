"""One solve of a whole requirement set against indexes, keeping what an older lock pinned."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.addresses import below
from gpuresolve.catalog.projects import find_project
from gpuresolve.catalog.store import Catalog
from gpuresolve.errors import ExternalError, InputError
from gpuresolve.lock.closure import Closure
from gpuresolve.lock.fetcher import Fetcher
from gpuresolve.lock.hashes import hashed, remarks_on_hashes
from gpuresolve.lock.index import OnlineIndex
from gpuresolve.lock.inputs import Inputs
from gpuresolve.lock.offers import Listing, Offer
from gpuresolve.lock.places import Via
from gpuresolve.lock.results import Kept, Solved, build_pins
from gpuresolve.lock.stock import Stock
from gpuresolve.lock.wording import with_origins, with_remarks
from gpuresolve.manifests.entries import entries_by_name
from gpuresolve.model.plan import Plan, Refusal
from gpuresolve.model.request import Request
from gpuresolve.model.target import Target
from gpuresolve.model.versions import as_requirement, minor_text
from gpuresolve.net.settings import package_indexes
from gpuresolve.redaction import without_credentials
from gpuresolve.solve import solve
from gpuresolve.solve.environment import applies, ordinary_pythons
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
            for entry in (
                *manifest.requirements,
                *manifest.constraints,
                *manifest.overrides,
                *manifest.sources,
            )
            if applies(entry.requirement, runtime)
        ]
        main, *further = package_indexes(inputs.indexes.addresses)
        places = inputs.indexes.places(main, further, self._entries)
        self._client.credentials.add_secrets(inputs.variables.values)
        self._index = OnlineIndex(
            Stock(fetcher, places, runtime.platform, catalog, inputs.only_binary),
            entries_by_name(manifest.overrides),
            locking=locking,
            prereleases=manifest.has_option("--pre"),
        )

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
        overruled = list(closure.overruled())
        remarks, packages = [*overruled, *closure.remarks()], []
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
        plan = with_remarks(plan, self._inputs, remarks)
        return Solved(plan, tuple(packages), urls, no_deps=bool(overruled))

    def find_namesakes(self, solved: Solved) -> Solved:
        """Return it with the packages that an output without hashes must pin for pip."""
        stock, contested = self._index.stock, {}
        runtime = solved.plan.target.runtime._replace(python=solved.plan.python)
        releases = [each for each in solved.plan.releases if stock.places.is_unlike_pip(each.name)]
        offers = {release.name: stock.offer_of(release, runtime) for release in releases}
        for name, offer in offers.items():
            stock.fetcher.soon(stock.namesakes, name, offer)
        for name, offer in offers.items():
            if listings := stock.namesakes(name, offer):
                contested[name] = url = _url_if_ambiguous(offer, listings)
                if url:
                    self._inputs.variables.check_link(name, url, offer.place.url)
        return solved._replace(contested=contested)

    def find_oldest_python(self, plan: Plan) -> str:
        """Return the oldest Python for which each ordinary requirement has a release."""
        asked = [each for each in plan.request.requirements if not find_project(each.name)]
        for python in takewhile(minor_text(plan.python).__ne__, ordinary_pythons()):
            runtime = plan.target.runtime._replace(python=python)
            if all(
                self._index.stock.has_release(each, python)
                for each in asked
                if applies(each, runtime)
            ):
                return python
        return minor_text(plan.python)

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


def _url_if_ambiguous(offer: Offer, others: Sequence[Listing]) -> str | None:
    """Return the file's URL if another place has other files that `==` would match."""
    file = offer.files[0]
    for listing in others:
        for version, links in listing.items():
            is_copy = file.sha256 and any(link.sha256 == file.sha256 for link in links)
            if offer.version in (version, Version(version.public)) and not is_copy:
                return without_credentials(file.url) + f"#sha256={file.sha256}" * bool(file.sha256)
    return None


def _ever_looser(builds: Sequence[Requirement]) -> Iterator[Sequence[Requirement]]:
    """The same builds, then the same releases."""
    if builds:
        yield builds
        yield [with_specifier(each, str(release_specifier(each.specifier))) for each in builds]
