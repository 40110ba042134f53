"""A class for each kind of requirement in the graph."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain
from operator import and_, or_

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.catalog.specs import strip_local_versions
from gpuresolve.catalog.store import Catalog
from gpuresolve.compat.rules import suits_variant
from gpuresolve.model.candidate import Candidate, ReleaseGroup
from gpuresolve.model.graph import BaseRequirement, Identifier, Kind, Pin, Value
from gpuresolve.model.issue import Issue
from gpuresolve.model.version_index import VersionIndex
from gpuresolve.model.versions import parse_pep508
from gpuresolve.solve.packages import PackageJudge
from gpuresolve.solve.policy import BestForTarget
from gpuresolve.text import join_words

HARDWARE = Identifier(Kind.HARDWARE)
PYTHON = Identifier(Kind.PYTHON)
UNWANTED = "unwanted"
"""The value of an extra that nothing asks for."""


class PackageRequirement(BaseRequirement):
    """A PEP 508 requirement, met by any candidate of a matching version."""

    def __init__(
        self, identifier: Identifier, parent: Candidate | None, requirement: Requirement
    ) -> None:
        super().__init__(identifier, parent, requirement=requirement)
        self._specifier = requirement.specifier
        # resolvelib asks about every requirement again after each decision.
        self._answers: dict[Value, bool] = {}

    def is_satisfied_by(self, value: Value) -> bool:
        if (answer := self._answers.get(value)) is None:
            assert isinstance(value, Candidate)
            answer = self._specifier.contains(value.full_version, prereleases=True)
            self._answers[value] = answer
        return answer

    def match(self, versions: VersionIndex) -> int:
        return versions.match(self._specifier)


@dataclass(eq=False, repr=False, kw_only=True)
class BuildRequirement(BaseRequirement):
    """PEP 508 requirements on a framework, met by a matching build or by a release that has one."""

    policy: BestForTarget
    requirements: Sequence[Requirement]

    def is_satisfied_by(self, value: Value) -> bool:
        if isinstance(value, ReleaseGroup):
            return any(map(self.is_satisfied_by, value.builds))
        assert isinstance(value, Candidate)
        matches = self.policy.catalog.projects.matches
        return all(matches(requirement, value) for requirement in self.requirements)


@dataclass(eq=False, repr=False, kw_only=True)
class RunningBuildRequirement(BuildRequirement):
    """A package's requirement on a framework. Only a build that runs, and that suits it, will do.

    So a release of the package fails at once, before its other requirements are fetched.
    """

    judge: PackageJudge
    package: Candidate
    _answers: dict[Value, bool] = field(default_factory=dict)

    def is_satisfied_by(self, value: Value) -> bool:
        if value not in self._answers:
            assert isinstance(value, Candidate)
            runs = super().is_satisfied_by(value) and not self.policy.check(value).errors
            self._answers[value] = runs and not self.judge.check_beside(self.package, value)
        return self._answers[value]


@dataclass(eq=False, repr=False, kw_only=True)
class VariantRequirement(BaseRequirement):
    """A companion's requirement that its framework's build be of its own variant."""

    catalog: Catalog

    def is_satisfied_by(self, value: Value) -> bool:
        assert isinstance(self.parent, Candidate)
        return isinstance(value, Candidate) and suits_variant(self.parent, value, self.catalog)


class ChoiceRequirement(BaseRequirement):
    """Met only by one of the values that it provides."""

    def is_satisfied_by(self, value: Value) -> bool:
        return value in self.provides

    def match(self, versions: VersionIndex) -> int:
        return sum({versions.get_bit(get_version(value)) for value in self.provides})


class ExtraRequirement(BaseRequirement):
    """Asks for an extra of a catalog's project. The chosen candidate provides what it holds."""

    def is_satisfied_by(self, value: Value) -> bool:
        return value != UNWANTED


@dataclass(eq=False, repr=False, kw_only=True)
class MinimumRequirement(BaseRequirement):
    """Met by a package, a release or a build of at least this version; if `is_strict`, above it."""

    version: Version
    is_strict: bool = False

    def is_satisfied_by(self, value: Value) -> bool:
        version = get_version(value)
        return version > self.version if self.is_strict else version >= self.version

    def match(self, versions: VersionIndex) -> int:
        return versions.all & -(versions.get_bit(self.version) << self.is_strict)


