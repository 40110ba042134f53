"""Handle a command's streams and signals. Results go to standard output, all else to stderr."""

import os
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, TextIO

from gpuresolve.text import to_one_line

if TYPE_CHECKING:
    from gpuresolve.model.plan import Refusal


class Colour(StrEnum):
    RED = "1;31"
    GREEN = "32"
    YELLOW = "1;33"
    CYAN = "36"


def paint(text: str, colour: Colour, stream: TextIO) -> str:
    """Return the text in colour if the terminal wants it. Windows' old console shows the codes."""
    understood = os.name != "nt" or "WT_SESSION" in os.environ
    wanted = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\x1b[{colour}m{text}\x1b[0m" if understood and wanted and stream.isatty() else text


def print_labelled(label: str, message: str, colour: Colour = Colour.CYAN) -> None:
    """Print `label: message` on standard error, with nothing in it that drives the terminal."""
    lines = "\n".join(map(to_one_line, message.split("\n")))
    print(f"{paint(label + ':', colour, sys.stderr)} {lines}", file=sys.stderr)


def warn(message: str) -> None:
    print_labelled("warning", message, Colour.YELLOW)


def print_refusal(refusal: "Refusal", *, in_full: bool = False) -> None:
    from gpuresolve.emit.report.explanation import refusal_lines, remedy_lines

    print_labelled("error", "\n".join(refusal_lines(refusal, in_full=in_full)), Colour.RED)
    for remedy in refusal.remedies:
        print_labelled("hint", "\n".join(remedy_lines(remedy)))
