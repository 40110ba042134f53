"""Validate links, check files' hashes, and read `file:` URLs, so that a folder can be an index."""

import hashlib
import io
import re
from typing import IO, cast
from urllib.parse import unquote

from gpuresolve.index_config import is_url, quote_url
from gpuresolve.model.files import Link
from gpuresolve.net.errors import FetchError
from gpuresolve.redaction import strip_login

_FILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+!-]{0,250}")
_SHA256 = re.compile(r"[0-9a-fA-F]{64}")
_MAX_URL_LENGTH = 8192


def make_link(url: str, filename: str | None = None) -> Link | None:
    """Return a Link for an absolute URL, or None if the URL or the file name is unsafe."""
    url, _, fragment = url.partition("#")
    filename = filename or unquote(url.partition("?")[0].rpartition("/")[2])
    if len(url) > _MAX_URL_LENGTH or not _FILE_NAME.fullmatch(filename) or not is_url(url):
        return None
    algorithm, _, digest = fragment.partition("&")[0].partition("=")
    sha256 = parse_sha256(digest) if algorithm == "sha256" else None
    return Link(filename, quote_url(strip_login(url)), sha256)


def parse_sha256(value: object) -> str | None:
    return value.lower() if isinstance(value, str) and _SHA256.fullmatch(value) else None


def hash_file(file: IO[bytes], algorithm: str = "sha256") -> str:
    file.seek(0)
    return hashlib.file_digest(cast(io.BufferedReader, file), algorithm).hexdigest()


def check_hash(file: IO[bytes], url: str, sha256: str | None) -> None:
    """Raise FetchError if `sha256` is given and the file's hash differs."""
    if sha256 and hash_file(file) != sha256:
        raise FetchError(url, "it does not have the hash that is given for it")
