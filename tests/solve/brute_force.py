"""The best plan by trying everything, with none of the solver's search."""

import re
from functools import cache, reduce
from itertools import combinations, product
from operator import and_

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from gpuresolve.catalog.projects import Role
from gpuresolve.catalog.python import evaluate_marker
from gpuresolve.compat.rules import check_candidate, check_companion
from gpuresolve.model.candidate import Provision
from gpuresolve.model.request import Installer
from gpuresolve.solve.policy import BestForTarget
from gpuresolve.vendors.nvidia import tables
from gpuresolve.vendors.nvidia.conda import can_conda_supply
from gpuresolve.vendors.nvidia.libraries import list_ranged_requirements
from gpuresolve.vendors.nvidia.rules import check_cudnn, check_system_toolkit
from gpuresolve.vendors.nvidia.system import accepts_toolkit
from tests.support.builds import CATALOG

parse = cache(Requirement)
PYTHONS = ["2.7", *(f"3.{minor}" for minor in range(3, 17))]


class BruteForce:
    def __init__(self, catalog, request, target):
        self.catalog, self.request, self.target = catalog, request, target
        self.platform = target.runtime.platform
        self.running = cache(self._running)
        self.requirements = cache(self._requirements)

    def best_releases(self):
        """The newest release of the first requirement that has a plan, then of the second …"""
        shelves = [self._by_release(requirement) for requirement in self.request.requirements]
        for releases in product(*(shelf.items() for shelf in shelves)):
            for builds in product(*(builds for _, builds in releases)):
                if any(self.agree(builds, python) for python in self._pythons(builds)):
                    return [version for version, _ in releases]
        return None

    def agree(self, builds, python):
        leaders = {build.project: build for build in builds}
        for build in builds:
            leader = CATALOG.projects.find(build.project).built_against
            if leader and any(check_companion(build, leaders[leader], CATALOG)):
                return False
        if len({build.cuda.major for build in builds if build.cuda}) > 1:
            return False
        wanted = [each for build in builds for each in self.requirements(build, python)]
        return self._installable(builds, wanted, python)

    def _running(self, project):
        strict = self.request.strict_driver
        return [
            build
            for build in self.catalog.list_platform_builds(project, self.platform)
            if not build.version.is_prerelease
            and not check_candidate(build, self.target, CATALOG, strict_driver=strict).errors
        ]

    def _by_release(self, requirement):
        releases = {}
        for build in self.running(requirement.name):
            on_route = self.request.installer is Installer.CONDA or not build.channel
            unasked = build.variant.endswith("-local")
            if on_route and not unasked and build.version in requirement.specifier:
                releases.setdefault(build.version, []).append(build)
        return releases

    def _pythons(self, builds):
        pinned = self.target.runtime.python
        return [
            python
            for python in ([pinned] if pinned else PYTHONS)
            if all(python in build.pythons or not build.pythons for build in builds)
        ]

    def _requirements(self, build, python):
        texts = [
            *build.requires,
            *(trap.constraint for trap in CATALOG.find_known_issues(build) if trap.constraint),
        ]
        if not build.channel:
            texts += (str(row.bound) for row in CATALOG.breaks.find(build.project, build.version))
        texts += (spec for spec in build.conda_depends if spec.startswith("numpy "))
        assumed = BestForTarget(
            self.catalog, self.request, self.target
        ).planner.list_implied_requirements(build, is_read=False)
        return [
            each
            for each in (*map(parse, texts), *assumed)
            if evaluate_marker(each.marker, self.platform, python)
        ]

    def _installable(self, builds, wanted, python):
        by_name = {}
        for requirement in wanted:
            by_name.setdefault(canonicalize_name(requirement.name), []).append(
                requirement.specifier
            )
        if any(
            len(each) > 1 and reduce(and_, each).is_unsatisfiable() for each in by_name.values()
        ):
            return False
        if not (self._one_cudnn(builds) and self._system_supplies(builds)):
            return False
        chosen = {build.name: build for build in builds}
        undecided = []
        for name, specifiers in by_name.items():
            project, specifier = CATALOG.projects.find(name), reduce(and_, specifiers)
            if name in chosen:
                if chosen[name].version not in specifier:
                    return False
            elif not (project and project.role is Role.LIBRARY):
                continue
            elif re.search(r"==(\d+\.){2}\d|==[\d.]+(,|$)", str(specifier)):
                if self._shared_pin_fails(builds, project, name, specifier):
                    return False
            else:
                undecided.append(
                    [
                        library
                        for library in self.running(project.name)
                        if library.name == name
                        and library.version in specifier
                        and self._one_cudnn([*builds, library] if library.cudnn else [])
                    ]
                )
        # A metapackage goes first, or its pins would meet every mix of the others.
        options = min(
            undecided, key=lambda each: (bool(each), -len(each and each[0].requires)), default=None
        )
        return options is None or any(self.agree([*builds, each], python) for each in options)

    def _shared_pin_fails(self, builds, project, name, specifier):
        def meeting(libraries):
            return any(each.name == name and each.version in specifier for each in libraries)

        return (
            any(
                each.name == name
                for build in builds
                for each in list_ranged_requirements(build, self.catalog)
            )
            and meeting(self.catalog.list_platform_builds(project.name, self.platform))
            and not meeting(self.running(project.name))
        )

    def _one_cudnn(self, builds, *more):
        ranges = [*more, *(build.cudnn_range for build in builds if build.cudnn_range)]
        ranges += [
            f"=={'.'.join(map(str, build.cudnn.release[:3]))}.*"
            for build in builds
            if build.cudnn and not build.cudnn_range
        ]
        pairs = combinations(map(SpecifierSet, ranges), 2)
        return not any(first.is_disjoint(second) for first, second in pairs)

    def _system_supplies(self, builds):
        needy = [
            build
            for build in builds
            if build.cuda
            and (build.libraries is Provision.SYSTEM or (build.channel and build.cudnn_range))
        ]
        strict = self.request.strict_driver
        from_conda = [build for build in builds if build.cuda and build.channel]
        if len({build.cuda for build in from_conda}) > 1:
            return False
        return not needy or any(
            all(accepts_toolkit(build, cuda) for build in (*needy, *from_conda))
            and all(self._is_supplied(build, cuda) for build in needy)
            and not check_system_toolkit(cuda, self.target, strict_driver=strict).errors
            and self._system_cudnn(builds, needy, cuda)
            for cuda in tables.list_toolkits()
        )

    def _is_supplied(self, build, cuda):
        is_users_job = (
            self.request.installer is Installer.PIP or build.libraries is not Provision.SYSTEM
        )
        return is_users_job or can_conda_supply(self.catalog, build, cuda)

    def _system_cudnn(self, builds, needy, cuda):
        ranges = [SpecifierSet(build.cudnn_range) for build in needy if build.cudnn_range]
        return not ranges or any(
            all(supply.version in each for each in ranges)
            and (supply.channel or self.request.installer is Installer.PIP)
            and supply.variant == f"cu{cuda.major}"
            and cuda in SpecifierSet(supply.cuda_range or "")
            and not any(any(check_cudnn(supply.version, cuda, gpu)) for gpu in self.target.gpus)
            and self._one_cudnn(builds, f">={supply.version.major},<={supply.version}")
            for supply in self.catalog.list_platform_builds("cudnn", self.platform)
        )
