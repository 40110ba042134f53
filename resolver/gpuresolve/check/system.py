"""Check the CUDA toolkit and the cuDNN that a build loads but does not bring."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from packaging.version import Version

from gpuresolve.catalog.data import load_table
from gpuresolve.check.builds import merge_by_code
from gpuresolve.environment.conda import find_pinned_toolkit
from gpuresolve.environment.packages import Environment, InstalledLibrary, IssueLog, Package
from gpuresolve.model.candidate import Candidate, Provision
from gpuresolve.model.issue import CheckResult, Code, Issue
from gpuresolve.model.target import Host, Target
from gpuresolve.model.versions import parse_specifier, parse_version, to_minor
from gpuresolve.text import join_words
from gpuresolve.vendors.nvidia import conda, tables
from gpuresolve.vendors.nvidia.rules import check_cudnn, check_system_toolkit, check_toolkit
from gpuresolve.vendors.nvidia.system import accepts_cudnn, accepts_toolkit


class _RequiredLibrary(NamedTuple):
    """The toolkit or cuDNN: what a build accepts, and the copies that it could load."""

    name: str
    specifier: str
    mismatch: Code
    accepts: Callable[[Version], bool]
    check: Callable[[Version], Iterable[Issue]]
    """Yields what keeps an accepted release from running on the machine."""
    from_conda: list[InstalledLibrary]
    from_wheels: list[InstalledLibrary]
    """These count if they fit, although they are installed for another package."""
    from_system: list[InstalledLibrary]


def check_system_libraries(
    package: Package, build: Candidate, environment: Environment, target: Target, log: IssueLog
) -> None:
    for host in target.hosts if build.cuda else ():
        machine, libraries = target._replace(hosts=(host,)), []
        if build.libraries is Provision.SYSTEM:
            libraries.append(_require_toolkit(build, environment, machine))
        if build.cuda and build.cudnn_range and (libraries or build.channel):
            libraries.append(_require_cudnn(build, build.cuda, environment, machine))
        unknown = [r for r in libraries if not _check_library(r, package, build, environment, log)]
        if unknown and not build.channel:
            names = join_words(f"{library.name} {library.specifier}" for library in unknown)
            message = f"{build} needs {names} on the system, and what is there is unknown"
            extras = tuple(
                f"with `{b.name}[{','.join(b.extras)}]`, pip installs them"
                for b in environment.catalog.list_builds(
                    build.project, build.platform, build.version
                )
                if (b.name, b.cuda, b.libraries) == (build.name, build.cuda, Provision.PACKAGES)
                and b.extras
            )
            log.skip(package.origin, build.name, Issue(Code.SYSTEM_LIBRARIES, message, extras))


def check_lone_toolkit(environment: Environment, target: Target, log: IssueLog) -> None:
    """Check a toolkit with no framework beside it, which must be there to compile code."""
    pinned, in_image = (
        find_pinned_toolkit(environment),
        environment.is_image and environment.toolkits,
    )
    for cuda, where in [pinned] if pinned else in_image or ():
        issues = (issue for gpu in target.gpus if cuda for issue in check_toolkit(cuda, gpu))
        for issue in merge_by_code(CheckResult.from_issues(issues).errors, where):
            log.fail(environment.origin, issue)


def _check_library(
    library: _RequiredLibrary,
    package: Package,
    build: Candidate,
    environment: Environment,
    log: IssueLog,
) -> bool:
    """Check the copy that would be loaded. Return False if too little is known to tell."""
    for version, where in (*library.from_conda, *library.from_wheels, *library.from_system):
        if version and library.accepts(version):
            for issue in merge_by_code(library.check(version), f"{build}, with {where}"):
                log.fail(package.origin, issue, build)
            return True
    known = [*library.from_conda, *library.from_system]
    if not known or build.channel:
        return False
    found = [f"{where} has {library.name} {version}" for version, where in known if version]
    issue = Issue(
        library.mismatch if found else Code.LIBRARY_MISSING,
        f"{build} needs {library.name} {library.specifier}",
        tuple(found) or tuple(f"{where} has none" for _, where in known),
    )
    if environment.wants_gpu and (library.from_conda or not environment.announces_system_cuda):
        log.fail(package.origin, issue, build)
    else:
        log.warn(package.origin, replace(issue, code=Code.SYSTEM_LIBRARIES))
    return True


def _require_toolkit(
    build: Candidate, environment: Environment, machine: Target
) -> _RequiredLibrary:
    def accepts(cuda: Version) -> bool:
        same_major = [other for other in tables.list_toolkits() if other.major == cuda.major]
        return any(accepts_toolkit(build, v) for v in ([cuda] if cuda.release[1:] else same_major))

    def check(cuda: Version) -> Iterator[Issue]:
        if cuda.release[1:] and to_minor(cuda) != build.cuda:
            errors = check_system_toolkit(to_minor(cuda), machine).errors
            yield from (issue for issue in errors if issue.code is not Code.OTHER)

    host, pinned = machine.hosts[0], find_pinned_toolkit(environment)
    return _RequiredLibrary(
        "CUDA",
        build.cuda_range or str(build.cuda),
        Code.LIBRARY_MISSING,
        accepts,
        check,
        [pinned] if pinned else [],
        _list_wheel_copies(environment, "toolkits"),
        _list_system_copies(environment.toolkits, host.toolkit, host),
    )


def _require_cudnn(
    build: Candidate, cuda: Version, environment: Environment, machine: Target
) -> _RequiredLibrary:
    def accepts(cudnn: Version) -> bool:
        """Return whether it fits. `8` and `8.1` stand for any release that begins so."""
        latest = parse_version(".".join(map(str, (*cudnn.release, 99, 99)[:3])))
        return accepts_cudnn(build, cudnn) or accepts_cudnn(build, latest)

    host = machine.hosts[0]
    return _RequiredLibrary(
        "cuDNN",
        build.cudnn_range or "",
        Code.LIBRARY_MISMATCH,
        accepts,
        lambda cudnn: (issue for gpu in machine.gpus for issue in check_cudnn(cudnn, cuda, gpu)),
        list(_find_conda_cudnn(environment, cuda)),
        _list_wheel_copies(environment, "cudnns"),
        _list_system_copies(environment.cudnns, host.cudnn, host),
    )


def _find_conda_cudnn(environment: Environment, cuda: Version) -> Iterator[InstalledLibrary]:
    """Yield conda's cuDNN. Given a choice, conda takes the newest that suits the toolkit."""
    pinned, platform = find_pinned_toolkit(environment), environment.runtime.platform
    names = load_table("installers")["conda"]["cudnns"]
    packages = list(filter(None, map(environment.get, names)))
    for package in packages[:1]:
        newest = (
            build.version
            for build in environment.catalog.list_platform_builds(conda.CUDNN, platform)
            if all(build.version in other.versions for other in packages)
            and parse_specifier(build.cuda_range or "").contains(
                (pinned and pinned.version) or cuda
            )
        )
        if version := package.version or next(newest, None) or package.series:
            yield InstalledLibrary(version, f"conda's {package.name}")


def _list_wheel_copies(environment: Environment, kind: str) -> list[InstalledLibrary]:
    pattern = load_table("installers")["pip"][kind]
    packages = (p for p in environment.packages.values() if re.search(pattern, p.name))
    return [InstalledLibrary(p.version, p.name) for p in packages if p.version]


def _list_system_copies(
    stated: list[InstalledLibrary] | None, on_host: Version | None, host: Host
) -> list[InstalledLibrary]:
    if stated is not None:
        return stated
    return [InstalledLibrary(on_host, host.label or "the system")] if on_host else []
