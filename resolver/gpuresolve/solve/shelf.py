"""The catalog as one request sees it: which builds count, how each fares, and their order."""

from collections.abc import Iterator, Sequence
from functools import cache

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.catalog.bundled import BUNDLED, find_project, get_named_variants, matches_build
from gpuresolve.catalog.specs import get_local_tag, matches_release
from gpuresolve.catalog.store import Catalog
from gpuresolve.compat.rules import check_candidate
from gpuresolve.model.candidate import CPU, NEUTRAL, Candidate, Provision, Source
from gpuresolve.model.issue import CheckResult
from gpuresolve.model.request import Installer, Request
from gpuresolve.model.target import Platform, Target
from gpuresolve.solve.ranking import Rank, rank
from gpuresolve.vendors.nvidia import conda
from gpuresolve.vendors.nvidia.system import accepts_toolkit

_ON_REQUEST = "-local"
"""Ends a variant that leaves CUDA to the system, though its twin would install it."""


class Shelf:
    def __init__(self, catalog: Catalog, request: Request, target: Target) -> None:
        self.catalog = catalog
        self.request = request
        self.target = target
        self.platform = target.runtime.platform
        self.cpu = wants_cpu(request, target)
        self.verdict = cache(self._verdict)
        self.rank = cache(self._rank)
        self.builds = cache(self._builds)
        self.releases = cache(self._releases)

    def admitted(
        self, project: str, requirement: Requirement, down_to: Version | None = None
    ) -> Iterator[list[Candidate]]:
        """Each release that a requirement admits, newest first, as its builds, best first."""
        for version in self.releases(project):
            if down_to and version < down_to:
                return
            if version.is_prerelease and not requirement.specifier.prereleases:
                continue
            if matches_release(requirement, version):
                builds = self.builds(project, version)
                if admitted := [build for build in builds if matches_build(requirement, build)]:
                    yield admitted

    def on_route(self, build: Candidate) -> bool:
        if self.request.channel:
            return build.channel == self.request.channel
        return self.request.installer is Installer.CONDA or build.channel is None

    def _releases(self, project: str) -> Sequence[Version]:
        return self.catalog.list_releases(project, self.platform)

    def _builds(self, project: str, version: Version) -> list[Candidate]:
        builds = self.catalog.list_builds(project, self.platform, version)
        return sorted(
            (build for build in builds if self.on_route(build) and self._is_chosen_kind(build)),
            key=self.rank,
        )

    def _is_chosen_kind(self, build: Candidate) -> bool:
        if build.variant == NEUTRAL:
            return True
        if self.cpu:
            return build.variant == CPU
        if build.variant == CPU and self._is_named(build):
            return True
        if build.variant.endswith(_ON_REQUEST) and not self._is_named(build):
            return False
        cuda = self.request.toolkit
        return self.request.variant in (None, build.variant) and (
            cuda is None or accepts_toolkit(build, cuda)
        )

    def _is_named(self, build: Candidate) -> bool:
        """Whether an option, an extra or a package's own name asks for just this kind of build."""
        project = find_project(build.project)
        return build.variant == self.request.variant or any(
            build.variant in get_named_variants(requirement)
            or (build.name != build.project and build.name == canonicalize_name(requirement.name))
            for requirement in self.request.requirements
            if project and not build.channel and find_project(requirement.name) is project
        )

    def _verdict(self, build: Candidate) -> CheckResult:
        cpu = self.cpu or (build.variant == CPU and self._is_named(build))
        return check_candidate(
            build, self.target, BUNDLED, strict_driver=self.request.strict_driver, cpu=cpu
        )

    def _rank(self, build: Candidate) -> Rank:
        twins = self.catalog.list_builds(build.project, Platform.LINUX_64, build.version)
        defaults = [twin.cuda for twin in twins if twin.source is Source.PYPI and twin.cuda]
        default = max(defaults, default=None)
        return rank(build, self.verdict(build), self.target, default, self._is_supplied(build))

    def _is_supplied(self, build: Candidate) -> bool:
        """Whether conda has what a build needs of the system, so that a file can install it."""
        if build.libraries is not Provision.SYSTEM or build.cuda is None or build.cuda_range:
            return True
        needed = conda.COMPILER if build.source is Source.SOURCE else conda.LIBRARIES
        return conda.find_conda_package(self.catalog, needed, self.platform, build.cuda) is not None


def wants_cpu(request: Request, target: Target) -> bool:
    """A CPU build is never handed over unasked, except for a Mac, which has no other."""
    return (
        request.cpu
        or request.variant == CPU
        or any(get_local_tag(requirement) == CPU for requirement in request.requirements)
        or (target.runtime.platform.is_mac and not target.gpus)
    )
