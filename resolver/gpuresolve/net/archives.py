"""Read the members of a local or remote wheel, within size limits."""

import contextlib
import fnmatch
import io
import struct
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator
from functools import partial
from pathlib import Path
from typing import IO, cast

from gpuresolve.errors import GpuResolveError, InputError
from gpuresolve.model.files import Link
from gpuresolve.net import limits
from gpuresolve.net.client import HttpClient
from gpuresolve.net.errors import FetchError
from gpuresolve.net.links import check_hash, is_local, translate_os_errors, url_to_path
from gpuresolve.net.remote_file import RemoteFile

ErrorFactory = Callable[[str], GpuResolveError]

_CHUNK = 2**20
_ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)


class _BoundedReader:
    """A file that caps each read: zipfile reads a central directory of any size in one call."""

    def __init__(self, file: IO[bytes] | io.RawIOBase, make_error: ErrorFactory) -> None:
        self._file, self._make_error = file, make_error
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable

    def read(self, size: int = -1) -> bytes:
        if size > limits.ZIP_DIRECTORY.max_bytes:
            raise self._make_error(f"it exceeds {limits.ZIP_DIRECTORY}")
        return self._file.read(size) or b""


class ZipArchive:
    """A zip file that is read within size limits.

    `make_error` builds the exception for a bad archive: an input error for the user's own file, a
    fetch error for an index's.
    """

    def __init__(self, file: IO[bytes] | RemoteFile, make_error: ErrorFactory) -> None:
        self._file, self.make_error = file, make_error
        self._compressed = self._inflated = 0
        self.bytes_read = 0
        """About how many stored bytes of members have been read."""
        try:
            self._zip = zipfile.ZipFile(cast(IO[bytes], _BoundedReader(file, make_error)))
        except _ZIP_ERRORS:
            raise make_error("it is not a wheel (no zip archive, or one cut short)") from None
        members = self._zip.infolist()
        if len(members) > limits.ZIP_MEMBERS:
            raise make_error(f"it has more members than the limit of {limits.ZIP_MEMBERS:,}")
        self._names = list(dict.fromkeys(member.filename for member in members))
        self._offsets = sorted([*(member.header_offset for member in members), self._zip.start_dir])

    def find(self, pattern: str) -> list[str]:
        """Return the names of the members that match a glob, in which `*` also matches `/`."""
        found = fnmatch.filter(self._names, pattern)
        return sorted(name for name in found if name.isprintable() and not name.endswith("/"))

    def read(self, name: str) -> bytes:
        """Return the whole contents of a small member, such as METADATA."""
        if self._zip.getinfo(name).file_size > limits.TEXT_MEMBER.max_bytes:
            raise self.make_error(f"{name} is larger than {limits.TEXT_MEMBER}")
        return b"".join(self.iter_chunks(name))

    def get_size(self, name: str) -> int:
        """Return the bytes that it costs to read a member."""
        return self._zip.getinfo(name).compress_size

    def iter_chunks(self, name: str, most: int | None = None) -> Generator[bytes]:
        """Yield a member of any size in chunks, or what its first `most` stored bytes hold.

        zipfile stops at the member's declared size.
        """
        member = self._zip.getinfo(name)
        self._check_limits(member)
        following = bisect_right(self._offsets, member.header_offset, hi=len(self._offsets) - 1)
        end = self._offsets[following]
        is_cut = most is not None and most < member.compress_size
        if is_cut:
            end = member.header_offset + cast(int, most)
        size = min(_CHUNK, max((most or 0) // 8, 1)) if is_cut else _CHUNK
        if isinstance(self._file, RemoteFile):
            self._file.expect_reads_until(end)
        try:
            with self._zip.open(member) as stream:
                while not (is_cut and self._file.tell() + size > end) and (
                    chunk := stream.read(size)
                ):
                    self.bytes_read += len(chunk) * member.compress_size // max(member.file_size, 1)
                    yield chunk
        except _ZIP_ERRORS:
            raise self.make_error(f"its member {name} is damaged") from None

    def _check_limits(self, member: zipfile.ZipInfo) -> None:
        # zipfile decompresses other methods without a size bound, and no wheel builder uses them.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise self.make_error(f"{member.filename} is compressed by another method than deflate")
        self._compressed += member.compress_size
        self._inflated += member.file_size
        ratio = limits.INFLATION_RATIO
        if self._inflated > max(self._compressed * ratio, limits.INFLATED_AT_ANY_RATIO):
            raise self.make_error(f"{member.filename} inflates beyond the limit of {ratio} times")
        if self._inflated > limits.INFLATED.max_bytes:
            raise self.make_error(f"it exceeds {limits.INFLATED}")


@contextlib.contextmanager
def open_wheel(
    client: HttpClient, link: Link, whole: limits.SizeLimit = limits.DOWNLOAD
) -> Iterator[ZipArchive]:
    """Open a wheel on an index, fetching only the parts that are read.

    `whole` limits the download from a server that serves no parts.
    """
    with open_file(client, link, whole) as file:
        yield ZipArchive(file, partial(FetchError, link.url))


@contextlib.contextmanager
def open_file(
    client: HttpClient, link: Link, whole: limits.SizeLimit = limits.DOWNLOAD
) -> Iterator[IO[bytes] | RemoteFile]:
    """Open a link's file. Its hash can be checked only if all of it happens to be downloaded."""
    file: IO[bytes] | RemoteFile
    if is_local(link.url):
        with translate_os_errors(link.url):
            file = url_to_path(link.url).open("rb")
    else:
        file = RemoteFile(client.connect(link.url), link.url, whole)
    with file:
        yield file
        if isinstance(file, RemoteFile) and (complete := file.complete_file):
            check_hash(complete, link.url, link.sha256)


@contextlib.contextmanager
def open_local_wheel(path: Path) -> Iterator[ZipArchive]:
    """Open a wheel that the user named, reporting failures as InputError."""

    def make_error(cause: str) -> InputError:
        return InputError(f"cannot read {path}: {cause}")

    try:
        file = path.open("rb")
    except OSError as error:
        raise make_error(str(error.strerror)) from None
    with file:
        yield ZipArchive(file, make_error)
