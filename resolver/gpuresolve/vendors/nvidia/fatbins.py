"""Find fatbins, NVIDIA's containers of GPU code, in a stream of bytes.

The layout is observed, not published. A container's header gives the size of its entries; each
entry has an uncompressed header with its kind and architecture. Only a few payloads are unpacked,
to learn which toolkit compiled them.
"""

import re
import struct
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from packaging.version import Version

from gpuresolve.catalog.data import load_table
from gpuresolve.model.versions import Arch, parse_version

_CONTAINER = struct.pack("<IHH", 0xBA55ED50, 1, 16)
_CONTAINER_SIZE = struct.Struct("<8xQ")
_ENTRY = struct.Struct("<HHIQI4xHHI8xQ8xQ")
_PTX, _CUBIN = 1, 2
_SUFFIX_FLAGS = {0x100000: "a", 0x200000: "f"}
_LZ4_FLAG, _ZSTD_FLAG = 0x2000, 0x8000
_MAX_ENTRY_HEADER_SIZE = 2**20
_MAX_PACKED_SIZE, _MAX_UNPACKED_SIZE, _MAX_UNPACKINGS = 2**22, 2**25, 64
_COMPILER = re.compile(rb"Cuda compilation tools, release ([0-9]{1,2}\.[0-9])\b")
MAX_HEADERS = 200_000
"""The limit on container and entry headers in one library. It bounds a scan's memory."""


class FatbinTargets(NamedTuple):
    """The targets of a fatbin's entries, sorted, with any repeats."""

    sass: tuple[Arch, ...]
    ptx: tuple[Arch, ...]


class Fatbin(NamedTuple):
    offset: int
    targets: FatbinTargets
    toolkit: Version | None = None
    """The CUDA that compiled it. It is read only of the first fatbin with these targets."""


class _Entry(NamedTuple):
    kind: int
    version: int
    header_size: int
    payload_size: int
    packed_size: int
    isa_minor: int
    isa_major: int
    number: int
    flags: int
    unpacked_size: int


class _Container(NamedTuple):
    targets: FatbinTargets
    cubin: tuple[_Entry, bytes] | None
    """The first that is small enough to unpack."""
    ptx: _Entry | None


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
    stream, unpackings = _Stream(chunks), 0
    known: set[FatbinTargets] = set()
    while stream.advance_to(_CONTAINER) and (header := stream.peek_header(_CONTAINER_SIZE)):
        offset, toolkit = stream.position, None
        stream.position += _CONTAINER_SIZE.size
        found = _read_entries(stream, stream.position + header[0])
        if not (found and any(found.targets)):
            continue
        if found.targets not in known and unpackings < _MAX_UNPACKINGS:
            unpackings += 1
            if toolkit := _read_toolkit(found):
                known.add(found.targets)
        yield Fatbin(offset, found.targets, toolkit)


def _read_entries(stream: _Stream, end: int) -> _Container | None:
    targets: dict[int, list[Arch]] = {_CUBIN: [], _PTX: []}
    cubin, ptx = None, None
    while header := stream.peek_header(_ENTRY):
        entry = _Entry(*header)
        entry_end = stream.position + entry.header_size + entry.payload_size
        fits = _ENTRY.size <= entry.header_size <= _MAX_ENTRY_HEADER_SIZE and entry_end <= end
        if entry.version >> 8 != 1 or not fits:
            break
        # Other kinds, such as link-time IR, run on no GPU.
        if entry.kind in targets and 10 <= entry.number < 1000:
            suffix = next((text for bit, text in _SUFFIX_FLAGS.items() if entry.flags & bit), "")
            targets[entry.kind].append(Arch(*divmod(entry.number, 10), suffix))
        if entry.kind == _PTX:
            ptx = entry
        elif entry.kind == _CUBIN and not cubin and entry.payload_size <= _MAX_PACKED_SIZE:
            stream.position += entry.header_size
            cubin = entry, stream.peek(entry.payload_size) or b""
        # A payload counts only if the file reaches its last byte.
        stream.position = entry_end - 1
        if not stream.peek(1):
            break
        stream.position = entry_end
        if entry_end == end:
            sorted_targets = (tuple(sorted(targets[kind])) for kind in (_CUBIN, _PTX))
            return _Container(_intern_targets(*sorted_targets), cubin, ptx)
    return None


def _read_toolkit(container: _Container) -> Version | None:
    """Return the CUDA that a cubin states, or else the one that goes with the PTX's version."""
    cubin = _unpack(*container.cubin) if container.cubin else b""
    if stated := _COMPILER.search(cubin):
        return parse_version(stated[1].decode())
    # Up to CUDA 12.9, the ELF header's `e_version` is 128 for 12.8.
    if (
        cubin.startswith(b"\x7fELF")
        and 50 <= (number := int.from_bytes(cubin[20:24], "little")) < 130
    ):
        return parse_version(f"{number // 10}.{number % 10}")
    if ptx := container.ptx:
        toolkits = load_table("nvidia/architectures")["ptx_isa"]["toolkits"]
        known = toolkits.get(f"{ptx.isa_major}.{ptx.isa_minor}") or toolkits.get(str(ptx.isa_major))
        return parse_version(known) if known else None
    return None


def _unpack(entry: _Entry, payload: bytes) -> bytes:
    if not entry.flags & (_LZ4_FLAG | _ZSTD_FLAG):
        return payload
    import lz4.block
    import zstandard

    packed, size = payload[: entry.packed_size], min(entry.unpacked_size, _MAX_UNPACKED_SIZE)
    try:
        if entry.flags & _ZSTD_FLAG:
            return zstandard.ZstdDecompressor().stream_reader(packed).read(size)
        return bytes(lz4.block.decompress(packed, size))
    except (lz4.block.LZ4BlockError, zstandard.ZstdError, ValueError):
        return b""


# Thousands of fatbins share a few sets of targets.
_intern_targets = lru_cache(maxsize=1024)(FatbinTargets)
