"""Run a refresh, and write its results to the user's cache or to a whole catalog."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import filelock

from gpuresolve.catalog.data import find_bundled_folder, find_cache_folder
from gpuresolve.catalog.records import (
    BUILDS,
    FILES,
    ProjectRecords,
    get_table_path,
    read_checked_jsonl,
    write_project_records,
)
from gpuresolve.catalog.store import OVERLAY, Catalog
from gpuresolve.errors import ExternalError, InputError


class CatalogDestination(NamedTuple):
    folder: Path
    base: Path | None = None
    """The catalog that this folder overlays, if it is a cache."""

    @classmethod
    def from_cache(cls) -> "CatalogDestination":
        """Return the destination in the user's cache, which overlays the bundled catalog."""
        return cls(find_cache_folder() / OVERLAY, find_bundled_folder())

    def load_catalog(self) -> Catalog:
        return Catalog(self.base, self.folder) if self.base else Catalog(self.folder)

    def check(self, project: str) -> None:
        """Raise InputError if the project's files in a whole catalog are damaged.

        A damaged cache is only a miss, but a catalog may hold builds that no source lists today.
        """
        for kind in (BUILDS, FILES) if self.base is None else ():
            path = get_table_path(self.folder, kind, project)
            if path.exists() and not read_checked_jsonl(path).manifest:
                raise InputError(
                    f"{path} is damaged, edited by hand or in another format",
                    hint="restore it, or delete it to start that project afresh",
                )

    def write(self, project: str, records: ProjectRecords) -> None:
        with self._translate_errors():
            write_project_records(self.folder, project, records, self.base)

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Lock a cache against other updates. The system frees the lock of a killed process."""
        if self.base is None:
            yield
            return
        lock = filelock.FileLock(self.folder / "update.lock", blocking=False)
        with self._translate_errors():
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        try:
            with self._translate_errors():
                # A killed run may have left temporary files.
                for path in self.folder.glob("*/.*.tmp"):
                    path.unlink()
            yield
        finally:
            lock.release()

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except filelock.Timeout:
            message = f"another update is writing to {self.folder}"
            raise ExternalError(message, hint="wait for it to end") from None
        except OSError as error:
            hint = "make room, or set GPURESOLVE_CACHE_DIR to a writable folder"
            message = f"cannot write to {self.folder}: {error.strerror}"
            raise ExternalError(message, hint if self.base else None) from None
