"""The main command's way to requirement files, locks and uv's settings."""

import argparse
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from gpuresolve.addresses import Addresses
from gpuresolve.cli.network_options import client_from
from gpuresolve.cli.output_file import check_not_an_input, is_merged_into
from gpuresolve.emit import Settings
from gpuresolve.errors import InputError
from gpuresolve.lock.inputs import gather
from gpuresolve.lock.outputs import Job, render, settings_for, solve_job
from gpuresolve.manifests.entries import Manifest
from gpuresolve.manifests.read import read_manifest
from gpuresolve.model.plan import Plan, Refusal
from gpuresolve.model.request import Request, Route
from gpuresolve.model.target import Target
from gpuresolve.text import listed

if TYPE_CHECKING:
    from gpuresolve.lock.fetcher import Fetcher


def answer(
    options: argparse.Namespace,
    request: Request,
    settings: Settings,
    target_for: Callable[[Request], Target],
    route_is_given: bool,
) -> tuple[Plan | Refusal, str | None]:
    """The outcome and a plan's text, which for JSON is the caller's to write."""
    for requirement in request.requirements:
        if requirement.url:
            raise InputError(f"{requirement.name} is given by URL", "put it in a file for `-r`")
    manifest = Manifest()
    for file in options.requirement:
        manifest.extend(read_manifest(file))
    merges = is_merged_into(options.output, options.emit)
    if options.output and not merges:
        included = (each.origin.path for each in (*manifest.requirements, *manifest.constraints))
        check_not_an_input(options.output, {*options.requirement, *included})
    if manifest.conda and not route_is_given:
        request = request._replace(route=Route.CONDA)
    request = request._replace(files=tuple(options.requirement))
    inputs = gather(request, manifest, settings.addresses)
    if not (inputs.request.requirements or inputs.conda.others or inputs.unhashable):
        raise InputError(f"there are no requirements in {listed(options.requirement)}")
    target = target_for(inputs.request)
    form = options.emit or "summary"
    job = Job(
        inputs, target._replace(runtime=inputs.runtime(target.runtime)), settings.catalog, [form]
    )
    solved = solve_job(job, lambda: connect(options, inputs.addresses, reuse=not options.refresh))
    if isinstance(solved, Refusal):
        return solved, None
    settings = settings._replace(addresses=inputs.addresses, added=settings_for(job, solved).added)
    if merges:
        from gpuresolve.lock.uv import merged

        return solved.plan, merged(solved.plan, settings, options.output)
    return solved.plan, None if form == "json" else render(solved, form, settings)


def connect(
    options: argparse.Namespace, addresses: Addresses, *, reuse: bool = False
) -> AbstractContextManager["Fetcher"]:
    from gpuresolve.lock.fetcher import Fetcher

    client = client_from(options, addresses)
    client.may_reuse = reuse
    return Fetcher(client)
