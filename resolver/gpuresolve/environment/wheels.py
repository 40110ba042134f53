"""The wheel that pip takes for one requirement: the highest version, whatever the GPU."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.utils import (
    InvalidWheelFilename,
    NormalizedName,
    canonicalize_name,
    parse_wheel_filename,
)
from packaging.version import Version

from gpuresolve.catalog.bundled import find_project
from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.facts import replace_fields
from gpuresolve.catalog.projects import Project
from gpuresolve.catalog.records import FileSet
from gpuresolve.catalog.specs import (
    get_local_tag,
    matches_release,
    replace_specifier,
    strip_local_versions,
)
from gpuresolve.catalog.store import Catalog
from gpuresolve.catalog.tags import get_platforms, get_pythons
from gpuresolve.compat.rules import check_python_environment
from gpuresolve.environment.indexes import VisibleIndexes
from gpuresolve.model.candidate import CPU, Candidate, File, Provision, Source
from gpuresolve.model.target import Platform, PythonEnvironment
from gpuresolve.model.versions import parse_pep508, to_minor


def wheel_for(
    requirement: Requirement, runtime: PythonEnvironment, catalog: Catalog
) -> Candidate | None:
    """What `pip install REQUIREMENT` takes, given any index that only this build can come from.

    Where no wheel suits the runtime's Python or glibc, it is the one that the rules will refuse
    for that reason.
    """
    offered = wheels_meant([requirement], runtime, catalog)
    return next(iter(installable(offered, runtime) or offered), None)


def installable(builds: Iterable[Candidate], runtime: PythonEnvironment) -> list[Candidate]:
    return [build for build in builds if not any(check_python_environment(build, runtime))]


def wheels_meant(
    requirements: Sequence[Requirement], runtime: PythonEnvironment, catalog: Catalog
) -> list[Candidate]:
    """With no index named: PyPI's; else a vendor's, or those that a local version names."""
    anywhere = list(wheels_offered(requirements, None, runtime, catalog))
    tag = next(filter(None, map(get_local_tag, requirements)), None)
    if tag and not anywhere:
        # A framework reports `+cu121` of itself even where its wheel's name has no such tag.
        public = [
            replace_specifier(e, str(strip_local_versions(e.specifier))) for e in requirements
        ]
        return [b for b in wheels_offered(public, None, runtime, catalog) if b.variant == tag]
    on_pypi = [build for build in anywhere if build.source is Source.PYPI]
    return on_pypi or [each for each in anywhere if tag or each.source is not Source.VARIANT_INDEX]


def wheels_offered(
    requirements: Sequence[Requirement],
    places: VisibleIndexes | None,
    runtime: PythonEnvironment,
    catalog: Catalog,
    *,
    prereleases: bool = False,
) -> Iterator[Candidate]:
    """Those that meet all the requirements on one package, in pip's order. None is everywhere."""
    project = find_project(requirements[0].name)
    if project is None:
        return
    name = canonicalize_name(requirements[0].name)
    names = {project.name, name} if name in project.aliases else {name}
    extras = {canonicalize_name(extra) for each in requirements for extra in each.extras}
    prereleases = prereleases or any(each.specifier.prereleases for each in requirements)
    for version in catalog.list_releases(project.name, runtime.platform):
        if (prereleases or not version.is_prerelease) and all(
            matches_release(each, version) for each in requirements
        ):
            builds = [
                build
                for build in wheels_of(project.name, runtime.platform, version, catalog)
                if build.name in names
                and (places is None or places.offers(build))
                and all(
                    each.specifier.contains(build.full_version, prereleases=True)
                    for each in requirements
                )
                and _comes_with(extras, build, project)
            ]
            chosen = [build for build in builds if build.extras and build.variant != CPU]
            yield from sorted(chosen or builds, key=_preference, reverse=True)


def wheels_of(
    project: str, platform: Platform, version: Version, catalog: Catalog
) -> list[Candidate]:
    """With what a wheel is without its extra, where the catalog lists it only with."""
    listed = [b for b in catalog.list_builds(project, platform, version) if b.is_wheel]
    plain = {build.name for build in listed if not build.extras or build.variant == CPU}
    lacking = {build.name: build for build in listed if build.name not in plain}
    return listed + list(map(_without_extras, lacking.values()))


