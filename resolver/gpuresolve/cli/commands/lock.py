"""Write the lock files of every target in a project's [tool.gpuresolve], or none of them."""

import argparse
import contextlib
import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from gpuresolve.catalog.store import Catalog
from gpuresolve.cli.console import Colour, print_labelled, warn
from gpuresolve.cli.refusals import print_refusal
from gpuresolve.cli.whole_sets import connect
from gpuresolve.errors import GpuResolveError, InputError
from gpuresolve.files import write_outputs
from gpuresolve.finder.results import Preferences
from gpuresolve.inputs.ignored import ignored_settings
from gpuresolve.model.plan import Refusal
from gpuresolve.pipeline.projects import Written, check_replaceable, outputs_of
from gpuresolve.project.config import PROJECT_FILE, ProjectConfig, ProjectTarget, read_project
from gpuresolve.project.drift import drift
from gpuresolve.project.pins import read_existing_pins
from gpuresolve.text import join_words, to_one_line

if TYPE_CHECKING:
    from gpuresolve.finder.client import IndexClient

EXAMPLES = """\
  gpuresolve lock              write what is out of date, keeping the pins that still fit
  gpuresolve lock --upgrade    take the newest of everything
  gpuresolve lock --check      offline; exit 1 if a lock is out of date

in pyproject.toml:
  [tool.gpuresolve]
  requirements = ["torch", "transformers"]
  platform = "linux-64"
  python = "3.12"
  outputs = ["pip-lock"]
  targets.cluster = { gpu = "A100", driver = "535.104.05" }
  targets.ci = { cpu = true }
"""

_MIRROR_SETTINGS = (
    "INDEX_URL",
    "EXTRA_INDEX_URL",
    "TORCH_INDEX_URL",
    "CHANNEL_ALIAS",
    "CHANNEL_URL",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="say what is out of date; write nothing")
    mode.add_argument("--upgrade", action="store_true", help="ignore the existing pins")
    mode.add_argument(
        "--upgrade-package",
        metavar="NAME",
        action="append",
        default=[],
        help="ignore this package's pin",
    )
    parser.add_argument(
        "--project",
        metavar="DIR",
        type=Path,
        help=f"default: the nearest folder with a {PROJECT_FILE}, from here upwards",
    )
    network = parser.add_argument_group("network", f"Addresses come from {PROJECT_FILE} alone.")
    network.add_argument("--offline", action="store_true", help="use only the cache")
    network.add_argument("--timeout", metavar="SECONDS", help="how long to wait for a server")
    network.add_argument("--retries", metavar="N", help="how often to ask again")


def run(options: argparse.Namespace) -> int:
    # From inside the project every path in a message or a lock is the same on any host.
    with contextlib.chdir(_folder(options.project)):
        project = read_project()
        return _check(project) if options.check else _lock(project, options)


def _folder(given: Path | None) -> Path:
    if given and given.name == PROJECT_FILE:
        given = given.parent
    for folder in [given] if given else [Path.cwd(), *Path.cwd().parents]:
        if (folder / PROJECT_FILE).is_file():
            return folder
    where = f"in {given}" if given else "in this folder or above"
    raise InputError(f"there is no {PROJECT_FILE} {where}", "`gpuresolve lock --help` shows one")


def _check(project: ProjectConfig) -> int:
    status = 0
    for target in project.targets:
        for path, changes in drift(target, project.addresses).items():
            status = 1
            for change in changes:
                print(to_one_line(f"{path} ({target.name}): {change}"))
    if status:
        print_labelled("hint", "run `gpuresolve lock`")
    else:
        print(f"Up to date: {join_words(target.name for target in project.targets)}")
    return status


def _lock(project: ProjectConfig, options: argparse.Namespace) -> int:
    anew = options.upgrade or options.upgrade_package
    due = [target for target in project.targets if anew or drift(target, project.addresses)]
    for target in due:
        check_replaceable(target)
    for name in _MIRROR_SETTINGS if due else ():
        if os.environ.get(f"GPURESOLVE_{name}"):
            warn(f"GPURESOLVE_{name} is ignored: a project's addresses are in its {PROJECT_FILE}")
    for warning in ignored_settings(reads_pips_addresses=False) if due else ():
        warn(warning)
    written = _solve_all(due, project, options)
    if written is None:
        return 1
    texts = {path: text for each in written.values() for path, text in each.texts.items()}
    for path in texts:
        path.parent.mkdir(parents=True, exist_ok=True)
    write_outputs(texts)
    for target in project.targets:
        if (done := written.get(target.name)) is None:
            print(f"{target.name}: up to date")
            continue
        for issue in done.plan.warnings:
            warn(f"{target.name}: {issue.message} [{issue.code}]")
        builds = f" ({join_words(done.plan.builds)})" if done.plan.builds else ""
        print(f"{target.name}: wrote {join_words(done.texts)}{builds}")
    return 0


def _solve_all(
    targets: list[ProjectTarget], project: ProjectConfig, options: argparse.Namespace
) -> dict[str, Written] | None:
    """None after a refusal. The targets share one connection, and so what it has fetched."""
    catalog, written = Catalog.default(), {}
    with contextlib.ExitStack() as stack:

        @cache
        def shared() -> contextlib.AbstractContextManager["IndexClient"]:
            return contextlib.nullcontext(stack.enter_context(connect(options, project.addresses)))

        for target in targets:
            kept = (
                Preferences()
                if options.upgrade
                else read_existing_pins(target.outputs, options.upgrade_package)
            )
            try:
                outcome = outputs_of(target, project.addresses, kept, catalog, shared)
            except GpuResolveError as error:
                raise _in_target(error, target) from error
            if isinstance(outcome, Refusal):
                print_labelled(
                    target.name, "this target has no plan, so nothing was written", Colour.RED
                )
                # A remedy's command line would leave the project's settings out.
                remedies = tuple(each._replace(args=None) for each in outcome.remedies)
                print_refusal(outcome._replace(remedies=remedies))
                return None
            written[target.name] = outcome
    return written


def _in_target(error: GpuResolveError, target: ProjectTarget) -> GpuResolveError:
    named = GpuResolveError(f"{error} (target {target.name}; nothing was written)", error.hint)
    named.exit_status = error.exit_status
    return named
