"""Work out what one `pip install` leaves in an environment."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import filterfalse

from packaging.ranges import VersionRange
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier
from packaging.utils import canonicalize_name

from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.python import list_pythons
from gpuresolve.catalog.specs import is_exact
from gpuresolve.compat.packages import describe_unread
from gpuresolve.environment.conda import parse_pin
from gpuresolve.environment.packages import Environment, Package
from gpuresolve.environment.pip_finder import PackageRequest, PipFinder
from gpuresolve.environment.pip_reporter import PipReporter
from gpuresolve.environment.plugins import list_asked_plugins, list_parts
from gpuresolve.environment.resolution import (
    NOT_ON_INDEX,
    AsPipWould,
    DependencyEdge,
    IndexAccess,
    list_edges,
    list_libraries,
)
from gpuresolve.environment.variants import infer_extras
from gpuresolve.environment.vendors import is_runtime_part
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
from gpuresolve.solve.factory import strip_marker
from gpuresolve.solve.requirements import ImpossibleRequirement, describe_requirement
from gpuresolve.solve.resolution import Resolution
from gpuresolve.solve.resolver import Resolver
from gpuresolve.text import join_words, suggest_name

_INSTALLER_TOOLS = ("pip", "wheel", "uv")


class PipInstall:
    """One run of pip or uv. The pins of gpuresolve's own lock are not followed again."""

    def __init__(
        self,
        step: InstallStep,
        environment: Environment,
        variant_index: str,
        index: IndexAccess,
        is_own_lock: bool,
    ) -> None:
        self._step, self._environment, self._index = step, environment, index
        self._finder = PipFinder(step, environment, variant_index)
        self._reporter = PipReporter(self._finder)
        self._has_no_deps = step.manifest.has_option("--no-deps")
        self._is_closed = is_own_lock or self._has_no_deps

    def run(self) -> None:
        environment, requests = self._environment, self._finder.requests
        if not environment.likely_python:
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
                self._reporter.report_missing(request)
        if self._step.kind is not InputKind.REQUEST or not requests:
            for name, build in first_choices.items():
                self._reporter.add_build(requests[name], build)
            infer_extras(environment)
            return
        self._add_resolution(self._resolve(first_choices.values(), before))
        self._add_plugins()
        infer_extras(environment)
        self._add_requirements(before)

    def _add_plugins(self) -> None:
        for package, build in () if self._has_no_deps else self._environment.list_builds():
            request = self._finder.requests.get(package.name)
            for plugin in list_asked_plugins(build, request.requirements if request else ()):
                self._add_range(plugin, build, package.origin)

    def _add_requirements(self, before: Mapping[str, Package]) -> None:
        """Add what each new build requires. A plugin is not among that: it must be asked for."""
        environment = self._environment
        for package, build in environment.list_builds():
            is_new = before.get(environment.get_key(package.name)) is not package
            if is_new and not package.is_conda:
                for requirement in self._finder.list_requires(build):
                    if requirement.name not in list_parts(build):
                        self._add_range(requirement, build, package.origin)

    def _warn_of_markers(self) -> None:
        environment = self._environment
        for requirement, origin, *_ in self._step.manifest.requirements:
            if "python" in str(requirement.marker) and environment.is_framework(requirement.name):
                message = f"markers are decided for Python {environment.assumed_python}"
                issue = Issue(Code.OTHER, f"{message}; --python names yours")
                environment.issues.warn(origin._replace(line=0), issue)

    def _is_enforced(self, name: str) -> bool:
        """Return whether the installer refuses a release that another package rules out."""
        return not (self._has_no_deps or name in self._finder.overridden)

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
        package = Package(request.name, versions, how, request.origin, version)
        self._environment.add(
            package._replace(is_requested=asked and self._is_enforced(request.name))
        )

    def _resolve(
        self, builds: Collection[Candidate], installed: Mapping[str, Package]
    ) -> Resolution[AsPipWould]:
        """Return what pip would take, or else first choices. `builds` are the frameworks'."""
        environment, requests = self._environment, self._finder.requests
        finder, is_followed = self._open_index(builds, installed)
        python = environment.runtime.python or self._choose_python(builds, finder, is_followed)
        origins = {
            strip_marker(e.requirement): e.origin for r in requests.values() for e in r.entries
        }
        request = Request(tuple(origins), origins={r: o for r, o in origins.items() if o.path})
        target = Target(runtime=environment.runtime._replace(python=python))
        factory = AsPipWould(finder, request, target, pip=self._finder, is_followed=is_followed)
        factory.turn_ranges_into_constraints()
        try:
            resolution = Resolver(finder, lambda *_: factory).resolve(factory.request, target)
        except InputError as error:
            environment.issues.skip_part(environment.origin, "requirements", str(error))
            return factory.choose_first()
        if resolution.values is not None:
            return resolution
        if resolution.is_cut_short:
            message = "the search for what pip would install is too long to finish"
            environment.issues.skip_part(environment.origin, "requirements", message)
            return factory.choose_first()
        causes = (r for _, requirements, _ in resolution.conflicts for r in requirements)
        if (
            any(isinstance(r, ImpossibleRequirement) for r in causes)
            and self._index.forget_reused()
        ):
            # The release that a cached page lacks may be just out.
            return self._resolve(builds, installed)
        self._note_conflict(resolution)
        return factory.choose_first()

    def _choose_python(
        self,
        builds: Collection[Candidate],
        finder: PackageFinder,
        is_followed: Callable[[str], bool],
    ) -> str:
        """Return the likeliest Python for which all that is requested can be installed."""
        environment = self._environment
        followed = [request for name, request in self._finder.requests.items() if is_followed(name)]

        def has_everything(python: str) -> bool:
            if any(python not in (build.pythons or [python]) for build in builds):
                return False
            runtime = environment.runtime._replace(python=python)
            for request in followed:
                with suppress(GpuResolveError):
                    found = finder.find_candidates(request.name, request.requirements, runtime)
                    if finder.is_listed(request.requirements[0]) and not any(found):
                        return False
            return True

        pythons = [environment.assumed_python, *(environment.pythons or reversed(list_pythons()))]
        return next(filter(has_everything, pythons), pythons[0])

    def _open_index(
        self, builds: Collection[Candidate], installed: Mapping[str, Package]
    ) -> tuple[PackageFinder, Callable[[str], bool]]:
        """Return the finder, and which names to follow. It has no index if none is requested.

        What a framework itself requires, such as numpy, pins no framework and so stays a range.
        """
        environment, requests = self._environment, self._finder.requests
        ranges = {
            environment.get_key(parse_pep508(text).name) for b in builds for text in b.requires
        }
        ranges |= {*load_table("installers")["breaking_releases"]["by_package"], *_INSTALLER_TOOLS}
        ranges |= {name for name, request in requests.items() if request.url}
        ranges |= {name for name, package in installed.items() if environment.get(name) == package}

        def is_followed(name: str) -> bool:
            is_part = is_library(name) or is_runtime_part(name)
            return not (name in ranges or is_part or environment.projects.find(name))

        followed = [request for name, request in requests.items() if is_followed(name)]
        try:
            if followed and not self._is_closed:
                finder = self._index.open_finder(self._step.manifest, environment)
                runtime = environment.runtime._replace(python=environment.assumed_python)
                finder.prefetch((request.requirements[0] for request in followed), runtime)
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
            elif environment.is_from_specs and any(
                canonicalize_name(r.name) in environment.catalog.wheel_pages for r in first.lacking
            ):
                # Specs name no index, and such a package is installed from outside PyPI.
                self._skip(str(first.issue.subject), origin, first.issue.message)
                return
            elif environment.runtime.python or _is_absent_everywhere(first, resolution.factory):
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
        environment, requests = self._environment, self._finder.requests
        edges = list_edges(resolution, environment)
        chosen = {environment.get_key(c.name): c for c in resolution.list_candidates(Kind.PACKAGE)}
        factory = resolution.factory
        followed = [
            c for c in chosen.values() if not (c.is_from_catalog or c in factory.unfollowed)
        ]
        measured = factory.finder.read_wheels(followed if environment.wants_gpu else ())
        unread = {found.name: found.how for found in measured if found.is_unknown}
        for name, origin in self._trace_origins(edges).items():
            candidate, incoming = chosen.get(name), [edge for edge in edges if edge.name == name]
            from_index = [edge for edge in incoming if not edge.parent.is_from_catalog]
            from_index.sort(key=lambda edge: not is_exact(edge.requirement))
            reason = self._describe_reason(name, from_index)
            if candidate and candidate.is_from_catalog:
                self._reporter.add_build(
                    self._finder.get_request(name, (), origin), candidate, reason
                )
            elif candidate:
                own = (edge.requirement for edge in edges if edge.parent is candidate)
                self._add_release(candidate, reason, origin, own, factory)
                if name in unread:
                    words = describe_unread(candidate, unread[name])
                    environment.issues.skip_part(origin, name, words)
            elif not environment.is_framework(name):
                for edge in from_index:
                    self._add_range(edge.requirement, edge.parent, origin)
            elif not (environment.get(name) or name in requests):
                required = (edge.requirement for edge in from_index)
                self._reporter.report_missing(self._finder.get_request(name, required, origin))
            if candidate and (package := environment.get(candidate.name)):
                environment.add(package._replace(asked_for=self._list_roots(name, edges)))
            cause = resolution.factory.unfollowed.get(candidate or name)
            if cause and len(from_index) == len(incoming):
                self._skip(name, origin, cause)

    def _trace_origins(self, edges: Sequence[DependencyEdge]) -> dict[str, Origin | None]:
        """Return the first line that leads to each package. A framework precedes its companions."""
        get_key, get_family = self._environment.get_key, self._environment.projects.get_family
        origins = {name: request.origin for name, request in self._finder.requests.items()}
        for parent in (reached := list(origins)):
            for edge in edges:
                if edge.name not in origins and get_key(edge.parent.name) == parent:
                    origins[edge.name] = origins[parent]
                    reached.append(edge.name)
        ordered = (key for name in reached for key in (get_family(name), name) if key in origins)
        return {name: origins[name] for name in ordered}

    def _list_roots(self, name: str, edges: Sequence[DependencyEdge]) -> tuple[Requirement, ...]:
        """Return the requirements on ordinary packages that are, or lead to, a package."""
        for child in (reached := [name]):
            parents = (e.parent for e in edges if e.name == child and not e.parent.is_from_catalog)
            reached += {parent.name for parent in parents}.difference(reached)
        ordinary = set(filterfalse(self._environment.is_framework, reached))
        requests = (r for key, r in self._finder.requests.items() if key in ordinary)
        return tuple(strip_marker(e.requirement) for request in requests for e in request.entries)

    def _describe_reason(self, name: str, edges: Sequence[DependencyEdge]) -> str:
        """Return the start of a sentence that says why the installer takes a release."""
        request = self._finder.requests.get(name)
        if edges and not (request and (request.is_pinned or not is_exact(edges[0].requirement))):
            return f"{edges[0].parent} requires {strip_marker(edges[0].requirement)}, so"
        return f"for {request or 'its companion'},"

    def _add_release(
        self,
        release: Candidate,
        reason: str,
        origin: Origin | None,
        requirements: Iterable[Requirement],
        factory: AsPipWould,
    ) -> None:
        on_builds = tuple(r for r in requirements if self._environment.is_framework(r.name))
        # PyTorch's index, which is not searched, may have another wheel of the same release.
        extension = self._environment.catalog.find_extension(release.name)
        is_certain = extension and release.is_wheel and not extension.on_variant_index
        manifest, described = self._step.manifest, None
        has_others = manifest.index_url or manifest.extra_index_urls or manifest.find_links
        may_differ = extension and extension.on_variant_index and has_others
        if not (may_differ or release in factory.unfollowed):
            described = factory.finder.describe(release, factory.environment)
        is_measured = described and described.has_kernels
        package = Package(
            release.name,
            VersionRange.singleton(release.version),
            f"{reason} the installer takes {release}",
            origin,
            release.version,
            is_requested=True,
            built_against=release.built_against if is_certain else None,
            framework_requirements=on_builds,
            libraries=None if is_measured else list_libraries(release, factory.finder),
            release=described,
            is_named=release.name in self._finder.requests,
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
        limits, present = self._finder.list_constraints(name), environment.get(name)
        versions = _intersect([requirement, *limits])
        if present and not present.versions.is_disjoint(versions):
            environment.add(present._replace(versions=present.versions & versions))
        elif name in self._finder.requests or (present and present.is_requested):
            return
        elif limits and versions.is_empty:
            how = f"it is held to {join_words(f'`{strip_marker(limit)}`' for limit in limits)}"
            pin = parse_pin(str(limits[-1].specifier))
            package = Package(name, _intersect(limits), how, origin, pin)
            environment.add(package._replace(is_requested=self._is_enforced(name)))
        else:
            how, pin = f"{parent} requires {requirement}", parse_pin(str(requirement.specifier))
            package = Package(name, versions, how, origin, pin, parent=parent)
            environment.add(package._replace(is_requested=not self._has_no_deps))

    def _skip(self, name: str, origin: Origin | None, cause: str) -> None:
        """Record a package that was not followed. Raise InputError if it is a mistyped spec."""
        environment = self._environment
        if environment.is_from_specs and name in self._finder.requests:
            is_known = environment.catalog.find_extension(name)
            hint = None if is_known else suggest_name(name, environment.projects.by_any_name)
            if hint or cause is NOT_ON_INDEX:
                raise InputError(f"{name!r} is not in the catalog, and {cause}", hint)
        cause += " (the time for the index ran out; --timeout extends it)" * self._index.is_expired
        environment.issues.skip_part(origin, name, f"what {name} requires is unknown: {cause}")


def _is_absent_everywhere(edge: ImpossibleRequirement, factory: AsPipWould) -> bool:
    """Return whether the file itself asks for a release that the index has for no Python."""
    return bool(edge.lacking) and not (edge.parent or factory.find_other_pythons(edge.lacking))


def _intersect(requirements: Iterable[Requirement]) -> VersionRange:
    """Return the versions that all allow. `===` with what is no version allows any."""
    versions = VersionRange.full()
    for requirement in requirements:
        with suppress(InvalidSpecifier):
            versions &= parse_specifier(str(requirement.specifier).replace("===", "==")).to_range()
    return versions
