"""Change an environment wholly or not at all, by keeping hard links to its files meanwhile."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from gpuresolve.catalog.data import load_table
from gpuresolve.errors import ExternalError, InputError
from gpuresolve.progress import report

UNDO = ".gpuresolve-undo"
"""The folder in an environment that is being changed. A killed run leaves it for the next."""
_SAVED, _NAMES, _LOCK = "saved", "names.json", "lock"


@contextmanager
def changing(root: Path) -> Iterator[None]:
    """Restore the environment if the block raises; if it is new, remove it."""
    made = list(takewhile(lambda folder: not folder.exists(), (root, *root.parents)))
    try:
        with _lock(root):
            if (root / UNDO / _NAMES).exists():
                raise InputError(f"another run has just been killed in {root}", "try again")
            try:
                _save(root)
                yield
            except BaseException:
                _restore(root)
                raise
            (root / UNDO / _NAMES).unlink()
    except OSError as error:
        raise ExternalError(f"cannot install into {root}: {error.strerror or error}") from error
    finally:
        for folder in made:
            with suppress(OSError):
                folder.rmdir()


def recover(root: Path, approve: Callable[[], None]) -> None:
    """Undo what a killed run has done, if anything, unless `approve` raises."""
    with _lock(root):
        if (root / UNDO / _NAMES).exists():
            approve()
            _restore(root)


def clear(root: Path) -> None:
    """Remove the environment's own files, within `changing`."""
    for path in _list_own(root):
        _remove(path)


@contextmanager
def _lock(root: Path) -> Iterator[None]:
    (root / UNDO).mkdir(parents=True, exist_ok=True)
    with (root / UNDO / _LOCK).open("w") as file:
        try:
            _lock_file(file.fileno())
        except (BlockingIOError, PermissionError):
            hint = "wait until it ends"
            raise InputError(f"another gpuresolve is changing {root}", hint) from None
        try:
            yield
        finally:
            file.close()  # Neither Windows nor NFS removes a folder with an open file.
            if not (root / UNDO / _NAMES).exists():
                shutil.rmtree(root / UNDO, ignore_errors=True)


def _lock_file(descriptor: int) -> None:
    """Lock it until it is closed. filelock imports asyncio, which a warm install would notice."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        os.lockf(descriptor, os.F_TLOCK, 0)


def _list_own(root: Path) -> list[Path]:
    """Return what installers write. A venv may share its folder with the user's files."""
    table, paths = load_table("environments"), [p for p in root.iterdir() if p.name != UNDO]
    if (root / "conda-meta").is_dir():
        return [path for path in paths if path.name not in table["not_conda"]]
    return [path for path in paths if path.name in table["venv"]]


def _save(root: Path) -> None:
    """Link every file. Installers replace a file rather than write to it, so the links keep it."""
    saved, names = root / UNDO / _SAVED, [path.name for path in root.iterdir()]
    _remove(saved)
    saved.mkdir()
    with report("saving the environment"):
        for path in _list_own(root):
            if path.is_dir() and not path.is_symlink():
                shutil.copytree(path, saved / path.name, symlinks=True, copy_function=_link)
            else:
                shutil.copy2(path, saved / path.name, follow_symlinks=False)
    (staged := saved.with_name("names")).write_text(json.dumps(names))
    staged.replace(root / UNDO / _NAMES)


def _link(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:  # Some file systems have no hard links.
        shutil.copy2(source, destination)


def _restore(root: Path) -> None:
    """Put back what was saved, if all was. It needs no free space, and can be run again."""
    if not (root / UNDO / _NAMES).exists():
        return
    try:
        with report("restoring the environment"):
            names = json.loads((root / UNDO / _NAMES).read_text())
            # In a folder that was empty, all is ours, and it may not look like an environment yet.
            for path in list(root.iterdir()) if names == [UNDO] else _list_own(root):
                if path.name not in names:
                    _remove(path)
            for path in list((root / UNDO / _SAVED).iterdir()):
                _remove(root / path.name)
                path.rename(root / path.name)
            (root / UNDO / _NAMES).unlink()
    except (OSError, KeyboardInterrupt) as error:
        cause = getattr(error, "strerror", None) or "interrupted"
        hint = "run the same command again with --yes, which first restores it"
        raise ExternalError(f"{root} is not yet restored: {cause}", hint) from None


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
