"""Find the cause of a GPU error in a log, and a fix that the solver has checked."""

import argparse
import sys
from pathlib import Path

from gpuresolve.api.client import Client
from gpuresolve.cli.console import Colour, print_labelled, warn
from gpuresolve.cli.findings import print_findings
from gpuresolve.cli.target_options import add_target_options, get_target_options
from gpuresolve.errors import InputError
from gpuresolve.text import json_text

EXAMPLES = """\
  gpuresolve diagnose train.log
  python train.py 2>&1 | gpuresolve diagnose
  gpuresolve diagnose issue.txt --framework torch==1.7.1 --gpu A100 --driver 470.57.02
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "log", nargs="?", default="-", metavar="LOG", help="a file; - or none is standard input"
    )
    parser.add_argument(
        "--framework",
        action="append",
        default=[],
        metavar="SPEC",
        help="what is installed (torch==1.7.1+cu110); repeatable",
    )
    add_target_options(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(options: argparse.Namespace) -> int:
    if options.log == "-" and "-" in options.machine:
        raise InputError("standard input cannot be both the log and --machine")
    if options.log == "-" and sys.stdin.isatty():
        print_labelled("hint", "paste the log, then press Ctrl-D (on Windows, Ctrl-Z and Enter)")
    client, machine = Client(warn=warn), get_target_options(options)
    diagnosis = client.diagnose(Path(options.log), machine, requirements=options.framework)
    findings = diagnosis.findings
    if options.json:
        print(json_text(diagnosis.to_document()), end="")
        return 0
    if not any(finding.line for finding in findings):
        print("not recognised: the log has no known message of a GPU, driver or package problem")
    if not findings:
        print_labelled("hint", "`gpuresolve check` judges an environment without a log")
    print_findings(findings, "cause", Colour.RED)
    print_findings(diagnosis.warnings, "warning", Colour.YELLOW)
    return 0
