"""Packages that are compiled against a framework, such as attention kernels."""

from packaging.version import Version

from gpuresolve.catalog.bundled import find_extension
from gpuresolve.catalog.extensions import Extension
from gpuresolve.compat.rules import can_load_with
from gpuresolve.environment.contents import Environment, Package
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.gpu import BuiltAgainst
from gpuresolve.model.issue import Code, Issue, Remedy
from gpuresolve.model.target import Target
from gpuresolve.model.versions import parse_specifier
from gpuresolve.text import join_words


def judge_extensions(contents: Environment, target: Target) -> None:
    for package in contents.packages.values():
        extension = find_extension(package.name)
        leader = extension and contents.get(extension.built_against)
        if extension and leader and leader.build:
            if package.version:
                _judge_gpus(package, package.version, extension, contents, target)
            _judge_binding(package, extension, leader.build, contents)


def _judge_gpus(
    package: Package, version: Version, extension: Extension, contents: Environment, target: Target
) -> None:
    floor = extension.get_oldest_capability(version)
    below = [gpu.name for gpu in target.gpus if floor and gpu.capability and gpu.capability < floor]
    if below and contents.wants_gpu:
        words = f"{package} needs capability {floor}, which is above that of {join_words(below)}"
        advice = Remedy(f"use an older release of {package.name}, or do without it")
        contents.fail(package.origin, Issue(Code.GPU_TOO_OLD, words, (package.how,), (advice,)))


def _judge_binding(
    package: Package, extension: Extension, leader: Candidate, contents: Environment
) -> None:
    """Its own tags and metadata are proof. Without them, it may not be PyPI's wheel."""
    version, unknown = package.version, BuiltAgainst(extension.built_against)
    stated = (version and version.local and extension.parse_tags(version)) or unknown
    stated = stated._replace(
        versions=",".join(filter(None, (stated.versions, package.leader_releases)))
    )
    usual = extension.describe_published(version) if version and not version.local else unknown
    advice = Remedy(f"install a build of {package.name} for {leader}")
    if not _suits(stated, leader):
        words = f"{package} is not built for {leader}, but for {_words(stated)}"
        finding = Issue(Code.COMPANION_MISMATCH, words, (package.how,), (advice,))
        contents.fail(package.origin, finding)
    elif not _suits(usual, leader):
        words = f"PyPI's {package} is built for {_words(usual)}, not for {leader}"
        contents.warn(package.origin, Issue(Code.COMPANION_MISMATCH, words, (), (advice,)))
    elif stated == usual == unknown and not (extension.compiles_on_use or extension.library):
        words = f"whether {package} is built for {leader} is unknown"
        contents.warn(package.origin, Issue(Code.UNVERIFIED_BUILD, words))


def _suits(built: BuiltAgainst, leader: Candidate) -> bool:
    admitted = parse_specifier(built.versions).contains(leader.full_version, prereleases=True)
    return admitted and can_load_with(built, leader)


def _words(built: BuiltAgainst) -> str:
    parts = (
        built.versions and f"{built.project}{built.versions}",
        built.runtime and f"{built.runtime.name} {built.runtime.built_with}",
        built.cxx11_abi is not None and f"the {'C++11' if built.cxx11_abi else 'old C++'} ABI",
    )
    return join_words(filter(None, parts))
