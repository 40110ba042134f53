"""What makes a wheel find its CUDA once all is installed, and what its user should know."""

import re
from collections.abc import Iterator

from packaging.version import Version

from gpuresolve.catalog.store import Catalog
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


def compiles_when_run(plan: Plan, catalog: Catalog) -> bool:
    return any(
        trap.needs_compiler for build in plan.builds for trap in catalog.find_known_issues(build)
    )


def library_path(plan: Plan, catalog: Catalog, prefix: str, *, holds_cuda: bool) -> str | None:
    """The loader's path for the environment at `prefix`, which may hold the system's CUDA."""
    if not plan.target.runtime.platform.is_linux:
        return None
    folders = [f"{prefix}/lib"] if holds_cuda and expects_system_cuda(plan) else []
    site = f"{prefix}/lib/python{plan.python}/site-packages"
    folders += (
        f"{site}/nvidia/{name}/lib" for build in _lost(plan, catalog) for name in _folders(build)
    )
    return ":".join(folders) or None


def advice(plan: Plan, catalog: Catalog, *, sets_library_path: bool) -> Iterator[str]:
    for build in plan.builds:
        yield from (
            f"{build.name}: {trap.advice}"
            for trap in catalog.find_known_issues(build)
            if trap.advice
        )
    glibc, by_pip = plan.environment.glibc, plan.request.installer is Installer.PIP
    is_old = glibc and glibc < parse_version(catalog.policy.usual_glibc)
    if is_old and by_pip and plan.environment.platform.is_linux:
        yield (
            f"many packages' newest releases have no wheel for glibc {glibc}; "
            "outside a lock, give pip --prefer-binary so that it compiles none"
        )
    for build in () if sets_library_path else _lost(plan, catalog):
        site = "$(python -c 'import site; print(site.getsitepackages()[0])')"
        yield (
            f"{build.name} {build.version} finds pip's CUDA libraries only after: "
            f'export {LIBRARY_PATH}=$(printf %s: "{site}"/nvidia/*/lib)'
        )


def _lost(plan: Plan, catalog: Catalog) -> list[Candidate]:
    """The builds that do not find the CUDA libraries that pip installs beside them."""
    return [
        build
        for build in plan.builds
        if any(trap.needs_library_path for trap in catalog.find_known_issues(build))
    ]


def _folders(build: Candidate) -> Iterator[str]:
    """`cuda_runtime` for nvidia-cuda-runtime-cu12."""
    for requirement in map(parse_pep508, build.requires):
        if match := re.fullmatch(r"nvidia-(.+)-cu[0-9]+", requirement.name):
            yield match[1].replace("-", "_")
