"""What its surroundings tell of a build: its extra, its plugin, and the libraries that it loads."""

from dataclasses import replace

from packaging.version import Version

from gpuresolve.catalog.bundled import BUNDLED, find_project
from gpuresolve.catalog.facts import find_cuda_tag
from gpuresolve.catalog.projects import Role
from gpuresolve.catalog.specs import is_exact
from gpuresolve.catalog.store import Catalog
from gpuresolve.compat.rules import check_candidate, check_python_environment
from gpuresolve.environment.conda import pinned_toolkit
from gpuresolve.environment.contents import Environment
from gpuresolve.environment.matching import is_framework
from gpuresolve.environment.wheels import is_same_wheel
from gpuresolve.model.candidate import CPU, Candidate
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.target import Target
from gpuresolve.model.versions import parse_pep508
from gpuresolve.vendors.nvidia.system import accepts_toolkit


def infer_extras(contents: Environment, catalog: Catalog) -> None:
    """An installer does not record extras. They show in what else is there."""
    for package, build in contents.builds():
        if package.conda or (build.extras and build.variant != CPU):
            continue
        tagged = _cuda_of_parts(build, contents)
        brought = {
            twin: _brought_by(twin, build, contents)
            for twin in catalog.list_builds(build.project, build.platform, build.version)
            if twin.name == build.name and twin.extras and twin.cuda
            if tagged is None or twin.cuda.major == tagged.major
        }
        present = [
            twin
            for twin, names in brought.items()
            if (names or tagged) and all(map(contents.get, names))
        ]
        if present:
            twin = max(present, key=lambda each: (len(brought[each]), each.cuda == tagged))
            contents.add(package._replace(build=replace(twin, pythons=build.pythons)))
        elif tagged and not build.cuda:
            contents.add(package._replace(build=None))
            words = f"the catalog has no build of {build.name} {build.version} for CUDA {tagged}"
            contents.warn(package.origin, Issue(Code.UNVERIFIED_BUILD, words))


def _cuda_of_parts(build: Candidate, contents: Environment) -> Version | None:
    """The CUDA in the local version of a package that holds the build's compiled code."""
    parts = (contents.get(parse_pep508(text).name) for text in build.requires)
    tags = (p.version.local for p in parts if p and p.version and not is_framework(p.name))
    return next(filter(None, map(find_cuda_tag, filter(None, tags))), None)


def _brought_by(twin: Candidate, plain: Candidate, contents: Environment) -> set[str]:
    needs = filter(contents.applies, map(parse_pep508, twin.requires))
    return {each.name for each in needs} - {parse_pep508(text).name for text in plain.requires}


def choose_plugins(contents: Environment, target: Target, catalog: Catalog) -> None:
    """One wheel may hold a build for each of several toolkits: it loads the one that it can."""
    pinned = pinned_toolkit(contents)
    system = [cuda for cuda, _ in contents.toolkits or ()] or [
        host.toolkit for host in target.hosts
    ]
    toolkits = [pinned[1]] if pinned else list(filter(None, system))
    for package, build in contents.builds():
        twins = [
            twin
            for twin in catalog.list_builds(build.project, build.platform, build.version)
            if not (twin.extras or build.extras) and is_same_wheel(twin, build, catalog)
        ]
        if len(twins) > 1:
            best = max(
                twins,
                key=lambda twin: (
                    bool(twin.cuda) == contents.wants_gpu,
                    any(accepts_toolkit(twin, cuda) for cuda in toolkits),
                    not check_candidate(twin, target, BUNDLED).errors,
                    twin.variant,
                ),
            )
            contents.add(package._replace(build=replace(best, pythons=build.pythons)))


def identify_libraries(contents: Environment, catalog: Catalog) -> None:
    """NVIDIA's wheels that a framework leaves to a range: of those, pip takes the newest."""
    ranged = {
        requirement.name
        for _, build in contents.builds()
        for requirement in map(parse_pep508, build.requires)
        if not is_exact(requirement)
    }
    for package in list(contents.packages.values()):
        project = find_project(package.name)
        if package.name in ranged and project and project.role is Role.LIBRARY:
            builds = (
                build
                for build in catalog.list_platform_builds(project.name, contents.runtime.platform)
                if build.name == package.name
                and build.version in package.versions
                and (package.version or not any(check_python_environment(build, contents.runtime)))
            )
            if build := next(builds, None):
                contents.add(package._replace(build=build))