@cache
def _without_extras(build: Candidate) -> Candidate:
    """An extra brings either the libraries for the wheel's GPU code, or that code itself."""
    project = find_project(build.project)
    if project and all(project.extras.get(canonicalize_name(e)) == "*" for e in build.extras):
        return _without_libraries(build)
    return Candidate(
        project=build.project,
        name=build.name,
        version=build.version,
        variant=CPU,
        platform=build.platform,
        source=Source.PYPI,
        pythons=build.pythons,
        requires=_without_libraries(build).requires,
    )


def _without_libraries(build: Candidate) -> Candidate:
    """It then loads from the system any later release of the majors that it was built with."""

    def onward(version: Version | None) -> str | None:
        return f">={to_minor(version)},<{version.major + 1}" if version else None

    return replace_fields(
        build,
        extras=(),
        libraries=Provision.SYSTEM,
        requires=tuple(each for each in build.requires if not is_library(parse_pep508(each).name)),
        cuda_range=build.cuda_range or onward(build.cuda),
        cudnn_range=build.cudnn_range or onward(build.cudnn),
    )


def is_library(name: str) -> bool:
    """One of NVIDIA's wheels, whether or not the catalog lists it."""
    return re.search(load_table("installers")["pip"]["libraries"], name) is not None


def _comes_with(extras: set[NormalizedName], build: Candidate, project: Project) -> bool:
    """Whether these extras make this variant. Several spellings may mean one."""
    if (
        not build.extras
        or build.variant == CPU
        or extras >= {*map(canonicalize_name, build.extras)}
    ):
        return True
    meant = (project.extras.get(extra, "*") for extra in extras)
    return any(glob != "*" and fnmatchcase(build.variant, glob) for glob in meant)


def _preference(build: Candidate) -> tuple[object, ...]:
    """Local versions compare as text here, as in pip: `+cu92` beats `+cu110`.

    An extra that names no CUDA major stands for the oldest.
    """
    oldest_cuda = -build.cuda.major if build.cuda else 0
    return build.full_version, build.source is Source.PYPI, oldest_cuda, build.variant


def with_hashes(build: Candidate, hashes: Collection[str], catalog: Catalog) -> Candidate | None:
    """The build as far as its files have one of these hashes: for those files' Pythons."""
    files = [file for file in catalog.list_files(build) if f"sha256:{file.sha256}" in hashes]
    pythons = {python for file in files for python in file.pythons or build.pythons}
    kept = tuple(python for python in build.pythons if python in pythons)
    return replace(build, pythons=kept) if files else None


def has_known_hashes(build: Candidate, catalog: Catalog) -> bool:
    files = catalog.list_files(build)
    return bool(files) and all(file.sha256 for file in files)


def is_same_wheel(first: Candidate, second: Candidate, catalog: Catalog) -> bool:
    """Whether two builds are one file, which holds code for several toolkits."""
    if first.source is second.source is Source.URL:
        return bool(catalog.list_files(first)) and catalog.list_files(first) == catalog.list_files(
            second
        )
    return first.is_wheel and FileSet.of(first) == FileSet.of(second)


def file_name(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


def version_in(url: str) -> Version | None:
    try:
        return parse_wheel_filename(file_name(url))[1]
    except InvalidWheelFilename:
        return None


def builds_at(
    url: str, hashes: Collection[str], project: str, platform: Platform, catalog: Catalog
) -> list[Candidate]:
    """The builds that the wheel at a URL may be. Vendors give one name to several."""
    try:
        name, version, _, tags = parse_wheel_filename(file_name(url))
    except InvalidWheelFilename:
        return []
    platforms = get_platforms(tags)
    built_for = platform if platform in platforms else next(iter(platforms), platform)
    named = [
        build
        for build in wheels_of(project, built_for, Version(version.public), catalog)
        if build.name == name and build.full_version == version
    ]
    digests = {*hashes, urlsplit(url).fragment.replace("=", ":")}
    found = (
        [build for build in named if with_hashes(build, digests, catalog)]
        or [build for build in named if _lies_at(build, url, catalog.list_files(build))]
        or named
    )
    pythons = get_pythons(tags)
    return [replace(build, pythons=pythons) if build.pythons else build for build in found]


def _lies_at(build: Candidate, url: str, files: Collection[File]) -> bool:
    folders = unquote(urlsplit(url).path).split("/")[:-1]
    match build.source:
        case Source.VARIANT_INDEX:
            return (build.location or "whl") in folders[-1:]
        case Source.URL:
            return any(_tails(file.url or "") == _tails(url) for file in files)
    return "packages" in folders


def _tails(url: str) -> list[str]:
    """What a mirror keeps of a URL."""
    return unquote(urlsplit(url).path).split("/")[-4:]
