"""Find the builds that could have written a log."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpuresolve.catalog.projects import Project, Role
from gpuresolve.catalog.specs import get_local_tag, matches_release, parse_spec
from gpuresolve.catalog.store import Catalog
from gpuresolve.diagnose.facts import LogFacts
from gpuresolve.diagnose.signatures import Prior, load_causes, load_signatures
from gpuresolve.diagnose.target import Warn
from gpuresolve.environment.prefix import Prefix
from gpuresolve.environment.wheels import find_best_wheel
from gpuresolve.errors import InputError
from gpuresolve.model.candidate import CPU, Candidate
from gpuresolve.model.issue import Code
from gpuresolve.model.target import PythonEnvironment, Target


class PossibleBuilds(NamedTuple):
    """One project's possible builds. A finding counts only if it holds for all of them."""

    project: Project
    requirement: Requirement
    builds: Sequence[Candidate] = ()
    """Empty if the release is unknown, or none of its builds matches the log."""
    exists: bool = True
    """Whether the catalog has such a release for the platform."""

    @property
    def build(self) -> Candidate | None:
        """The build, if only one is possible."""
        return self.builds[0] if len(self.builds) == 1 else None


def parse_valid_specs(specs: Sequence[str], warn: Warn = lambda _: None) -> Iterator[Requirement]:
    for spec in specs:
        try:
            yield parse_spec(spec)
        except InputError as error:
            warn(f"{error}, so it is left out")


def find_possible_builds(
    given: Sequence[Requirement], facts: LogFacts, runtime: PythonEnvironment, catalog: Catalog
) -> list[PossibleBuilds]:
    """Return the possible builds of each catalog project that was given or named in the log."""
    asked = [*given, *parse_valid_specs(facts.get_values("wanted"))]
    named = [*asked, *parse_valid_specs(facts.packages)]
    known = catalog.list_stored_projects()
    found: dict[str, PossibleBuilds] = {}
    names_framework = any(
        catalog.projects.find_framework(requirement.name) for requirement in named
    )
    for requirement in [*named, *([] if names_framework else _find_imported(facts, catalog))]:
        project = catalog.projects.find_framework(requirement.name)
        if project is None or project.name not in known:
            continue
        if project.name not in found or not found[project.name].requirement.specifier:
            matching = _find_matching_builds(requirement, project, runtime, catalog)
            builds = [
                build for build in matching if _matches_log(build, project, requirement, facts)
            ]
            if requirement in asked or get_local_tag(requirement):
                pip_build = find_pip_build(requirement, runtime, catalog)
                if pip_build and _matches_log(pip_build, project, requirement, facts):
                    builds = [pip_build]
            exists = bool(matching) or not requirement.specifier
            found[project.name] = PossibleBuilds(project, requirement, builds, exists)
    return sorted(found.values(), key=lambda package: package.project.built_against is not None)


def use_installed_builds(
    packages: Sequence[PossibleBuilds], prefix: Prefix, target: Target, catalog: Catalog
) -> list[PossibleBuilds]:
    """Return the packages, each with the environment's own build if that is of its release."""
    if not packages:
        return []
    from gpuresolve.environment.installed import load_prefix

    installed = {b.project: b for _, b in load_prefix(prefix, target, catalog).list_builds()}
    return [
        package._replace(builds=[build])
        if (build := installed.get(package.project.name))
        and matches_release(package.requirement, build.version)
        else package
        for package in packages
    ]


def _find_imported(facts: LogFacts, catalog: Catalog) -> list[Requirement]:
    """Return the first framework that the log's paths name, with its extensions."""
    by_module = {project.module: project for project in catalog.projects.values()}
    seen = [
        by_module[name] for name in map(str.lower, facts.get_values("module")) if name in by_module
    ]
    frameworks = [project.built_against or project.name for project in seen]
    family = (
        project for project in seen if (project.built_against or project.name) == frameworks[0]
    )
    return [Requirement(project.name) for project in family]


def _find_matching_builds(
    requirement: Requirement, project: Project, runtime: PythonEnvironment, catalog: Catalog
) -> list[Candidate]:
    """Return the builds that match a requirement, or none for a bare name, which matches any."""
    tag, name = get_local_tag(requirement), canonicalize_name(requirement.name)
    return [
        build
        for version in catalog.list_releases(project.name, runtime.platform)
        if requirement.specifier and matches_release(requirement, version)
        for build in catalog.list_builds(project.name, runtime.platform, version)
        if tag in (None, build.variant, build.local)
        and (name == build.name or name not in project.packages)
    ]


def _matches_log(
    build: Candidate, project: Project, requirement: Requirement, facts: LogFacts
) -> bool:
    """Return whether a build agrees with the architectures and CUDA version in the log."""
    if project.role is not Role.FRAMEWORK:
        return True
    if build.variant == CPU:
        return _can_be_cpu_build(facts)
    if _says_cpu_build(facts) and not get_local_tag(requirement):
        return False
    if facts.vendor and build.vendor is not facts.vendor and not get_local_tag(requirement):
        return _blames_build(facts)
    archs, cuda = facts.archs, facts.cuda
    if archs and build.sass and max(archs.sass)[:2] != max(build.sass)[:2]:
        return False
    if not (cuda and build.cuda) or get_local_tag(requirement):
        return True
    return build.cuda.release[: len(cuda.release)] == cuda.release


def _can_be_cpu_build(facts: LogFacts) -> bool:
    """Return whether a CPU build could write the log. Most messages come from CUDA code."""
    is_silent = not any(load_signatures()[name].causes for name in facts.messages)
    return is_silent or _blames_build(facts)


def _says_cpu_build(facts: LogFacts) -> bool:
    """Return whether a message says that the build lacks CUDA, whatever pip would have taken."""
    priors = (load_signatures()[name].causes.get("cpu-build") for name in facts.messages)
    return Prior.CERTAIN in priors and not facts.vendor


def _blames_build(facts: LogFacts) -> bool:
    """Return whether a message may mean that the build lacks the device that was asked for."""
    matched = [load_signatures()[message] for message in facts.messages]
    exact = [signature for signature in matched if not signature.vague] or matched
    codes = {load_causes()[name].code for signature in exact for name in signature.causes}
    return Code.CPU_BUILD in codes


def find_pip_build(
    requirement: Requirement, runtime: PythonEnvironment, catalog: Catalog
) -> Candidate | None:
    """Return the build that pip installs for a pin. For a range it depends on the date, so None."""
    pinned = any(clause.operator in ("==", "===") for clause in requirement.specifier)
    return find_best_wheel(requirement, runtime, catalog) if pinned else None
