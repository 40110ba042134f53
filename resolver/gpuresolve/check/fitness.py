"""The rules' verdict on builds that are already chosen, as findings."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpuresolve.catalog.bundled import BUNDLED, find_project
from gpuresolve.compat.issues import PackageIssue
from gpuresolve.compat.rules import check_candidate, check_companion
from gpuresolve.compat.targets import normalize_target
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.target import Target
from gpuresolve.model.versions import parse_pep508
from gpuresolve.vendors.nvidia.issues import NvidiaIssue

# The solver may not choose what it cannot vouch for; that is no proof that the build fails.
_UNKNOWNS = (PackageIssue.KERNELS_UNKNOWN, NvidiaIssue.TOOLKIT_UNKNOWN)


class Judgement(NamedTuple):
    findings: list[Issue]
    warnings: list[Issue]


def judge_build(
    build: Candidate, target: Target, *, strict_driver: bool = False, cpu: bool = False
) -> Judgement:
    """One finding for each code that rules the build out. `cpu` says that no GPU is wanted."""
    verdict = check_candidate(
        build, normalize_target(target), BUNDLED, strict_driver=strict_driver, cpu=cpu
    )
    unknown = [reason for reason in verdict.errors if reason.kind in _UNKNOWNS]
    against = [reason for reason in verdict.errors if reason.kind not in _UNKNOWNS]
    return Judgement(
        list(findings_from(against, build, build)),
        [
            *(
                Issue(Code.UNVERIFIED_BUILD, each.with_prefix(build).message)
                for each in unknown[:1]
            ),
            *findings_from(() if against else verdict.warnings, build),
        ],
    )


def mismatches(builds: Sequence[Candidate]) -> Iterator[tuple[Candidate, Issue]]:
    """Each companion that is not built for the framework beside it."""
    by_project = {build.project: build for build in builds}
    for build in builds:
        project = find_project(build.project)
        if leader := project and by_project.get(project.built_against or ""):
            # Once installed, it no longer matters which channel or index each came from.
            twin = dataclasses.replace(build, source=leader.source, location=leader.location)
            for reason in check_companion(twin, leader, BUNDLED):
                needs = (each for each in build.requires if _names(each, leader))
                evidence = tuple(f"{build.name} {build.version} requires {each}" for each in needs)
                yield build, replace(reason.with_prefix(build), evidence=evidence)


def findings_from(
    reasons: Iterable[Issue], subject: object, build: Candidate | None = None
) -> Iterator[Issue]:
    """Reasons with one code are one finding: the first is its message, the rest its evidence."""
    by_code: dict[Code, list[Issue]] = {}
    for reason in reasons:
        by_code.setdefault(reason.code, []).append(reason)
    for code, (first, *rest) in by_code.items():
        more = [*dict.fromkeys(each.message for each in rest if each.message != first.message)]
        if build and "sass" in first.facts and (known := build.evidence.get("archs")):
            more.append(f"its architectures are {known.grade}: {known.source}")
        yield Issue(code, first.with_prefix(subject).message, tuple(more))


def _names(requirement: str, leader: Candidate) -> bool:
    return parse_pep508(requirement).name == leader.project
