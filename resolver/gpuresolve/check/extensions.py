"""Check packages that are compiled against a framework, such as attention kernels."""

from gpuresolve.catalog.extensions import Extension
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
        extension = environment.catalog.find_extension(package.name)
        framework = extension and environment.get(extension.built_against)
        if not (extension and framework and framework.build):
            continue
        floor = package.version and extension.get_oldest_capability(package.version)
        below = [g.name for g in target.gpus if floor and g.capability and g.capability < floor]
        if below and environment.wants_gpu:
            message = (
                f"{package} needs capability {floor}, which is above that of {join_words(below)}"
            )
            remedy = Remedy(f"use an older release of {package.name}, or do without it")
            log.fail(package.origin, Issue(Code.GPU_TOO_OLD, message, (package.how,), (remedy,)))
        _check_framework(package, extension, framework.build, log)


def _check_framework(
    package: Package, extension: Extension, framework: Candidate, log: IssueLog
) -> None:
    """Check what it was built against. Without its own tags or metadata, it may not be PyPI's."""
    version, unknown = package.version, BuiltAgainst(extension.built_against)
    tagged = extension.parse_tags(version) if version and version.local else None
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
        log.skip_build(package.origin, package.name, message)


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
