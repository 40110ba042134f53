"""What a Dockerfile's base image holds, and whether it starts on the target's driver."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from packaging.ranges import VersionRange
from packaging.version import Version

from gpuresolve.catalog import images
from gpuresolve.catalog.bundled import BUNDLED, find_known_issues, projects
from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.store import Catalog
from gpuresolve.compat.rules import check_companion
from gpuresolve.environment.contents import Environment, InstalledLibrary, Package
from gpuresolve.environment.wheels import wheels_of
from gpuresolve.manifests.docker.shell import BuildStage, has_unexpanded
from gpuresolve.model.candidate import Candidate, Provision
from gpuresolve.model.issue import Code, Issue, Remedy
from gpuresolve.model.target import Host, Target
from gpuresolve.model.versions import parse_pep508, parse_version
from gpuresolve.vendors.nvidia import tables
from gpuresolve.vendors.nvidia.rules import check_driver_for_toolkit


class KnownImage(NamedTuple):
    """A row of `base_images.toml`, filled in from an image's name."""

    name: str
    toolkit: bool = False
    guarded: bool = False
    project: str | None = None
    channel: str | None = None
    cpu: bool = False
    cuda: Version | None = None
    has_cudnn: bool = False
    cudnn: Version | None = None
    version: Version | None = None
    python: str | None = None


def _table(key: str) -> Any:
    return load_table("base_images")[key]


def _recognised(reference: str) -> KnownImage | None:
    name = reference.partition("@")[0]
    for row in _table("images"):
        if not has_unexpanded(name) and (match := re.search(row["pattern"], name.lower())):
            stated: dict[str, Any] = {key: text for key, text in match.groupdict().items() if text}
            versions = {
                k: parse_version(stated[k]) for k in ("cuda", "cudnn", "version") if k in stated
            }
            facts = {key: value for key, value in row.items() if key != "pattern"}
            return KnownImage(
                name, **{**facts, **stated, **versions, "has_cudnn": "has_cudnn" in stated}
            )
    return None


def start_from(stage: BuildStage, contents: Environment, catalog: Catalog, target: Target) -> None:
    """Give the contents all that the base image holds."""
    reference, origin = stage.base
    base = _recognised(reference)
    system: dict[str, str] = next(
        (row for k, row in _table("systems")["by_name"].items() if re.search(k, reference)), {}
    )
    contents.runtime = contents.runtime._replace(
        glibc=parse_version(system["glibc"]) if system else None,
        python=(base and base.python) or contents.runtime.python,
        active_python=None if _brings_own_python(stage) else system.get("python"),
    )
    contents.toolkits, contents.cudnns = [], []
    if base is None:
        words = f"what the base image {reference} holds, and the driver that it needs, are unknown"
        advice = ("give its value with --build-arg",) if has_unexpanded(reference) else ()
        contents.warn(origin, Issue(Code.UNVERIFIED_BUILD, words, advice))
    else:
        base = _with_framework(base, stage, contents, catalog)
        _add_supplies(base, stage, contents)
        if base.guarded and base.cuda and "NVIDIA_DISABLE_REQUIRE" not in stage.environment:
            for host in target.hosts:
                _judge_start(base.name, base.cuda, host, stage, contents)


def _brings_own_python(stage: BuildStage) -> bool:
    names = (each.value for each in stage.system_packages)
    return any(step.manifest.conda for step in stage.steps) or any(
        re.match(r"python[23]\.\d", name) for name in names
    )


