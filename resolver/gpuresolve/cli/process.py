"""Set up a command's standard streams, and handle the signals that end it."""

import contextlib
import io
import os
import signal
import sys
from collections.abc import Iterator
from types import FrameType

_ENDING = [number for name in ("SIGTERM", "SIGHUP") if (number := getattr(signal, name, None))]


class Terminated(KeyboardInterrupt):
    """A signal asked the process to end. As an exception, it lets temporary files be removed."""

    def __init__(self, number: int) -> None:
        self.exit_status = 128 + number


def prepare_streams() -> None:
    """Give closed streams a stand-in, and let the open ones print any character."""
    if sys.stdin is None:
        sys.stdin = os.fdopen(os.open(os.devnull, os.O_RDONLY))
    if sys.stdout is None:
        # A pipe with no reader, so that only a command that prints its result fails.
        reader, writer = os.pipe()
        os.close(reader)
        sys.stdout = os.fdopen(writer, "w")
    if sys.stderr is None:
        sys.stderr = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def discard_output() -> None:
    """Keep Python from failing again, aloud, when it flushes standard output at exit."""
    if sys.__stdout__ in (None, sys.stdout):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextlib.contextmanager
def raising_on_signals() -> Iterator[None]:
    """Turn the first SIGTERM or SIGHUP into `Terminated`. One that is ignored stays so."""

    def handle_by(handler: "signal._HANDLER") -> None:
        with contextlib.suppress(ValueError):  # Only the main thread may.
            for number in fatal:
                signal.signal(number, handler)

    def terminate(number: int, _: FrameType | None) -> None:
        handle_by(signal.SIG_IGN)
        raise Terminated(number)

    fatal = [number for number in _ENDING if signal.getsignal(number) is signal.SIG_DFL]
    handle_by(terminate)
    try:
        yield
    finally:
        handle_by(signal.SIG_DFL)
