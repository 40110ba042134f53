"""Fetch the sources' listings in parallel. A source that fails does not affect the others."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, as_completed
from dataclasses import dataclass
from threading import Thread
from typing import Generic, NamedTuple, TypeVar

from gpuresolve.errors import ExternalError

T = TypeVar("T")
Progress = Callable[[str, int, int], None]
"""A callback that takes the activity, the number of finished tasks, and their total."""

_THREADS = 8


@dataclass(frozen=True)
class SourceTask(Generic[T]):
    source: str
    work: Callable[[], T]


class SourceFailure(NamedTuple):
    source: str
    error: ExternalError


class WorkerPool:
    def __init__(self, progress: Progress | None = None) -> None:
        self.failures: list[SourceFailure] = []
        self._progress = progress

    def run(self, activity: str, tasks: Sequence[SourceTask[T]]) -> list[T]:
        """Run the tasks, and return the results of those that succeeded, in order."""
        futures = [Future[T]() for _ in tasks]
        waiting = deque(zip(tasks, futures, strict=True))
        try:
            # Daemon threads, unlike an executor's, let Ctrl-C end a run while a server is silent.
            for _ in range(min(_THREADS, len(tasks))):
                Thread(target=_run_worker, args=[waiting], daemon=True).start()
            for count, _done in enumerate(as_completed(futures), 1):
                if self._progress:
                    self._progress(activity, count, len(tasks))
        finally:
            waiting.clear()
        results = []
        for task, future in zip(tasks, futures, strict=True):
            try:
                results.append(future.result())
            except ExternalError as error:
                self.failures.append(SourceFailure(task.source, error))
        return results

    def has_failed(self, source: str) -> bool:
        return any(failure.source == source for failure in self.failures)


def _run_worker(waiting: deque[tuple[SourceTask[T], Future[T]]]) -> None:
    while True:
        try:
            task, future = waiting.popleft()
        except IndexError:
            return
        try:
            future.set_result(task.work())
        except BaseException as error:  # noqa: BLE001 (the thread that waits raises it again)
            future.set_exception(error)
