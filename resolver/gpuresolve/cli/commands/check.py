"""Judge an environment, or what a file would install, against a machine.

PATH is a venv or conda prefix, a project's folder, or a file: requirements, pyproject.toml,
environment.yml, a lock, a Dockerfile, or saved `pip list`, `pip freeze` or `conda list`.
With neither PATH nor --framework, it is the active environment. Exit status 1 means problems.
"""

import argparse
import os
import re
import sys
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from gpuresolve.catalog.bundled import find_project, require_project
from gpuresolve.catalog.specs import parse_spec
from gpuresolve.catalog.store import Catalog
from gpuresolve.check.checker import Checker, subjects_at
from gpuresolve.check.probe import Run, run_frameworks
from gpuresolve.check.reader import Reader
from gpuresolve.check.report import Report
from gpuresolve.cli.console import Colour, paint
from gpuresolve.cli.findings import finding_document, print_findings
from gpuresolve.cli.target_options import add_target_options, description_from, target_from
from gpuresolve.compat.issues import PackageIssue
from gpuresolve.emit.header import format_target
from gpuresolve.emit.report.documents import Document, build_document, target_document
from gpuresolve.environment.contents import Environment, InstalledLibrary, Package
from gpuresolve.environment.prefix import Prefix, active_prefix
from gpuresolve.errors import InputError
from gpuresolve.index_config import DEFAULT_VARIANT_INDEX, parse_location
from gpuresolve.model.issue import Code, Issue, Remedy
from gpuresolve.model.request import Installer
from gpuresolve.model.target import Target
from gpuresolve.text import join_truncated, join_words, json_text, to_one_line

EXAMPLES = """\
  gpuresolve check                                       the active environment, on this machine
  gpuresolve check --run                                 and try a convolution on each GPU
  gpuresolve check requirements.txt Dockerfile --instance p4d.24xlarge --driver 535
  gpuresolve check --framework torch==1.7.1 --gpu A100
  conda list | gpuresolve check - --machine nvidia-smi.txt
"""
_LONGEST_RUN = 86400


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="- is standard input")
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
        choices=[route.value for route in Installer],
        help="for --framework; default: pip",
    )
    reading.add_argument("--torch-index-url", metavar="URL", help="the mirror that the files name")
    reading.add_argument(
        "--build-arg", metavar="NAME=VALUE", action="append", default=[], help="as for docker build"
    )
    reading.add_argument("--stage", metavar="NAME", help="a Dockerfile's stage; default: the last")
    judging = parser.add_argument_group("judging")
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


def run(options: argparse.Namespace) -> int:
    subjects = _subjects(options)
    requirements = [parse_spec(spec) for spec in options.framework]
    if requirements and not any(find_project(each.name) for each in requirements):
        require_project(requirements[0])
    checker = _checker(options)
    route = Installer(options.installer or Installer.PIP)
    reports = [checker.specs(requirements, route)] if requirements else []
    runs: list[Run] = []
    for subject in subjects:
        match subject:
            case str():
                reports.append(checker.file(subject))
            case Path():
                reports.append(checker.found_file(subject))
            case Prefix():
                contents = checker.read(subject)
                runs += _run_frameworks(subject, contents, checker, options) if options.run else ()
                reports.append(checker.report(contents))
    target = checker.reader.target
    report = Report.joined([*reports, _target_report(target, options)])
    if options.json:
        sys.stdout.write(json_text(_document(report, target, runs)))
    else:
        _print(report, target, runs)
    return 1 if report.findings else 0


def _subjects(options: argparse.Namespace) -> list[Prefix | Path | str]:
    if [*options.paths, *options.machine].count("-") > 1:
        raise InputError("standard input can be read only once")
    if not 0 < options.run_timeout <= _LONGEST_RUN:
        raise InputError(f"--run-timeout must be between 0 and {_LONGEST_RUN} seconds")
    subjects = [subject for path in options.paths for subject in subjects_at(path)]
    if not (options.paths or options.framework):
        subjects = [active_prefix()]
    if options.run and not any(isinstance(subject, Prefix) for subject in subjects):
        raise InputError(
            "--run needs an installed environment", hint="name its folder, or activate it"
        )
    return subjects


