"""Whether each build has the packages that it requires, and none that is known to break it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from packaging.ranges import VersionRange
from packaging.requirements import Requirement
from packaging.version import Version

from gpuresolve.catalog.bundled import find_known_issues
from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.python import evaluate_marker, get_default_python
from gpuresolve.environment.contents import Environment, Package
from gpuresolve.environment.matching import is_framework
from gpuresolve.environment.ranges import conda_needs
from gpuresolve.environment.wheels import is_library
from gpuresolve.model.candidate import Candidate, Grade
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.versions import parse_pep508, parse_specifier, parse_version, strip_abi_flags
from gpuresolve.text import join_truncated, join_words


class Need(NamedTuple):
    name: str
    versions: VersionRange
    text: str
    is_library: bool


def _facts(table: str) -> Any:
    return load_table("installers")[table]


def judge_needs(package: Package, build: Candidate, contents: Environment) -> None:
    # Requirements that were carried over from a neighbouring build prove nothing.
    known = build.evidence.get("requires")
    is_sure = known is None or known.grade is not Grade.INFERRED
    missing = []
    for need in _needs(build, contents):
        there = contents.get(need.name)
        if there is None:
            missing += [need.name] if need.is_library and contents.is_complete else []
        elif _is_at_odds(need, there, build, contents):
            finding = _conflict(build, need, there)
            if is_sure and _breaks(need, there):
                contents.fail(there.origin, finding, build)
            else:
                contents.warn(there.origin, finding)
    if missing:
        finding = Issue(Code.LIBRARY_MISSING, f"{build} lacks {join_truncated(missing)}")
        if is_sure and contents.wants_gpu:
            contents.fail(package.origin, replace(finding, evidence=(package.how,)), build)
        else:
            contents.warn(package.origin, finding)


def _needs(build: Candidate, contents: Environment) -> Iterator[Need]:
    if build.channel:
        # Its other dependencies differ between build numbers, of which the catalog has one.
        libraries = {*load_table("conda")["toolkit"]["packages"], *_facts("conda")["cudnns"]}
        for name, versions in conda_needs(build.conda_depends).items():
            if name in libraries and contents.get(name):
                text = next(spec for spec in build.conda_depends if spec.split()[0] == name)
                yield Need(name, versions, text, True)
        return
    for requirement in filter(contents.applies, map(parse_pep508, build.requires)):
        if not is_framework(requirement.name):
            text = str(requirement).partition(";")[0]
            yield Need(
                requirement.name,
                requirement.specifier.to_range(),
                text,
                is_library(requirement.name),
            )


def _is_at_odds(need: Need, there: Package, build: Candidate, contents: Environment) -> bool:
    """The catalog has the metadata of the wheel for the newest Python. Others may ask for less."""
    if there.versions.is_empty or not there.versions.is_disjoint(need.versions):
        return False
    if need.is_library or contents.likely_python in build.pythons[-1:] or not there.version:
        return True
    return not need.versions.is_disjoint(parse_specifier(f"<{there.version.public}").to_range())


def _conflict(build: Candidate, need: Need, there: Package) -> Issue:
    code = Code.LIBRARY_MISSING if need.is_library else Code.DEPENDENCY_BREAK
    code = Code.LIBRARY_MISMATCH if "cudnn" in need.name else code
    return Issue(code, f"{build} requires {need.text}", (there.how,))


def _breaks(need: Need, there: Package) -> bool:
    """An installer refuses any conflict. What is installed all the same often works."""
    if there.is_requested:
        return True
    if need.is_library and there.version:
        # NVIDIA's libraries serve what was built against an earlier release of their major.
        earlier = parse_specifier(f">={there.version.major},<={there.version}").to_range()
        return need.versions.is_disjoint(earlier)
    return need.is_library or need.name in _facts("breaking_releases")["by_package"]


def judge_traps(package: Package, build: Candidate, contents: Environment) -> None:
    for trap in find_known_issues(build):
        if trap.needs_library_path:
            words = f"{build} finds NVIDIA's wheels only if their folders are on LD_LIBRARY_PATH"
            contents.warn(package.origin, Issue(Code.KNOWN_BUG, words))
        limit = parse_pep508(trap.constraint) if trap.constraint else None
        if limit is None or (there := contents.get(limit.name)) is None:
            continue
        pythons = _pythons(build, contents)
        broken = [python for python in pythons if _is_sprung(limit, there, python, build)]
        if not broken:
            continue
        where = f" on Python {join_words(broken)}" if broken != pythons else ""
        words = f"{build} needs {limit.name}{limit.specifier}{where}: {trap.reason}"
        finding = Issue(Code.DEPENDENCY_BREAK, words, (there.how,))
        beside = _facts("breaking_releases")["only_with"].get(limit.name)
        is_avoidable = contents.is_bare and not there.versions.is_disjoint(
            limit.specifier.to_range()
        )
        if is_avoidable or len(broken) * 2 <= len(pythons) or (beside and not contents.get(beside)):
            contents.warn(there.origin, finding)
        else:
            contents.fail(there.origin, finding, build)


def _pythons(build: Candidate, contents: Environment) -> list[str]:
    """The Pythons that the build may be installed for."""
    likely = contents.likely_python
    if likely and (contents.runtime.python or likely in (build.pythons or [likely])):
        return [likely]
    ordinary = [python for python in build.pythons if not python.endswith("t")]
    admitted = [python for python in ordinary if python in (contents.pythons or ordinary)]
    return admitted or contents.pythons or [get_default_python()]


def _is_sprung(limit: Requirement, there: Package, python: str, build: Candidate) -> bool:
    safe = limit.specifier.to_range()
    if there.versions.is_subset(safe) or not evaluate_marker(limit.marker, build.platform, python):
        return False
    if there.versions.is_disjoint(safe):
        return True
    releases = _facts("breaking_releases")["by_package"].get(limit.name, {})
    breaking = {Version(text): oldest for text, oldest in releases.items() if text not in safe}
    return not breaking or any(
        release in there.versions
        and parse_version(strip_abi_flags(python)) >= parse_version(oldest)
        for release, oldest in breaking.items()
    )
