"""Find fatbins, NVIDIA's containers of GPU code, in a stream of bytes.

The layout is observed, not published. A container's header gives the size of its entries; each
entry has an uncompressed header with its kind and architecture, so no payload is ever unpacked.
"""

import struct
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from gpuresolve.model.versions import Arch

_CONTAINER = struct.pack("<IHH", 0xBA55ED50, 1, 16)
_CONTAINER_SIZE = struct.Struct("<8xQ")
# Kind, version, header size, payload size, architecture, flags.
_ENTRY = struct.Struct("<HHIQ12xI8xQ")
_PTX, _CUBIN = 1, 2
_SUFFIX_FLAGS = {0x100000: "a", 0x200000: "f"}
_MAX_ENTRY_HEADER_SIZE = 2**20
MAX_HEADERS = 200_000
"""The limit on container and entry headers in one library. It bounds a scan's memory."""


class FatbinTargets(NamedTuple):
    """The targets of a fatbin's entries, sorted, with any repeats."""

    sass: tuple[Arch, ...]
    ptx: tuple[Arch, ...]


class Fatbin(NamedTuple):
    offset: int
    targets: FatbinTargets


class TooManyHeadersError(Exception):
    """A library has more fatbin headers than the limit."""


class _Stream:
    """A forward-only reader over chunks, which buffers about one chunk."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._buffer = b""
        self._start = self._headers = 0
        self.position = 0

    def peek_header(self, layout: struct.Struct) -> tuple[int, ...] | None:
        """Unpack the header at the current position, without advancing."""
        self._headers += 1
        if self._headers > MAX_HEADERS:
            raise TooManyHeadersError
        return layout.unpack(data) if (data := self.peek(layout.size)) else None

    def peek(self, size: int) -> bytes | None:
        while self.position + size > self._start + len(self._buffer):
            if not self._refill():
                return None
        index = self.position - self._start
        return self._buffer[index : index + size]

    def advance_to(self, needle: bytes) -> bool:
        while (index := self._buffer.find(needle, self.position - self._start)) < 0:
            self.position = max(self.position, self._start + len(self._buffer) - len(needle) + 1)
            if not self._refill():
                return False
        self.position = self._start + index
        return True

    def _refill(self) -> bool:
        if (chunk := next(self._chunks, None)) is None:
            return False
        consumed = min(self.position - self._start, len(self._buffer))
        self._buffer = self._buffer[consumed:] + chunk
        self._start += consumed
        return True


def find_fatbins(chunks: Iterable[bytes]) -> Iterator[Fatbin]:
    """Yield every container, in any section, whose entries fill it exactly."""
    stream = _Stream(chunks)
    while stream.advance_to(_CONTAINER) and (header := stream.peek_header(_CONTAINER_SIZE)):
        offset = stream.position
        stream.position += _CONTAINER_SIZE.size
        kernels = _read_entries(stream, stream.position + header[0])
        if kernels and (kernels.sass or kernels.ptx):
            yield Fatbin(offset, kernels)


def _read_entries(stream: _Stream, end: int) -> FatbinTargets | None:
    targets: dict[int, list[Arch]] = {_CUBIN: [], _PTX: []}
    while header := stream.peek_header(_ENTRY):
        kind, version, header_size, payload_size, number, flags = header
        entry_end = stream.position + header_size + payload_size
        fits = _ENTRY.size <= header_size <= _MAX_ENTRY_HEADER_SIZE and entry_end <= end
        if version >> 8 != 1 or not fits:
            break
        # Other kinds, such as link-time IR, run on no GPU.
        if kind in targets and 10 <= number < 1000:
            suffix = next((letter for bit, letter in _SUFFIX_FLAGS.items() if flags & bit), "")
            targets[kind].append(Arch(number // 10, number % 10, suffix))
        # A payload counts only if the file reaches its last byte.
        stream.position = entry_end - 1
        if not stream.peek(1):
            break
        stream.position = entry_end
        if entry_end == end:
            return _intern_targets(tuple(sorted(targets[_CUBIN])), tuple(sorted(targets[_PTX])))
    return None


# Thousands of fatbins share a few sets of targets.
_intern_targets = lru_cache(maxsize=1024)(FatbinTargets)
