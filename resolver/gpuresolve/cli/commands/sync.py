"""Install the lock of the project's target that fits this machine, with hashes, and check it.

The environment then has the lock's packages, and no others but pip and the user's own folders.
"""

import argparse
from pathlib import Path

from gpuresolve.cli.installing import add_install_options, run_installer
from gpuresolve.cli.network_options import add_network_options
from gpuresolve.project.config import PROJECT_FILE

EXAMPLES = """\
  gpuresolve sync                     into the project's .venv
  gpuresolve sync --target cluster    on a login node, which has no GPU to choose by
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--project",
        metavar="DIR",
        type=Path,
        help=f"default: the nearest folder with a {PROJECT_FILE}, from here upwards",
    )
    parser.add_argument("--target", metavar="NAME", help="default: the one that fits this machine")
    add_install_options(parser, "the project's .venv")
    add_network_options(parser)


def run(options: argparse.Namespace) -> int:
    return run_installer(
        options,
        lambda client, how: client.sync(options.project, target=options.target, options=how),
    )
