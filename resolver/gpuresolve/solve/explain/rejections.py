"""Say why candidates were not chosen: the rules' errors, the conflicts met, what does not exist."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

from packaging.requirements import Requirement

from gpuresolve.catalog.projects import Project, Role
from gpuresolve.catalog.specs import get_local_tag, matches_release
from gpuresolve.catalog.store import describe_gap
from gpuresolve.model.candidate import Candidate, ReleaseGroup
from gpuresolve.model.graph import BaseRequirement, Conditional, Kind
from gpuresolve.model.issue import Code, Issue, deduplicate_by_gpu
from gpuresolve.model.request import Request
from gpuresolve.model.target import Platform
from gpuresolve.model.versions import sort_pythons
from gpuresolve.solve.gpu_factory import GpuFactory
from gpuresolve.solve.policy import BestForTarget
from gpuresolve.solve.provider import GraphConflict
from gpuresolve.solve.requirements import ImpossibleRequirement, list_pep508
from gpuresolve.solve.resolver import PythonBlame, Resolution
from gpuresolve.text import join_words

_DEPEND_ON_VARIANT = {Code.CPU_BUILD, Code.DRIVER_TOO_OLD, Code.GPU_TOO_NEW, Code.GPU_TOO_OLD}


def list_rejections(resolution: Resolution[GpuFactory]) -> tuple[Issue, ...]:
    """Return, most telling first, those of a plan's own and newer releases, or all of a refusal."""
    policy, chosen = resolution.factory.policy, {b.project: b.version for b in resolution.builds}
    hopeless: list[Issue] = []
    others: list[Issue] = []
    for requirement in resolution.factory.list_requested():
        if (project := policy.catalog.projects.find_framework(requirement.name)) is None:
            continue
        releases = policy.find_releases(project.name, requirement, chosen.get(project.name))
        builds = [build for release in releases for build in release.builds]
        if not builds:
            message = _explain_absence(policy, project, requirement)
            hopeless.append(Issue(Code.NO_SUCH_BUILD, message, subject=requirement))
        elif all(policy.check(build).errors for build in builds):
            hopeless += _list_errors(policy, sorted(builds, key=partial(_measure_distance, policy)))
            hopeless += _note_unknown_builds(policy, requirement, builds)
        else:
            others += _list_errors(policy, builds)
    if resolution.python_blame is PythonBlame.EVERY:
        hopeless, others = [], []
    conflicts = () if hopeless else _list_conflicts(resolution)
    ordered = [*others, *conflicts] if chosen else [*hopeless, *conflicts, *others]
    if resolution.python_blame is PythonBlame.NONE:
        ordered = [issue for issue in ordered if issue.code is not Code.PYTHON_ABI] or ordered
    return tuple(
        dict.fromkeys(ordered if chosen else (_locate(i, policy.request) for i in ordered))
    )


def list_outranked(resolution: Resolution[GpuFactory]) -> Iterator[Issue]:
    """Yield the builds of the chosen releases that would run too, each with why it lost."""
    policy, winners = resolution.factory.policy, {b.project: b for b in resolution.builds}
    for key, release in (resolution.values or {}).items():
        for build in release.builds if isinstance(release, ReleaseGroup) else ():
            if str(build) != str(winners[key.name]) and not policy.check(build).errors:
                reason = policy.explain_loss(build, winners[key.name])
                yield Issue(Code.OTHER, f"would run, but {reason}", subject=build)


def _locate(issue: Issue, request: Request) -> Issue:
    origin = request.origins.get(issue.subject) if isinstance(issue.subject, Requirement) else None
    return replace(issue, origin=origin) if origin else issue


