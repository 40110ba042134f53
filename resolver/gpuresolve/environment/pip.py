"""Work out what one `pip install` leaves in an environment."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress

from packaging.ranges import VersionRange
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier

from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.python import list_pythons
from gpuresolve.catalog.specs import is_exact
from gpuresolve.environment.conda import parse_pin
from gpuresolve.environment.packages import Environment, Package
from gpuresolve.environment.pip_finder import PackageRequest, PipFinder
from gpuresolve.environment.resolution import NOT_ON_INDEX, AsPipWould, IndexAccess
from gpuresolve.environment.variants import infer_extras
from gpuresolve.environment.wheels import is_library, parse_wheel_version
from gpuresolve.errors import GpuResolveError, InputError
from gpuresolve.finder.finder import PackageFinder
from gpuresolve.manifests.parsed import InputKind, InstallStep
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.graph import Kind
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.origin import Origin
from gpuresolve.model.request import Request
from gpuresolve.model.target import Target
from gpuresolve.model.versions import parse_pep508, parse_specifier
from gpuresolve.solve.explain.rejections import describe_requirement
from gpuresolve.solve.factory import strip_marker
from gpuresolve.solve.requirements import ImpossibleRequirement
from gpuresolve.solve.resolver import Resolution, Resolver
from gpuresolve.text import suggest_name

_INSTALLER_TOOLS = ("pip", "wheel", "uv")


class PipInstall:
    def __init__(
        self, step: InstallStep, environment: Environment, variant_index: str, index: IndexAccess
    ) -> None:
        self._step, self._environment, self._index = step, environment, index
        self._finder = PipFinder(step, environment, variant_index)

    def run(self) -> None:
        environment, requests = self._environment, self._finder.requests
        self._warn_of_markers()
        if requests and environment.is_image:
            # A later command silently replaces what an earlier one was asked for.
            for package in list(environment.packages.values()):
                environment.add(package._replace(is_requested=False))
        before, first_choices = dict(environment.packages), {}
        for name, request in requests.items():
            if not environment.is_framework(name):
                self._add_ordinary(request)
            elif found := self._finder.find_candidates(request):
                first_choices[name] = found[0]
            else:
                self._finder.report_missing(request)
        is_resolved = self._step.kind is InputKind.REQUEST and requests
        if is_resolved:
            self._add_resolution(self._resolve(first_choices.values(), before))
        for name, build in () if is_resolved else first_choices.items():
            self._finder.add_build(requests[name], build)
        infer_extras(environment)
        for package, build in environment.list_builds() if is_resolved else ():
            if (
                before.get(environment.get_key(package.name)) is not package
                and not package.is_conda
            ):
                for requirement in self._finder.list_requires(build):
                    self._add_range(requirement, build, package.origin)

    def _warn_of_markers(self) -> None:
        environment = self._environment
        for requirement, origin, *_ in (
            () if environment.likely_python else self._step.manifest.requirements
        ):
            if "python" in str(requirement.marker) and environment.is_framework(requirement.name):
                message = f"markers are decided for Python {environment.assumed_python}"
                issue = Issue(Code.OTHER, f"{message}; --python names yours")
                environment.issues.warn(origin._replace(line=0), issue)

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

    def _resolve(
        self, builds: Collection[Candidate], installed: Mapping[str, Package]
    ) -> Resolution[AsPipWould]:
        """Return what pip would take, or else first choices. `builds` are the frameworks'."""
        environment, requests = self._environment, self._finder.requests
        finder, is_followed = self._open_index(builds, installed)
        python = environment.assumed_python
        if not environment.likely_python:
            usable = (
                p
                for p in (python, *reversed(list_pythons()))
                if all(p in (b.pythons or [p]) for b in builds)
            )
            python = next(usable, python)
        origins = {
            strip_marker(e.requirement): e.origin for r in requests.values() for e in r.entries
        }
        request = Request(tuple(origins), origins={r: o for r, o in origins.items() if o.path})
        target = Target(runtime=environment.runtime._replace(python=python))
        factory = AsPipWould(finder, request, target, pip=self._finder, is_followed=is_followed)
        try:
            resolution = Resolver(finder, lambda *_: factory).resolve(request, target)
        except InputError as error:
            environment.issues.skip_part(environment.origin, "requirements", str(error))
            return factory.choose_first()
        if resolution.values is not None:
            return resolution
        self._note_conflict(resolution)
        return factory.choose_first()

    def _open_index(
        self, builds: Collection[Candidate], installed: Mapping[str, Package]
    ) -> tuple[PackageFinder, Callable[[str], bool]]:
        """Return the finder, and which names to follow. It has no index if none is requested.

        What a framework itself requires, such as numpy, pins no framework and so stays a range.
        """
        environment, manifest, requests = (
            self._environment,
            self._step.manifest,
            self._finder.requests,
        )
        ranges = {
            environment.get_key(parse_pep508(text).name) for b in builds for text in b.requires
        }
        ranges |= {*load_table("installers")["breaking_releases"]["by_package"], *_INSTALLER_TOOLS}
        ranges |= {name for name, request in requests.items() if request.url}
        ranges |= {name for name, package in installed.items() if environment.get(name) == package}

        def is_followed(name: str) -> bool:
            return not (name in ranges or is_library(name) or environment.projects.find(name))

        followed = [request for name, request in requests.items() if is_followed(name)]
        # With hashes or --no-deps, pip installs nothing that the file does not list.
        is_closed = manifest.has_option("--no-deps") or any(e.hashes for e in manifest.requirements)
        try:
            if followed and not is_closed:
                finder = self._index.make_finder(manifest, environment)
                runtime = environment.runtime._replace(python=environment.assumed_python)
                for request in followed:
                    finder.prefetch(request.requirements[0], runtime)
                return finder, is_followed
        except GpuResolveError as error:
            for request in followed:
                self._skip(request.name, request.origin, str(error))
        return PackageFinder(environment.catalog), lambda _: False

    def _note_conflict(self, resolution: Resolution[AsPipWould]) -> None:
        """Keep the first conflict, unless it is among builds, which the checks compare better."""
        environment = self._environment
        for _, requirements, _ in resolution.conflicts:
            parents = [r.parent for r in requirements if isinstance(r.parent, Candidate)]
            if parents and all(parent.is_from_catalog for parent in parents):
                continue
            first = requirements[0]
            origin = next((r.origin for r in requirements if r.origin), environment.origin)
            if not isinstance(first, ImpossibleRequirement):
                message = ", but ".join(dict.fromkeys(map(describe_requirement, requirements)))
            elif environment.runtime.python:
                message = f"{first.issue.subject}: {first.issue.message}"
            else:
                # It may be only the assumed Python that lacks a file.
                self._skip(str(first.issue.subject), origin, first.issue.message)
                return
            environment.conflict = Issue(
                Code.DEPENDENCY_BREAK, f"pip finds no solution: {message}", origin=origin
            )
            return

    def _add_resolution(self, resolution: Resolution[AsPipWould]) -> None:
        """Add what was chosen. A package's origin is the line that first leads to it."""
        environment, requests, unfollowed = (
            self._environment,
            self._finder.requests,
            resolution.factory.unfollowed,
        )
        edges = [
            (edge.parent, stated, environment.get_key(stated.name))
            for edge in resolution.requirements
            if isinstance(stated := edge.requirement or edge.description, Requirement)
            and isinstance(edge.parent, Candidate)
            and edge.parent.name != edge.identifier.name
        ]
        origins = {name: request.origin for name, request in requests.items()}
        for name in (reached := list(origins)):
            for parent, _, child in edges:
                if environment.get_key(parent.name) == name and child not in origins:
                    origins[child] = origins[name]
                    reached.append(child)
        chosen = {environment.get_key(c.name): c for c in resolution.list_candidates(Kind.PACKAGE)}
        for name in reached:
            origin, candidate = origins[name], chosen.get(name)
            own = [
                (parent, r)
                for parent, r, child in edges
                if child == name and not parent.is_from_catalog
            ]
            own.sort(key=lambda edge: not is_exact(edge[1]))
            reason = f"{own[0][0]} requires {strip_marker(own[0][1])}" if own else ""
            if candidate and candidate.is_from_catalog:
                is_steered = own and (name not in requests or is_exact(own[0][1]))
                reason = (
                    f"{reason}, so"
                    if is_steered
                    else ""
                    if name in requests
                    else "for its companion,"
                )
                self._finder.add_build(
                    self._finder.get_request(name, (), origin), candidate, reason
                )
            elif candidate:
                on_builds = (
                    r for p, r, child in edges if p is candidate and environment.is_framework(child)
                )
                self._add_release(candidate, reason, origin, tuple(on_builds))
            elif (
                environment.is_framework(name)
                and not environment.get(name)
                and name not in requests
            ):
                self._finder.report_missing(
                    self._finder.get_request(name, (r for _, r in own), origin)
                )
            for parent, requirement in () if candidate else own:
                self._add_range(requirement, parent, origin)
            is_of_build = any(
                child == name and parent.is_from_catalog for parent, _, child in edges
            )
            if (cause := unfollowed.get(candidate or name)) and not is_of_build:
                self._skip(name, origin, cause)

    def _add_release(
        self,
        release: Candidate,
        reason: str,
        origin: Origin | None,
        on_builds: tuple[Requirement, ...],
    ) -> None:
        request = self._finder.requests.get(release.name)
        how = f"{f'for {request},' if request else f'{reason}, so'} the installer takes {release}"
        # PyTorch's index, which is not searched, may have another wheel of the same release.
        extension = self._environment.catalog.find_extension(release.name)
        is_certain = extension and release.is_wheel and not extension.on_variant_index
        package = Package(
            release.name,
            VersionRange.singleton(release.version),
            how,
            origin,
            release.version,
            is_requested=True,
            built_against=release.built_against if is_certain else None,
            framework_requirements=on_builds,
        )
        self._environment.add(package)

    def _add_range(
        self, requirement: Requirement, parent: Candidate, origin: Origin | None
    ) -> None:
        """Add or narrow an ordinary package whose version is left to the installer."""
        environment = self._environment
        name = environment.get_key(requirement.name)
        if environment.is_framework(name):
            return
        versions = _intersect([requirement, *self._finder.list_constraints(name)])
        present = environment.get(name)
        if present and not present.versions.is_disjoint(versions):
            environment.add(present._replace(versions=present.versions & versions))
        elif name not in self._finder.requests and not (present and present.is_requested):
            how, pin = f"{parent} requires {requirement}", parse_pin(str(requirement.specifier))
            environment.add(Package(name, versions, how, origin, pin, is_requested=True))

    def _skip(self, name: str, origin: Origin | None, cause: str) -> None:
        """Record a package that was not followed. Raise InputError if it is a mistyped spec."""
        environment = self._environment
        if environment.is_from_specs and name in self._finder.requests:
            is_known = environment.catalog.find_extension(name)
            hint = None if is_known else suggest_name(name, environment.projects.by_any_name)
            if hint or cause is NOT_ON_INDEX:
                raise InputError(f"{name!r} is not in the catalog, and {cause}", hint)
        environment.issues.skip_part(origin, name, f"what {name} requires is unknown: {cause}")


def _intersect(requirements: Iterable[Requirement]) -> VersionRange:
    """Return the versions that all allow. `===` with what is no version allows any."""
    versions = VersionRange.full()
    for requirement in requirements:
        with suppress(InvalidSpecifier):
            versions &= parse_specifier(str(requirement.specifier).replace("===", "==")).to_range()
    return versions
