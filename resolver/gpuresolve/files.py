"""Read input files with a size limit, and write output files atomically."""

import os
import stat
import sys
from collections.abc import Mapping
from pathlib import Path

from gpuresolve.errors import InputError
from gpuresolve.text import decode

MAX_INPUT_BYTES = 16 * 2**20


def read_text(path: str | Path, limit: int = MAX_INPUT_BYTES, *, root: Path = Path()) -> str:
    """Return the contents of a text file relative to `root`, or of standard input for `-`."""
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(limit + 1)
        else:
            with (root / path).open("rb") as file:
                data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > limit:
        raise InputError(f"{path} is larger than the limit of {limit // 2**20} MiB")
    text = decode(data)
    if "\0" in text:
        raise InputError(
            f"{path} has NUL bytes: it is binary data, or PowerShell's `>>` has appended UTF-16 "
            "to UTF-8",
            hint="if it is text, save all of it in one encoding",
        )
    return text


def write_atomically(contents: Mapping[Path, str | bytes]) -> None:
    """Replace each file atomically, and only after all are staged. Raise OSError on failure."""
    staged: list[tuple[Path, Path]] = []
    try:
        for path, content in contents.items():
            data = content.encode() if isinstance(content, str) else content
            if path.exists() and not path.is_file():
                # A device or a pipe must be written to, not replaced; a folder fails here.
                path.write_bytes(data)
                continue
            destination = path.resolve()
            temporary = destination.with_name(f".{destination.name}.{os.urandom(6).hex()}.tmp")
            staged.append((temporary, destination))
            _stage(temporary, destination, data)
        try:
            _commit(staged)
        except KeyboardInterrupt:
            # Finish first: stopping half-way would leave some files new and some old.
            _commit(staged)
            raise
    finally:
        for temporary, _ in staged:
            if temporary.exists():
                temporary.unlink()


def write_outputs(contents: Mapping[Path, str | bytes], root: Path = Path()) -> None:
    """Write all of the user's output files or none. Raise InputError on failure."""
    try:
        write_atomically({root / path: content for path, content in contents.items()})
    except OSError as error:
        names = ", ".join(map(str, contents))
        raise InputError(f"cannot write {names}: {error.strerror}") from error


def _commit(staged: list[tuple[Path, Path]]) -> None:
    for temporary, destination in staged:
        if temporary.exists():
            temporary.replace(destination)


def _stage(temporary: Path, destination: Path, data: bytes) -> None:
    with temporary.open("xb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    if destination.exists():
        temporary.chmod(stat.S_IMODE(destination.stat().st_mode))
