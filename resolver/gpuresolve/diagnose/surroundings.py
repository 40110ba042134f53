"""Read what stands around a matched line: its traceback, and whether it is only a warning."""

import re
from enum import StrEnum

from gpuresolve.diagnose.log import LogMatch

# CPython's frames, then IPython's and rich's. Pasted ones often lack their start.
_FRAME = re.compile(r"""([^"\n]{1,300}\.py)(?:", line \d|:?\d* in \S)""")
_INSTALLED = re.compile(r"(?i)-packages[/\\]|\.egg[/\\]")
_STANDARD = re.compile(r"(?i)[/\\]lib(?:64)?[/\\]+(?:python[\d.]+t?[/\\])?(?:\w+[/\\]+)?\w+\.py")
_WARNING = re.compile(r"Warning\b|\bWARN(?:ING)?\b|(?:^|[ \[])W(?:\d{4} |[]:]| \w+/)|\bwarning:")
_ERROR = re.compile(r"(?:Error|Exception): |\bERROR\b")
_NOTICE = re.compile(r"(?:Future|Deprecation)Warning")


class Place(StrEnum):
    """Where a frame's file lies."""

    PACKAGE = "package"
    PROGRAM = "program"


def get_text(match: LogMatch) -> str:
    """Return its line after the few before it, less their warnings, which are of other things."""
    lines = match.preceding.decode(errors="ignore").splitlines(keepends=True)
    return "".join(line for line in lines if not _is_warning_line(line)) + match.line.text


def get_warnings(match: LogMatch) -> str:
    """Return the warnings among the few lines before it."""
    lines = match.preceding.decode(errors="ignore").splitlines(keepends=True)
    return "".join(filter(_is_warning_line, lines))


def find_place(match: LogMatch) -> Place | None:
    """Return where the last frame before it lies, passing over the standard library's."""
    for path in reversed(_FRAME.findall(get_text(match))):
        if _INSTALLED.search(path):
            return Place.PACKAGE
        if not _STANDARD.search(path):
            return Place.PROGRAM
    return None


def names_own_file(match: LogMatch) -> bool:
    """Return whether the module that it names is a file of the program, and not installed."""
    name = re.escape(match.groups.get("subject", ""))
    paths = re.findall(rf"""["(]((?:[^"()\n]{{0,300}}[/\\])?{name}\.py)[")]""", get_text(match))
    return any(not (_INSTALLED.search(path) or _STANDARD.search(path)) for path in paths)


def is_warning(match: LogMatch) -> bool:
    return _is_warning_line(match.line.text)


def is_notice(match: LogMatch) -> bool:
    """Return whether its line only announces a later change."""
    return is_warning(match) and _NOTICE.search(match.line.text) is not None


def _is_warning_line(line: str) -> bool:
    """Return whether it is marked as a warning, which may go on to quote an error."""
    warning, error = _WARNING.search(line), _ERROR.search(line)
    return warning is not None and (error is None or warning.start() < error.start())
