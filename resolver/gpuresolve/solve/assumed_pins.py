"""The NVIDIA wheels that a build pins, where its own requirements have not been read.

Without them, another framework's ranges would be solved to versions that the installer then finds
in conflict. The installer takes the build's real pins, so a file repeats one only where the plan
depends on it.
"""

from collections.abc import Iterator

from packaging.requirements import Requirement

from gpuresolve.catalog.bundled import find_project
from gpuresolve.catalog.projects import Role
from gpuresolve.model.candidate import Candidate, Grade, Provision, Source
from gpuresolve.model.target import Platform
from gpuresolve.model.versions import parse_pep508
from gpuresolve.solve.shelf import Shelf


def assumed_pins(shelf: Shelf, build: Candidate) -> Iterator[Requirement]:
    for library in assumed_libraries(shelf, build):
        yield parse_pep508(f"{library.name}=={library.version}")


def assumed_libraries(shelf: Shelf, build: Candidate) -> Iterator[Candidate]:
    """The libraries that its twin on PyPI needs, each in the version for this build's toolkit."""
    if build.libraries is not Provision.PACKAGES or build.channel or not _has_company(shelf, build):
        return
    if any(_libraries_of(build)):
        return
    twins = shelf.catalog.list_builds(build.project, Platform.LINUX_64, build.version)
    for twin in (each for each in twins if each.source is Source.PYPI):
        for project, requirement in dict(_libraries_of(twin)).items():
            if library := _counterpart(shelf, build, project, requirement):
                yield library


def _has_company(shelf: Shelf, build: Candidate) -> bool:
    asked = filter(None, (find_project(each.name) for each in shelf.request.requirements))
    return any(each.role is not Role.COMPANION and each.name != build.project for each in asked)


def _libraries_of(build: Candidate) -> Iterator[tuple[str, Requirement]]:
    for requirement in map(parse_pep508, build.requires):
        project = find_project(requirement.name)
        if project and project.role is Role.LIBRARY:
            yield project.name, requirement


def _counterpart(
    shelf: Shelf, build: Candidate, project: str, twins: Requirement
) -> Candidate | None:
    assert build.cuda is not None
    for version in shelf.releases(project):
        for library in shelf.catalog.list_builds(project, shelf.platform, version):
            if library.cuda is None or library.cuda.major != build.cuda.major:
                continue
            if library.cudnn and build.cudnn:
                fits = library.cudnn.release[:3] == build.cudnn.release[:3]
            elif library.evidence["cuda"].grade is Grade.INFERRED:
                # It is no part of a toolkit, as NCCL is not, so all variants pin it alike.
                fits = library.cuda.minor == 0 and twins.specifier.contains(version)
            else:
                fits = library.cuda == build.cuda
            if fits:
                return library
    return None
