"""Whether the CUDA toolkit and the cuDNN that a build does not bring are there."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from packaging.version import Version

from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.store import Catalog
from gpuresolve.check.fitness import findings_from
from gpuresolve.environment.conda import pinned_toolkit
from gpuresolve.environment.contents import Environment, InstalledLibrary, Package
from gpuresolve.model.candidate import Candidate, Provision
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.origin import Origin
from gpuresolve.model.target import Host, Target
from gpuresolve.model.versions import parse_specifier, parse_version, to_minor
from gpuresolve.text import join_words
from gpuresolve.vendors.nvidia import conda, tables
from gpuresolve.vendors.nvidia.rules import check_cudnn, check_system_toolkit, check_toolkit
from gpuresolve.vendors.nvidia.system import accepts_cudnn, accepts_toolkit


class SystemLibraryNeed(NamedTuple):
    """One of the two, as a build needs it and as the environment and the system offer it."""

    name: str
    wanted: str
    mismatch: Code
    fits: Callable[[Version], bool]
    against: Callable[[Version], Iterator[Issue]]
    """What rules out a release that the build could load."""
    own: list[InstalledLibrary]
    wheels: list[InstalledLibrary]
    """NVIDIA's wheels, which count where they fit, though they are there for another package."""
    system: list[InstalledLibrary]


def judge_system(
    package: Package, build: Candidate, contents: Environment, target: Target, catalog: Catalog
) -> None:
    if build.cuda is None:
        return
    for host in target.hosts:
        machine = target._replace(hosts=(host,))
        libraries = []
        if build.libraries is Provision.SYSTEM:
            libraries.append(_toolkit(build, contents, machine))
        if build.cudnn_range and (build.libraries is Provision.SYSTEM or build.channel):
            libraries.append(_cudnn(build, build.cuda, contents, machine, catalog))
        unknown = [each for each in libraries if not _judge(each, package, build, contents)]
        if unknown and not build.channel:
            needs = join_words(f"{each.name} {each.wanted}" for each in unknown)
            words = f"{build} needs {needs} on the system, and what is there is unknown"
            contents.warn(
                package.origin, Issue(Code.SYSTEM_LIBRARIES, words, _extras(build, catalog))
            )


def _extras(build: Candidate, catalog: Catalog) -> tuple[str, ...]:
    """The extras of the same wheel with which pip brings the libraries."""
    return tuple(
        f"with `{twin.name}[{','.join(twin.extras)}]`, pip installs them"
        for twin in catalog.list_builds(build.project, build.platform, build.version)
        if (twin.name, twin.cuda) == (build.name, build.cuda)
        and twin.extras
        and twin.libraries is Provision.PACKAGES
    )


def judge_lone_toolkit(contents: Environment, target: Target) -> None:
    """With no framework beside it, a toolkit is there for code that is compiled with it."""
    in_image = (contents.toolkits or []) if contents.is_image else []
    for cuda, where in _conda_toolkit(contents) or in_image:
        reasons = (r for gpu in target.gpus if cuda for r in check_toolkit(cuda, gpu))
        for finding in findings_from((each for each in reasons if each.is_error), where):
            contents.fail(Origin(contents.label, 0), finding)


def _conda_toolkit(contents: Environment) -> list[InstalledLibrary]:
    pinned = pinned_toolkit(contents)
    return [InstalledLibrary(pinned[1], f"conda's {pinned[0].name}")] if pinned else []


