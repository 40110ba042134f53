"""The rules' verdict on builds that are already chosen, as findings."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gpuresolve.catalog.projects import find_project
from gpuresolve.compat.rules import check_candidate, check_companion
from gpuresolve.compat.targets import normalize_target
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.finding import Finding
from gpuresolve.model.issue import Code
from gpuresolve.model.target import Target
from gpuresolve.model.versions import parse_pep508
from gpuresolve.vendors.nvidia.issues import Reason, Why

# The solver may not choose what it cannot vouch for; that is no proof that the build fails.
_UNKNOWNS = (Why.KERNELS_UNKNOWN, Why.TOOLKIT_UNKNOWN)


class Judgement(NamedTuple):
    findings: list[Finding]
    warnings: list[Finding]


def judge_build(
    build: Candidate, target: Target, *, strict_driver: bool = False, cpu: bool = False
) -> Judgement:
    """One finding for each code that rules the build out. `cpu` says that no GPU is wanted."""
    verdict = check_candidate(build, normalize_target(target), strict_driver=strict_driver, cpu=cpu)
    unknown = [reason for reason in verdict.errors if reason.why in _UNKNOWNS]
    against = [reason for reason in verdict.errors if reason.why not in _UNKNOWNS]
    return Judgement(
        list(findings_from(against, build, build)),
        [
            *(Finding(Code.UNVERIFIED_BUILD, each.about(build).message) for each in unknown[:1]),
            *findings_from(() if against else verdict.warnings, build),
        ],
    )


def mismatches(builds: Sequence[Candidate]) -> Iterator[tuple[Candidate, Finding]]:
    """Each companion that is not built for the framework beside it."""
    by_project = {build.project: build for build in builds}
    for build in builds:
        project = find_project(build.project)
        if leader := project and by_project.get(project.built_against or ""):
            # Once installed, it no longer matters which channel or index each came from.
            twin = dataclasses.replace(build, source=leader.source, location=leader.location)
            for reason in check_companion(twin, leader):
                needs = (each for each in build.requires if _names(each, leader))
                evidence = tuple(f"{build.name} {build.version} requires {each}" for each in needs)
                yield build, Finding(*reason.about(build), evidence)


def findings_from(
    reasons: Iterable[Reason], subject: object, build: Candidate | None = None
) -> Iterator[Finding]:
    """Reasons with one code are one finding: the first is its message, the rest its evidence."""
    by_code: dict[Code, list[Reason]] = {}
    for reason in reasons:
        by_code.setdefault(reason.code, []).append(reason)
    for code, (first, *rest) in by_code.items():
        more = [*dict.fromkeys(each.message for each in rest if each.message != first.message)]
        if build and "sass" in first.facts and (known := build.evidence.get("archs")):
            more.append(f"its architectures are {known.grade}: {known.source}")
        yield Finding(code, first.about(subject).message, tuple(more))


def _names(requirement: str, leader: Candidate) -> bool:
    return parse_pep508(requirement).name == leader.project
