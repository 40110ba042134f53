"""The main command's way to requirement files, locks and uv's settings."""

import argparse
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from gpuresolve.cli.console import warn
from gpuresolve.cli.network_options import client_from
from gpuresolve.cli.output_file import check_not_an_input, is_merged_into
from gpuresolve.emit import RenderOptions
from gpuresolve.errors import InputError
from gpuresolve.finder.results import Solved
from gpuresolve.index_config import IndexConfig
from gpuresolve.inputs.ignored import ignored_settings
from gpuresolve.inputs.request import build_request
from gpuresolve.manifests.formats import read_manifest
from gpuresolve.manifests.parsed import Manifest
from gpuresolve.model.plan import Plan, Refusal
from gpuresolve.model.request import Installer, Request
from gpuresolve.model.target import Target
from gpuresolve.pipeline.outputs import Job, render, settings_for, solve_job
from gpuresolve.text import join_words

if TYPE_CHECKING:
    from gpuresolve.finder.client import IndexClient


def answer(
    options: argparse.Namespace,
    request: Request,
    settings: RenderOptions,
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
    if options.output and not is_merged_into(options.output, options.emit):
        included = (each.origin.path for each in (*manifest.requirements, *manifest.constraints))
        check_not_an_input(options.output, {*options.requirement, *included})
    if manifest.conda and not route_is_given:
        request = request._replace(installer=Installer.CONDA)
    request = request._replace(files=tuple(options.requirement))
    inputs = build_request(request, manifest, settings.addresses)
    if not (inputs.request.requirements or inputs.conda.others or inputs.unhashable):
        raise InputError(f"there are no requirements in {join_words(options.requirement)}")
    for warning in ignored_settings(reads_pips_addresses=True):
        warn(warning)
    job = Job(inputs, target_for(inputs.request), settings.catalog, [options.emit or "summary"])
    if options.emit == "uv":
        return _answer_for_uv(options, job, request, manifest, settings)
    solved = _solve(options, job)
    if isinstance(solved, Refusal):
        return solved, None
    settings = settings._replace(added=settings_for(job, solved).added)
    text = None if options.emit == "json" else render(job, solved, job.forms[0], settings)
    return solved.plan, text


def _answer_for_uv(
    options: argparse.Namespace,
    job: Job,
    request: Request,
    manifest: Manifest,
    settings: RenderOptions,
) -> tuple[Plan | Refusal, str | None]:
    """The solve sees all that uv will, but only what was asked for is written."""
    from gpuresolve.emit.pip import uv
    from gpuresolve.inputs import uv_project

    project = options.output if is_merged_into(options.output, "uv") else None
    solved = _solve(options, uv_project.as_uv_solves(job, request, manifest, project))
    if isinstance(solved, Refusal):
        return solved, None
    solved = uv_project.as_asked(solved, job.inputs, project)
    plan, settings = solved.plan, settings._replace(added=settings_for(job, solved).added)
    return plan, uv.merge_into_project(plan, settings, project) if project else uv.render_uv(
        plan, settings
    )


def _solve(options: argparse.Namespace, job: Job) -> Solved | Refusal:
    job = job._replace(target=job.target._replace(runtime=job.inputs.runtime(job.target.runtime)))
    addresses = job.inputs.indexes.addresses
    return solve_job(job, lambda: connect(options, addresses, reuse=not options.refresh))


def connect(
    options: argparse.Namespace, addresses: IndexConfig, *, reuse: bool = False
) -> AbstractContextManager["IndexClient"]:
    from gpuresolve.finder.client import IndexClient

    client = client_from(options, addresses)
    client.may_reuse = reuse
    return IndexClient(client)
