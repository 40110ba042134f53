"""The members of a wheel, on this disk or on a server, read within the limits."""

import contextlib
import fnmatch
import io
import struct
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import IO, cast

from gpuresolve.errors import GpuResolveError, InputError
from gpuresolve.net import limits
from gpuresolve.net.client import Client
from gpuresolve.net.digests import check_hash
from gpuresolve.net.faults import FetchError
from gpuresolve.net.folders import is_local, local_path, reading
from gpuresolve.net.links import Link
from gpuresolve.net.ranges import RemoteFile

Refuse = Callable[[str], GpuResolveError]

_CHUNK = 2**20
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)


class _BoundedReads:
    """zipfile reads the whole list of members at once, however long the archive says it is."""

    def __init__(self, file: IO[bytes] | io.RawIOBase, refuse: Refuse) -> None:
        self._file, self._refuse = file, refuse
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable

    def read(self, size: int = -1) -> bytes:
        if size > limits.ZIP_DIRECTORY.most:
            raise self._refuse(f"it exceeds {limits.ZIP_DIRECTORY}")
        return self._file.read(size) or b""


class Archive:
    """`refuse` words a fault: a user's own file is bad input, an index's a failure of the index."""

    def __init__(self, file: IO[bytes] | RemoteFile, refuse: Refuse) -> None:
        self._file, self.refuse = file, refuse
        self._packed = self._inflated = 0
        try:
            self._zip = zipfile.ZipFile(cast(IO[bytes], _BoundedReads(file, refuse)))
        except _DAMAGE:
            raise refuse("it is not a wheel (no zip archive, or one cut short)") from None
        members = self._zip.infolist()
        if len(members) > limits.ZIP_MEMBERS:
            raise refuse(f"it has more members than the limit of {limits.ZIP_MEMBERS:,}")
        self._names = list(dict.fromkeys(member.filename for member in members))
        self._offsets = sorted([*(member.header_offset for member in members), self._zip.start_dir])

    def find(self, pattern: str) -> list[str]:
        """The members that match a glob, in which `*` crosses folders too."""
        found = fnmatch.filter(self._names, pattern)
        return sorted(name for name in found if name.isprintable() and not name.endswith("/"))

    def read(self, name: str) -> bytes:
        """A text member, whole."""
        if self._zip.getinfo(name).file_size > limits.TEXT_MEMBER.most:
            raise self.refuse(f"{name} is larger than {limits.TEXT_MEMBER}")
        return b"".join(self.chunks(name))

    def chunks(self, name: str) -> Generator[bytes]:
        """A member of any size, a little at a time. zipfile stops at the size that it declares."""
        member = self._zip.getinfo(name)
        self._admit(member)
        if isinstance(self._file, RemoteFile):
            following = bisect_right(self._offsets, member.header_offset, hi=len(self._offsets) - 1)
            self._file.expect(self._offsets[following])
        try:
            with self._zip.open(member) as stream:
                while chunk := stream.read(_CHUNK):
                    yield chunk
        except _DAMAGE:
            raise self.refuse(f"its member {name} is damaged") from None

    def _admit(self, member: zipfile.ZipInfo) -> None:
        # zipfile's other methods inflate without a bound, and no wheel builder uses them.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise self.refuse(f"{member.filename} is compressed by another method than deflate")
        self._packed += member.compress_size
        self._inflated += member.file_size
        ratio = limits.INFLATION_RATIO
        if self._inflated > max(self._packed * ratio, limits.INFLATED_AT_ANY_RATIO):
            raise self.refuse(f"{member.filename} inflates beyond the limit of {ratio} times")
        if self._inflated > limits.INFLATED.most:
            raise self.refuse(f"it exceeds {limits.INFLATED}")


@contextlib.contextmanager
def open_wheel(client: Client, link: Link) -> Iterator[Archive]:
    """A wheel of an index. Only the parts that are read are fetched, so few can be verified."""
    file: IO[bytes] | RemoteFile
    if is_local(link.url):
        with reading(link.url):
            file = local_path(link.url).open("rb")
    else:
        file = RemoteFile(client.transport, link.url)
    with file:
        yield Archive(file, lambda cause: FetchError(link.url, cause))
        if isinstance(file, RemoteFile) and (whole := file.whole):
            check_hash(whole, link.url, link.sha256)


@contextlib.contextmanager
def open_local_wheel(path: Path) -> Iterator[Archive]:
    """A wheel that the user named."""

    def refuse(cause: str) -> InputError:
        return InputError(f"cannot read {path}: {cause}")

    try:
        file = path.open("rb")
    except OSError as error:
        raise refuse(str(error.strerror)) from None
    with file:
        yield Archive(file, refuse)
