"""Check and write the locks of a project's targets."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from gpuresolve.api.client import Client, NoPlanError
from gpuresolve.api.planning import Connect, PlanJob, run_job
from gpuresolve.catalog.store import Catalog
from gpuresolve.emit.formats import is_generated, render_plan
from gpuresolve.emit.options import RenderOptions
from gpuresolve.errors import GpuResolveError, InputError, OutputError
from gpuresolve.files import read_text, write_outputs
from gpuresolve.inputs.request import build_request
from gpuresolve.inputs.warnings import warn_of_ignored_settings
from gpuresolve.model.plan import Plan, Refusal
from gpuresolve.model.request import Preferences
from gpuresolve.net.links import is_local
from gpuresolve.project.config import (
    ADDRESSES,
    PROJECT_FILE,
    ProjectConfig,
    ProjectTarget,
    read_project,
)
from gpuresolve.project.drift import OutdatedOutput, find_outdated, list_facts
from gpuresolve.project.stamps import add_stamp, pin_builds, read_existing_pins
from gpuresolve.text import join_words


@dataclass(frozen=True)
class ProjectStatus:
    targets: list[str]
    outdated: list[OutdatedOutput]

    @property
    def is_up_to_date(self) -> bool:
        return not self.outdated


@dataclass(frozen=True)
class LockResult:
    """What was written for one target. One that was up to date has no plan and no texts."""

    root: Path
    plan: Plan | None = None
    texts: Mapping[Path, str] = field(default_factory=dict)
    """By their paths relative to `root`, the project's folder."""


def check_project(folder: str | Path | None, catalog: Catalog) -> ProjectStatus:
    project = read_project(folder, catalog)
    outdated = [output for target in project.targets for output in find_outdated(project, target)]
    return ProjectStatus([target.name for target in project.targets], outdated)


def lock_project(
    folder: str | Path | None, client: Client, upgrade: bool, upgrade_packages: Collection[str]
) -> dict[str, LockResult]:
    project = read_project(folder, client.catalog)
    root, projects, is_forced = project.root, client.catalog.projects, upgrade or upgrade_packages
    due = [target for target in project.targets if is_forced or any(find_outdated(project, target))]
    for target in due:
        _check_replaceable(target, root)
    for name in ADDRESSES if due else ():
        if os.environ.get(variable := f"GPURESOLVE_{name.upper().replace('-', '_')}"):
            client.warn(f"{variable} is ignored: a project's addresses are in its {PROJECT_FILE}")
    for warning in warn_of_ignored_settings(reads_pips_addresses=False) if due else ():
        client.warn(warning)
    # The targets share one connection, and so what it has fetched.
    connect = cache(partial(client.connect, project.index_config))
    results = {target.name: LockResult(root) for target in project.targets}
    for target in due:
        paths = () if upgrade else target.outputs.values()
        pins = read_existing_pins(paths, root, projects, upgrade_packages)
        try:
            result = _lock_target(project, target, pins, client, lambda _: connect())
        except GpuResolveError as error:
            if not isinstance(error, NoPlanError):
                error.args = (f"{error} (target {target.name}; nothing was written)",)
            raise
        results[target.name] = result
    texts = {path: text for result in results.values() for path, text in result.texts.items()}
    for path in texts:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
    write_outputs(texts, root)
    return results


def _check_replaceable(target: ProjectTarget, root: Path) -> None:
    for path in target.outputs.values():
        text = read_text(path, root=root) if (root / path).exists() else ""
        if text.strip() and not is_generated(text):
            hint = f"move it away, or give the target {target.name} another name for that output"
            raise InputError(f"{path} was not written by gpuresolve, and would be lost", hint)


def _lock_target(
    project: ProjectConfig,
    target: ProjectTarget,
    pins: Preferences,
    client: Client,
    connect: Connect,
) -> LockResult:
    config, lock, texts = project.index_config, target.lock_for_image, {}
    catalog = client.catalog
    request = target.request._replace(preferences=pins, search_limit=client.search_limit)
    inputs = build_request(request, target.manifest, config, catalog)
    options = RenderOptions(catalog, config, target.base_image, target.devel)
    options = options._replace(lock_file=lock, command="gpuresolve lock", root=project.root)
    plan = run_job(PlanJob(inputs, target.target, tuple(target.outputs), options), connect)
    if isinstance(plan, Refusal):
        # A remedy's command line would leave the project's settings out.
        remedies = tuple(remedy._replace(args=None) for remedy in plan.remedies)
        raise NoPlanError(replace(plan, remedies=remedies), target.name)
    local = [p.name for p in plan.packages for file in p.candidate.files[:1] if is_local(file.url)]
    if local and lock and "docker" in target.outputs:
        message = f"an image cannot install {join_words(local)} from this machine's disk"
        raise OutputError(message, "serve the wheels from an index or a URL")
    for form, path in target.outputs.items():
        text = render_plan(plan, form, options._replace(file_name=path.as_posix()))
        texts[path] = add_stamp(text, list_facts(project, target, form), pin_builds(plan))
    return LockResult(project.root, plan, texts)
