"""The conda packages for what a plan's builds do not bring: a toolkit, cuDNN, a compiler."""

from collections.abc import Iterator
from typing import NamedTuple

from packaging.version import Version

from gpuresolve.catalog.data import load_table
from gpuresolve.emit.loading import compiler_cuda, compiles_when_run, expects_system_cuda
from gpuresolve.emit.options import RenderOptions
from gpuresolve.errors import OutputError
from gpuresolve.model.candidate import Candidate, Source
from gpuresolve.model.plan import Plan
from gpuresolve.vendors.nvidia import conda

BASE_CHANNEL = "conda-forge"


class CondaPackage(NamedTuple):
    spec: str
    channel: str = BASE_CHANNEL


def compiles(plan: Plan, settings: RenderOptions) -> bool:
    """Whether the environment is one to compile in."""
    return settings.devel or _is_from_source(plan)


def cuda_supplies(plan: Plan, settings: RenderOptions) -> Iterator[CondaPackage]:
    """Raises OutputError where no known channel has one of them."""
    if plan.toolkit and expects_system_cuda(plan):
        package = _package(conda.LIBRARIES, plan.toolkit, "CUDA", plan, settings)
        yield from _held_to(plan.toolkit, package)
    if supply := plan.cudnn_supply:
        if not supply.channel:
            raise _not_in_conda(f"cuDNN {supply.version}", plan)
        yield CondaPackage(f"{supply.name}={supply.version}", supply.channel)
    if (cuda := compiler_cuda(plan)) is None:
        return
    if compiles(plan, settings):
        yield from _compiler(cuda, plan, settings)
        yield _host_compiler(plan)
    elif compiles_when_run(plan, settings.catalog) and cuda.major >= conda.FIRST_SPLIT_MAJOR:
        # Before that, nvcc takes another channel or NVIDIA's installer, so only --devel adds it.
        yield from _held_to(cuda, _package(conda.COMPILER, cuda, "nvcc", plan, settings))


def build_tools(plan: Plan) -> Iterator[CondaPackage]:
    """What else it takes to compile the plan's source builds."""
    for build in plan.builds:
        if build.source is Source.SOURCE:
            yield from map(CondaPackage, load_table("recipes")["projects"][build.project]["conda"])
            yield _host_compiler(plan)


def _compiler(cuda: Version, plan: Plan, settings: RenderOptions) -> Iterator[CondaPackage]:
    package = _package(conda.COMPILER, cuda, "nvcc", plan, settings)
    yield from _held_to(cuda, package)
    for name in load_table("conda")["compiler"]["beside"][package.name]:
        yield CondaPackage(f"{name}={cuda}", package.location)


def _host_compiler(plan: Plan) -> CondaPackage:
    platform, cuda = plan.target.runtime.platform, compiler_cuda(plan)
    if not (cuda and platform.is_linux):
        return CondaPackage("cxx-compiler")
    return CondaPackage(f"gxx_{platform}<{conda.get_newest_gcc(cuda) + 1}")


def _held_to(cuda: Version, package: Candidate) -> Iterator[CondaPackage]:
    yield CondaPackage(f"{package.name}={cuda}", package.location)
    if cuda.major >= conda.FIRST_SPLIT_MAJOR:
        yield CondaPackage(f"cuda-version={cuda}")


def _package(
    project: str, cuda: Version, what: str, plan: Plan, settings: RenderOptions
) -> Candidate:
    found = conda.find_conda_package(settings.catalog, project, plan.target.runtime.platform, cuda)
    if found is None:
        raise _not_in_conda(f"{what} {cuda}", plan, compiler=project == conda.COMPILER)
    return found


def _is_from_source(plan: Plan) -> bool:
    return any(build.source is Source.SOURCE for build in plan.builds)


def _not_in_conda(what: str, plan: Plan, *, compiler: bool = False) -> OutputError:
    form = "recipe" if _is_from_source(plan) else "pip"
    also = ", and `--emit recipe` for the compiler's settings" if compiler and form == "pip" else ""
    return OutputError(
        f"no known conda channel has {what} for {plan.target.runtime.platform}",
        hint=f"use `--emit {form}`, with {what} from NVIDIA's installer{also}",
    )
