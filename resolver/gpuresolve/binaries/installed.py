"""Read a site-packages folder through the same interface as a wheel."""

from collections.abc import Generator
from pathlib import Path

from gpuresolve.errors import InputError

_CHUNK_SIZE = 2**20


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def find(self, pattern: str) -> list[str]:
        found = (path for path in self._root.glob(pattern) if path.is_file())
        return sorted(path.relative_to(self._root).as_posix() for path in found)

    def read(self, name: str) -> bytes:
        """Return the file's first chunk, which is enough for any build header."""
        return next(self.chunks(name), b"")

    def chunks(self, name: str) -> Generator[bytes]:
        try:
            with (self._root / name).open("rb") as file:
                while chunk := file.read(_CHUNK_SIZE):
                    yield chunk
        except OSError as error:
            raise self.refuse(f"{name}: {error.strerror}") from None

    def refuse(self, cause: str) -> InputError:
        return InputError(f"cannot read {self._root}: {cause}")
