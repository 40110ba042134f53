"""Check packages that are compiled against a framework, such as attention kernels."""

import fnmatch
from collections.abc import Sequence

from packaging.version import Version

from gpuresolve.catalog.extensions import Extension, parse_tags
from gpuresolve.catalog.facts import find_cuda_tag
from gpuresolve.compat.packages import is_bond_unknown
from gpuresolve.compat.rules import can_load_with, uses_cxx11_abi
from gpuresolve.environment.packages import Environment, IssueLog, Package
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.gpu import BuiltAgainst
from gpuresolve.model.issue import Code, Issue, Remedy
from gpuresolve.model.versions import parse_specifier, to_minor
from gpuresolve.text import join_words


def check_extensions(environment: Environment, log: IssueLog) -> None:
    for package in environment.packages.values():
        extension = environment.catalog.find_extension(package.name)
        measured = package.release and package.release.built_against
        if not (project := extension.built_against if extension else measured and measured.project):
            continue
        framework = environment.get(project)
        if framework and framework.build and extension:
            _check_framework(package, extension, framework.build, environment, log)
            _check_library(package, extension, framework.build, environment, log)
        elif framework and framework.build and measured:
            stated = package.framework_requirements
            is_fit = _check_bonds(package, [measured], framework.build, log)
            if (
                is_fit
                and package.release
                and is_bond_unknown(package.release, framework.build, stated)
            ):
                doubt = f"whether {package} is built for {framework.build} is unknown"
                _skip_once(package, doubt, environment, log)
        elif not framework:
            doubt = f"{package} needs {project}, of which nothing is known here"
            _skip_once(package, doubt, environment, log)


def _skip_once(package: Package, doubt: str, environment: Environment, log: IssueLog) -> None:
    """List the package as unchecked, unless it already is, or a plan has settled the doubt."""
    if not (environment.is_generated or any(i.subject == package.name for i in log.unchecked)):
        log.skip_build(package.origin, package.name, doubt)


def _check_library(
    package: Package,
    extension: Extension,
    framework: Candidate,
    environment: Environment,
    log: IssueLog,
) -> None:
    """Check that a wheel with a library for each CUDA version has one for the framework's."""
    is_measured = package.release and package.release.has_kernels
    wants_cuda = environment.wants_gpu and not environment.is_for_others
    if is_measured or not (extension.library and framework.cuda and wants_cuda):
        return
    if package.libraries is None:
        doubt = f"whether {package} has a library for CUDA {framework.cuda} is unknown"
        _skip_once(package, doubt, environment, log)
    elif not fnmatch.filter(package.libraries, extension.fill(extension.library, framework)):
        held = sorted(set(filter(None, map(find_cuda_tag, package.libraries))))
        issue = Issue(
            Code.LIBRARY_MISSING,
            f"{package} has no library for CUDA {framework.cuda}, which {framework} uses",
            (package.how, f"it has them for {join_words(held) or 'no CUDA'}"),
            (
                Remedy(
                    f"use another release of {package.name}, or another build of {framework.name}"
                ),
            ),
        )
        if environment.is_generated:
            log.warn(package.origin, issue)  # As its plan did.
        else:
            log.blame(package, issue)


def _check_framework(
    package: Package,
    extension: Extension,
    framework: Candidate,
    environment: Environment,
    log: IssueLog,
) -> None:
    """Check what it was built against. Without its own tags or metadata, it may not be PyPI's."""
    version, unknown = package.version, BuiltAgainst(extension.built_against)
    tagged = parse_tags(unknown.project, version) if version and version.local else None
    is_measured = package.release and package.release.has_kernels
    measured = package.release.built_against if package.release and is_measured else None
    proven = [b for b in (tagged, package.built_against, measured) if b and b != unknown]
    usual = extension.describe_published(version) if version and not version.local else unknown
    if not _check_bonds(package, proven, framework, log):
        return
    if _takes_broken_wheel(package, framework, environment):
        message = f"the prebuilt wheel of {package} for {framework} fails to import"
        remedy = Remedy(
            f"use another release of {package.name}, or compile it: `gpuresolve {package.name} "
            f"{framework.name}=={framework.version.public}` plans one that works"
        )
        log.blame(package, Issue(Code.COMPANION_MISMATCH, message, (package.how,), (remedy,)))
        return
    # Its binaries tell its CUDA, but not which release of the framework they were built on.
    if not _suits(usual._replace(runtime=None) if measured else usual, framework):
        remedy = _suggest_build(package, framework)
        message = f"PyPI's {package} is built for {_describe(usual)}, not for {framework}"
        log.warn(package.origin, Issue(Code.COMPANION_MISMATCH, message, (), (remedy,)))
    elif usual == unknown and not (proven or extension.compiles_on_use or extension.library):
        message = f"whether {package} is built for {framework} is unknown"
        _skip_once(package, message, environment, log)


def _takes_broken_wheel(package: Package, framework: Candidate, environment: Environment) -> bool:
    """Return whether it is such a wheel, or an archive whose setup script downloads one."""
    version, cuda, abi = package.version, framework.cuda, uses_cxx11_abi(framework)
    is_compiled = any(name.endswith("_FORCE_BUILD") for name in environment.variables)
    if not (version and cuda and environment.runtime.platform.is_linux):
        return False
    if not version.local:
        if not package.is_requested or is_compiled or environment.is_generated or abi is None:
            return False
        tag = f"cu{cuda.major}{framework.project}{to_minor(framework.version)}cxx11abi{abi}"
        version = Version(f"{version}+{tag}")
    return any(p.is_broken(version) for p in environment.catalog.wheel_pages.get(package.name, ()))


def _check_bonds(
    package: Package, proven: Sequence[BuiltAgainst], framework: Candidate, log: IssueLog
) -> bool:
    """Return whether the framework's build is what the package is known to be built against."""
    if wrong := next((built for built in proven if not _suits(built, framework)), None):
        message = f"{package} is not built for {framework}, but for {_describe(wrong)}"
        remedies = (_suggest_build(package, framework),)
        log.blame(package, Issue(Code.COMPANION_MISMATCH, message, (package.how,), remedies))
    return not wrong


def _suggest_build(package: Package, framework: Candidate) -> Remedy:
    return Remedy(f"install a build of {package.name} for {framework}")


def _suits(built: BuiltAgainst, framework: Candidate) -> bool:
    is_allowed = parse_specifier(built.versions).contains(framework.full_version, prereleases=True)
    return is_allowed and can_load_with(built, framework)


def _describe(built: BuiltAgainst) -> str:
    parts = (
        built.versions and f"{built.project}{built.versions}",
        built.runtime and f"{built.runtime.name} {built.runtime.built_with}",
        built.cxx11_abi is not None and f"the {'C++11' if built.cxx11_abi else 'old C++'} ABI",
    )
    return join_words(filter(None, parts))
