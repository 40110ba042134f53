"""Draw a line of progress on a terminal's standard error, once a command has taken a second."""

import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO, cast

from gpuresolve.progress import list_activities
from gpuresolve.redaction import redact
from gpuresolve.text import to_one_line

DELAY = 1.0
_INTERVAL = 0.1
_SHORTEST_SHOWN = 0.5
_USUAL_WIDTH = 80


class _ProgressLine:
    """It uses no escape codes, which Windows' old console would show."""

    def __init__(self, terminal: TextIO) -> None:
        self._terminal, self._drawn = terminal, ""
        self._thread, self._start = threading.get_ident(), time.monotonic()
        self.lock, self.stopped = threading.RLock(), threading.Event()

    def run(self) -> None:
        self.stopped.wait(DELAY)
        while not self.stopped.is_set():
            with self.lock, suppress(OSError, ValueError):
                activities = list_activities(self._thread, _SHORTEST_SHOWN)
                self.draw(self._format(activities) if activities else "")
            self.stopped.wait(_INTERVAL)

    def draw(self, text: str) -> None:
        if text != self._drawn:
            self._terminal.write(f"\r{text.ljust(len(self._drawn))}\r")
            self._terminal.flush()
            self._drawn = text

    def _format(self, activities: Sequence[str]) -> str:
        """Return a line that fits. Of three activities, the outermost says least."""
        width = _USUAL_WIDTH
        with suppress(OSError):
            width = os.get_terminal_size(self._terminal.fileno()).columns or width
        words = ": ".join(activities[1:] if len(activities) > 2 else activities)
        line = f"[{time.monotonic() - self._start:.0f} s] {to_one_line(redact(words))}"
        return line.encode("ascii", "replace").decode()[: width - 1]


class _ErasingStream:
    """A stream that takes the progress line off the terminal before anything is written."""

    def __init__(self, stream: TextIO, line: _ProgressLine) -> None:
        self._stream, self._line = stream, line

    def write(self, text: str) -> int:
        with self._line.lock:
            self._line.draw("")
            return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def show_progress() -> Iterator[None]:
    """Show this thread's activities meanwhile, and leave nothing of them behind."""
    line = _ProgressLine(sys.stderr)
    out, err = (cast(TextIO, _ErasingStream(stream, line)) for stream in (sys.stdout, sys.stderr))
    (painter := threading.Thread(target=line.run, daemon=True)).start()
    try:
        with redirect_stdout(out), redirect_stderr(err):
            yield
    finally:
        line.stopped.set()
        painter.join()
        with suppress(OSError):
            line.draw("")
