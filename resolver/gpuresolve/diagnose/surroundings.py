"""Read what stands around a matched line: its traceback, and whether it is only a warning."""

import re
from enum import StrEnum

from gpuresolve.diagnose.log import LogMatch

# CPython's frames, then IPython's and rich's. Pasted ones often lack their start.
_FILE_FRAME = r"""([^"\n]{1,300}\.py)(?:", line \d|:?\d* in \S|:\d+, in \S)"""
_TYPED_FRAME = r"Cell In ?\[\d|<ipython-input-|<stdin>"
_FRAME = re.compile(f"{_FILE_FRAME}|{_TYPED_FRAME}")
_INSTALLED = re.compile(r"(?i)-packages[/\\]|\.egg[/\\]")
# Only Windows has the standard library directly in `lib`.
_STANDARD = re.compile(
    r"(?i)/lib(?:64)?/python[\d.]+t?/(?:\w+/)*\w+\.py|\\lib\\+(?:\w+\\+)*\w+\.py"
)
_WARNING = re.compile(r"Warning\b|\bWARN(?:ING)?\b|(?:^|[ \[])W(?:\d{4} |[]:]| \w+/)|\bwarning:")
_ERROR = re.compile(r"(?:Error|Exception): |\bERROR\b")
_NOTICE = re.compile(r"(?:Future|Deprecation)Warning")
# Python's logging, then glog.
_REMARK = re.compile(r"\b(?:INFO|DEBUG)\b|(?:^|[ \[])I(?:\d{4} | \w+/)")
_PASSED_TEST = re.compile(r"(?:^|::.* )(?:PASSED|SKIPPED|XFAIL)\b")
_PLAIN_ERROR = re.compile(
    r"\b(?:Assertion|Attribute|FileNotFound|Indentation|Index|Key|Name|Recursion|Syntax|Type"
    r"|UnboundLocal|Value|ZeroDivision)Error\b"
)
_OF_THE_STACK = re.compile(
    r"(?i)cuda|cudnn|gpu|nvidia|rocm|triton|\bsm_?\d|capabilit|metaclass|version.*\d\.\d"
)


class Place(StrEnum):
    """Where a frame's file lies."""

    PACKAGE = "package"
    PROGRAM = "program"
    UNKNOWN = "unknown"


def read_context(match: LogMatch) -> str:
    """Return its line after the few before it, less their warnings, which are of other things."""
    lines = match.preceding.decode(errors="ignore").splitlines(keepends=True)
    return "".join(line for line in lines if not _is_warning_line(line)) + match.line.text


def read_warnings(match: LogMatch) -> str:
    """Return the warnings among the few lines before it."""
    lines = match.preceding.decode(errors="ignore").splitlines(keepends=True)
    return "".join(filter(_is_warning_line, lines))


def find_place(match: LogMatch) -> Place:
    """Return where the last frame before it lies, passing over the standard library's."""
    for path in reversed(_FRAME.findall(read_context(match))):
        if _INSTALLED.search(path):
            return Place.PACKAGE
        if path.startswith("..."):  # Whoever pasted it has cut off the folder.
            return Place.UNKNOWN
        if not _STANDARD.search(path):
            return Place.PROGRAM
    return Place.UNKNOWN


def names_own_file(match: LogMatch) -> bool:
    """Return whether the module that it names is a file of the program, and not installed."""
    module = r"[/\\]+".join(map(re.escape, match.groups.get("subject", "").split(".")))
    path = rf"""(?:[^"()\n]{{0,300}}[/\\])?{module}(?:[/\\]+__init__)?\.py"""
    paths = re.findall(rf"""["(]({path})[")]""", read_context(match))
    return any(not (_INSTALLED.search(found) or _STANDARD.search(found)) for found in paths)


def is_warning(match: LogMatch) -> bool:
    return _is_warning_line(match.line.text)


def is_notice(match: LogMatch) -> bool:
    """Return whether its line only announces a later change, or a test that did not fail."""
    line = match.line.text
    return bool((is_warning(match) and _NOTICE.search(line)) or _PASSED_TEST.search(line))


def is_remark(match: LogMatch) -> bool:
    """Return whether its line is logged at a level below that of a warning."""
    return _is_marked(match.line.text, _REMARK)


def is_own_mistake(match: LogMatch) -> bool:
    """Return whether it is a plain error in the program's own code, with no word of the stack."""
    line = match.line.text
    is_plain = _PLAIN_ERROR.search(line) and not _OF_THE_STACK.search(line)
    return bool(is_plain) and find_place(match) is Place.PROGRAM


def _is_warning_line(line: str) -> bool:
    return _is_marked(line, _WARNING)


def _is_marked(line: str, level: re.Pattern[str]) -> bool:
    """Return whether the line is logged at that level, though it may go on to quote an error."""
    mark, error = level.search(line), _ERROR.search(line)
    return mark is not None and (error is None or mark.start() < error.start())
