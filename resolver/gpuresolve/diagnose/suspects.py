"""Find the builds that could have written a log."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpuresolve.catalog.projects import Project, Role, find_framework, projects
from gpuresolve.catalog.store import Catalog
from gpuresolve.check.wheels import wheel_for
from gpuresolve.compat.rules import role_of
from gpuresolve.diagnose.facts import Facts
from gpuresolve.diagnose.scene import Warn
from gpuresolve.diagnose.signatures import causes, signatures
from gpuresolve.errors import InputError
from gpuresolve.model.build import CPU, Build
from gpuresolve.model.codes import Code
from gpuresolve.model.target import Runtime, Target
from gpuresolve.solve.specs import admits_release, local_tag, parse_spec


class Suspect(NamedTuple):
    """One project's possible builds. A finding counts only if it holds for all of them."""

    project: Project
    requirement: Requirement
    builds: Sequence[Build] = ()
    """Empty if the release is unknown, or none of its builds matches the log."""
    exists: bool = True
    """Whether the catalog has such a release for the platform."""

    @property
    def build(self) -> Build | None:
        """The build, if only one is possible."""
        return self.builds[0] if len(self.builds) == 1 else None


def requirements_in(specs: Sequence[str], warn: Warn = lambda _: None) -> Iterator[Requirement]:
    for spec in specs:
        try:
            yield parse_spec(spec)
        except InputError as error:
            warn(f"{error}, so it is left out")


def suspects_of(
    given: Sequence[Requirement], facts: Facts, runtime: Runtime, catalog: Catalog
) -> list[Suspect]:
    """Return the possible builds of each catalog project that was given or named in the log."""
    asked = [*given, *requirements_in(facts.values("wanted"))]
    named = [*asked, *requirements_in(facts.packages)]
    known = catalog.projects_held()
    found: dict[str, Suspect] = {}
    names_framework = any(find_framework(requirement.name) for requirement in named)
    for requirement in [*named, *([] if names_framework else _find_imported(facts))]:
        project = find_framework(requirement.name)
        if project is None or project.name not in known:
            continue
        if project.name not in found or not found[project.name].requirement.specifier:
            matching = _find_matching_builds(requirement, project, runtime, catalog)
            builds = [build for build in matching if _matches_log(build, requirement, facts)]
            if requirement in asked or local_tag(requirement):
                pip_build = _find_pip_build(requirement, runtime, catalog)
                if pip_build and _matches_log(pip_build, requirement, facts):
                    builds = [pip_build]
            exists = bool(matching) or not requirement.specifier
            found[project.name] = Suspect(project, requirement, builds, exists)
    return sorted(found.values(), key=lambda package: package.project.leader is not None)


def as_installed_here(
    packages: Sequence[Suspect], facts: Facts, target: Target, catalog: Catalog
) -> list[Suspect]:
    """Substitute the active environment's builds, if the log's traceback runs through it."""
    installed = _find_active_builds(facts, target, catalog) if packages else {}
    return [
        package._replace(builds=[build])
        if (build := installed.get(package.project.name))
        and admits_release(package.requirement, build.version)
        else package
        for package in packages
    ]


def _find_active_builds(facts: Facts, target: Target, catalog: Catalog) -> dict[str, Build]:
    """Return the active builds by project. Logged paths may be remote, so none is opened."""
    if not (sites := facts.values("site")):
        return {}
    from gpuresolve.check.prefix import active_prefix, read_prefix

    try:
        prefix = active_prefix()
        if not any(site.endswith(str(own)) for site in sites for own in prefix.sites):
            return {}
        return {build.project: build for _, build in read_prefix(prefix, target, catalog).builds()}
    except InputError:
        return {}


def _find_imported(facts: Facts) -> list[Requirement]:
    """Return the first framework that the log's paths name, with its extensions."""
    by_module = {project.module: project for project in projects().values()}
    seen = [by_module[name] for name in map(str.lower, facts.values("module")) if name in by_module]
    frameworks = [project.leader or project.name for project in seen]
    family = (project for project in seen if (project.leader or project.name) == frameworks[0])
    return [Requirement(project.name) for project in family]


def _find_matching_builds(
    requirement: Requirement, project: Project, runtime: Runtime, catalog: Catalog
) -> list[Build]:
    """Return the builds that match a requirement, or none for a bare name, which matches any."""
    tag, name = local_tag(requirement), canonicalize_name(requirement.name)
    return [
        build
        for version in catalog.releases(project.name, runtime.platform)
        if requirement.specifier and admits_release(requirement, version)
        for build in catalog.builds(project.name, runtime.platform, version)
        if tag in (None, build.variant, build.local)
        and (name == build.name or name not in project.packages)
    ]


def _matches_log(build: Build, requirement: Requirement, facts: Facts) -> bool:
    """Return whether a build agrees with the architectures and CUDA version in the log."""
    if role_of(build) is not Role.FRAMEWORK:
        return True
    if build.variant == CPU:
        return _can_be_cpu_build(facts)
    archs, cuda = facts.archs, facts.cuda
    if archs and build.sass and max(archs.sass)[:2] != max(build.sass)[:2]:
        return False
    if not (cuda and build.cuda) or local_tag(requirement):
        return True
    return build.cuda.release[: len(cuda.release)] == cuda.release


def _can_be_cpu_build(facts: Facts) -> bool:
    """Return whether a CPU build could write the log. Most messages come from CUDA code."""
    matched = [signatures()[message] for message in facts.messages]
    exact = [signature for signature in matched if not signature.vague] or matched
    codes = {causes()[name].code for signature in exact for name in signature.causes}
    return not matched or Code.CPU_BUILD in codes


def _find_pip_build(requirement: Requirement, runtime: Runtime, catalog: Catalog) -> Build | None:
    """Return the build that pip installs for a pin. For a range it depends on the date, so None."""
    pinned = any(clause.operator in ("==", "===") for clause in requirement.specifier)
    return wheel_for(requirement, runtime, catalog) if pinned else None
