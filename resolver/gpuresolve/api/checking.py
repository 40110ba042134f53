"""Check environments, files and specs against a target."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING

from gpuresolve.api.check_inputs import ProjectOutput, find_inputs, is_spec
from gpuresolve.api.checker import ELSEWHERE, Checker, CheckOptions
from gpuresolve.catalog.specs import parse_spec
from gpuresolve.check.report import CheckReport
from gpuresolve.environment.loading import (
    InputFile,
    LoadOptions,
    read_input,
)
from gpuresolve.environment.prefix import Prefix, find_active_prefix
from gpuresolve.environment.resolution import IndexAccess
from gpuresolve.errors import InputError
from gpuresolve.machine.describe import TargetOptions, build_target
from gpuresolve.manifests.parsed import LocatedText
from gpuresolve.model.request import parse_installer
from gpuresolve.model.target import Target
from gpuresolve.processes import check_timeout
from gpuresolve.repository.kinds import ReadOptions

if TYPE_CHECKING:
    from gpuresolve.api.client import Client

_TIMEOUT = 5
_DEADLINE = 15
_TIMEOUTS_IN_DEADLINE = 3
"""A check must be quick, so it waits less for an index than a plan does."""
_REPORT = "collect_env"


def check(
    client: "Client",
    paths: Sequence[str],
    specs: Sequence[str],
    given: Target | TargetOptions,
    options: CheckOptions,
) -> CheckReport:
    """Return the report on paths and specs. With neither, check the active environment.

    A word among the paths that can only be a spec is taken as one.
    """
    specs, paths = [*filter(is_spec, paths), *specs], [*filterfalse(is_spec, paths)]
    machine = given if isinstance(given, TargetOptions) else ELSEWHERE
    if [*paths, *machine.machines].count("-") > 1:
        raise InputError("standard input can be read only once")
    installer = parse_installer(options.installer)
    check_timeout(options.run_timeout)
    target = given if isinstance(given, Target) else build_target(given, client.warn, False)
    reading = ReadOptions(target, client.catalog, wants_gpu=not options.cpu)
    inputs = [found for path in paths for found in find_inputs(path, reading)]
    inputs = inputs if paths or specs else [find_active_prefix()]
    if (options.run or options.imports) and not any(isinstance(found, Prefix) for found in inputs):
        option, hint = "--run" if options.run else "--imports", "name its folder, or activate it"
        raise InputError(f"{option} needs an installed environment", hint)
    requirements = list(map(parse_spec, specs))
    files = {found: read_input(found) for found in inputs if isinstance(found, str)}
    if len(inputs) == 1 and machine.is_local and not (target.gpus or specs or options.cpu):
        for file in (file for file in files.values() if file.reported_gpus):
            target = _build_reported_target(file, machine, client.warn)
            machine = machine._replace(machines=[file.path])
    report = CheckReport(target, strict=options.strict)
    with closing(make_index_access(client)) as index:
        variants, build_args = client.index_config.variant_index, options.build_args
        loading = LoadOptions(
            target, client.catalog, index, True, variants, build_args, options.stage
        )
        checker = Checker(loading, machine, options)
        if requirements:
            report.extend(checker.check_specs(requirements, installer))
        for found in inputs:
            if isinstance(found, Prefix):
                report.extend(checker.check_prefix(found))
            elif isinstance(found, ProjectOutput):
                report.extend(checker.check_output(found))
            elif isinstance(found, LocatedText):
                report.issues.skip_part(found.origin, str(found.origin), found.value)
            else:
                report.extend(checker.check_file(files[found] if isinstance(found, str) else found))
    has_own_targets = all(isinstance(found, ProjectOutput) for found in inputs)
    report.uses_target = bool(requirements) or not (has_own_targets and report.project_targets)
    if report.uses_target:
        report.issues.extend(checker.check_target())
    return report


def _build_reported_target(
    file: InputFile, options: TargetOptions, warn: Callable[[str], None]
) -> Target:
    """Return the machine that a report describes. It is copied, as a pipe is read only once."""
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        Path(folder, _REPORT).write_text(file.text, encoding="utf-8", errors="replace")
        target = build_target(options._replace(machines=[_REPORT], root=Path(folder)), warn)
    warn(f"this machine has no GPU, so the one that {file.path} describes is used")
    return target._replace(hosts=tuple(h._replace(label="", options=()) for h in target.hosts))


def make_index_access(client: "Client") -> IndexAccess:
    timeout = client.timeout or _TIMEOUT
    hasty = replace(client, timeout=timeout, retries=client.retries or 0)
    connect = partial(hasty.connect, client.index_config, reuse=not client.refresh)
    return IndexAccess(connect, max(_DEADLINE, _TIMEOUTS_IN_DEADLINE * timeout))
