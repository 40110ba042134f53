"""The on-disk cache of responses, and the rules for how long a response stays fresh."""

import contextlib
import hashlib
import json
import os
import re
import threading
import zlib
from collections.abc import Mapping
from io import BufferedReader, BufferedWriter, FileIO
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

_FORMAT_FOLDER = "downloads-v1"

MAX_LIFETIME = 600
VALIDATORS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
_LOOPBACK_HOST = re.compile(r"localhost|127(\.[0-9]+){3}|::1")


class CacheEntry(NamedTuple):
    body: bytes
    metadata: Mapping[str, str]


class Cache:
    """One file per key: a checksum, a line of JSON metadata, then the body.

    An unreadable entry is a miss, and a failed write is ignored. So no write waits for the disk.
    A deep search writes thousands, and each system call hands the interpreter to another thread,
    so files are opened raw, and a folder is made only when it is found missing.
    """

    def __init__(self, root: Path) -> None:
        self._folder = root / _FORMAT_FOLDER
        self._writing, self._is_closed = threading.Lock(), False

    def close(self) -> None:
        """Finish the write under way and start no other, so that no temporary file is left."""
        with self._writing:
            self._is_closed = True

    def get(self, key: str) -> CacheEntry | None:
        try:
            with BufferedReader(FileIO(self._get_path(key))) as file:
                checksum, line = file.readline()[:-1], file.readline()[:-1]
                # Given its size, a body of megabytes is read in place and never copied.
                body = file.read(os.fstat(file.fileno()).st_size - file.tell())
            if checksum == _compute_checksum(line, body):
                return CacheEntry(body, json.loads(line))
        except (OSError, ValueError):
            pass
        return None

    def put(self, key: str, body: bytes, **metadata: str) -> None:
        path, line = self._get_path(key), json.dumps(metadata).encode()
        temporary = path.with_name(f".{os.urandom(8).hex()}.tmp")
        with self._writing, contextlib.suppress(OSError):
            if self._is_closed:
                return
            try:
                with BufferedWriter(_create(temporary)) as file:
                    file.writelines((_compute_checksum(line, body), b"\n", line, b"\n", body))
                temporary.replace(path)
            except BaseException:
                temporary.unlink()
                raise

    def _get_path(self, key: str) -> Path:
        # Hash the key, so that it can neither escape the folder nor reveal a credential.
        digest = hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()
        return self._folder.joinpath(digest[:2], digest[2:])


def _create(path: Path) -> FileIO:
    try:
        return FileIO(path, "x")
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
        return FileIO(path, "x")


def _compute_checksum(line: bytes, body: bytes) -> bytes:
    return b"%08x" % zlib.crc32(body, zlib.crc32(line))


def compute_lifetime(url: str, headers: Mapping[str, str]) -> int:
    """Return the seconds for which a response stays fresh (RFC 9111, with a cap).

    A response with no cache headers gets the maximum, unless it is from loopback. Having no
    validator, it would have to be downloaded again in full.
    """
    control = headers.get("Cache-Control", "").lower()
    if "no-cache" in control or "no-store" in control:
        return 0
    if max_age := re.search(r'\bmax-age="?([0-9]{1,12})', control):
        age = re.fullmatch(r"[0-9]{1,12}", headers.get("Age", ""))
        return max(0, min(int(max_age[1]) - int(age[0] if age else 0), MAX_LIFETIME))
    has_cache_headers = any(name in headers for name in (*VALIDATORS, "Expires", "Cache-Control"))
    if has_cache_headers or _LOOPBACK_HOST.fullmatch(urlsplit(url).hostname or ""):
        return 0
    return MAX_LIFETIME
