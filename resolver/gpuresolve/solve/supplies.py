"""The options for what frameworks load: NVIDIA's wheels, a system toolkit, a system cuDNN."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from gpuresolve.catalog.bundled import find_project
from gpuresolve.catalog.projects import Role
from gpuresolve.model.candidate import Candidate, Source
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.target import Target
from gpuresolve.model.versions import parse_pep508, parse_specifier, parse_version
from gpuresolve.solve.nodes import Kind, Need, Node
from gpuresolve.solve.shelf import Shelf
from gpuresolve.vendors.nvidia import conda, tables
from gpuresolve.vendors.nvidia.rules import check_cudnn, check_system_toolkit, get_capability

# NVIDIA's metapackage writes its pins as `==12.4.127.*`, which admits only repackagings.
_PLACES_OF_A_PIN = 3


class Pinned(NamedTuple):
    """A library that a build pins exactly, so that there is nothing to choose or look up."""

    requirement: Requirement
    version: Version

    def __str__(self) -> str:
        return f"{self.requirement.name} {self.version}"


def library_need(requirement: Requirement, origin: object) -> Need:
    return Need(
        Node(Kind.LIBRARY, canonicalize_name(requirement.name)),
        requirement,
        origin,
        lambda library: requirement.specifier.contains(library.version, prereleases=True),
        requirement=requirement,
    )


def ranged_libraries(build: Candidate) -> Iterator[Requirement]:
    """The requirements of a build that leave one of NVIDIA's wheels to choose."""
    for requirement in map(parse_pep508, build.requires):
        project = find_project(requirement.name)
        if project and project.role is Role.LIBRARY and not _pin_of(requirement):
            yield requirement


def options(shelf: Shelf, node: Node, needs: Sequence[Need]) -> Iterable[object]:
    users = [
        need.origin for need in needs if isinstance(need.origin, Candidate) and need.origin.cuda
    ]
    if node.kind is Kind.TOOLKIT:
        return _toolkits(shelf, users)
    if node.kind is Kind.CUDNN_SUPPLY:
        return _cudnn_supplies(shelf, max(build.cuda for build in users if build.cuda))
    stated = (need.requirement for need in needs if isinstance(need.origin, Candidate | Pinned))
    if pin := next(filter(None, map(_pin_of, filter(None, stated))), None):
        is_ranged = any(node.name == each.name for b in users for each in ranged_libraries(b))
        return [] if is_ranged and _is_known_to_fail(shelf, node.name, pin) else [pin]
    libraries = _libraries(shelf, node.name, needs, _aim(shelf, users))
    return (library for library in libraries if not shelf.verdict(library).errors)


def newest_fails(shelf: Shelf, library: Candidate) -> bool:
    """Return whether the release that an installer would take, left alone, does not run."""
    builds = shelf.catalog.list_platform_builds(library.project, shelf.platform)
    return bool(shelf.verdict(next(each for each in builds if each.name == library.name)).errors)


def why_none_runs(shelf: Shelf, needs: Sequence[Need]) -> Issue | None:
    """Where a library has releases that meet the needs, and none runs: the oldest one's fault."""
    libraries = list(_libraries(shelf, needs[0].node.name, needs, None))
    if not libraries or not all(shelf.verdict(library).errors for library in libraries):
        return None
    oldest = libraries[-1]
    return (
        shelf.verdict(oldest)
        .errors[0]
        .with_prefix(f"needs {oldest.name} {oldest.version} or later")
    )


def _is_known_to_fail(shelf: Shelf, name: str, pin: Pinned) -> bool:
    """A build is trusted with its own pin. Another that shares the library needs it to run."""
    project = find_project(name)
    assert project is not None
    builds = shelf.catalog.list_builds(project.name, shelf.platform, pin.version)
    verdicts = [shelf.verdict(build) for build in builds if build.name == name]
    return bool(verdicts) and all(verdict.errors for verdict in verdicts)


def _aim(shelf: Shelf, users: Sequence[Candidate]) -> Version | None:
    """The toolkit whose libraries suit these builds best: their own, or what the GPUs need."""
    built_with = [build.cuda for build in users if build.cuda]
    if shelf.request.toolkit or not built_with:
        return shelf.request.toolkit
    aims = [*built_with, *_first_toolkits(shelf.target)]
    projects = (find_project(build.project) for build in users)
    if all(host.driver for host in shelf.target.hosts) and all(
        project and project.newest_toolkit for project in projects
    ):
        aims += (
            cuda
            for cuda in tables.list_toolkits()
            if cuda.major == built_with[0].major
            and not check_system_toolkit(cuda, shelf.target, strict_driver=True).errors
        )
    return max(aims)


