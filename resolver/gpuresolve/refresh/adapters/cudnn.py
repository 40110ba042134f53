"""Adapter for conda's cuDNN: one build per CUDA major, for the toolkits its packages accept."""

from collections.abc import Sequence
from dataclasses import replace

from gpuresolve.catalog.facts import set_fact
from gpuresolve.catalog.projects import Project
from gpuresolve.model.candidate import Candidate
from gpuresolve.refresh.conda_packages import (
    REPODATA,
    CondaPackageFile,
    find_lower_bound,
    make_conda_build,
)
from gpuresolve.refresh.settings import get_shared_setting

_MINORS = range(10)


def draft_package(draft: Candidate, package: CondaPackageFile) -> Candidate | None:
    toolkit = find_lower_bound(package.get_required_range(get_shared_setting("conda_toolkits")))
    return replace(draft, variant=f"cu{toolkit.major}") if toolkit else None


def describe_packages(
    draft: Candidate, packages: Sequence[CondaPackageFile], framework: Project | None
) -> Candidate:
    major = int(draft.variant.removeprefix("cu"))
    minors = {package: _list_supported_minors(package, major) for package in packages}
    supported = sorted(set().union(*minors.values()))
    complete = [package for package in packages if minors[package] == set(supported)]
    build = make_conda_build(draft, complete or packages, framework)
    if not complete:
        # No single build string supports every toolkit, so conda picks one for the plan.
        build = replace(build, conda_builds={}, conda_depends=())
    build = set_fact(build, "cuda", REPODATA, cuda_range=_format_cuda_range(major, supported))
    return set_fact(build, "cudnn", REPODATA, cudnn=draft.version)


def _list_supported_minors(package: CondaPackageFile, major: int) -> set[int]:
    toolkits = package.get_required_range(get_shared_setting("conda_toolkits"))
    first = find_lower_bound(toolkits)
    assert toolkits is not None
    assert first is not None
    return {first.minor, *(minor for minor in _MINORS if f"{major}.{minor}" in toolkits)}


def _format_cuda_range(major: int, minors: Sequence[int]) -> str:
    first, last = minors[0], minors[-1]
    end = f"{major + 1}" if last == _MINORS[-1] else f"{major}.{last + 1}"
    gaps = (f"!={major}.{minor}.*" for minor in range(first, last) if minor not in minors)
    return ",".join([f">={major}.{first}", f"<{end}", *gaps])
