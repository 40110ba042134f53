"""Which of the catalog's builds count for a request, how each fares, and their order."""

from collections.abc import Iterator, Sequence
from functools import cache, partial

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.catalog.python import applies_to
from gpuresolve.catalog.specs import get_local_tag, matches_release
from gpuresolve.catalog.store import Catalog
from gpuresolve.compat.packages import excuse_errors
from gpuresolve.compat.rules import check_candidate
from gpuresolve.model.candidate import CPU, NEUTRAL, Candidate, ReleaseGroup, Source
from gpuresolve.model.issue import CheckResult, Code
from gpuresolve.model.request import Installer, Request
from gpuresolve.model.target import Target, Vendor
from gpuresolve.vendors import find_backend, get_backend
from gpuresolve.vendors.base import RankKey

_ON_REQUEST = "-local"
"""Ends a variant that leaves its libraries to the system, though another would install them."""
_SOURCES = tuple(Source)


class BestForTarget:
    """The catalog as one request sees it, on a normalized target."""

    def __init__(self, catalog: Catalog, request: Request, target: Target) -> None:
        self.catalog, self.request, self.target = catalog, request, target
        self.platform = target.runtime.platform
        self.wants_cpu = wants_cpu(request, target)
        named = () if self.wants_cpu or target.gpus else catalog.list_named_vendors(request)
        self.backend = find_backend(target, named)
        if request.forward_compat:
            self.target = self.backend.add_forward_compat(target)
        self.planner = self.backend.make_planner(self)
        self._requested = {canonicalize_name(r.name) for r in request.requirements}
        self._from_files = {canonicalize_name(r.name) for r in request.from_files}
        self._results: dict[Candidate, CheckResult] = {}
        self._releases: dict[str, Sequence[Version]] = {}
        self.rank = cache(self._rank)
        self.list_running_builds = cache(lambda *key: list(self.iter_running_builds(*key)))
        self.list_builds = cache(self._list_builds)

    def check(self, candidate: Candidate) -> CheckResult:
        if candidate not in self._results:
            cpu = self.wants_cpu or (candidate.variant == CPU and self._is_named(candidate))
            result = check_candidate(
                candidate,
                self.target,
                self.catalog,
                strict_driver=self.request.strict_driver,
                cpu=cpu,
            )
            if candidate.source is Source.INDEX and candidate.gpu and not cpu:
                errors = (*result.errors, *self.planner.check_choice(candidate))
                is_named = candidate.name in self._requested | self.request.must_use_gpu
                # A list of requirements is not a wish to have each on another vendor's GPU.
                is_foreign = all(issue.code is Code.WRONG_VENDOR for issue in errors)
                is_named &= not (is_foreign and candidate.name in self._from_files)
                result = excuse_errors(
                    result._replace(errors=errors), candidate, self.catalog, is_named=is_named
                )
            self._results[candidate] = result
        return self._results[candidate]

    def is_cpu_meant(self, build: Candidate) -> bool:
        """Return whether the build's framework is to run on the CPU."""
        return self.wants_cpu or self._is_on_cpu(build)

    def runs_with_some_python(self, candidate: Candidate) -> bool:
        return all(issue.code is Code.PYTHON_ABI for issue in self.check(candidate).errors)

    def has_found(self, code: Code) -> bool:
        """Return whether any candidate checked so far has an error with this code."""
        return any(i.code is code for result in self._results.values() for i in result.errors)

    def list_releases(self, project: str) -> Sequence[Version]:
        """Return a project's releases on the platform, in the catalog's order."""
        if project not in self._releases:
            self._releases[project] = self.catalog.list_releases(project, self.platform)
        return self._releases[project]

    def find_builds(
        self, project: str, requirements: Sequence[Requirement] = (), *, prereleases: bool = True
    ) -> Iterator[Candidate]:
        """Yield the builds of the releases that the requirements allow, newest and best first."""
        prereleases = prereleases or any(r.specifier.prereleases for r in requirements)
        for version in self.list_releases(project):
            is_allowed = prereleases or not version.is_prerelease
            if is_allowed and all(matches_release(r, version) for r in requirements):
                yield from self.list_builds(project, version)

    def find_releases(
        self, project: str, requirement: Requirement, down_to: Version | None = None
    ) -> Iterator[ReleaseGroup]:
        """Yield each release that has builds which match the requirement, newest first."""
        for version in self.list_releases(project):
            if down_to and version < down_to:
                return
            is_allowed = requirement.specifier.prereleases or not version.is_prerelease
            if is_allowed and matches_release(requirement, version):
                matches = partial(self.catalog.projects.matches, requirement)
                if builds := tuple(filter(matches, self.list_builds(project, version))):
                    yield ReleaseGroup(builds)

    def suits_installer(self, build: Candidate) -> bool:
        if self.request.only_pypi:
            return build.source is Source.PYPI
        if self.request.channel:
            return build.channel == self.request.channel
        if self.request.installer is Installer.PIP:
            return build.channel is None
        named = self.request.kept_in_conda.get(self.catalog.projects.get_family(build.project))
        known = self.catalog.policy.channels
        return named is None or build.channel in ({*named} & {*known} or known)

    def explain_loss(self, loser: Candidate, winner: Candidate) -> str:
        """Return why a build that runs was not chosen."""
        if self.rank(loser) <= self.rank(winner):
            return "it does not combine with the other requirements"
        pairs = zip(self.rank(loser), self.rank(winner), strict=True)
        return next(own.reason for own, other in pairs if own != other)

    def _list_builds(self, project: str, version: Version) -> list[Candidate]:
        builds = self.catalog.list_builds(project, self.platform, version)
        wanted = (b for b in builds if self.suits_installer(b) and self._is_wanted_variant(b))
        return sorted(map(self.planner.specialize, wanted), key=self.rank)

    def iter_running_builds(self, project: str, is_allowed: bool) -> Iterator[Candidate]:
        """Return those that run with some Python, best first; `is_allowed`, by the user's pins."""
        projects, request = self.catalog.projects, self.request
        pins = [
            requirement
            for requirement in (*request.requirements, *request.constraints)
            if is_allowed and projects.normalize(requirement.name) == project
            if not requirement.marker or applies_to(requirement, self.target.runtime)
        ]
        return (
            build
            for build in self.find_builds(project, pins, prereleases=False)
            if all(projects.matches(requirement, build) for requirement in pins)
            and self.runs_with_some_python(build)
        )

    def _is_wanted_variant(self, build: Candidate) -> bool:
        if build.variant == NEUTRAL:
            return True
        if self.is_cpu_meant(build):
            return build.variant == CPU
        if build.variant == CPU and self._is_named(build):
            return True
        is_foreign = build.vendor and get_backend(build.vendor) is not self.backend
        if is_foreign and not self.catalog.projects.is_library(build.project):
            return self._is_named(build) or self._is_tagged(build)  # To say why it cannot run.
        if build.variant.endswith(_ON_REQUEST) and not self._is_named(build):
            return False
        return self.request.variant in (None, build.variant) and self.planner.allows(build)

    def _is_tagged(self, build: Candidate) -> bool:
        stated = (*self.request.requirements, *self.request.constraints)
        return bool(build.local) and build.local in map(get_local_tag, stated)

    def _is_on_cpu(self, build: Candidate) -> bool:
        on_cpu = self.request.on_cpu
        return bool(on_cpu) and self.catalog.projects.get_family(build.project) in on_cpu

    def _is_named(self, build: Candidate) -> bool:
        """Return whether an option, an extra or a package's name asks for just this variant."""
        projects = self.catalog.projects
        if self._is_on_cpu(build):
            return build.variant == CPU
        return build.variant == self.request.variant or any(
            build.variant in projects.get_named_variants(requirement)
            or (build.name != build.project and build.name == canonicalize_name(requirement.name))
            for requirement in self.request.requirements
            if not build.channel and projects.normalize(requirement.name) == build.project
        )

    def _rank(self, build: Candidate) -> list[RankKey]:
        """Return the keys that order the builds of one release. The first that differs decides."""
        return [
            RankKey(bool(self.check(build).errors), "it does not run"),
            RankKey(build.source is Source.SOURCE, "it must be compiled"),
            *self.planner.rank(build),
            RankKey(_SOURCES.index(build.source), "the same variant comes from a plainer source"),
        ]


def wants_cpu(request: Request, target: Target) -> bool:
    """Return whether CPU builds are asked for. A Mac, which has no others, needs no asking."""
    return (
        request.cpu
        or request.variant == CPU
        or any(get_local_tag(requirement) == CPU for requirement in request.requirements)
        or (target.runtime.platform.is_mac and not target.gpus)
        or target.vendors == (Vendor.APPLE,)
    )
