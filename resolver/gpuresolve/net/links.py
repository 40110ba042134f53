"""Validate links, check files' hashes, and read `file:` URLs, so that a folder can be an index."""

import contextlib
import hashlib
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast
from urllib.parse import quote, unquote, urlsplit

from gpuresolve.index_config import is_url, quote_url
from gpuresolve.model.files import Link
from gpuresolve.net.errors import FetchError, StatusError, TooLargeError
from gpuresolve.net.limits import SizeLimit
from gpuresolve.redaction import strip_login

_FILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+!-]{0,250}")
_SHA256 = re.compile(r"[0-9a-fA-F]{64}")
_MAX_URL_LENGTH = 8192


def make_link(url: str, filename: str | None = None) -> Link | None:
    """Return a Link for an absolute URL, or None if the URL or the file name is unsafe."""
    url, _, fragment = url.partition("#")
    filename = filename or get_file_name(url)
    if len(url) > _MAX_URL_LENGTH or not _FILE_NAME.fullmatch(filename) or not is_url(url):
        return None
    algorithm, _, digest = fragment.partition("&")[0].partition("=")
    sha256 = parse_sha256(digest) if algorithm == "sha256" else None
    return Link(filename, quote_url(strip_login(url)), sha256)


def get_file_name(url: str) -> str:
    return unquote(url.partition("#")[0].partition("?")[0].rpartition("/")[2])


def parse_sha256(value: object) -> str | None:
    return value.lower() if isinstance(value, str) and _SHA256.fullmatch(value) else None


def hash_file(file: IO[bytes], algorithm: str = "sha256") -> str:
    file.seek(0)
    return hashlib.file_digest(cast(io.BufferedReader, file), algorithm).hexdigest()


def check_hash(file: IO[bytes], url: str, sha256: str | None) -> None:
    """Raise FetchError if `sha256` is given and the file's hash differs."""
    if sha256 and hash_file(file) != sha256:
        raise FetchError(url, "it does not have the hash that is given for it")


_PAGE_NAMES = ("index.json", "index.html")


def is_local(url: str) -> bool:
    return url.startswith("file:")


def url_to_path(url: str) -> Path:
    from urllib.request import url2pathname

    parts = urlsplit(url)
    share = "" if parts.netloc in ("", "localhost") else f"//{parts.netloc}"
    return Path(url2pathname(share + parts.path))


@contextlib.contextmanager
def translate_os_errors(url: str) -> Iterator[None]:
    """Convert file system errors to the FetchError that a server would have caused."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        raise StatusError(url, 404, "no such file or folder") from None
    except (OSError, ValueError) as error:
        raise FetchError(url, getattr(error, "strerror", None) or str(error)) from None


def read_local(url: str, limit: SizeLimit) -> bytes:
    """Return a file's bytes or, for a folder, its index page or a generated listing."""
    path = url_to_path(url)
    with translate_os_errors(url):
        if path.is_dir():
            page = next((path / name for name in _PAGE_NAMES if (path / name).is_file()), None)
            if page is None:
                return _render_listing(path)
            path = page
        if path.stat().st_size > limit.max_bytes:
            raise TooLargeError(url, limit)
        if not path.is_file():
            raise FetchError(url, "it is not a regular file")
        return path.read_bytes()


def _render_listing(folder: Path) -> bytes:
    names = sorted(entry.name + "/" * entry.is_dir() for entry in folder.iterdir())
    return "".join(f'<a href="{quote(name, errors="replace")}"></a>\n' for name in names).encode()
