"""Download whole files, for what an index's listing does not tell."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, BinaryIO, cast

from gpuresolve.model.files import Link
from gpuresolve.net import limits
from gpuresolve.net.client import HttpClient
from gpuresolve.net.errors import FetchError
from gpuresolve.net.links import check_hash, hash_file, is_local, translate_os_errors, url_to_path


@contextlib.contextmanager
def open_download(client: HttpClient, link: Link) -> Iterator[BinaryIO]:
    """Yield the file, checked against the hash that its link gives."""
    with _open_url(client, link.url) as file:
        check_hash(file, link.url, link.sha256)
        file.seek(0)
        yield file


def compute_digest(client: HttpClient, link: Link, algorithm: str = "sha256") -> str:
    """Return a file's digest. A cached one serves only offline: the file may have changed."""
    key = f"{algorithm} {link.cache_key}"
    if client.offline and not is_local(link.url) and (cached := client.cache.get(key)):
        return cached.body.decode()
    with open_download(client, link) as file:
        digest = hash_file(file, algorithm)
    client.cache.put(key, digest.encode())
    return digest


def fetch_size(client: HttpClient, link: Link) -> int | None:
    """Return the bytes that downloading a file costs, or None if its server does not tell."""
    if is_local(link.url):
        return 0
    with contextlib.suppress(FetchError):
        headers = {"Range": "bytes=0-0", "Accept-Encoding": "identity"}
        with client.connect(link.url).open(link.url, headers) as response:
            if response.status_code != 206:
                return limits.get_content_length(response.headers)
            total = response.headers.get("Content-Range", "").rpartition("/")[2]
            return int(total) if total.isdecimal() else None
    return None


def save_download(client: HttpClient, link: Link, path: Path) -> None:
    """Download a file to a path, which has either all of it, checked, or nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        with Path(folder, path.name).open("w+b") as file:
            _download(client, link.url, file)
            check_hash(file, link.url, link.sha256)
        Path(file.name).replace(path)


@contextlib.contextmanager
def _open_url(client: HttpClient, url: str) -> Iterator[BinaryIO]:
    if is_local(url):
        with translate_os_errors(url):
            local = url_to_path(url).open("rb")
        with local:
            yield local
        return
    with tempfile.TemporaryFile() as copy:
        _download(client, url, copy)
        yield cast(BinaryIO, copy)


def _download(client: HttpClient, url: str, file: IO[bytes]) -> None:
    transport = client.connect(url)

    def attempt() -> None:
        file.seek(0)
        file.truncate()
        response = transport.open(url, {"Accept-Encoding": "identity"})
        file.writelines(transport.iter_body(url, response, limits.DOWNLOAD))

    transport.call_with_retries(url, attempt)
