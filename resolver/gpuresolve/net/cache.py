"""The on-disk cache of responses, and the rules for how long a response stays fresh."""

import contextlib
import hashlib
import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from gpuresolve.files import write_atomically

_FORMAT_FOLDER = "downloads-v1"


class Entry(NamedTuple):
    body: bytes
    notes: Mapping[str, str]


class Cache:
    """One file per key: a checksum, a line of JSON metadata, then the body.

    An unreadable entry is a miss, and a failed write is ignored.
    """

    def __init__(self, root: Path) -> None:
        self._folder = root / _FORMAT_FOLDER

    def get(self, key: str) -> Entry | None:
        try:
            checksum, line, body = self._get_path(key).read_bytes().split(b"\n", 2)
            if checksum == _compute_checksum(line, body):
                return Entry(body, json.loads(line))
        except (OSError, ValueError):
            pass
        return None

    def put(self, key: str, body: bytes, **metadata: str) -> None:
        path, line = self._get_path(key), json.dumps(metadata).encode()
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically({path: b"\n".join((_compute_checksum(line, body), line, body))})

    def _get_path(self, key: str) -> Path:
        # Hash the key, so that it can neither escape the folder nor reveal a credential.
        digest = hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()
        return self._folder / digest[:2] / digest[2:]


def _compute_checksum(line: bytes, body: bytes) -> bytes:
    return b"%08x" % zlib.crc32(body, zlib.crc32(line))
