"""Judge an environment, or what a file would install, against a machine.

PATH is a venv or conda prefix, a project's folder, or a file: requirements, pyproject.toml,
environment.yml, a lock, a Dockerfile, or saved `pip list`, `pip freeze` or `conda list`.
SPEC is a requirement on any package. With neither, it is the active environment.
Exit status 1 means problems.
"""

import argparse
import sys

from gpuresolve.check.report import CheckReport
from gpuresolve.cli.console import Colour, paint
from gpuresolve.cli.findings import print_findings
from gpuresolve.cli.network_options import add_network_options, make_client
from gpuresolve.cli.target_options import add_target_options, get_target_options
from gpuresolve.emit.header import format_target
from gpuresolve.errors import InputError
from gpuresolve.model.request import Installer
from gpuresolve.text import join_truncated, join_words, json_text, to_one_line

_MAX_UNCHECKED_SHOWN = 20
"""More would push the errors off the screen."""

EXAMPLES = """\
  gpuresolve check                                       the active environment, on this machine
  gpuresolve check --run                                 and try a convolution on each GPU
  gpuresolve check requirements.txt Dockerfile --instance p4d.24xlarge --driver 535
  gpuresolve check torch==1.7.1 timm --gpu A100
  gpuresolve check . --strict                            each lock against its own target
  conda list | gpuresolve check - --machine nvidia-smi.txt
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH|SPEC", help="- is standard input")
    parser.add_argument(
        "--framework",
        metavar="SPEC",
        action="append",
        default=[],
        help="judge the build that pip would install for this; repeatable",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    reading = parser.add_argument_group("reading")
    reading.add_argument(
        "--installer",
        choices=[installer.value for installer in Installer],
        help="for --framework; default: pip",
    )
    reading.add_argument(
        "--build-arg", metavar="NAME=VALUE", action="append", default=[], help="as for docker build"
    )
    reading.add_argument("--stage", metavar="NAME", help="a Dockerfile's stage; default: the last")
    judging = parser.add_argument_group("judging")
    judging.add_argument("--strict", action="store_true", help="exit 1 if anything is unchecked")
    judging.add_argument("--cpu", action="store_true", help="no GPU is to be used")
    judging.add_argument(
        "--strict-driver", action="store_true", help="do not rely on minor-version compatibility"
    )
    judging.add_argument("--toolkit", metavar="V", help="the system's CUDA toolkit, or `none`")
    judging.add_argument("--cudnn", metavar="V", help="the system's cuDNN, or `none`")
    judging.add_argument(
        "--run", action="store_true", help="import each framework, and try each GPU with it"
    )
    judging.add_argument(
        "--run-timeout", metavar="SECONDS", type=float, default=180, help="for each; default: 180"
    )
    add_target_options(parser)
    add_network_options(parser)


def run(options: argparse.Namespace) -> int:
    if malformed := [text for text in options.build_arg if "=" not in text]:
        raise InputError(f"--build-arg {malformed[0]!r} has no value", hint="write NAME=VALUE")
    report = make_client(options).check(
        options.paths,
        get_target_options(options),
        requirements=options.framework,
        installer=options.installer or Installer.PIP,
        strict=options.strict,
        cpu=options.cpu,
        strict_driver=options.strict_driver,
        toolkit=options.toolkit,
        cudnn=options.cudnn,
        build_args=dict(text.split("=", 1) for text in options.build_arg),
        stage=options.stage,
        run=options.run,
        run_timeout=options.run_timeout,
    )
    if options.json:
        sys.stdout.write(json_text(report.to_document()))
    else:
        _print_report(report)
    return 1 if report.has_problems else 0


def _print_report(report: CheckReport) -> None:
    errors, unchecked = report.issues.errors, report.issues.unchecked
    print_findings(errors, "error")
    warnings = [issue for issue in report.issues.warnings if issue not in unchecked]
    print_findings(warnings, "warning", Colour.YELLOW)
    print_findings(unchecked[:_MAX_UNCHECKED_SHOWN], "unchecked", Colour.YELLOW)
    if hidden := len(unchecked[_MAX_UNCHECKED_SHOWN:]):
        print(f"and {hidden} more unchecked; --json lists them all")
    for module, devices, failure, _ in report.runs:
        if not failure:
            did = f"ran a convolution on {join_words(devices)}" if devices else "was imported"
            print(to_one_line(f"{module} {did}"))
    counts = [f"{len(errors)} problem{'s' * (len(errors) > 1)}" if errors else "no problem found"]
    counts += [f"{len(unchecked)} unchecked"] if unchecked else []
    summary = ", ".join(counts) if errors or unchecked else "ok"
    colour = Colour.RED if report.has_problems else Colour.YELLOW if unchecked else Colour.GREEN
    builds = join_truncated(dict.fromkeys(map(str, report.packages)), 6) or "no framework"
    names = [f"the target {name}" for name in report.project_targets]
    where = join_words(names + [format_target(report.target)] * report.uses_target)
    print(paint(f"{summary}:", colour, sys.stdout), to_one_line(f"{builds} on {where}"))