def _list_conflicts(resolution: Resolution[GpuFactory]) -> list[Issue]:
    policy, builds = resolution.factory.policy, resolution.builds
    issues = [_describe_conflict(policy, conflict, builds) for conflict in resolution.conflicts]
    if resolution.python_blame is not PythonBlame.EVERY:
        return list(filter(None, issues))
    words = "no one release of it suits all the packages"
    first = {"Python": Issue(Code.PYTHON_ABI, words, subject="Python")}
    for conflict, issue in zip(resolution.conflicts, issues, strict=True):
        if isinstance(release := conflict.requirements[-1].parent, ReleaseGroup) and not issue:
            pythons = sort_pythons(python for build in release.builds for python in build.pythons)
            issue = Issue(
                Code.PYTHON_ABI, f"needs Python {join_words(pythons, 'or')}", subject=release
            )
        if issue:
            first.setdefault(issue.build, issue)
    return list(first.values())


def _measure_distance(policy: BestForTarget, build: Candidate) -> tuple[bool, int, int]:
    """Return how far a build is from running. A CPU build says least of why no GPU build does."""
    codes = [issue.code for issue in policy.check(build).errors]
    return Code.CPU_BUILD in codes, len(set(codes)), len(codes)


def _list_errors(policy: BestForTarget, builds: Sequence[Candidate]) -> Iterator[Issue]:
    for build in builds:
        yield from (i.with_subject(build) for i in deduplicate_by_gpu(policy.check(build).errors))


def _note_unknown_builds(
    policy: BestForTarget, requirement: Requirement, rejected: Sequence[Candidate]
) -> Iterator[Issue]:
    """Yield a caveat where another variant of these releases might run, and might exist."""
    oldest = min(rejected, key=lambda build: build.version)
    codes = {issue.code for build in rejected for issue in policy.check(build).errors}
    is_open = not (get_local_tag(requirement) or policy.request.variant or policy.request.channel)
    gap = is_open and describe_gap(policy.catalog, oldest.project, oldest.version)
    if gap and codes & _DEPEND_ON_VARIANT and not policy.platform.is_mac:
        yield Issue(Code.NO_SUCH_BUILD, gap, subject=requirement)


def _explain_absence(policy: BestForTarget, project: Project, requirement: Requirement) -> str:
    """Return what there is instead of what was asked for."""
    catalog, request, platform = policy.catalog, policy.request, policy.platform
    releases = policy.list_releases(project.name)
    if wanted := [version for version in releases if matches_release(requirement, version)]:
        builds = [b for v in wanted for b in catalog.list_builds(project.name, platform, v)]
        if not (
            message := policy.planner.explain_absence(list(filter(policy.suits_installer, builds)))
        ):
            newest = [build for build in builds if build.version == wanted[0]]
            usable = list(filter(policy.suits_installer, newest))
            kinds = join_words(dict.fromkeys(_name_variant(b, project) for b in usable or newest))
            where = (
                f"in the channel {request.channel}"
                if request.channel
                else f"for {request.installer}"
            )
            lack = "no such build is known" if usable else f"no build is known {where}"
            message = f"{lack}; on {platform}, {project.name} {wanted[0]} comes as {kinds}"
        gap = not request.channel and describe_gap(catalog, project.name, wanted[0])
        return f"{message}; {gap}" if gap else message
    if elsewhere := [
        other
        for other in Platform
        if any(matches_release(requirement, v) for v in catalog.list_releases(project.name, other))
    ]:
        return f"no build is known for {platform}, only for {join_words(elsewhere)}"
    span = f", which has {releases[-1]} to {releases[0]}" if releases else ""
    return f"no such release is in the catalog{span}; `gpuresolve index update` adds new ones"


def _name_variant(build: Candidate, project: Project) -> str:
    if build.channel:
        return f"{build.variant} ({build.channel})"
    if project.packages or build.extras:
        extras = f"[{','.join(build.extras)}]" if build.extras else ""
        return f"{build.variant} ({build.name}{extras})"
    return f"+{build.local}" if build.local else f"{build.variant} (untagged)"


