"""The Python interface. `gpuresolve` itself exports these names."""

import logging
from collections.abc import Iterable

from packaging.requirements import Requirement

from gpuresolve import emit
from gpuresolve.catalog.bundled import require_project
from gpuresolve.catalog.specs import parse_spec
from gpuresolve.catalog.store import Catalog
from gpuresolve.emit.report.explanation import refusal_lines
from gpuresolve.errors import GpuResolveError, InputError
from gpuresolve.index_config import IndexConfig
from gpuresolve.machine.describe import TargetOptions, build_target
from gpuresolve.model.plan import Plan, Refusal
from gpuresolve.model.request import Installer, Request
from gpuresolve.model.target import Target
from gpuresolve.solve import solve


class NoPlanError(GpuResolveError):
    """No build runs on the target. `refusal` has each rejection and the remedies."""

    exit_status = 1

    def __init__(self, refusal: Refusal) -> None:
        super().__init__("\n".join(refusal_lines(refusal)), hint=refusal.remedies[0].message)
        self.refusal = refusal


def describe_target(
    gpus: str | Iterable[str] = (),
    *,
    driver: str | None = None,
    platform: str | None = None,
    python: str | None = None,
    glibc: str | None = None,
    machines: str | Iterable[str] = (),
    instances: str | Iterable[str] = (),
) -> Target:
    """A target from the values that the TARGET options take; by default, this machine."""
    description = TargetOptions(
        gpus=_several(gpus),
        machines=_several(machines),
        instances=_several(instances),
        driver=driver,
        platform=platform,
        python=python,
        glibc=glibc,
    )
    return build_target(description, warn=logging.getLogger("gpuresolve").warning)


def resolve(
    requirements: str | Iterable[str | Requirement],
    target: Target | None = None,
    route: Installer | str = Installer.PIP,
) -> Plan:
    """The best plan for frameworks, most important first, on a target or on this machine.

    Touches no network. Raises NoPlanError where there is none, and InputError for bad input.
    """
    specs = [requirements] if isinstance(requirements, str) else requirements
    wanted = tuple(parse_spec(str(spec)) for spec in specs)
    if not wanted:
        raise InputError("nothing to plan for")
    for requirement in wanted:
        require_project(requirement)
    if route not in list(Installer):
        raise InputError(f"{route!r} is not a route", hint="use pip or conda")
    outcome = solve(
        Request(wanted, Installer(route)), target or describe_target(), Catalog.default()
    )
    if isinstance(outcome, Refusal):
        raise NoPlanError(outcome)
    return outcome


def render(plan: Plan, form: str) -> str:
    """A plan as the text that `--emit` gives: `pip`, `conda`, `docker` or `recipe`."""
    if form not in emit.FORMATS:
        raise InputError(f"{form!r} is not a format", hint=f"use {', '.join(emit.FORMATS)}")
    if form in list(Installer) and plan.request.installer != form:
        raise InputError(f"a {form} file needs a plan for the {form} route")
    return emit.render(plan, form, emit.RenderOptions(Catalog.default(), IndexConfig()))


def _several(values: str | Iterable[str]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(values)


Route = Installer
