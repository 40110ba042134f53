"""A conda channel's records. Our client fetches them, so its rules hold; rattler reads them."""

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
    """One subdir of a channel, parsed only for the names asked for. Its URLs hold no login."""

    def __init__(self, url: str, sparse: SparseRepoData) -> None:
        self._url = url
        self.sparse = sparse

    def records(self, name: str) -> list[RepoDataRecord]:
        """Every build of a package, as `.conda` where it has both formats."""
        try:
            records = self.sparse.load_records(name)
        except (OSError, ValueError):
            raise FetchError(self._url, f"its records of {name} are malformed") from None
        return [record for record in records if _is_inert(record)]


def read_channel(client: Client, channel: str, subdir: str) -> Repodata | None:
    """None where the channel, a name or a URL, has no such subdir."""
    root = channel_url(client.addresses, channel)
    check_exists(root)
    for name in ("repodata.json.zst", "repodata.json"):
        try:
            return _read(client, root, subdir, name)
        except StatusError as error:
            # A bucket answers 403 for what it lacks, but for the plain file that means a login.
            if not error.is_missing and name == "repodata.json":
                raise
    return None


def _read(client: Client, root: str, subdir: str, name: str) -> Repodata:
    url = with_ending(below(root, subdir), name)

    def parse(document: Document) -> Repodata:
        data = _inflate(document.body) if name.endswith(".zst") else document.body
        channel = Channel(without_credentials(root).partition("?")[0])
        # rattler would take any JSON object, a proxy's error too, for an empty channel.
        if b'"packages' in data:
            with contextlib.suppress(OSError, ValueError):
                return Repodata(url, SparseRepoData.from_bytes(channel, subdir, data))
        raise ValueError("it is not repodata: cut short, or perhaps a login page")

    return client.fetch(url, parse, limit=limits.REPODATA)


def _inflate(body: bytes) -> bytes:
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


def _is_inert(record: RepoDataRecord) -> bool:
    """Whether nothing in it could add a line to an output, or lead out of a folder."""
    names = record.file_name + str(record.build)
    words = "".join([names, *record.depends, *record.constrains])
    return words.isprintable() and not any(character in names for character in "/\\ ")
