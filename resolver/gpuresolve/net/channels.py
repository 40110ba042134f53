"""Read a conda channel's repodata.

rattler only parses it. HttpClient fetches it, so the usual cache, logins and limits apply.
"""

import contextlib
import io

import zstandard
from rattler import Channel, RepoDataRecord, SparseRepoData

from gpuresolve.addresses import below, with_ending
from gpuresolve.net import limits
from gpuresolve.net.client import Client, Document
from gpuresolve.net.faults import FetchError, StatusError
from gpuresolve.net.listings import check_exists
from gpuresolve.net.settings import channel_url
from gpuresolve.redaction import without_credentials

_CHUNK = 2**22


class Repodata:
    """One subdir of a channel, parsed lazily by package name. Its URLs hold no credentials."""

    def __init__(self, url: str, sparse: SparseRepoData) -> None:
        self._url = url
        self.sparse = sparse

    def records(self, name: str) -> list[RepoDataRecord]:
        """Return every build of a package, preferring `.conda` where both formats exist."""
        try:
            records = self.sparse.load_records(name)
        except (OSError, ValueError):
            raise FetchError(self._url, f"its records of {name} are malformed") from None
        return [record for record in records if _is_safe_record(record)]


def read_channel(client: Client, channel: str, subdir: str) -> Repodata | None:
    """Return the repodata of a channel (a name or a URL), or None if it has no such subdir."""
    root = channel_url(client.addresses, channel)
    check_exists(root)
    for name in ("repodata.json.zst", "repodata.json"):
        try:
            return _fetch_file(client, root, subdir, name)
        except StatusError as error:
            # Buckets answer 403 for a missing file, but on repodata.json it means "log in".
            if not error.is_missing and name == "repodata.json":
                raise
    return None


def _fetch_file(client: Client, root: str, subdir: str, name: str) -> Repodata:
    url = with_ending(below(root, subdir), name)

    def parse(document: Document) -> Repodata:
        data = _decompress_zstd(document.body) if name.endswith(".zst") else document.body
        channel = Channel(without_credentials(root).partition("?")[0])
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
                if inflated.tell() > min(limits.REPODATA.most, len(body) * ratio + _CHUNK):
                    raise ValueError(f"it inflates {ratio} times, or beyond {limits.REPODATA}")
    except zstandard.ZstdError:
        raise ValueError("it is not zstd data, but perhaps a login page") from None
    return inflated.getvalue()


def _is_safe_record(record: RepoDataRecord) -> bool:
    """Return whether the record is free of text that could inject a line or escape a folder."""
    names = record.file_name + str(record.build)
    words = "".join([names, *record.depends, *record.constrains])
    return words.isprintable() and not any(character in names for character in "/\\ ")
