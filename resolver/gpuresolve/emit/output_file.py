"""Check that an output may go to the file that `-o` names, and write it there."""

import os
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from gpuresolve.catalog.data import load_table
from gpuresolve.emit.formats import find_name_error, is_generated
from gpuresolve.errors import InputError
from gpuresolve.files import write_outputs
from gpuresolve.text import decode, join_words

_READ_BY_TOOLS = r"(?i)^(requirements|constraints|dockerfile)|\.(ya?ml|toml|lock|json)$"
_HEAD = 4096


def check_name(path: Path, form: str | None) -> None:
    """Raise InputError if tools read a file of this name, or of its link's, as another format."""
    if not form and re.search(_READ_BY_TOOLS, path.name):
        raise InputError(
            f"without --emit, {path.name} would hold a summary that no tool reads",
            hint="add --emit pip, conda, docker or another format",
        )
    for name in (path.name, Path(os.path.realpath(path)).name) if path.is_file() else [path.name]:
        formats = _find_formats(name)
        if formats is not None and form not in formats:
            fitting = join_words((f"`--emit {other}`" for other in formats), "or")
            raise InputError(
                f"{name} is the name of another kind of file than {form or 'a summary'}",
                hint="give -o another name" + (f", or use {fitting}" if formats else ""),
            )


def check_not_an_input(path: Path, inputs: Iterable[str]) -> None:
    for file in inputs:
        if file != "-" and os.path.realpath(file) == os.path.realpath(path):
            raise InputError(f"{file} is both read and to be written", hint="give -o another name")


def is_merged_into(path: Path | None, form: str | None) -> bool:
    return form == "uv" and path is not None and path.name.lower() == "pyproject.toml"


def write_output(path: Path, text: str, form: str | None, warn: Callable[[str], None]) -> None:
    """Write the file, and warn if that replaces one that gpuresolve did not write."""
    is_foreign = not is_merged_into(path, form) and _is_foreign(path)
    write_outputs({path: text})
    if is_foreign:
        warn(f"replaced {path}, which gpuresolve did not write")
    if fault := find_name_error(form, path.name):
        warn(f"rename {path.name}: {fault}")


def _find_formats(name: str) -> list[str] | None:
    rows = load_table("file_names")["names"]
    matching = (row for row in rows if any(fnmatchcase(name.lower(), g) for g in row["globs"]))
    return next((row["formats"] for row in matching), None)


def _is_foreign(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            head = decode(file.read(_HEAD))
    except OSError:
        return True
    return bool(head.strip()) and not is_generated(head)
