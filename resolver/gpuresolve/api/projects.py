"""Check and write the locks of a project's targets."""

import contextlib
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from gpuresolve.api.client import Client, NoPlanError
from gpuresolve.api.planning import Connect, PlanJob, run_job
from gpuresolve.catalog.store import Catalog
from gpuresolve.emit.formats import is_generated, render_plan
from gpuresolve.emit.options import RenderOptions
from gpuresolve.errors import GpuResolveError, InputError, OutputError
from gpuresolve.files import read_text, write_outputs
from gpuresolve.index_config import IndexConfig
from gpuresolve.inputs.ignored import ignored_settings
from gpuresolve.inputs.request import build_request
from gpuresolve.model.plan import Plan, Refusal
from gpuresolve.model.request import Preferences
from gpuresolve.project.config import PROJECT_FILE, ProjectTarget, read_project
from gpuresolve.project.drift import drift, facts_of
from gpuresolve.project.pins import pin_builds, read_existing_pins
from gpuresolve.project.stamps import stamped
from gpuresolve.text import join_words

_MIRROR_SETTINGS = (
    "INDEX_URL",
    "EXTRA_INDEX_URL",
    "TORCH_INDEX_URL",
    "CHANNEL_ALIAS",
    "CHANNEL_URL",
)


class LockResult(NamedTuple):
    plan: Plan
    texts: dict[Path, str]
    """Each output, by its path within the project."""


def check_project(folder: str | Path | None) -> dict[str, dict[Path, list[str]]]:
    with contextlib.chdir(_find_folder(folder)):
        project = read_project()
        return {target.name: drift(target, project.addresses) for target in project.targets}


def lock_project(
    folder: str | Path | None, client: Client, upgrade: bool, upgrade_packages: Collection[str]
) -> dict[str, LockResult | None]:
    with contextlib.chdir(_find_folder(folder)):
        project = read_project()
        due = [
            t for t in project.targets if upgrade or upgrade_packages or drift(t, project.addresses)
        ]
        for target in due:
            _check_replaceable(target)
        for name in _MIRROR_SETTINGS if due else ():
            if os.environ.get(f"GPURESOLVE_{name}"):
                client.warn(
                    f"GPURESOLVE_{name} is ignored: a project's addresses are in its {PROJECT_FILE}"
                )
        for warning in ignored_settings(reads_pips_addresses=False) if due else ():
            client.warn(warning)
        # The targets share one connection, and so what it has fetched.
        connect, results = cache(partial(client.connect, project.addresses)), {}
        for target in due:
            kept = (
                Preferences() if upgrade else read_existing_pins(target.outputs, upgrade_packages)
            )
            with _naming(target):
                results[target.name] = _lock_target(
                    target, project.addresses, kept, client.catalog, lambda _: connect()
                )
        texts = {path: text for result in results.values() for path, text in result.texts.items()}
        for path in texts:
            path.parent.mkdir(parents=True, exist_ok=True)
        write_outputs(texts)
        return {target.name: results.get(target.name) for target in project.targets}


def _find_folder(given: str | Path | None) -> Path:
    """Return the given project's folder; else the nearest one, from here upwards."""
    given = given and Path(given)
    if isinstance(given, Path) and given.name == PROJECT_FILE:
        given = given.parent
    for folder in [Path(given)] if given else [Path.cwd(), *Path.cwd().parents]:
        if (folder / PROJECT_FILE).is_file():
            return folder
    where = f"in {given}" if given else "in this folder or above"
    raise InputError(f"there is no {PROJECT_FILE} {where}", "`gpuresolve lock --help` shows one")


@contextmanager
def _naming(target: ProjectTarget) -> Iterator[None]:
    """Add to an error which target it belongs to."""
    try:
        yield
    except NoPlanError:
        raise
    except GpuResolveError as error:
        error.args = (f"{error} (target {target.name}; nothing was written)",)
        raise


def _check_replaceable(target: ProjectTarget) -> None:
    for path in target.outputs.values():
        text = read_text(path) if path.exists() else ""
        if text.strip() and not is_generated(text):
            raise InputError(
                f"{path} was not written by gpuresolve, and would be lost",
                hint=f"move it away, or give the target {target.name} another name for that output",
            )


def _lock_target(
    target: ProjectTarget,
    config: IndexConfig,
    kept: Preferences,
    catalog: Catalog,
    connect: Connect,
) -> LockResult:
    inputs = build_request(target.request._replace(preferences=kept), target.manifest, config)
    lock, texts = target.lock_for_image, {}
    options = RenderOptions(
        catalog,
        config,
        target.base_image,
        target.devel,
        lock_file=lock.as_posix() if lock else None,
        command="gpuresolve lock",
    )
    plan = run_job(PlanJob(inputs, target.target, tuple(target.outputs), options), connect)
    if isinstance(plan, Refusal):
        # A remedy's command line would leave the project's settings out.
        remedies = tuple(remedy._replace(args=None) for remedy in plan.remedies)
        raise NoPlanError(replace(plan, remedies=remedies), target.name)
    local = [
        p.name
        for p in plan.packages
        if any(f.url.startswith("file:") for f in p.candidate.files[:1])
    ]
    if local and lock and "docker" in target.outputs:
        raise OutputError(
            f"an image cannot install {join_words(local)} from this machine's disk",
            hint="serve the wheels from an index or a URL",
        )
    for form, path in target.outputs.items():
        text = render_plan(
            plan, form, options._replace(file_name=path.as_posix(), folder=path.parent)
        )
        texts[path] = stamped(text, facts_of(target, form, config), list(pin_builds(plan)))
    return LockResult(plan, texts)
