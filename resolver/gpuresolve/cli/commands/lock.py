"""Write the lock files of every target in a project's [tool.gpuresolve], or none of them."""

import argparse
from pathlib import Path

from gpuresolve.api.client import NoPlanError
from gpuresolve.api.projects import ProjectStatus, find_differences
from gpuresolve.cli.console import Colour, print_labelled, print_refusal, warn
from gpuresolve.cli.network_options import add_search_limit, make_client
from gpuresolve.emit.header import select_warnings
from gpuresolve.project.config import PROJECT_FILE
from gpuresolve.text import join_words, to_one_line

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
    parser.add_argument(
        "--target", metavar="NAME", action="append", default=[], help="only this one; repeatable"
    )
    add_search_limit(parser)
    network = parser.add_argument_group("network", f"Addresses come from {PROJECT_FILE} alone.")
    network.add_argument("--offline", action="store_true", help="use only the cache")
    network.add_argument("--timeout", metavar="SECONDS", help="how long to wait for a server")
    network.add_argument("--retries", metavar="N", help="how often to ask again")


def run(options: argparse.Namespace) -> int:
    with make_client(options, with_mirrors=False) as client:
        if options.check:
            return _print_status(client.check_project(options.project, targets=options.target))
        try:
            results = client.lock_project(
                options.project,
                upgrade=options.upgrade,
                upgrade_packages=options.upgrade_package,
                targets=options.target,
            )
        except NoPlanError as error:
            message = "this target has no plan, so nothing was written"
            print_labelled(str(error.target_name), message, Colour.RED)
            print_refusal(error.refusal)
            return error.exit_status
    for name, result in results.items():
        if result.plan is None:
            print(f"{name}: up to date")
            continue
        for warning in select_warnings(result.plan, None):
            warn(f"{name}: {warning.message} [{warning.code}]")
        builds = f" ({join_words(result.plan.builds)})" if result.plan.builds else ""
        print(f"{name}: wrote {join_words(result.texts)}{builds}")
    for project in find_differences(result.releases for result in results.values()):
        each = (f"{r.releases[project]} ({n})" for n, r in results.items() if project in r.releases)
        words = (
            f"the targets have {project} {join_words(each)}; `same-releases = true` gives them one"
        )
        print_labelled("note", words)
    return 0


def _print_status(status: ProjectStatus) -> int:
    if status.is_up_to_date:
        print(f"Up to date: {join_words(status.targets)}")
        return 0
    for target, path, reasons in status.outdated:
        print(*(to_one_line(f"{path} ({target}): {reason}") for reason in reasons), sep="\n")
    print_labelled("hint", "run `gpuresolve lock`")
    return 1
