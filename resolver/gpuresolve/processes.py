"""Run other programs with their output in a file, and leave none of them running."""

import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from gpuresolve.errors import ExternalError, InputError
from gpuresolve.text import decode, strip_colours

_KEPT_BYTES = 2**16
_LONGEST_RUN = 86400


@contextmanager
def start_process(
    command: Sequence[str], variables: Mapping[str, str], log: Path
) -> Iterator["subprocess.Popen[bytes]"]:
    """Start it in the log's folder; at the end kill it and its children, if it still runs.

    Its output goes to a file, since a pipe can block.
    """
    with log.open("wb") as output:
        try:
            process = subprocess.Popen(
                command,
                cwd=log.parent,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise ExternalError(f"cannot start {command[0]}: {error.strerror}") from error
    try:
        yield process
    finally:
        # One that is stuck in the driver cannot be waited for.
        with suppress(OSError, subprocess.TimeoutExpired):
            if process.returncode is None and hasattr(os, "killpg"):
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.wait(2)


def check_timeout(seconds: object) -> None:
    if not (isinstance(seconds, int | float) and 0 < seconds <= _LONGEST_RUN):
        raise InputError(f"--run-timeout must be between 0 and {_LONGEST_RUN} seconds")


def read_tail(path: Path) -> str:
    """Return the end of a log as plain text, or nothing if there is no such file."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(max(path.stat().st_size - _KEPT_BYTES, 0))
        return strip_colours(decode(file.read()))
    return ""
