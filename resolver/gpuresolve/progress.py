"""What the program is doing, for a display that another thread draws. Nothing here prints."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple


class _Activity(NamedTuple):
    words: str | Callable[[], str]
    thread: int
    since: float


_activities: dict[object, _Activity] = {}


class ByteCount:
    """An activity that goes through many bytes."""

    def __init__(self, doing: str, total: int | None = None) -> None:
        self._doing, self._total, self.done = doing, total, 0

    def add(self, chunk: bytes) -> bytes:
        self.done += len(chunk)
        return chunk

    def describe(self) -> str:
        total = f" of {self._total / 1e6:,.1f}" if self._total else ""
        return f"{self._doing}, {self.done / 1e6:,.1f}{total} MB"


@contextmanager
def report(words: str | Callable[[], str]) -> Iterator[None]:
    """Declare what this thread is doing meanwhile. A function is called only when it is shown."""
    _activities[key := object()] = _Activity(words, threading.get_ident(), time.monotonic())
    try:
        yield
    finally:
        del _activities[key]


def list_activities(thread: int, seconds: float) -> list[str]:
    """Return what a thread is doing, outermost first; then what the slowest of its helpers is.

    An inner activity counts only once it has lasted `seconds`: shorter ones would only flicker.
    """
    current, cutoff = list(_activities.copy().values()), time.monotonic() - seconds
    outermost = next((activity for activity in current if activity.thread == thread), None)
    lasting = [
        activity for activity in current if activity is outermost or activity.since <= cutoff
    ]
    slowest = next((activity.thread for activity in lasting if activity.thread != thread), None)
    own, others = ([a for a in lasting if a.thread == owner] for owner in (thread, slowest))
    shown = [*own, *others[-1:]] if own else []
    return list(dict.fromkeys(a.words if isinstance(a.words, str) else a.words() for a in shown))
