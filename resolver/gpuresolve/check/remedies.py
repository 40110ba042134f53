"""Fixes for builds that do not run. Each is a request that the solver has resolved."""

from collections.abc import Iterator, Sequence

from packaging.requirements import Requirement

from gpuresolve.catalog.bundled import BUNDLED, role_of
from gpuresolve.catalog.projects import Role
from gpuresolve.catalog.store import Catalog
from gpuresolve.compat.rules import check_candidate
from gpuresolve.compat.targets import normalize_target
from gpuresolve.emit.command import format_arguments, spell_out
from gpuresolve.finder.finder import PackageFinder
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.issue import Code, Remedy
from gpuresolve.model.plan import Plan
from gpuresolve.model.request import Installer, Request
from gpuresolve.model.target import Target
from gpuresolve.solve import solve
from gpuresolve.solve.explain.relaxations import Relaxation, change_driver
from gpuresolve.text import join_words


def remedies_for(
    builds: Sequence[Candidate], target: Target, catalog: Catalog, *, strict_driver: bool = False
) -> tuple[Remedy, ...]:
    """Other builds of the same releases, else the nearest releases; and a driver, if one helps."""
    request = _same_releases(builds)._replace(strict_driver=strict_driver)
    if not request.requirements:
        return ()
    found = [*remedies_of(request, target, catalog)]
    found += _newer_driver(builds, request, target, catalog)
    return tuple({remedy.message: remedy for remedy in found}.values())


def remedies_of(request: Request, target: Target, catalog: Catalog) -> tuple[Remedy, ...]:
    """The request's own plan, or else the smallest changes that give one."""
    target = normalize_target(target) if any(not gpu.capability for gpu in target.gpus) else target
    outcome = solve(request, target, PackageFinder(catalog))
    if not isinstance(outcome, Plan):
        return spell_out(outcome.remedies)
    parts = [
        *outcome.builds,
        *(f"CUDA {cuda}" for cuda in [outcome.toolkit] if cuda),
        *(f"cuDNN {cudnn}" for cudnn in [outcome.cudnn] if outcome.cudnn_supply),
    ]
    limits = join_words(dict.fromkeys(each.requirement for each in outcome.constraints))
    words = f"install {join_words(parts)}" + (f", with {limits}" if limits else "")
    return (Remedy(words, format_arguments(request, target)),)


def _same_releases(builds: Sequence[Candidate]) -> Request:
    """A companion follows its framework, so only the frameworks keep their releases."""
    roles = {build.project: role_of(build) for build in builds}
    pinned = Role.FRAMEWORK if Role.FRAMEWORK in roles.values() else Role.COMPANION
    specs = {
        build.project: f"=={build.version.base_version}" if role_of(build) is pinned else ""
        for build in sorted(builds, key=lambda build: role_of(build) is not Role.FRAMEWORK)
        if role_of(build) is not Role.LIBRARY
    }
    return Request(
        tuple(Requirement(project + specifier) for project, specifier in specs.items()),
        Installer.CONDA if any(build.channel for build in builds) else Installer.PIP,
    )


def _newer_driver(
    builds: Sequence[Candidate], request: Request, target: Target, catalog: Catalog
) -> Iterator[Remedy]:
    """Where only the driver is at fault, the builds themselves can stay."""
    for build in builds:
        verdict = check_candidate(
            build, normalize_target(target), BUNDLED, strict_driver=request.strict_driver
        )
        if {reason.code for reason in verdict.errors} == {Code.DRIVER_TOO_OLD}:
            kept = Relaxation(
                PackageFinder(catalog), request._replace(variant=build.variant), target
            )
            yield from spell_out(relaxed.to_remedy() for relaxed in change_driver(kept))
            return