@dataclass(eq=False, repr=False, kw_only=True)
class HardwareRequirement(BaseRequirement):
    """What a candidate requires of the target. The rules have already found its errors."""

    errors: Sequence[Issue]

    def is_satisfied_by(self, value: Value) -> bool:
        return not self.errors


class ImpossibleRequirement(BaseRequirement):
    """Rules its parent out. `lacking` are requirements on one package that nothing meets."""

    def __init__(
        self, issue: Issue, parent: Candidate | None, lacking: Sequence[Requirement] = ()
    ) -> None:
        super().__init__(Identifier(Kind.IMPOSSIBLE, issue.build), parent)
        self.issue, self.lacking = issue, lacking

    def is_satisfied_by(self, value: Value) -> bool:
        return False


class AnyOfRequirement(BaseRequirement):
    """What a release requires of one node whichever build is chosen, given what each requires."""

    def __init__(
        self, alternatives: Sequence[Sequence[BaseRequirement]], parent: ReleaseGroup
    ) -> None:
        self._alternatives = alternatives
        self._answers: dict[Value, bool] = {}
        members = list(chain.from_iterable(alternatives))
        first = members[0]
        super().__init__(first.identifier, parent, code=first.code)
        self.provides = [value for member in members for value in member.provides]
        ranges = [[r.versions for r in group if r.versions is not None] for group in alternatives]
        if all(ranges):
            self.versions = reduce(or_, (reduce(and_, group) for group in ranges))
        # Where all ask for the same releases, the builds of no other need be looked at.
        asked = {r.requirement and strip_local_versions(r.requirement.specifier) for r in members}
        if first.requirement and len(asked) == 1:
            self.requirement = parse_pep508(f"{first.requirement.name}{asked.pop()}")

    def is_satisfied_by(self, value: Value) -> bool:
        if (answer := self._answers.get(value)) is None:
            met = (all(r.is_satisfied_by(value) for r in group) for group in self._alternatives)
            answer = self._answers[value] = any(met)
        return answer

    def __str__(self) -> str:
        return " or ".join(dict.fromkeys(map(join_words, self._alternatives)))


def require_itself(
    identifier: Identifier, parent: Candidate | ReleaseGroup, values: Sequence[Value]
) -> ChoiceRequirement:
    """Return the requirement by which a parent holds another node to what it is itself."""
    return ChoiceRequirement(identifier, parent, parent, provides=values)


def require_unpinned(requirement: Requirement, parent: Candidate | None) -> BaseRequirement:
    """Return the requirement on a package whose version is left to the installer."""
    identifier = Identifier(Kind.RANGE, canonicalize_name(requirement.name))
    return BaseRequirement(
        identifier, parent, requirement, versions=requirement.specifier.to_range()
    )


def describe_requirement(requirement: BaseRequirement) -> str:
    """Return the clause of a conflict's message that says who requires what."""
    if requirement.parent is None:
        return (
            f"{requirement.origin} asks for {requirement}"
            if requirement.origin
            else f"you ask for {requirement}"
        )
    if requirement.parent is requirement.description:
        return f"the plan has {requirement}"
    return f"{requirement.parent} needs {requirement}"


def summarize_conflict(requirements: Sequence[BaseRequirement], pinned: Pin | None) -> str:
    """Return a conflict in few words, with no marker or URL, for a line of progress."""

    def shorten(member: BaseRequirement) -> str:
        stated = member.requirement
        return f"{stated.name}{stated.specifier}" if stated else str(member)

    *rivals, own = requirements
    if isinstance(own, ImpossibleRequirement):
        return f"{own.issue.subject} is ruled out [{own.issue.code}]"
    if isinstance(own, HardwareRequirement):
        return f"{own.parent} {own.errors[0].message}"
    against = f"{pinned.value} is chosen" if pinned else "none fits"
    for rival in rivals[:1]:
        against = f"{f'{rival.parent} needs' if rival.parent else 'you ask for'} {shorten(rival)}"
    return f"{own.parent} needs {shorten(own)}, but {against}"


def list_pep508(requirements: Iterable[BaseRequirement]) -> list[Requirement]:
    return [member.requirement for member in requirements if member.requirement]


def get_version(value: Value) -> Version:
    """Return the version of a package, a release or a build."""
    assert isinstance(value, Candidate | ReleaseGroup)
    return value.release if isinstance(value, Candidate) else value.builds[0].version
