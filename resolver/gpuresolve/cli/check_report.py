"""Print the report of a check for a person."""

import sys

from gpuresolve.check.report import CheckReport
from gpuresolve.cli.console import Colour, paint
from gpuresolve.cli.findings import print_findings
from gpuresolve.emit.header import format_target
from gpuresolve.text import join_truncated, join_words, to_one_line

_MAX_UNCHECKED_SHOWN = 20
"""More would push the errors off the screen."""
_MAX_IMPORTS_SHOWN = 12


def print_report(report: CheckReport) -> None:
    errors, unchecked = report.issues.errors, report.issues.unchecked
    print_findings(errors, "error")
    warnings = [issue for issue in report.issues.warnings if issue not in unchecked]
    print_findings(warnings, "warning", Colour.YELLOW)
    print_findings(unchecked[:_MAX_UNCHECKED_SHOWN], "unchecked", Colour.YELLOW)
    if hidden := len(unchecked[_MAX_UNCHECKED_SHOWN:]):
        print(f"and {hidden} more unchecked; --json lists them all")
    if imported := [result.module for result in report.imports if not result.failure]:
        print(to_one_line(f"imported {join_truncated(imported, _MAX_IMPORTS_SHOWN)}"))
    for module, devices, failure, _ in report.runs:
        if not failure and (devices or module not in imported):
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
