"""Ordinary packages: left open for the installer, or given real releases by an index."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, Protocol

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpuresolve.catalog.bundled import find_project, matches_build
from gpuresolve.catalog.projects import Project, Role
from gpuresolve.catalog.python import is_required
from gpuresolve.catalog.specs import is_exact, matches_release
from gpuresolve.model.candidate import CPU, Candidate
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.plan import Release
from gpuresolve.model.target import PythonEnvironment, Target
from gpuresolve.model.versions import parse_pep508
from gpuresolve.solve.nodes import Choice, Kind, Need, Node, anything
from gpuresolve.solve.shelf import Shelf


class Binding(NamedTuple):
    """What a compiled release needs of a framework's build, beyond what its metadata says."""

    requirement: Requirement
    words: str
    admits: Callable[[Candidate], bool]


class PackageIndex(Protocol):
    """What a solve asks of an index. The runtime's Python is always pinned."""

    def is_listed(self, requirement: Requirement) -> bool:
        """Whether the package is known at all."""

    def reads_files_of(self, build: Candidate) -> bool:
        """Return whether a build's requirements come from its wheel, not from the catalog."""

    def has_best_of(self, requirement: Requirement, runtime: PythonEnvironment) -> bool:
        """Whether the release that would be chosen with any Python is ready-built for this one."""

    def releases(
        self, name: str, wanted: Sequence[Requirement], runtime: PythonEnvironment
    ) -> Iterable[Release]:
        """Those that meet all the requirements and can be installed there, most wanted first."""

    def absence(self, requirement: Requirement, runtime: PythonEnvironment) -> Issue:
        """Why no release meets the requirement."""

    def obstacle(self, subject: Release | Candidate, target: Target) -> Issue | None:
        """What rules it out, once a closer look is taken."""

    def requirements(
        self, of: Release | Candidate, runtime: PythonEnvironment
    ) -> Sequence[Requirement]:
        """As its metadata states them, markers included."""

    def binding(self, release: Release, runtime: PythonEnvironment) -> Binding | None: ...


def open_need(requirement: Requirement, origin: object) -> Need:
    node = Node(Kind.OPEN, canonicalize_name(requirement.name))
    return Need(node, requirement, origin, versions=requirement.specifier.to_range())


def name_and_extra(node: Node) -> tuple[str, str]:
    name, _, extra = node.name.partition("[")
    return name, extra.removesuffix("]")


def applying(
    index: PackageIndex, of: Release | Candidate, runtime: PythonEnvironment, extras: Sequence[str]
) -> list[Requirement]:
    """The requirements that hold there with any of the extras, of which `""` stands for none."""
    return [
        requirement
        for requirement in index.requirements(of, runtime)
        if any(is_required(requirement.marker, runtime, extra) for extra in extras)
    ]


