"""What makes a wheel find its CUDA once all is installed, and what its user should know."""

import re
from collections.abc import Iterator

from packaging.version import Version

from gpuresolve.catalog.bundled import find_known_issues
from gpuresolve.catalog.data import load_table
from gpuresolve.model.candidate import Candidate, Provision
from gpuresolve.model.plan import Plan
from gpuresolve.model.request import Installer
from gpuresolve.model.versions import parse_pep508, parse_version

LIBRARY_PATH = "LD_LIBRARY_PATH"


def expects_system_cuda(plan: Plan) -> bool:
    return any(build.libraries is Provision.SYSTEM for build in plan.builds)


def compiler_cuda(plan: Plan) -> Version | None:
    """Return the release of nvcc: the system toolkit's, though a wheel may bring a newer CUDA."""
    return plan.toolkit if plan.toolkit and expects_system_cuda(plan) else plan.cuda


def compiles_when_run(plan: Plan) -> bool:
    return any(trap.needs_compiler for build in plan.builds for trap in find_known_issues(build))


def library_path(plan: Plan, prefix: str, *, holds_cuda: bool) -> str | None:
    """The loader's path for the environment at `prefix`, which may hold the system's CUDA."""
    if not plan.target.runtime.platform.is_linux:
        return None
    folders = [f"{prefix}/lib"] if holds_cuda and expects_system_cuda(plan) else []
    site = f"{prefix}/lib/python{plan.python}/site-packages"
    folders += (f"{site}/nvidia/{name}/lib" for build in _lost(plan) for name in _folders(build))
    return ":".join(folders) or None


def advice(plan: Plan, *, sets_library_path: bool) -> Iterator[str]:
    for build in plan.builds:
        yield from (
            f"{build.name}: {trap.advice}" for trap in find_known_issues(build) if trap.advice
        )
    if _has_few_wheels(plan):
        yield (
            f"many packages' newest releases have no wheel for glibc {plan.target.runtime.glibc}; "
            "outside a lock, give pip --prefer-binary so that it compiles none"
        )
    for build in () if sets_library_path else _lost(plan):
        site = "$(python -c 'import site; print(site.getsitepackages()[0])')"
        yield (
            f"{build.name} {build.version} finds pip's CUDA libraries only after: "
            f'export {LIBRARY_PATH}=$(printf %s: "{site}"/nvidia/*/lib)'
        )


def _has_few_wheels(plan: Plan) -> bool:
    glibc = plan.target.runtime.glibc
    is_old = glibc is not None and glibc < parse_version(load_table("policy")["usual_glibc"])
    return (
        is_old and plan.target.runtime.platform.is_linux and plan.request.installer is Installer.PIP
    )


def _lost(plan: Plan) -> list[Candidate]:
    """The builds that do not find the CUDA libraries that pip installs beside them."""
    return [
        build
        for build in plan.builds
        if any(trap.needs_library_path for trap in find_known_issues(build))
    ]


def _folders(build: Candidate) -> Iterator[str]:
    """`cuda_runtime` for nvidia-cuda-runtime-cu12."""
    for requirement in map(parse_pep508, build.requires):
        if match := re.fullmatch(r"nvidia-(.+)-cu[0-9]+", requirement.name):
            yield match[1].replace("-", "_")
