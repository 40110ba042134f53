"""What one `pip install` leaves in an environment."""

from collections.abc import Sequence
from functools import reduce
from operator import and_

from packaging.ranges import VersionRange
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier

from gpuresolve.catalog.bundled import family_of, find_project
from gpuresolve.catalog.specs import is_exact
from gpuresolve.catalog.store import Catalog
from gpuresolve.environment.contents import Environment, Package, key_of
from gpuresolve.environment.matching import first_match, is_framework
from gpuresolve.environment.offers import Offers, Want
from gpuresolve.environment.ranges import exact_version
from gpuresolve.environment.variants import infer_extras
from gpuresolve.environment.wheels import version_in
from gpuresolve.manifests.parsed import InputKind, InstallStep, ParsedRequirement
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.versions import parse_pep508, parse_specifier


def install_wheels(
    step: InstallStep, contents: Environment, catalog: Catalog, variant_index: str
) -> None:
    wants = _wants(step, contents)
    if wants and contents.is_image:
        # A later command replaces, without a word, what an earlier one was asked for.
        for package in list(contents.packages.values()):
            contents.add(package._replace(is_requested=False))
    offers = Offers(step, contents, catalog, variant_index)
    families: dict[str, list[Want]] = {}
    for want in wants.values():
        if is_framework(want.name):
            families.setdefault(family_of(want.name), []).append(want)
        else:
            _add_plain(want, step, contents)
    before = dict(contents.packages)
    for leader, family in families.items():
        _install_family(leader, family, step, contents, offers)
    infer_extras(contents, catalog)
    if step.kind is InputKind.REQUEST:
        for package, build in contents.builds():
            if before.get(key_of(package.name)) is not package and not package.conda:
                _add_requirements(package, build, step, contents, wants)


def _wants(step: InstallStep, contents: Environment) -> dict[str, Want]:
    entries: dict[str, list[ParsedRequirement]] = {}
    for entry in step.manifest.apply_overrides(step.manifest.requirements):
        if not contents.likely_python and _depends_on_python(entry.requirement):
            words = (
                f"markers are decided for Python {contents.assumed_python}; --python names yours"
            )
            contents.warn(entry.origin._replace(line=0), Issue(Code.OTHER, words))
        if contents.applies(entry.requirement):
            entries.setdefault(key_of(entry.requirement.name), []).append(entry)
    return {name: Want(name, own, _limits(name, step, contents)) for name, own in entries.items()}


def _depends_on_python(requirement: Requirement) -> bool:
    return is_framework(requirement.name) and "python" in str(requirement.marker)


def _limits(name: str, step: InstallStep, contents: Environment) -> list[Requirement]:
    constraints = (
        entry.requirement for entry in (*step.manifest.constraints, *step.manifest.overrides)
    )
    return [each for each in constraints if key_of(each.name) == name and contents.applies(each)]


def _range_of(requirements: Sequence[Requirement]) -> VersionRange:
    specifiers = (str(each.specifier).replace("===", "==") for each in requirements)
    return reduce(and_, map(_as_range, specifiers), VersionRange.full())


def _as_range(specifier: str) -> VersionRange:
    try:
        return parse_specifier(specifier).to_range()
    except InvalidSpecifier:
        return VersionRange.full()


def _add_plain(want: Want, step: InstallStep, contents: Environment) -> None:
    """A package that is there already stays, if it can."""
    versions, there = _range_of(want.requirements), contents.get(want.name)
    if step.kind is InputKind.LOCK:
        versions = _range_of(want.requirements[-1:])
    if there and not (step.upgrade or there.versions.is_disjoint(versions)):
        if there.versions.is_subset(versions):
            return
        versions &= there.versions
    version = exact_version(str(want.requirements[-1].specifier))
    if url := want.requirements[-1].url:
        version = version_in(url)
        versions = VersionRange.singleton(version) if version else VersionRange.empty()
    asked = step.kind is InputKind.REQUEST
    how = f"{want} is asked for" if asked else f"{want.name} {version} is listed"
    contents.add(Package(want.name, versions, how, want.origin, version, is_requested=asked))


def _install_family(
    leader: str, wants: list[Want], step: InstallStep, contents: Environment, offers: Offers
) -> None:
    led = any((project := find_project(w.name)) and not project.built_against for w in wants)
    if step.kind is InputKind.REQUEST and not led:
        implied = ParsedRequirement(parse_pep508(leader), wants[0].entries[0].origin)
        wants = [*wants, Want(leader, [implied], _limits(leader, step, contents), implied=True)]
    # pip decides pinned requirements first, then the rest in the order given.
    wants = sorted(wants, key=lambda want: not any(map(is_exact, want.requirements)))
    choices = {want.name: found for want in wants if (found := offers.of(want))}
    by_name = {want.name: want for want in wants}
    for build in first_match(list(choices.values()), _go_together):
        want, there = by_name[key_of(build.name)], contents.get(build.name)
        if not (there and there.build is build):
            contents.add(Package.of(build, offers.how(want, build), want.origin))
            offers.remark_on(want, build)


def _go_together(companion: Candidate, leader: Candidate) -> bool:
    """pip knows only versions: it pairs a companion with any variant of a release."""
    return all(
        requirement.specifier.contains(leader.full_version, prereleases=True)
        for requirement in map(parse_pep508, companion.requires)
        if requirement.name == leader.project
    )


def _add_requirements(
    package: Package,
    build: Candidate,
    step: InstallStep,
    contents: Environment,
    wants: dict[str, Want],
) -> None:
    for requirement in map(parse_pep508, build.requires):
        name = key_of(requirement.name)
        if is_framework(name) or not contents.applies(requirement):
            continue
        versions = _range_of([requirement, *_limits(name, step, contents)])
        there = contents.get(name)
        if there and not there.versions.is_disjoint(versions):
            contents.add(there._replace(versions=there.versions & versions))
        elif name not in wants and not (there and there.is_requested):
            how = f"{build} requires {requirement}"
            version = exact_version(str(requirement.specifier))
            contents.add(Package(name, versions, how, package.origin, version, is_requested=True))
