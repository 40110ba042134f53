"""Learn an ELF or PE file's sections and imports while it is read once, from start to end.

A file's header locates its tables, but the names that they refer to may come earlier in the stream.
So an `ObjectLayout` keeps the tables, and the offset of every string that may be needed.
"""

import mmap
import re
import struct
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from gpuresolve.binaries.searching import find_any

_HEAD_SIZE = 2**16
_MAX_TABLE_SIZE = 2**22
_MAX_NAME_LENGTH = 160
_MAX_NAME_MATCHES = 100_000
_NAME = re.compile(rb"[!-~]{1,%d}(?=\0)" % (_MAX_NAME_LENGTH - 1))


class SectionRole(Enum):
    KERNELS = auto()
    """Code that nvcc compiled and the CUDA runtime registers."""
    LINK_INPUT = auto()
    """Relocatable code that was input to the device linker, and is never loaded."""
    OTHER = auto()


# PE truncates section names to eight characters.
_ROLES = {
    ".nv_fatbin": SectionRole.KERNELS,
    ".nv_fatb": SectionRole.KERNELS,
    "__nv_relfatbin": SectionRole.LINK_INPUT,
    "__nv_rel": SectionRole.LINK_INPUT,
}


class _Region(NamedTuple):
    offset: int
    size: int
    address: int = 0


class _Table:
    """A region of the file, collected from the chunks as they are read."""

    def __init__(self, offset: int = 0, size: int = 0) -> None:
        self._next, self._end = offset, offset + min(size, _MAX_TABLE_SIZE)
        self.data = bytearray()

    def collect(self, offset: int, chunk: bytes) -> None:
        if offset <= self._next < self._end:
            piece = chunk[self._next - offset : self._end - offset]
            self.data += piece
            self._next += len(piece)

    def fill(self, whole_file: bytes | mmap.mmap) -> None:
        self.collect(self._next, whole_file[self._next : self._end])


class _Elf:
    """The tables of a 64-bit little-endian ELF file, as on every platform with CUDA wheels."""

    prefixes = (
        *(b".nv_fatbin", b"__nv_relfatbin", b"libcu", b"libn", b"libtorch", b"libc10"),
        *(b"libc.so.6", b"GLIBC_2.", b"_ZN3c106detail", b"_ZN5torch7Library"),
        *(b".hip_fatbin", b".rocm_kpack_ref", b"__CLANG_OFFLOAD_BUNDLE__sycl", b"libsycl"),
        *(b"libamd", b"libhip", b"libhsa", b"libroc", b"librccl", b"libMIOpen", b"libmigraphx"),
    )
    _LOAD, _DYNAMIC = 1, 2
    _NEEDED, _STRTAB = 1, 5

    def __init__(self, head: bytes) -> None:
        fields = struct.unpack_from("<QQ8xH2xHH", head, 32)
        programs_at, sections_at, programs, sections, self._names_section = fields
        rows = _unpack_rows("<I4xQQ8xQ16x", head[programs_at : programs_at + programs * 56])
        segments = [(kind, _Region(at, size, address)) for kind, at, address, size in rows]
        self._loaded = [region for kind, region in segments if kind == self._LOAD]
        dynamic = next((region for kind, region in segments if kind == self._DYNAMIC), None)
        self._sections = _Table(sections_at, sections * 64)
        self.imports = _Table(dynamic.offset, dynamic.size) if dynamic else _Table()
        self.tables = [self._sections, self.imports]

    def list_sections(self, names: dict[int, str]) -> list[tuple[str, _Region]]:
        rows = _unpack_rows("<I20xQQ24x", self._sections.data)
        if self._names_section >= len(rows):
            return []
        strings = rows[self._names_section][1]
        return [(names.get(strings + name, ""), _Region(at, size)) for name, at, size in rows]

    def list_import_offsets(self) -> list[int]:
        rows = _unpack_rows("<qQ", self.imports.data)
        strings = next((address for tag, address in rows if tag == self._STRTAB), 0)
        return [_locate(self._loaded, strings + at) for tag, at in rows if tag == self._NEEDED]