def _judge(
    library: SystemLibraryNeed, package: Package, build: Candidate, contents: Environment
) -> bool:
    """Whether enough is known to tell."""
    offered = [*library.own, *library.wheels, *library.system]
    for version, where in offered:
        if version and library.fits(version):
            for finding in findings_from(library.against(version), f"{build}, with {where}"):
                contents.fail(package.origin, finding, build)
            return True
    known = [*library.own, *library.system]
    if not known or build.channel:
        return False
    found = [f"{where} has {library.name} {version}" for version, where in known if version]
    finding = Issue(
        library.mismatch if found else Code.LIBRARY_MISSING,
        f"{build} needs {library.name} {library.wanted}",
        tuple(found) or tuple(f"{where} has none" for _, where in known),
    )
    if contents.wants_gpu and (library.own or not contents.announces_system_cuda):
        contents.fail(package.origin, finding, build)
    else:
        contents.warn(package.origin, replace(finding, code=Code.SYSTEM_LIBRARIES))
    return True


def _toolkit(build: Candidate, contents: Environment, machine: Target) -> SystemLibraryNeed:
    def fits(cuda: Version) -> bool:
        same_major = [each for each in tables.list_toolkits() if each.major == cuda.major]
        meant = same_major if len(cuda.release) == 1 else [cuda]
        return any(accepts_toolkit(build, each) for each in meant)

    def against(cuda: Version) -> Iterator[Issue]:
        if len(cuda.release) > 1 and to_minor(cuda) != build.cuda:
            reasons = check_system_toolkit(to_minor(cuda), machine).errors
            yield from (reason for reason in reasons if reason.code is not Code.OTHER)

    host = machine.hosts[0]
    return SystemLibraryNeed(
        "CUDA",
        build.cuda_range or str(build.cuda),
        Code.LIBRARY_MISSING,
        fits,
        against,
        _conda_toolkit(contents),
        _wheels(contents, "toolkits"),
        _of_system(contents.toolkits, host.toolkit, host),
    )


def _cudnn(
    build: Candidate, cuda: Version, contents: Environment, machine: Target, catalog: Catalog
) -> SystemLibraryNeed:
    def fits(cudnn: Version) -> bool:
        """`8` and `8.1` stand for any release that begins so."""
        latest = parse_version(".".join(map(str, (*cudnn.release, 99, 99)[:3])))
        return accepts_cudnn(build, cudnn) or accepts_cudnn(build, latest)

    def against(cudnn: Version) -> Iterator[Issue]:
        return (reason for gpu in machine.gpus for reason in check_cudnn(cudnn, cuda, gpu))

    host = machine.hosts[0]
    return SystemLibraryNeed(
        "cuDNN",
        build.cudnn_range or "",
        Code.LIBRARY_MISMATCH,
        fits,
        against,
        list(_conda_cudnn(contents, cuda, catalog)),
        _wheels(contents, "cudnns"),
        _of_system(contents.cudnns, host.cudnn, host),
    )


def _conda_cudnn(
    contents: Environment, cuda: Version, catalog: Catalog
) -> Iterator[InstalledLibrary]:
    """Left a choice, conda takes the newest that goes with the toolkit."""
    toolkit = pinned[1] if (pinned := pinned_toolkit(contents)) else cuda
    packages = [
        p for name in load_table("installers")["conda"]["cudnns"] if (p := contents.get(name))
    ]
    for package in packages[:1]:
        newest = (
            supply.version
            for supply in catalog.list_platform_builds(conda.CUDNN, contents.runtime.platform)
            if all(supply.version in each.versions for each in packages)
            and parse_specifier(supply.cuda_range or "").contains(toolkit)
        )
        if version := package.version or next(newest, None) or package.series:
            yield InstalledLibrary(version, f"conda's {package.name}")


def _wheels(contents: Environment, kind: str) -> list[InstalledLibrary]:
    pattern = load_table("installers")["pip"][kind]
    return [
        InstalledLibrary(package.version, package.name)
        for package in contents.packages.values()
        if package.version and re.search(pattern, package.name)
    ]


def _of_system(
    stated: list[InstalledLibrary] | None, on_host: Version | None, host: Host
) -> list[InstalledLibrary]:
    if stated is not None:
        return stated
    return [InstalledLibrary(on_host, host.label or "the system")] if on_host else []
