"""Why builds were not chosen: the rules' verdicts, the conflicts met, and what does not exist."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from packaging.requirements import Requirement
from packaging.version import Version

from gpuresolve.catalog.bundled import find_framework, projects
from gpuresolve.catalog.projects import Project
from gpuresolve.catalog.specs import get_local_tag, matches_release
from gpuresolve.catalog.status import describe_gap
from gpuresolve.model.candidate import Candidate, ReleaseGroup
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.plan import Rejection
from gpuresolve.model.target import Platform
from gpuresolve.solve.agreement import MACHINE
from gpuresolve.solve.nodes import Kind, Need
from gpuresolve.solve.provider import Conflict
from gpuresolve.solve.ranking import loss
from gpuresolve.solve.search import Search
from gpuresolve.solve.shelf import Shelf
from gpuresolve.solve.supplies import why_none_runs
from gpuresolve.text import join_words
from gpuresolve.vendors.nvidia import tables
from gpuresolve.vendors.nvidia.system import accepts_toolkit

_CODE_OF_CONFLICT = {
    Kind.LEADER: Code.COMPANION_MISMATCH,
    Kind.PYTHON: Code.PYTHON_ABI,
    Kind.CUDNN: Code.LIBRARY_MISMATCH,
    Kind.CUDNN_SUPPLY: Code.LIBRARY_MISMATCH,
    Kind.TOOLKIT: Code.LIBRARY_MISSING,
}
_DEPEND_ON_VARIANT = {Code.CPU_BUILD, Code.DRIVER_TOO_OLD, Code.GPU_TOO_NEW, Code.GPU_TOO_OLD}


def rejections(search: Search) -> Iterator[Rejection]:
    """For a plan, of the chosen and newer releases; for a refusal, of all. Most telling first."""
    shelf, chosen = search.shelf, {build.project: build.version for build in search.builds}
    hopeless: list[Rejection] = []
    others: list[Rejection] = []
    for project, requirement in _catalog_requirements(search):
        releases = shelf.admitted(project.name, requirement, down_to=chosen.get(project.name))
        builds = [build for release in releases for build in release]
        if not builds:
            hopeless.append(_absence(shelf, project, requirement))
        elif all(shelf.verdict(build).errors for build in builds):
            hopeless += _verdicts(shelf, sorted(builds, key=lambda b: _distance(shelf, b)))
            hopeless += _unknown_builds(shelf, requirement, builds)
        else:
            others += _verdicts(shelf, builds)
    met = () if hopeless else search.conflicts
    conflicts = [found for each in met for found in _told(shelf, each, search.builds)]
    ordered = [*others, *conflicts] if chosen else [*hopeless, *conflicts, *others]
    yield from dict.fromkeys(ordered)


def outranked(search: Search) -> Iterator[Rejection]:
    shelf = search.shelf
    winners = {build.project: build for build in search.builds}
    for release in search.chosen(Kind.RELEASE):
        for build in release.builds:
            winner = winners[build.project]
            if str(build) != str(winner) and not shelf.verdict(build).errors:
                why = loss(shelf.rank(build), shelf.rank(winner))
                yield _rejection(build, Code.OTHER, f"would run, but {why}")


def _catalog_requirements(search: Search) -> Iterator[tuple[Project, Requirement]]:
    for requirement in search.requirements:
        if project := find_framework(requirement.name):
            yield project, requirement


def _distance(shelf: Shelf, build: Candidate) -> tuple[bool, int, int]:
    """How far a build is from running. A CPU build says least about why no GPU build does."""
    codes = [reason.code for reason in shelf.verdict(build).errors]
    return Code.CPU_BUILD in codes, len(set(codes)), len(codes)


def _verdicts(shelf: Shelf, builds: Sequence[Candidate]) -> Iterator[Rejection]:
    for build in builds:
        told: set[object] = set()
        for reason in shelf.verdict(build).errors:
            # A thousand machines with one fault make one rejection.
            if (key := (reason.kind, reason.facts.get("gpu"))) not in told:
                told.add(key)
                yield _rejection(build, reason.code, reason.message)


def _unknown_builds(
    shelf: Shelf, requirement: Requirement, rejected: Sequence[Candidate]
) -> Iterator[Rejection]:
    """Yield a caveat where another variant of these releases might run, and might exist."""
    oldest = min(rejected, key=lambda build: build.version)
    codes = {reason.code for build in rejected for reason in shelf.verdict(build).errors}
    is_open = not (get_local_tag(requirement) or shelf.request.variant or shelf.request.channel)
    gap = is_open and describe_gap(shelf.catalog, oldest.project, oldest.version)
    if gap and codes & _DEPEND_ON_VARIANT and not shelf.platform.is_mac:
        yield Rejection(str(requirement), Code.NO_SUCH_BUILD, gap)


def _absence(shelf: Shelf, project: Project, requirement: Requirement) -> Rejection:
    """Say what there is instead of what was asked for."""
    catalog, request = shelf.catalog, shelf.request
    releases = shelf.releases(project.name)
    wanted = [version for version in releases if matches_release(requirement, version)]
    if wanted and request.toolkit and (others := _other_toolkits(shelf, project, wanted)):
        message = f"no build is known for CUDA {request.toolkit}, only for {join_words(others)}"
        if branch := tables.find_driver_reporting(request.toolkit):
            message += f"; if that is nvidia-smi's figure, give --driver {branch} instead"
    elif wanted:
        builds = catalog.list_builds(project.name, shelf.platform, wanted[0])
        usable = [build for build in builds if shelf.on_route(build)]
        kinds = join_words(dict.fromkeys(map(_kind_of, usable or builds)))
        where = (
            f"in the channel {request.channel}" if request.channel else f"for {request.installer}"
        )
        lack = "no such build is known" if usable else f"no build is known {where}"
        message = f"{lack}; on {shelf.platform}, {project.name} {wanted[0]} comes as {kinds}"
    elif elsewhere := [
        platform
        for platform in Platform
        if any(
            matches_release(requirement, v) for v in catalog.list_releases(project.name, platform)
        )
    ]:
        message = f"no build is known for {shelf.platform}, only for {join_words(elsewhere)}"
    else:
        span = f", which has {releases[-1]} to {releases[0]}" if releases else ""
        message = (
            f"no such release is in the catalog{span}; `gpuresolve index update` adds new ones"
        )
    if wanted and not request.channel and (gap := describe_gap(catalog, project.name, wanted[0])):
        message += f"; {gap}"
    return Rejection(str(requirement), Code.NO_SUCH_BUILD, message)


def _other_toolkits(shelf: Shelf, project: Project, releases: Sequence[Version]) -> list[Version]:
    """What `--cuda` could say instead; nothing if it is not what stands in the way."""
    cuda = shelf.request.toolkit
    builds = [
        build
        for version in releases
        for build in shelf.catalog.list_builds(project.name, shelf.platform, version)
        if shelf.on_route(build)
    ]
    if cuda is None or any(accepts_toolkit(build, cuda) for build in builds):
        return []
    return sorted({build.cuda for build in builds if build.cuda})


def _kind_of(build: Candidate) -> str:
    if build.channel:
        return f"{build.variant} ({build.channel})"
    if projects()[build.project].packages or build.extras:
        extras = f"[{','.join(build.extras)}]" if build.extras else ""
        return f"{build.variant} ({build.name}{extras})"
    return f"+{build.local}" if build.local else f"{build.variant} (untagged)"


def _told(shelf: Shelf, conflict: Conflict, plan: Sequence[Candidate]) -> Iterator[Rejection]:
    node = conflict.needs[0].node
    subject = conflict.choice and conflict.choice.value
    if node.kind in MACHINE:
        return  # The verdicts tell of these.
    if _is_older(subject, plan):
        return  # A dead end of the search: no one asks why an older release lost.
    if (
        node.kind is Kind.TOOLKIT
        and (cuda := shelf.request.toolkit)
        and cuda not in tables.list_toolkits()
    ):
        yield _rejection(subject, Code.NO_SUCH_BUILD, f"no toolkit is known as CUDA {cuda}")
        return
    if node.kind is Kind.LIBRARY and (fault := why_none_runs(shelf, conflict.needs)):
        yield _rejection(subject or node.name, fault.code, fault.message)
        return
    if isinstance(remark := conflict.needs[0].words, Issue):
        yield _rejection(conflict.needs[0].origin, remark.code, remark.message)
        return
    needs = _at_odds(conflict.needs)
    if any(_is_older(need.origin, plan) for need in needs):
        return
    clauses = list(dict.fromkeys(map(_clause, needs)))
    lack = ", which is not to be had" if len(clauses) == 1 else ""
    if _is_in(subject, plan) and (losers := [n for n in needs if _has_lost(n.origin, plan)]):
        # The one that gave way is the one to explain, so its own need comes first.
        subject, own = losers[0].origin, _clause(losers[0])
        others = [clause for clause in clauses if clause != own]
        clauses = others if subject is losers[0].words and others else [own, *others]
    message = ", but ".join(clauses) + lack
    if conflict.choice and conflict.choice.node.kind is Kind.MARKERS:
        subject = conflict.choice.value[0]
    code = _CODE_OF_CONFLICT.get(node.kind, Code.DEPENDENCY_BREAK)
    if node.kind in (Kind.BUILD, Kind.COMPANION) and any(map(_is_of_companion, needs)):
        code = Code.COMPANION_MISMATCH
    yield _rejection(subject or node.name, code, message)


def _is_older(subject: object, plan: Sequence[Candidate]) -> bool:
    build = _build_of(subject)
    return build is not None and any(
        each.project == build.project and each.version > build.version for each in plan
    )


def _is_in(subject: object, plan: Sequence[Candidate]) -> bool:
    builds = subject.builds if isinstance(subject, ReleaseGroup) else [subject]
    return any(str(each) in map(str, builds) for each in plan)


def _has_lost(subject: object, plan: Sequence[Candidate]) -> bool:
    build = _build_of(subject)
    is_planned = build is not None and any(each.project == build.project for each in plan)
    return is_planned and not _is_in(subject, plan)


def _at_odds(needs: Sequence[Need]) -> Sequence[Need]:
    """Two needs that exclude each other, where two suffice."""
    for first, second in combinations(reversed(needs), 2):
        if _exclude(first, second) or _exclude(second, first):
            return first, second
    return [need for need in needs if need.origin or need.requirement] or needs


def _exclude(first: Need, second: Need) -> bool:
    if first.versions is not None and second.versions is not None:
        return first.versions.is_disjoint(second.versions)
    if first.offers:
        return not any(map(second.admits, first.offers))
    if first.requirement and second.requirement:
        # Unlike a specifier, a range can be compared when it has a `===`.
        return first.requirement.specifier.to_range().is_disjoint(
            second.requirement.specifier.to_range()
        )
    return False


def _clause(need: Need) -> str:
    if need.origin is need.words:
        return f"the plan has {need.words}"
    return f"{need.origin} needs {need.words}" if need.origin else f"you ask for {need.words}"


def _is_of_companion(need: Need) -> bool:
    build = _build_of(need.origin)
    return build is not None and projects()[build.project].built_against is not None


def _rejection(subject: object, code: Code, message: str) -> Rejection:
    if build := _build_of(subject):
        return Rejection(str(subject), code, message, build.project, build.version)
    return Rejection(str(subject), code, message)


def _build_of(subject: object) -> Candidate | None:
    if isinstance(subject, ReleaseGroup):
        return subject.builds[0]
    return subject if isinstance(subject, Candidate) else None