def _with_framework(
    base: KnownImage, stage: BuildStage, contents: Environment, catalog: Catalog
) -> KnownImage:
    if base.project is None:
        return base
    origin, how = stage.base.origin, f"{base.name} holds it"
    listed: list[Candidate] = []
    if base.version:
        release = base.project, contents.runtime.platform, base.version
        listed = [*catalog.list_builds(*release), *wheels_of(*release, catalog)]
    fitting = [
        build
        for build in listed
        if build.cuda and base.cuda in (None, build.cuda) and build.channel in (None, base.channel)
    ]
    leader = min(fitting, key=lambda b: (not b.channel, bool(b.extras)), default=None)
    if leader is None or base.cpu:
        contents.add(Package(base.project, VersionRange.full(), how, origin, base.version))
        for name in _companions_of(base.project):
            contents.add(Package(name, VersionRange.full(), how, origin))
        if base.cpu and contents.wants_gpu:
            words = f"{base.name} is a CPU image: it has no CUDA libraries"
            contents.fail(origin, Issue(Code.CPU_BUILD, words, (), (Remedy("use a -gpu tag"),)))
        elif not base.cpu:
            words = f"which build of {base.project} {base.name} holds is unknown"
            contents.warn(origin, Issue(Code.UNVERIFIED_BUILD, words))
        return base
    for build in (leader, *_companions(leader, catalog)):
        contents.add(Package.of(replace(build, pythons=()), how, origin))
        for trap in filter(None, (trap.constraint for trap in find_known_issues(build))):
            # The image's own release of such a package works, and stays until it is replaced.
            limit = parse_pep508(trap)
            contents.add(Package(limit.name, limit.specifier.to_range(), how, origin))
    if leader.libraries is Provision.SYSTEM:
        return base._replace(cuda=leader.cuda, has_cudnn=True, cudnn=leader.cudnn)
    return base


def _companions(leader: Candidate, catalog: Catalog) -> Iterator[Candidate]:
    for name in _companions_of(leader.project):
        builds = catalog.list_platform_builds(name, leader.platform)
        yield from islice((b for b in builds if not any(check_companion(b, leader, BUNDLED))), 1)


def _companions_of(leader: str) -> list[str]:
    return [project.name for project in projects().values() if project.built_against == leader]


def _add_supplies(base: KnownImage, stage: BuildStage, contents: Environment) -> None:
    """Where the system's installer is given CUDA's packages, what is there becomes unknown."""
    installed = " ".join(each.value for each in stage.system_packages)
    if base.project and not base.version:
        return
    if not re.search(r"cuda|cublas", installed.replace("+cuda", "")) or base.toolkit:
        contents.toolkits = [InstalledLibrary(base.cuda if base.toolkit else None, base.name)]
    if stated := re.search(r"libcudnn(\d+)(?:[\w-]*=(\d+(?:\.\d+)*))?", installed):
        contents.cudnns = [
            InstalledLibrary(parse_version(stated[2] or stated[1]), "the system's packages")
        ]
    elif base.has_cudnn and base.toolkit:
        known = (
            each.cudnn for each in images.list_cuda_images() if base.name.endswith(each.reference)
        )
        cudnn = next(known, base.cudnn)
        contents.cudnns = [InstalledLibrary(cudnn, base.name)] if cudnn else []
    elif "cudnn" not in installed:
        contents.cudnns = [InstalledLibrary(None, base.name)]


def _judge_start(
    image: str, cuda: Version, host: Host, stage: BuildStage, contents: Environment
) -> None:
    """The container runtime's check knows no minor-version compatibility."""
    reasons = check_driver_for_toolkit(cuda, host, strict=True)
    reason = next((each for each in reasons if each.code is Code.DRIVER_TOO_OLD), None)
    if reason is None or host.driver is None:
        return
    older, branch = _table("older_branches"), tables.get_branch(host.driver)
    is_consumer = any(re.search(older["consumer_gpus"], gpu.name) for gpu in host.supported_gpus)
    if branch in older["by_cuda"].get(str(cuda), ()) and not is_consumer:
        words = f"{image} starts on driver {host.driver} only by forward compatibility"
        finding = Issue(Code.MINOR_VERSION_COMPAT, f"{words}, which GeForce cards lack")
        contents.warn(stage.base.origin, finding)
        return
    startable = [
        each
        for each in images.list_cuda_images()
        if each.cuda and not any(check_driver_for_toolkit(each.cuda, host, strict=True))
    ]
    remedies = (
        *(Remedy(f"use an image of CUDA {each.cuda} or older") for each in startable[-1:]),
        Remedy(f"upgrade the driver to {reason.facts.get('floor', 'a later branch')} or newer"),
    )
    effect = "the container does not start, or CUDA fails in it with error 804"
    finding = replace(reason.with_prefix(image), evidence=(effect,), remedies=remedies)
    contents.fail(stage.base.origin, finding)
