"""Download whole files, for what an index's listing does not tell."""

import contextlib
import tempfile
from collections.abc import Iterator
from typing import BinaryIO, cast

from gpuresolve.model.files import Link
from gpuresolve.net import limits
from gpuresolve.net.client import HttpClient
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


@contextlib.contextmanager
def _open_url(client: HttpClient, url: str) -> Iterator[BinaryIO]:
    if is_local(url):
        with translate_os_errors(url):
            local = url_to_path(url).open("rb")
        with local:
            yield local
        return
    transport = client.connect(url)
    with tempfile.TemporaryFile() as copy:

        def attempt() -> None:
            copy.seek(0)
            copy.truncate()
            response = transport.open(url, {"Accept-Encoding": "identity"})
            copy.writelines(transport.iter_body(url, response, limits.DOWNLOAD))

        transport.call_with_retries(url, attempt)
        yield cast(BinaryIO, copy)
