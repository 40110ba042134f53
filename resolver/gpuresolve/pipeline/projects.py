"""The files of one of a project's targets."""

from pathlib import Path
from typing import NamedTuple

from gpuresolve.catalog.store import Catalog
from gpuresolve.emit.formats import is_generated
from gpuresolve.errors import InputError, OutputError
from gpuresolve.files import read_text
from gpuresolve.finder.results import Preferences, build_pins
from gpuresolve.index_config import IndexConfig
from gpuresolve.inputs.request import build_request
from gpuresolve.model.plan import Plan, Refusal
from gpuresolve.pipeline.outputs import Connect, Job, render, settings_for, solve_job
from gpuresolve.project.config import ProjectTarget
from gpuresolve.project.drift import facts_of
from gpuresolve.project.stamps import stamped
from gpuresolve.text import join_words


class Written(NamedTuple):
    plan: Plan
    texts: dict[Path, str]


def check_replaceable(target: ProjectTarget) -> None:
    for path in target.outputs.values():
        text = read_text(path) if path.exists() else ""
        if text.strip() and not is_generated(text):
            raise InputError(
                f"{path} was not written by gpuresolve, and would be lost",
                hint=f"move it away, or give the target {target.name} another name for that output",
            )


def outputs_of(
    target: ProjectTarget,
    addresses: IndexConfig,
    kept: Preferences,
    catalog: Catalog,
    connect: Connect,
) -> Written | Refusal:
    inputs = build_request(target.request, target.manifest, addresses)
    machines = target.target._replace(runtime=inputs.runtime(target.target.runtime))
    job = Job(inputs, machines, catalog, list(target.outputs), kept)
    solved = solve_job(job, connect)
    if isinstance(solved, Refusal):
        return solved
    lock, builds, texts = target.lock_for_image, list(build_pins(solved.plan)), {}
    local = [each.name for each in solved.packages if each.offer.files[0].url.startswith("file:")]
    if local and "docker" in target.outputs:
        raise OutputError(
            f"an image cannot install {join_words(local)} from this machine's disk",
            hint="serve the wheels from an index or a URL",
        )
    settings = settings_for(job, solved)._replace(
        base_image=target.base_image,
        devel=target.devel,
        lock_file=lock.as_posix() if lock else None,
        command="gpuresolve lock",
    )
    for form, path in target.outputs.items():
        text = render(job, solved, form, settings._replace(file_name=path.as_posix()), path.parent)
        texts[path] = stamped(text, facts_of(target, form, addresses), builds)
    return Written(solved.plan, texts)