class IndexedPackages:
    """The decisions about ordinary packages where there is an index to ask."""

    def __init__(
        self,
        index: PackageIndex,
        shelf: Shelf,
        needs_of: Callable[[Requirement, object], Iterable[Need]],
    ) -> None:
        self._index = index
        self._shelf = shelf
        self._runtime = shelf.target.runtime
        self._needs_of = needs_of
        self._stranded: dict[Node, tuple[str, Need]] = {}
        self._runs_at_all = cache(self._has_running_build)
        self.is_listed = index.is_listed

    def is_unread(self, build: Candidate) -> bool:
        return not self._index.reads_files_of(build)

    def need(self, requirement: Requirement, origin: object) -> Iterator[Need]:
        """A need for the package, and one for each extra, which is a node of its own."""
        name = canonicalize_name(requirement.name)
        specifier = requirement.specifier
        # The resolver asks again about every need after each decision.
        admits = cache(lambda release: specifier.contains(release.version, prereleases=True))
        extras = sorted(map(canonicalize_name, requirement.extras))
        for key in (name, *(f"{name}[{extra}]" for extra in extras)):
            yield Need(
                Node(Kind.PACKAGE, key),
                requirement,
                origin,
                admits if specifier else anything,
                requirement=requirement,
            )

    def options(self, node: Node, needs: Sequence[Need]) -> Iterable[Release]:
        wanted = [need.requirement for need in needs if need.requirement]
        return self._index.releases(name_and_extra(node)[0], wanted, self._runtime)

    def needs(self, choice: Choice) -> list[Need]:
        release: Release = choice.value
        stranded = self._stranded.get(choice.node)
        if stranded and not self._runs_at_all(stranded[0]):
            return [stranded[1]]  # No older release can do better, so none is fetched.
        if obstacles := self.obstacles(release):
            return obstacles
        extra = name_and_extra(choice.node)[1]
        needs = []
        if extra:
            same = parse_pep508(f"{release.name}==={release.version}")
            plain = Node(Kind.PACKAGE, release.name)
            needs.append(Need(plain, release, release, release.__eq__, requirement=same))
        requirements = self.requirements(release, (extra,))
        if binding := self._index.binding(release, self._runtime):
            needs += self._bound_needs(release, binding, requirements)
        for requirement in requirements:
            needs += self._needs_for(requirement, release)
        return [*needs, *self._unless_gutted(choice, needs)]

    def _has_running_build(self, name: str) -> bool:
        project, shelf = find_project(name), self._shelf
        assert project is not None
        return any(
            not shelf.verdict(build).errors
            for version in shelf.releases(project.name)
            for build in shelf.builds(project.name, version)
        )

    def _unless_gutted(self, choice: Choice, needs: Sequence[Need]) -> Iterator[Need]:
        """Where its framework cannot run, an early release that does without it is no answer."""
        stranded = next((n for n in needs if n.node.kind is Kind.OBSTACLE and n.requirement), None)
        if stranded and stranded.requirement:
            self._stranded.setdefault(choice.node, (stranded.requirement.name, stranded))
        elif choice.node in self._stranded:
            framework, reason = self._stranded[choice.node]
            if not any(need.requirement and need.requirement.name == framework for need in needs):
                yield reason

    def obstacles(self, subject: Release | Candidate) -> list[Need]:
        remark = self._index.obstacle(subject, self._shelf.target)
        return [_unmet(subject, remark)] if remark else []

    def absences(self, requirement: Requirement, origin: object) -> list[Need]:
        """A need that fails with the reason, where no release could meet the requirement."""
        name = canonicalize_name(requirement.name)
        if any(self._index.releases(name, [requirement], self._runtime)):
            return []
        issue = self._index.absence(requirement, self._runtime)
        code, message = issue.code, issue.message
        if origin is None:
            return [_unmet(requirement, Issue(code, message))]
        return [_unmet(origin, Issue(code, f"needs {_bare(requirement)}, but {message}"))]

    def requirements(self, of: Release | Candidate, extras: Sequence[str]) -> list[Requirement]:
        return applying(self._index, of, self._runtime, extras)

    def _needs_for(self, requirement: Requirement, release: Release) -> Iterable[Need]:
        project = find_project(requirement.name)
        if project is None:
            return self.absences(requirement, release) or self.need(requirement, release)
        if project.role is Role.LIBRARY:
            return self._needs_of(requirement, release)
        if not self._names_usable_builds(project, canonicalize_name(requirement.name)):
            return self.need(requirement, release)
        return self._build_needs(release, [requirement], _bare(requirement), anything)

    def _names_usable_builds(self, project: Project, name: str) -> bool:
        """A package that asks for a project's CPU edition by name gets just that, as from pip."""
        return any(
            (build.name == name or build.channel) and (self._shelf.cpu or build.variant != CPU)
            for version in self._shelf.releases(project.name)
            for build in self._shelf.builds(project.name, version)
        ) or (name == project.name and not project.packages)

    def _bound_needs(
        self, release: Release, binding: Binding, requirements: Sequence[Requirement]
    ) -> list[Need]:
        stated = [each for each in requirements if each.name == binding.requirement.name]
        wanted = [binding.requirement, *stated]
        exact = max(wanted, key=is_exact)
        return self._build_needs(release, wanted, f"{_bare(exact)} {binding.words}", binding.admits)

    def _build_needs(
        self,
        release: Release,
        wanted: Sequence[Requirement],
        words: str,
        suits: Callable[[Candidate], bool],
    ) -> list[Need]:
        """Only a build that runs will do, so a release fails before its own needs are solved."""
        shelf = self._shelf

        @cache
        def admits(build: Candidate) -> bool:
            matches = all(matches_build(requirement, build) for requirement in wanted)
            return matches and not shelf.verdict(build).errors and suits(build)

        *leaders, need = self._needs_of(wanted[0], release)
        builds = (
            build
            for version in shelf.releases(need.node.name)
            if all(matches_release(requirement, version) for requirement in wanted)
            for build in shelf.builds(need.node.name, version)
        )
        nearest = None
        for build in builds:
            if build.variant == CPU and not shelf.cpu:
                continue
            if not shelf.verdict(build).errors:
                # Whether it suits may take a request, which waits until it is really a candidate.
                if suits is anything or admits(build):
                    return [*leaders, need._replace(words=words, admits=admits)]
            elif nearest is None:
                nearest = shelf.verdict(build).errors[0].with_prefix(build)
        issue = nearest or Issue(Code.NO_SUCH_BUILD, "no such build fits the request")
        code, message = issue.code, issue.message
        unmet = _unmet(release, Issue(code, f"needs {words}, but {message}"))
        return [unmet._replace(requirement=max(wanted, key=is_exact))]


def _unmet(subject: object, remark: Issue) -> Need:
    return Need(Node(Kind.OBSTACLE, str(subject)), remark, subject, lambda _: False)


def _bare(requirement: Requirement) -> str:
    return str(requirement).partition(";")[0].strip()