class _Pe:
    prefixes = (
        *(b"cudart64_", b"cudnn", b"cublas", b"cufft64_", b"curand64_", b"cusolver64_"),
        *(b"cusparse64_", b"nvrtc64_", b"torch_c", b"c10.dll", b"?torchCheckFail"),
        *(b"amdhip64", b"sycl"),
    )

    def __init__(self, head: bytes) -> None:
        (start,) = struct.unpack_from("<I", head, 60)
        count, optional_size = struct.unpack_from("<H12xH", head, start + 6)
        imports_at, imports_size = struct.unpack_from("<II", head, start + 24 + 120)
        table = start + 24 + optional_size
        rows = (struct.unpack_from("<8s4xIII", head, table + 40 * row) for row in range(count))
        self._sections = [
            (name.rstrip(b"\0").decode("latin-1"), _Region(at, size, address))
            for name, address, size, at in rows
        ]
        self._loaded = [region for _, region in self._sections]
        self.imports = _Table(_locate(self._loaded, imports_at), min(imports_size, _HEAD_SIZE))
        self.tables = [self.imports]

    def list_sections(self, names: dict[int, str]) -> list[tuple[str, _Region]]:
        return self._sections

    def list_import_offsets(self) -> list[int]:
        rows = _unpack_rows("<12xI4x", self.imports.data)
        return [_locate(self._loaded, name) for (name,) in rows]


class ObjectLayout:
    """The layout of an ELF or PE file, known once it has been streamed. Empty for other files."""

    def __init__(self) -> None:
        self._format: _Elf | _Pe | None = None
        self._names: dict[int, str] = {}
        self._name_matches = 0

    def stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Yield the file's bytes unchanged, recording its tables and names."""
        offset, overlap = 0, b""
        for chunk in _join_head(chunks):
            if offset == 0:
                self._format = _detect_format(chunk)
            if self._format:
                for table in self._format.tables:
                    table.collect(offset, chunk)
                window = overlap + chunk
                self._record_names(self._format.prefixes, window, offset - len(overlap))
                overlap = window[-_MAX_NAME_LENGTH:]
            offset += len(chunk)
            yield chunk

    def list_sections(self) -> list[tuple[str, range]]:
        """Return each section's offsets, and its name if that is of interest."""
        sections = self._format.list_sections(self._names) if self._format else []
        return [(name, range(at, at + size)) for name, (at, size, _) in sections]

    def list_section_roles(self) -> list[tuple[range, SectionRole]]:
        """Return the offsets and role of each section that is meant for fatbins."""
        known = [(span, _ROLES[name]) for name, span in self.list_sections() if name in _ROLES]
        return known[: len(_ROLES)]

    def list_names(self) -> set[str]:
        """Return the strings that begin as a library or a symbol of interest does."""
        return set(self._names.values())

    def list_linked_libraries(self) -> set[str]:
        """Return those names that are linked, not merely mentioned.

        Where the reading stopped before the table of imports, they are the names that stand with
        glibc's, among those of the symbols.
        """
        if not (self._format and self._format.imports.data):
            versions = (at for at, name in self._names.items() if name.startswith("GLIBC_2."))
            end = min(versions, default=-_HEAD_SIZE) + _HEAD_SIZE
            early = {name for at, name in self._names.items() if at < end}
            return early if "libc.so.6" in early else set()
        return {self._names[at] for at in self._format.list_import_offsets() if at in self._names}

    def _record_names(self, prefixes: tuple[bytes, ...], window: bytes, offset: int) -> None:
        for index in islice(find_any(prefixes, window), _MAX_NAME_MATCHES - self._name_matches):
            self._name_matches += 1
            if name := _NAME.match(window, index):
                self._names[offset + index] = name[0].decode()


def list_needed(data: bytes | mmap.mmap) -> list[str]:
    """Return the DT_NEEDED entries of a whole ELF file. Any other file has none."""
    elf = _detect_format(data[:_HEAD_SIZE])
    if not isinstance(elf, _Elf):
        return []
    elf.imports.fill(data)
    names = (_NAME.match(data[at : at + _MAX_NAME_LENGTH]) for at in elf.list_import_offsets())
    return [name[0].decode() for name in names if name]


def _join_head(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the chunks, joining the first ones so that they hold the whole file header."""
    rest, head = iter(chunks), bytearray()
    for chunk in rest:
        head += chunk
        if len(head) >= _HEAD_SIZE:
            break
    yield bytes(head)
    yield from rest


def _detect_format(head: bytes) -> _Elf | _Pe | None:
    try:
        if head.startswith(b"\x7fELF\x02\x01"):
            return _Elf(head[:_HEAD_SIZE])
        return _Pe(head[:_HEAD_SIZE]) if head.startswith(b"MZ") else None
    except struct.error:
        return None


def _unpack_rows(fmt: str, data: bytes | bytearray) -> list[tuple[int, ...]]:
    return list(struct.iter_unpack(fmt, data[: len(data) - len(data) % struct.calcsize(fmt)]))


def _locate(regions: list[_Region], address: int) -> int:
    """Return the file offset of a memory address, or -1."""
    inside = (region for region in regions if 0 <= address - region.address < region.size)
    return next((region.offset + address - region.address for region in inside), -1)