def _describe_conflict(
    policy: BestForTarget, conflict: GraphConflict, plan: Sequence[Candidate]
) -> Issue | None:
    """Return a conflict as a rejection, unless it is one that no one would ask about."""
    first = conflict.requirements[0]
    subject = conflict.candidate and conflict.candidate.value
    # The rules' errors tell of the hardware, and no one asks why an older release lost.
    if first.identifier.kind is Kind.HARDWARE or _is_older(subject, plan):
        return None
    if isinstance(first, ImpossibleRequirement):
        return first.issue
    if issue := policy.planner.explain_conflict(conflict.requirements):
        return issue.with_subject(subject or first.identifier.name)
    requirements = _find_disjoint(conflict.requirements)
    if any(_is_older(requirement.parent, plan) for requirement in requirements):
        return None
    clauses = {describe_requirement(requirement): requirement for requirement in requirements}
    lack = ", which is not to be had" if len(clauses) == 1 else ""
    loser = next((r for r in requirements if _has_lost(r.parent, plan)), None)
    if loser and _is_in(subject, plan):
        # The one that gave way is the one to explain, so its own requirement comes first.
        subject, own = loser.parent, describe_requirement(loser)
        clauses = {own: loser} | clauses
        if subject is loser.description and len(clauses) > 1:
            del clauses[own]
    code = next(
        (r.code for r in conflict.requirements if r.code is not Code.DEPENDENCY_BREAK), first.code
    )
    parents = filter(None, (_get_build(requirement.parent) for requirement in requirements))
    is_of_companion = any(policy.catalog.projects.get_role(p) is Role.COMPANION for p in parents)
    kind = first.identifier.kind
    if kind is Kind.CHOSEN_BUILD or (kind in (Kind.BUILD, Kind.COMPANION) and is_of_companion):
        code = Code.COMPANION_MISMATCH
    subject = subject.candidate if isinstance(subject, Conditional) else subject
    (_, lead), *rest = clauses.items()
    message = brief = ", but ".join(clauses) + lack
    if str(lead.parent) == str(subject) and lead.parent is not lead.description:
        brief = ", but ".join([f"needs {lead}", *(clause for clause, _ in rest)]) + lack
    return Issue(code, message, subject=subject or first.identifier.name, facts={"brief": brief})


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


def _find_disjoint(requirements: Sequence[BaseRequirement]) -> Sequence[BaseRequirement]:
    """Return two requirements that exclude each other, where two suffice."""
    for first, second in combinations(reversed(requirements), 2):
        if _excludes(first, second) or _excludes(second, first):
            return first, second
    return [r for r in requirements if r.parent or r.requirement] or requirements


def _excludes(first: BaseRequirement, second: BaseRequirement) -> bool:
    if first.versions is not None and second.versions is not None:
        return first.versions.is_disjoint(second.versions)
    if first.provides:
        return not any(map(second.is_satisfied_by, first.provides))
    # Unlike a specifier, a range can be compared when it has a `===`.
    ranges = [requirement.specifier.to_range() for requirement in list_pep508((first, second))]
    return len(ranges) == 2 and ranges[0].is_disjoint(ranges[1])


def _get_build(subject: object) -> Candidate | None:
    build = subject.builds[0] if isinstance(subject, ReleaseGroup) else subject
    return build if isinstance(build, Candidate) and build.is_from_catalog else None


def _is_older(subject: object, plan: Sequence[Candidate]) -> bool:
    build = _get_build(subject)
    return any(build and c.project == build.project and c.version > build.version for c in plan)


def _is_in(subject: object, plan: Sequence[Candidate]) -> bool:
    builds = subject.builds if isinstance(subject, ReleaseGroup) else [subject]
    return any(str(chosen) in map(str, builds) for chosen in plan)


def _has_lost(subject: object, plan: Sequence[Candidate]) -> bool:
    build = _get_build(subject)
    return any(build and c.project == build.project for c in plan) and not _is_in(subject, plan)
