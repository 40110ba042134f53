"""Compute and check the hashes of files."""

import hashlib
import io
from typing import IO, cast

from gpuresolve.net.faults import FetchError


def file_digest(file: IO[bytes], algorithm: str = "sha256") -> str:
    file.seek(0)
    return hashlib.file_digest(cast(io.BufferedReader, file), algorithm).hexdigest()


def check_hash(file: IO[bytes], url: str, sha256: str | None) -> None:
    """Raise FetchError if `sha256` is given and the file's hash differs."""
    if sha256 and file_digest(file) != sha256:
        raise FetchError(url, "it does not have the hash that is given for it")
