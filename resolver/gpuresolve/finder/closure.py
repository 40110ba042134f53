"""Every package of a plan, with its files and what it needs of the others."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.catalog.bundled import find_extension, find_project
from gpuresolve.catalog.python import evaluate_marker, is_required
from gpuresolve.finder.extensions import remarks_on_others
from gpuresolve.finder.index import OnlineIndex
from gpuresolve.finder.listing import Offer
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.plan import Plan, Release
from gpuresolve.model.target import PythonEnvironment
from gpuresolve.solve.packages import applying

_MACHINES_FAULTS = (Code.GPU_TOO_OLD, Code.GPU_TOO_NEW, Code.DRIVER_TOO_OLD)


class Locked(NamedTuple):
    name: str
    offer: Offer
    extras: tuple[str, ...]
    needs: tuple[Requirement, ...]
    build: Candidate | None

    @property
    def version(self) -> Version:
        return self.offer.version


class Closure:
    def __init__(self, plan: Plan, index: OnlineIndex) -> None:
        self._plan, self._index = plan, index
        self._runtime: PythonEnvironment = plan.target.runtime._replace(python=plan.python)
        builds = [build for build in plan.builds if build.is_wheel]
        members: list[Release | Candidate] = [*plan.releases, *plan.libraries, *builds]
        self._members = {str(canonicalize_name(each.name)): each for each in members}
        self._extras: dict[str, set[str]] = {name: set() for name in self._members}
        self._needs: dict[str, list[Requirement]] = {}
        self._follow_extras()

    def unmet(self) -> list[Requirement]:
        """What the plan lacks: of a build's extras the solver knows only a variant's."""
        return [
            requirement
            for needs in self._needs.values()
            for requirement in needs
            if not self._meets(requirement)
        ]

    def overruled(self) -> Iterator[Issue]:
        """Yield a warning for each requirement that an override leaves unmet."""
        for name, member in self._members.items() if self._index.overrides else ():
            extras = ("", *self._extras[name])
            for each in self._index.stated(member, self._runtime):
                entries = self._index.overrides.get(canonicalize_name(each.name))
                applies = any(is_required(each.marker, self._runtime, e) for e in extras)
                if entries and applies and not self._meets(each):
                    words = f"{member} needs {each.name}{each.specifier}, which this overrides"
                    yield Issue(Code.DEPENDENCY_BREAK, f"{entries[0].origin}: {words}")

    def packages(self) -> list[Locked]:
        return [
            Locked(
                name,
                self.offer_of(member),
                tuple(sorted(self._extras[name])),
                tuple(self._needs[name]),
                member if isinstance(member, Candidate) else None,
            )
            for name, member in sorted(self._members.items())
        ]

    def offer_of(self, member: Release | Candidate) -> Offer:
        bound = self._index.bound(member, self._runtime) if isinstance(member, Release) else None
        leader = self._leader_of(member.name)
        if bound and leader:
            return bound.offer_beside(leader)
        return self._index.stock.offer_of(member, self._runtime)

    def remarks(self) -> Iterator[Issue]:
        for release in self._plan.releases:
            offer = self.offer_of(release)
            bound, leader = self._index.bound(release, self._runtime), self._leader_of(release.name)
            if bound and leader:
                yield from bound.remarks(leader)
            yield from remarks_on_others(release.name, offer, self._plan)
            if offer.is_yanked:
                yield Issue(Code.OTHER, f"{release} was yanked by its publisher")
            if not (
                offer.is_built or self._index.stock.fetcher.metadata(offer.described_by).is_static
            ):
                yield Issue(
                    Code.SOURCE_BUILD,
                    f"{release} has no static metadata; its requirements are taken to be those "
                    "that its publisher's build recorded",
                )
        yield from self._detours()
        yield from self._held_back()
        yield from self._unknown_extras()

    def _unknown_extras(self) -> Iterator[Issue]:
        for requirement in self._plan.request.requirements:
            release = self._members.get(canonicalize_name(requirement.name))
            if not (requirement.extras and isinstance(release, Release)):
                continue
            stated = self._index.stock.fetcher.metadata(self.offer_of(release).described_by)
            used = re.findall(r"extra *== *.([\w.-]+)", " ".join(stated.requires or ()))
            known = set(map(canonicalize_name, (*stated.extras, *used)))
            for extra in sorted(set(map(canonicalize_name, requirement.extras)) - known):
                yield Issue(Code.OTHER, f"{release} has no extra named {extra}")

    def _held_back(self) -> Iterator[Issue]:
        """Why the machine does not get the newest release of a package that was asked for."""
        asked = {canonicalize_name(each.name) for each in self._plan.request.requirements}
        for release in self._plan.releases:
            for lost, code, message, *_ in self._plan.rejected if release.name in asked else ():
                if code in _MACHINES_FAULTS and lost.startswith(f"{release.name} "):
                    yield Issue(Code.OTHER, f"{release} is used in place of {lost}: {message}")
                    break

    def _detours(self) -> Iterator[Issue]:
        """The first thing of each package that lost only through a fault of its files."""
        settled = set()
        for (subject, runtime), fault in self._index.tried.items():
            chosen = self._members.get(canonicalize_name(subject.name))
            if chosen is None or runtime != self._runtime or subject.name in settled:
                continue
            if subject == chosen:
                settled.add(subject.name)
            elif fault and subject.version >= chosen.version:
                settled.add(subject.name)
                yield Issue(fault.code, f"{chosen} is used in place of {subject}: {fault.message}")

    def _follow_extras(self) -> None:
        platform, python = self._runtime.platform, self._plan.python
        for name, member in self._members.items():
            self._extras[name].update(member.extras if isinstance(member, Candidate) else ())
        for requirement in self._plan.request.requirements:
            if evaluate_marker(requirement.marker, platform, python):
                # An extra that only names a variant gives way to the build's own.
                project = find_project(requirement.name)
                self._add_extras(requirement, but=project.extras if project else ())
        pending = list(self._members)
        for name in pending:
            extras = ("", *sorted(self._extras[name]))
            self._needs[name] = applying(self._index, self._members[name], self._runtime, extras)
            pending += filter(None, map(self._add_extras, self._needs[name]))

    def _add_extras(self, requirement: Requirement, but: Iterable[str] = ()) -> str | None:
        """The package's name, if any of the extras is new to it."""
        name = canonicalize_name(requirement.name)
        extras = set(map(canonicalize_name, requirement.extras)).difference(but)
        if name not in self._extras or extras <= self._extras[name]:
            return None
        self._extras[name] |= extras
        return name

    def _meets(self, requirement: Requirement) -> bool:
        member = self._members.get(canonicalize_name(requirement.name))
        if member is None:
            project = find_project(requirement.name)
            return any(project and build.project == project.name for build in self._plan.builds)
        version = member.full_version if isinstance(member, Candidate) else member.version
        return requirement.specifier.contains(version, prereleases=True)

    def _leader_of(self, name: str) -> Candidate | None:
        extension = find_extension(name)
        builds = (
            each
            for each in self._plan.builds
            if extension and each.project == extension.built_against
        )
        return next(builds, None)