def _checker(options: argparse.Namespace) -> Checker:
    toolkit, cudnn = _supply(options.toolkit, "--toolkit"), _supply(options.cudnn, "--cudnn")
    if malformed := [each for each in options.build_arg if "=" not in each]:
        raise InputError(f"--build-arg {malformed[0]!r} has no value", hint="write NAME=VALUE")
    mirror = options.torch_index_url or os.environ.get("GPURESOLVE_TORCH_INDEX_URL")
    target = target_from(options, need_gpu=False)
    has_nvidia = any(host.supported_gpus or host.driver for host in target.hosts)
    reader = Reader(
        target,
        Catalog.default(),
        wants_gpu=not options.cpu and (has_nvidia or bool(toolkit and toolkit.version)),
        variant_index=parse_location(mirror, "--torch-index-url")
        if mirror
        else DEFAULT_VARIANT_INDEX,
        build_args=dict(each.split("=", 1) for each in options.build_arg),
        stage=options.stage,
    )
    is_local = description_from(options).is_local
    return Checker(reader, is_local, toolkit, cudnn, options.strict_driver)


def _supply(text: str | None, option: str) -> InstalledLibrary | None:
    if text is None:
        return None
    if text.lower() == "none":
        return InstalledLibrary(None, "the system")
    if not re.fullmatch(r"[0-9]{1,2}(\.[0-9]{1,4}){0,3}", text):
        raise InputError(
            f"{option} {text!r} is not a version", hint="write it like 11.8, or `none`"
        )
    return InstalledLibrary(Version(text), "the system")


def _run_frameworks(
    prefix: Prefix, contents: Environment, checker: Checker, options: argparse.Namespace
) -> list[Run]:
    from gpuresolve.diagnose.diagnosis import diagnose

    def explain(output: str) -> Issue | None:
        specs = [f"{build.name}=={build.full_version}" for _, build in contents.builds()]
        description = description_from(options)._replace(machines=())
        found = diagnose([output], specs, description, checker.reader.catalog).findings
        return next((finding for finding in found if finding.line), None)

    return run_frameworks(prefix, contents, options.run_timeout, explain)


def _target_report(target: Target, options: argparse.Namespace) -> Report:
    report = Report([], [], [])
    if options.cpu:
        return report
    remedy = Remedy("if the GPU is not to be used, check with --cpu")
    for gpu in target.unsupported_gpus:
        report.findings.append(
            replace(PackageIssue.OTHER_VENDOR().with_prefix(gpu.name), remedies=(remedy,))
        )
    if not (target.gpus or target.unsupported_gpus):
        words = "no NVIDIA GPU was found or described, so none was checked; `--gpu NAME` names one"
        report.warnings.append(Issue(Code.NO_GPU_DETECTED, words))
    return report


def _document(report: Report, target: Target, runs: list[Run]) -> Document:
    return {
        "status": "problems" if report.findings else "ok",
        "target": target_document(target),
        "packages": list(map(_package_document, report.packages)),
        "findings": list(map(finding_document, report.findings)),
        "warnings": list(map(finding_document, report.warnings)),
        "runs": [
            {"module": each.module, "devices": each.devices, "failure": each.failure}
            for each in runs
        ],
    }


def _package_document(package: Package) -> Document:
    unknown = {"name": package.name, "version": package.version and str(package.version)}
    file, line, *_ = package.origin or (None, None)
    known = build_document(package.build) if package.build else {**unknown, "variant": None}
    return {**known, "file": file or None, "line": line or None}


def _print(report: Report, target: Target, runs: list[Run]) -> None:
    print_findings(report.findings, "error")
    print_findings(report.warnings, "warning", Colour.YELLOW)
    for each in runs:
        if not each.failure:
            did = (
                f"ran a convolution on {join_words(each.devices)}"
                if each.devices
                else "was imported"
            )
            print(to_one_line(f"{each.module} {did}"))
    count = len(report.findings)
    verdict = f"{count} problem{'s' * (count > 1)}:" if count else "ok:"
    judged = join_truncated(dict.fromkeys(map(str, report.packages)), 6) or "no framework"
    colour = Colour.RED if count else Colour.GREEN
    print(paint(verdict, colour, sys.stdout), to_one_line(f"{judged} on {format_target(target)}"))
