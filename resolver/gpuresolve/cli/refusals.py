"""Telling a person why there is no plan, and what would give one."""

from gpuresolve.cli.console import Colour, print_labelled
from gpuresolve.emit.report.explanation import refusal_lines, remedy_lines
from gpuresolve.model.plan import Refusal


def print_refusal(refusal: Refusal, *, in_full: bool = False) -> None:
    print_labelled("error", "\n".join(refusal_lines(refusal, in_full=in_full)), Colour.RED)
    for remedy in refusal.remedies:
        print_labelled("hint", "\n".join(remedy_lines(remedy)))
