"""One solve of a whole requirement set against indexes, keeping what an older lock pinned."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.catalog.bundled import find_project
from gpuresolve.catalog.python import applies_to, list_pythons
from gpuresolve.catalog.specs import is_exact, replace_specifier, strip_local_versions
from gpuresolve.catalog.store import Catalog
from gpuresolve.errors import ExternalError, InputError
from gpuresolve.finder.client import IndexClient
from gpuresolve.finder.closure import Closure
from gpuresolve.finder.hashes import hashed, remarks_on_hashes
from gpuresolve.finder.index import OnlineIndex
from gpuresolve.finder.listing import Listing, Offer
from gpuresolve.finder.results import Preferences, Solved, build_pins
from gpuresolve.finder.source import IndexSource
from gpuresolve.index_config import join_url
from gpuresolve.inputs.request import Inputs
from gpuresolve.inputs.warnings import with_origins, with_remarks
from gpuresolve.manifests.parsed import group_by_name
from gpuresolve.model.files import LocationKind
from gpuresolve.model.plan import Plan, Refusal
from gpuresolve.model.request import Request
from gpuresolve.model.target import Target
from gpuresolve.model.versions import parse_pep508, strip_abi_flags
from gpuresolve.net.settings import get_index_urls
from gpuresolve.redaction import redact_url
from gpuresolve.solve import solve
from gpuresolve.text import join_words

_MOST_COMPLETIONS = 5


class SetSolver:
    def __init__(
        self,
        inputs: Inputs,
        target: Target,
        catalog: Catalog,
        fetcher: IndexClient,
        *,
        locking: bool,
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
            if applies_to(entry.requirement, runtime)
        ]
        main, *further = get_index_urls(inputs.indexes.addresses)
        places = inputs.indexes.build_search_scope(main, further, self._entries)
        self._client.credentials.add_secrets(inputs.variables.values)
        self._index = OnlineIndex(
            IndexSource(fetcher, places, runtime.platform, catalog, inputs.only_binary),
            group_by_name(manifest.overrides),
            locking=locking,
            prereleases=manifest.has_option("--pre"),
        )

    def solve(self, kept: Preferences) -> Solved | Refusal:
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
            unmet = [replace_specifier(each, str(each.specifier)) for each in closure.unmet()]
            # What conda is told to hold back, pip must not replace.
            limits = [parse_pep508(c.requirement) for c in outcome.constraints if c.conda]
            if not unmet and (not outcome.releases or {*limits} <= {*widened.constraints}):
                return self._solved(outcome._replace(request=request), closure)
            widened = widened._replace(
                requirements=(*widened.requirements, *unmet),
                constraints=(*widened.constraints, *limits),
                from_files=widened.from_files.union(unmet),
            )
        raise ExternalError(f"no choice of versions was found that meets {join_words(unmet)}")

    def solve_again(self, plan: Plan, versions: Mapping[str, Version]) -> Solved | Refusal:
        """With the plan's own Python and builds, and these versions wherever they fit."""
        asked = plan.target
        self._target = asked._replace(runtime=asked.runtime._replace(python=plan.python))
        outcome = self.solve(Preferences(list(build_pins(plan)), versions))
        if isinstance(outcome, Refusal):
            return outcome
        return outcome._replace(plan=outcome.plan._replace(target=asked))

    def _outcome(self, request: Request, kept: Preferences) -> Plan | Refusal:
        for pins in _ever_looser(kept.builds):
            held = request._replace(constraints=(*request.constraints, *pins))
            outcome = solve(held, self._target, self._catalog, self._index, with_remedies=False)
            if isinstance(outcome, Plan):
                return outcome
        return solve(request, self._target, self._catalog, self._index)

    def _solved(self, plan: Plan, closure: Closure) -> Solved:
        overruled = list(closure.overruled())
        remarks, packages = [*overruled, *closure.remarks()], []
        entries = group_by_name(self._entries)
        for package in closure.packages() if self._locking else ():
            own = entries.get(package.name, ())
            packages.append(hashed(package, own, self._client, self._catalog))
            remarks += remarks_on_hashes(packages[-1], own)
        offers = {release.name: closure.offer_of(release) for release in plan.releases}
        offers |= {package.name: package.offer for package in packages}
        variant_index = join_url(self._client.index_config.variant_index)
        urls = {
            name: redact_url(offer.files[0].url)
            for name, offer in offers.items()
            if offer.place.kind is LocationKind.URL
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
        for python in takewhile(strip_abi_flags(plan.python).__ne__, list_pythons()):
            runtime = plan.target.runtime._replace(python=python)
            if all(
                self._index.stock.has_release(each, python)
                for each in asked
                if applies_to(each, runtime)
            ):
                return python
        return strip_abi_flags(plan.python)

    def _check_names(self) -> None:
        """A misspelt name is bad input, where a release that does not fit is a refusal."""
        runtime = self._target.runtime
        asked = [
            requirement
            for requirement in self._inputs.request.requirements
            if not find_project(requirement.name) and applies_to(requirement, runtime)
        ]
        for requirement in asked:
            self._index.expect(requirement, runtime)
        origins = {entry.requirement: f"{entry.origin}: " for entry in self._entries}
        for requirement in asked:
            name = canonicalize_name(requirement.name)
            if not self._index.stock.listings(name):
                places = (
                    redact_url(each.url) for each in self._index.stock.places.get_locations(name)
                )
                raise InputError(
                    f"{origins.get(requirement, '')}no index has a package named {name}",
                    hint="check the spelling; it was looked for in "
                    + (join_words(places) or "no place"),
                )


def _url_if_ambiguous(offer: Offer, others: Sequence[Listing]) -> str | None:
    """Return the file's URL if another place has other files that `==` would match."""
    file = offer.files[0]
    for listing in others:
        for version, links in listing.items():
            is_copy = file.sha256 and any(link.sha256 == file.sha256 for link in links)
            if offer.version in (version, Version(version.public)) and not is_copy:
                return redact_url(file.url) + f"#sha256={file.sha256}" * bool(file.sha256)
    return None


def _ever_looser(builds: Sequence[Requirement]) -> Iterator[Sequence[Requirement]]:
    """The same builds, then the same releases."""
    if builds:
        yield builds
        yield [
            replace_specifier(each, str(strip_local_versions(each.specifier))) for each in builds
        ]
