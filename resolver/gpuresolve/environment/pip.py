"""Work out what one `pip install` leaves in an environment."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from packaging.ranges import VersionRange
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier

from gpuresolve.environment.conda import choose_matching, parse_pin
from gpuresolve.environment.contents import Environment, Package
from gpuresolve.environment.pip_finder import PackageRequest, PipFinder
from gpuresolve.environment.variants import infer_extras
from gpuresolve.environment.wheels import parse_wheel_version
from gpuresolve.manifests.parsed import InputKind, InstallStep, ParsedRequirement
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.versions import parse_pep508, parse_specifier


class PipInstall:
    def __init__(self, step: InstallStep, environment: Environment, variant_index: str) -> None:
        self._step, self._environment = step, environment
        self._finder = PipFinder(step, environment, variant_index)

    def run(self) -> None:
        environment, requests = self._environment, self._group_requirements()
        if requests and environment.is_image:
            # A later command silently replaces what an earlier one was asked for.
            for package in list(environment.packages.values()):
                environment.add(package._replace(is_requested=False))
        families: dict[str, list[PackageRequest]] = {}
        for name, request in requests.items():
            if environment.is_framework(name):
                families.setdefault(environment.projects.get_family(name), []).append(request)
            else:
                self._add_ordinary(request)
        before = dict(environment.packages)
        for framework, family in families.items():
            self._install_family(framework, family)
        infer_extras(environment)
        for package, build in environment.list_builds():
            is_new = before.get(environment.get_key(package.name)) is not package
            if is_new and self._step.kind is InputKind.REQUEST and not package.is_conda:
                self._add_requirements(package, build, requests)

    def _group_requirements(self) -> dict[str, PackageRequest]:
        environment, manifest = self._environment, self._step.manifest
        entries: dict[str, list[ParsedRequirement]] = {}
        for entry in manifest.apply_overrides(manifest.requirements):
            name, marker = entry.requirement.name, str(entry.requirement.marker)
            if (
                "python" in marker
                and environment.is_framework(name)
                and not environment.likely_python
            ):
                message = f"markers are decided for Python {environment.assumed_python}"
                issue = Issue(Code.OTHER, f"{message}; --python names yours")
                environment.issues.warn(entry.origin._replace(line=0), issue)
            if environment.is_applicable(entry.requirement):
                entries.setdefault(environment.get_key(name), []).append(entry)
        return {n: PackageRequest(n, own, self._list_constraints(n)) for n, own in entries.items()}

    def _list_constraints(self, name: str) -> list[Requirement]:
        environment, manifest = self._environment, self._step.manifest
        limits = (entry.requirement for entry in (*manifest.constraints, *manifest.overrides))
        own = (r for r in limits if environment.get_key(r.name) == name)
        return list(filter(environment.is_applicable, own))

    def _add_ordinary(self, request: PackageRequest) -> None:
        """Add a package that is no framework, unless an installed one satisfies the request."""
        kind, last = self._step.kind, request.requirements[-1]
        versions = _intersect([last] if kind is InputKind.LOCK else request.requirements)
        installed = self._environment.get(request.name)
        if installed and not (self._step.upgrade or installed.versions.is_disjoint(versions)):
            if installed.versions.is_subset(versions):
                return
            versions &= installed.versions
        version = parse_pin(str(last.specifier))
        if last.url:
            version = parse_wheel_version(last.url)
            versions = VersionRange.singleton(version) if version else VersionRange.empty()
        asked = kind is InputKind.REQUEST
        if asked and last.url:
            message = f"what {request} requires is unknown"
            self._environment.issues.skip_part(request.origin, request.name, message)
        how = f"{request} is asked for" if asked else f"{request.name} {version} is listed"
        package = Package(request.name, versions, how, request.origin, version, is_requested=asked)
        self._environment.add(package)

    def _install_family(self, framework: str, requests: list[PackageRequest]) -> None:
        environment = self._environment
        names = (environment.projects.normalize(request.name) for request in requests)
        if self._step.kind is InputKind.REQUEST and framework not in names:
            entry = ParsedRequirement(parse_pep508(framework), requests[0].entries[0].origin)
            limits = self._list_constraints(framework)
            requests = [*requests, PackageRequest(framework, [entry], limits, "its companion")]
        # pip decides pinned requirements first, then the rest in the order given.
        by_name = {r.name: r for r in sorted(requests, key=lambda r: not r.is_pinned)}
        choices = []
        for request in by_name.values():
            if found := self._finder.find_candidates(request):
                choices.append(found)
            else:
                self._finder.report_missing(request)
        for build in choose_matching(choices, framework, _allows_release):
            self._finder.add_build(by_name[environment.get_key(build.name)], build)

    def _add_requirements(self, package: Package, build: Candidate, named: Collection[str]) -> None:
        """Add the ordinary packages that a build requires, each as the range that is left."""
        environment = self._environment
        for requirement in filter(environment.is_applicable, map(parse_pep508, build.requires)):
            name = environment.get_key(requirement.name)
            if environment.is_framework(name):
                continue
            versions = _intersect([requirement, *self._list_constraints(name)])
            present = environment.get(name)
            if present and not present.versions.is_disjoint(versions):
                environment.add(present._replace(versions=present.versions & versions))
            elif name not in named and not (present and present.is_requested):
                how, pin = f"{build} requires {requirement}", parse_pin(str(requirement.specifier))
                environment.add(
                    Package(name, versions, how, package.origin, pin, is_requested=True)
                )


def _intersect(requirements: Iterable[Requirement]) -> VersionRange:
    """Return the versions that all allow. `===` with what is no version allows any."""
    versions = VersionRange.full()
    for requirement in requirements:
        with suppress(InvalidSpecifier):
            versions &= parse_specifier(str(requirement.specifier).replace("===", "==")).to_range()
    return versions


def _allows_release(companion: Candidate, framework: Candidate) -> bool:
    """Return whether pip pairs them. It knows only versions, so any variant will do."""
    return all(
        requirement.specifier.contains(framework.full_version, prereleases=True)
        for requirement in map(parse_pep508, companion.requires)
        if requirement.name == framework.project
    )
