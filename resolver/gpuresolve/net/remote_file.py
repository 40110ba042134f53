"""A seekable file object over HTTP range requests."""

import io
import re
import tempfile
from collections.abc import Generator
from typing import IO, TYPE_CHECKING, NamedTuple

from gpuresolve.net import limits
from gpuresolve.net.errors import FetchError, StatusError, TransientError

if TYPE_CHECKING:
    from requests import Response

    from gpuresolve.net.transport import Transport

# Enough to find a zip's end record, and to hold most wheels' central directory and METADATA.
_TAIL_BYTES = 2**16 + 2**10
_MAX_DISCONNECTS = 20
_NO_SUFFIX_RANGES = (400, 405, 416, 501)


class _ContentRange(NamedTuple):
    start: int
    end: int
    total: int


class RemoteFile(io.RawIOBase):
    """A remote file. Sequential reads share one request, which resumes after a disconnect.

    If the server ignores `Range`, the file is downloaded once, to a temporary file, if it is
    within the limit `whole`.
    """

    def __init__(
        self, transport: "Transport", url: str, whole: limits.SizeLimit = limits.DOWNLOAD
    ) -> None:
        self._transport, self._url, self._whole = transport, url, whole
        self._size = self._position = self._expected_end = 0
        self._tail = b""
        self._copy: IO[bytes] | None = None
        self._stream: Generator[bytes] | None = None
        self._pending = io.BytesIO()
        self._stream_position = self._stream_end = self._disconnects = 0
        transport.call_with_retries(url, self._read_tail)

    def expect_reads_until(self, end: int) -> None:
        """Declare the offset at which the next reads end, so that one request serves them all."""
        self._expected_end = end

    @property
    def complete_file(self) -> IO[bytes] | None:
        """The complete file, or None if only parts have been downloaded."""
        return self._copy or (io.BytesIO(self._tail) if len(self._tail) == self._size else None)

    @property
    def tail(self) -> bytes:
        """The end of the file, which came with the first request."""
        return self._tail

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("seek before the start")
        self._position = position
        return position

    def read(self, size: int = -1, /) -> bytes:
        end = self._size if size < 0 else min(self._position + size, self._size)
        pieces = []
        while self._position < end:
            piece = self._transport.call_with_retries(self._url, lambda: self._read_some(end))
            pieces.append(piece)
            self._position += len(piece)
        return b"".join(pieces)

    def close(self) -> None:
        self._close_stream()
        if self._copy:
            self._copy.close()
        super().close()

    def _read_some(self, end: int) -> bytes:
        tail_start = self._size - len(self._tail)
        if self._position >= tail_start:
            return self._tail[self._position - tail_start : end - tail_start]
        if not self._copy and not (self._stream and self._stream_position == self._position):
            self._open_stream(min(max(end, self._expected_end), tail_start))
        if self._copy:
            self._copy.seek(self._position)
            return self._copy.read(end - self._position)
        try:
            return self._read_stream(min(end, self._stream_end) - self._position)
        except TransientError:
            self._close_stream()
            # Any progress resets the retry count, so disconnects need a limit of their own.
            self._disconnects += 1
            if self._disconnects > _MAX_DISCONNECTS:
                raise FetchError(self._url, "the answer is cut short again and again") from None
            raise

    def _read_stream(self, size: int) -> bytes:
        assert self._stream is not None
        if not (data := self._pending.read(size)):
            self._pending = io.BytesIO(next(self._stream, b""))
            if not (data := self._pending.read(size)):
                raise TransientError(self._url, "the answer was cut short", wait=0)
        self._stream_position += len(data)
        if self._stream_position == self._stream_end:
            # Reading to the very end hands the connection back to the pool.
            next(self._stream, None)
            self._close_stream()
        return data

    def _open_stream(self, end: int) -> None:
        self._close_stream()
        response = self._request_range(f"{self._position}-{end - 1}")
        if response.status_code == 200:
            known_size = self._size
            self._download(response)
            if self._size != known_size:
                raise FetchError(self._url, "it changed while it was being read")
            return
        span = self._parse_content_range(response)
        is_enough = span.end >= min(end, span.start + _TAIL_BYTES)
        if span.start != self._position or span.total != self._size or not is_enough:
            response.close()
            raise FetchError(self._url, "the server sent another range than the one asked for")
        self._stream = self._transport.iter_body(self._url, response, limits.DOWNLOAD)
        self._stream_position, self._stream_end = span.start, span.end

    def _close_stream(self) -> None:
        if self._stream:
            self._stream.close()
        self._stream, self._pending = None, io.BytesIO()

    def _read_tail(self) -> None:
        response = self._request_tail()
        if response.status_code == 200:
            self._download(response)
            return
        span = self._parse_content_range(response)
        tail = b"".join(self._transport.iter_body(self._url, response, limits.TEXT_MEMBER))
        if len(tail) != span.end - span.start:
            raise TransientError(self._url, "the answer was cut short", wait=0)
        self._size, self._tail = span.total, tail if span.end == span.total else b""

    def _request_tail(self) -> "Response":
        """Request the end of the file, by offset if the server does not support suffix ranges."""
        try:
            response = self._request_range(f"-{_TAIL_BYTES}")
        except StatusError as error:
            if error.status not in _NO_SUFFIX_RANGES:
                raise
            with self._request_range("0-0") as first:
                size = self._parse_content_range(first).total if first.status_code == 206 else 0
        else:
            size = limits.get_content_length(response.headers) or 0
            ignored = response.status_code == 200 and size > _TAIL_BYTES
            if not ignored or response.headers.get("Accept-Ranges") != "bytes":
                return response
            response.close()
        return self._request_range(f"{max(size - _TAIL_BYTES, 0)}-")

    def _download(self, response: "Response") -> None:
        try:
            copy = tempfile.TemporaryFile()  # noqa: SIM115 (close() closes it)
            self._copy, self._tail = copy, b""
            copy.writelines(self._transport.iter_body(self._url, response, self._whole))
            copy.flush()
        except OSError as error:
            cause = f"the server ignores ranges, and saving the file failed ({error.strerror})"
            raise FetchError(self._url, cause, hint="free some space, or set TMPDIR") from None
        except TransientError:
            self._copy = None
            copy.close()
            raise
        self._size = copy.tell()

    def _request_range(self, span: str) -> "Response":
        headers = {"Range": f"bytes={span}", "Accept-Encoding": "identity"}
        return self._transport.open(self._url, headers)

    def _parse_content_range(self, response: "Response") -> _ContentRange:
        header = response.headers.get("Content-Range", "")
        match = re.fullmatch(r"bytes ([0-9]{1,18})-([0-9]{1,18})/([0-9]{1,18})", header)
        if not match or not int(match[1]) <= int(match[2]) < int(match[3]):
            response.close()
            raise FetchError(self._url, "the server sent a range without saying which")
        return _ContentRange(int(match[1]), int(match[2]) + 1, int(match[3]))
