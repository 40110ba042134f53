"""Every judgement of one environment's contents, and the solver's remedies for what fails."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import NamedTuple

from packaging.requirements import Requirement

from gpuresolve.catalog.bundled import family_of, role_of
from gpuresolve.catalog.projects import Role
from gpuresolve.catalog.store import Catalog
from gpuresolve.check.extensions import judge_extensions
from gpuresolve.check.fitness import judge_build, mismatches
from gpuresolve.check.needs import judge_needs, judge_traps
from gpuresolve.check.remedies import remedies_for, remedies_of
from gpuresolve.check.system import judge_lone_toolkit, judge_system
from gpuresolve.compat.targets import describe_ambiguity, list_possible_targets, normalize_target
from gpuresolve.environment.contents import Environment, Note, Package
from gpuresolve.environment.matching import is_framework
from gpuresolve.environment.variants import choose_plugins, identify_libraries
from gpuresolve.model.candidate import CPU, Candidate, Provision
from gpuresolve.model.issue import Code, Issue, Remedy
from gpuresolve.model.origin import Origin
from gpuresolve.model.request import Request
from gpuresolve.model.target import Target


class Report(NamedTuple):
    findings: list[Issue]
    warnings: list[Issue]
    packages: list[Package]
    """The frameworks and companions that were judged."""

    @classmethod
    def joined(cls, reports: Iterable["Report"]) -> "Report":
        """Files that include each other are told of once."""
        findings, warnings, packages = zip(*reports, strict=True)
        return cls(
            list(dict.fromkeys(each for part in findings for each in part)),
            list(dict.fromkeys(each for part in warnings for each in part)),
            list({(p.origin, str(p)): p for part in packages for p in part}.values()),
        )


def report_on(
    contents: Environment, target: Target, catalog: Catalog, *, strict_driver: bool = False
) -> Report:
    target = target._replace(runtime=contents.runtime)
    choose_plugins(contents, normalize_target(target), catalog)
    identify_libraries(contents, catalog)
    for package, build in contents.builds():
        _judge_fitness(package, build, contents, target, strict_driver)
        judge_needs(package, build, contents)
        judge_traps(package, build, contents)
        judge_system(package, build, contents, normalize_target(target), catalog)
    _judge_libraries(contents, target, strict_driver)
    _judge_together(contents)
    judge_extensions(contents, normalize_target(target))
    packages = [package for package in contents.packages.values() if is_framework(package.name)]
    if not (packages or contents.findings or contents.is_recipe):
        judge_lone_toolkit(contents, normalize_target(target))
        words = "it has no framework that gpuresolve knows"
        contents.warn(Origin(contents.label, 0), Issue(Code.OTHER, words))
    findings = _with_remedies(contents, target, catalog, strict_driver)
    return Report.joined([Report(findings, contents.warnings, packages)])


def _judge_fitness(
    package: Package, build: Candidate, contents: Environment, target: Target, strict_driver: bool
) -> None:
    leader = contents.get(family_of(build.project))
    follows = role_of(build) is Role.COMPANION and leader is not None and leader.build is not None
    gpu_twins = [b for _, b in contents.builds() if b.project == build.project and b.cuda]
    cpu = not contents.wants_gpu or follows or bool(gpu_twins)
    judgement = judge_build(build, target, strict_driver=strict_driver, cpu=cpu)
    codes = [finding.code for finding in judgement.findings]
    for reading in list_possible_targets(target):
        other = judge_build(build, reading, strict_driver=strict_driver, cpu=cpu)
        if bool(other.findings) != bool(codes):
            raise describe_ambiguity(target)
    told = {note.finding.code for note in contents.findings} if follows else set()
    for finding in judgement.findings:
        if finding.code not in told or package.origin != (leader and leader.origin):
            evidence = (package.how, *finding.evidence)
            contents.fail(package.origin, replace(finding, evidence=evidence), build)
    for warning in () if follows else judgement.warnings:
        contents.warn(package.origin, warning)
    if build.variant == CPU and gpu_twins:
        words = f"{build} and {gpu_twins[0]} share their files: the one installed last wins"
        contents.warn(package.origin, Issue(Code.CPU_BUILD, words))


def _judge_libraries(contents: Environment, target: Target, strict_driver: bool) -> None:
    """Unless a framework fails already, as it would with any release of them."""
    for package in contents.packages.values():
        library = package.build
        if library and role_of(library) is Role.LIBRARY and not contents.findings:
            users = (b for _, b in contents.builds() if any(package.name in r for r in b.requires))
            user = next(users, None)
            for finding in judge_build(library, target, strict_driver=strict_driver).findings:
                finding = replace(finding, evidence=(package.how,))
                if contents.is_bare and not package.version:
                    contents.warn(package.origin, finding)
                else:
                    contents.fail(package.origin, finding, user)


def _judge_together(contents: Environment) -> None:
    packages = {build: package for package, build in contents.builds()}
    for companion, finding in mismatches(list(packages)):
        package = packages[companion]
        evidence = (package.how, *finding.evidence)
        contents.fail(package.origin, replace(finding, evidence=evidence), companion)
    for first, second in combinations([b for b in packages if role_of(b) is Role.FRAMEWORK], 2):
        for older, newer in ((first, second), (second, first)):
            if _would_load_older_cudnn(newer, older):
                words = f"{newer} needs cuDNN {newer.cudnn}, but {older} carries {older.cudnn}"
                finding = Issue(Code.LIBRARY_MISMATCH, f"{words}: do not import that one first")
                contents.warn(packages[newer].origin, finding)


def _would_load_older_cudnn(build: Candidate, other: Candidate) -> bool:
    """A process holds one library of each name, and the name has only the major."""
    if not (build.cudnn and other.cudnn and other.libraries is Provision.BUNDLED):
        return False
    return build.cudnn.major == other.cudnn.major and other.cudnn.minor < build.cudnn.minor


def _with_remedies(
    contents: Environment, target: Target, catalog: Catalog, strict_driver: bool
) -> list[Issue]:
    @cache
    def for_family(family: str) -> tuple[Remedy, ...]:
        builds = [build for _, build in contents.builds() if family_of(build.project) == family]
        return remedies_for(builds, target, catalog, strict_driver=strict_driver)

    def remedies(note: Note) -> tuple[Remedy, ...]:
        if isinstance(note.about, Requirement):
            request = Request((note.about,), strict_driver=strict_driver)
            return remedies_of(request, target, catalog)
        return for_family(family_of(note.about.project)) if note.about else ()

    return [
        replace(note.finding, remedies=note.finding.remedies or remedies(note))
        for note in contents.findings
    ]