def _first_toolkits(target: Target) -> list[Version]:
    supports = [tables.load_capabilities().get(get_capability(gpu)) for gpu in target.gpus]
    return [support.first_cuda for support in supports if support]


def _pin_of(requirement: Requirement) -> Pinned | None:
    for clause in requirement.specifier:
        if clause.operator in ("==", "==="):
            try:
                version = parse_version(clause.version.removesuffix(".*"))
            except InvalidVersion:
                continue
            if not clause.version.endswith("*") or len(version.release) >= _PLACES_OF_A_PIN:
                return Pinned(requirement, version)
    return None


def _libraries(
    shelf: Shelf, name: str, needs: Sequence[Need], aim: Version | None
) -> Iterator[Candidate]:
    """The newest that belongs to the aim or an older toolkit, then the nearest above it."""
    project = find_project(name)
    assert project is not None
    wanted = [need.requirement.specifier for need in needs if need.requirement]
    above: list[tuple[Version, Candidate]] = []
    for version in shelf.releases(project.name):
        if all(specifier.contains(version) for specifier in wanted):
            for build in shelf.catalog.list_builds(project.name, shelf.platform, version):
                if build.name != name or not _pins_install(shelf, build):
                    continue
                if project.is_runtime and shelf.request.toolkit not in (None, build.cuda):
                    continue
                if aim and build.cuda and build.cuda > aim:
                    above.append((build.cuda, build))
                else:
                    yield build
    yield from (build for _, build in sorted(above, key=lambda pair: pair[0]))


def _pins_install(shelf: Shelf, library: Candidate) -> bool:
    """A metapackage is one file for all systems, even those that the wheels it pins leave out."""
    for requirement in map(parse_pep508, library.requires):
        project = find_project(requirement.name)
        if project is None or not _pin_of(requirement):
            continue
        releases = shelf.releases(project.name)
        pinned = (
            build
            for version in requirement.specifier.filter(releases)
            for build in shelf.catalog.list_builds(project.name, shelf.platform, version)
        )
        if releases and all(shelf.verdict(build).errors for build in pinned):
            return False
    return True


def _toolkits(shelf: Shelf, users: Sequence[Candidate]) -> list[Version]:
    """The one asked for; else what knows the GPUs, and what is nearest the aim."""
    request, aim = shelf.request, _aim(shelf, users)
    assert aim is not None
    verdicts = {
        cuda: check_system_toolkit(cuda, shelf.target, strict_driver=request.strict_driver)
        for cuda in tables.list_toolkits()
        if request.toolkit in (None, cuda)
        and any(build.cuda and build.cuda.major == cuda.major for build in users)
    }

    def preference(cuda: Version) -> tuple[bool, bool, int]:
        return (
            verdicts[cuda].has_warning(Code.TOOLKIT_PREDATES_GPU),
            cuda > aim,
            abs(cuda.minor - aim.minor),
        )

    return sorted((cuda for cuda in verdicts if not verdicts[cuda].errors), key=preference)


def _cudnn_supplies(shelf: Shelf, cuda: Version) -> list[Candidate]:
    """What conda can install, what knows the GPUs; then the oldest minor, in its newest patch."""
    fitting = [
        supply
        for supply in shelf.catalog.list_platform_builds(conda.CUDNN, shelf.platform)
        if supply.variant == f"cu{cuda.major}"
        and not any(any(check_cudnn(supply.version, cuda, gpu)) for gpu in shelf.target.gpus)
    ]
    # A channel's ranges are generous; NVIDIA's own tell when a toolkit, and so a GPU, came in.
    needed = max(_first_toolkits(shelf.target), default=cuda)
    knowing = min(
        (
            supply.version.release[:2]
            for supply in fitting
            if supply.source is Source.DOWNLOAD
            and needed in parse_specifier(supply.cuda_range or "")
        ),
        default=(),
    )
    return sorted(
        fitting,
        key=lambda supply: (
            supply.source is not Source.CONDA,
            supply.version.release[:2] < knowing,
            supply.version.release[:2],
        ),
    )
