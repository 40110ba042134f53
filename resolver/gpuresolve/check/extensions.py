"""Check packages that are compiled against a framework, such as attention kernels."""

import fnmatch

from gpuresolve.catalog.extensions import Extension, parse_tags
from gpuresolve.catalog.facts import find_cuda_tag
from gpuresolve.compat.rules import can_load_with
from gpuresolve.environment.packages import Environment, IssueLog, Package
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.gpu import BuiltAgainst
from gpuresolve.model.issue import Code, Issue, Remedy
from gpuresolve.model.target import Target
from gpuresolve.model.versions import parse_specifier
from gpuresolve.text import join_words


def check_extensions(environment: Environment, target: Target, log: IssueLog) -> None:
    for package in environment.packages.values():
        if not (extension := environment.catalog.find_extension(package.name)):
            continue
        floor = package.version and extension.get_oldest_capability(package.version)
        below = [g.name for g in target.gpus if floor and g.capability and g.capability < floor]
        if below and environment.wants_gpu:
            message = (
                f"{package} needs capability {floor}, which is above that of {join_words(below)}"
            )
            remedy = Remedy(f"use another release of {package.name}, or do without it")
            log.fail(package.origin, Issue(Code.GPU_TOO_OLD, message, (package.how,), (remedy,)))
        framework = environment.get(extension.built_against)
        if framework and framework.build:
            _check_framework(package, extension, framework.build, environment, log)
            _check_library(package, extension, framework.build, environment, log)
        elif not framework:
            doubt = f"{package} needs {extension.built_against}, of which nothing is known here"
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
    if not (extension.library and framework.cuda and environment.wants_gpu):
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
            log.fail(package.origin, issue)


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
    proven = [built for built in (tagged, package.built_against) if built and built != unknown]
    usual = extension.describe_published(version) if version and not version.local else unknown
    remedy = Remedy(f"install a build of {package.name} for {framework}")
    if wrong := next((built for built in proven if not _suits(built, framework)), None):
        message = f"{package} is not built for {framework}, but for {_describe(wrong)}"
        log.fail(package.origin, Issue(Code.COMPANION_MISMATCH, message, (package.how,), (remedy,)))
    elif not _suits(usual, framework):
        message = f"PyPI's {package} is built for {_describe(usual)}, not for {framework}"
        log.warn(package.origin, Issue(Code.COMPANION_MISMATCH, message, (), (remedy,)))
    elif usual == unknown and not (proven or extension.compiles_on_use or extension.library):
        message = f"whether {package} is built for {framework} is unknown"
        _skip_once(package, message, environment, log)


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
