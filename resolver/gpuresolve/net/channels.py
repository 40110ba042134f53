"""Read a conda channel's repodata.

rattler only parses it. HttpClient fetches it, so the usual cache, logins and limits apply.
"""

import contextlib
import io

import zstandard
from rattler import Channel, RepoDataRecord, SparseRepoData

from gpuresolve.index_config import append_to_path, join_url
from gpuresolve.net import limits
from gpuresolve.net.client import FetchedDocument, HttpClient
from gpuresolve.net.errors import FetchError, StatusError
from gpuresolve.net.settings import get_channel_url
from gpuresolve.net.simple_api import check_index_exists
from gpuresolve.redaction import redact_url

_CHUNK = 2**22


class Repodata:
    """One subdir of a channel, parsed lazily by package name. Its URLs hold no credentials."""

    def __init__(self, url: str, sparse: SparseRepoData) -> None:
        self._url = url
        self.sparse = sparse

    def load_records(self, name: str) -> list[RepoDataRecord]:
        """Return every build of a package, preferring `.conda` where both formats exist."""
        try:
            records = self.sparse.load_records(name)
        except (OSError, ValueError):
            raise FetchError(self._url, f"its records of {name} are malformed") from None
        return [record for record in records if _is_safe_record(record)]


def fetch_repodata(client: HttpClient, channel: str, subdir: str) -> Repodata | None:
    """Return the repodata of a channel (a name or a URL), or None if it has no such subdir."""
    root = get_channel_url(client.index_config, channel)
    check_index_exists(root)
    for name in ("repodata.json.zst", "repodata.json"):
        try:
            return _fetch_file(client, root, subdir, name)
        except StatusError as error:
            # Buckets answer 403 for a missing file, but on repodata.json it means "log in".
            if not error.is_missing and name == "repodata.json":
                raise
    return None


def _fetch_file(client: HttpClient, root: str, subdir: str, name: str) -> Repodata:
    url = append_to_path(join_url(root, subdir), name)

    def parse(document: FetchedDocument) -> Repodata:
        data = _decompress_zstd(document.body) if name.endswith(".zst") else document.body
        channel = Channel(redact_url(root).partition("?")[0])
        # rattler would read any JSON object, even a proxy's error, as an empty channel.
        if b'"packages' in data:
            with contextlib.suppress(OSError, ValueError):
                return Repodata(url, SparseRepoData.from_bytes(channel, subdir, data))
        raise ValueError("it is not repodata: cut short, or perhaps a login page")

    return client.fetch(url, parse, limit=limits.REPODATA)


def _decompress_zstd(body: bytes) -> bytes:
    inflated, ratio = io.BytesIO(), limits.INFLATION_RATIO
    try:
        with zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True) as reader:
            while chunk := reader.read(_CHUNK):
                inflated.write(chunk)
                if inflated.tell() > min(limits.REPODATA.max_bytes, len(body) * ratio + _CHUNK):
                    raise ValueError(f"it inflates {ratio} times, or beyond {limits.REPODATA}")
    except zstandard.ZstdError:
        raise ValueError("it is not zstd data, but perhaps a login page") from None
    return inflated.getvalue()


def _is_safe_record(record: RepoDataRecord) -> bool:
    """Return whether the record is free of text that could inject a line or escape a folder."""
    names = record.file_name + str(record.build)
    words = "".join([names, *record.depends, *record.constrains])
    return words.isprintable() and not any(character in names for character in "/\\ ")
