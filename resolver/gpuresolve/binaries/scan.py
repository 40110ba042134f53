"""Work out which architectures an ELF or PE library was compiled for, reading it in one pass.

A file's header locates its tables, but the names that they refer to may come earlier in the stream.
So an `ObjectLayout` keeps the tables, and the offset of every string that may be needed.
"""

import re
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from gpuresolve.model.versions import Arch
from gpuresolve.vendors.nvidia.fatbins import FatbinTargets, find_fatbins

MIN_SHARE = 0.01
_COMMON_SHARE = 0.15
_MAJORITY_SHARE = 0.8
_RIVAL_SHARE = 0.5

_HEAD_SIZE = 2**16
_MAX_TABLE_SIZE = 2**22
_MAX_NAME_LENGTH = 96
_MAX_NAME_MATCHES = 100_000
_NAME = re.compile(rb"[!-~]{1,%d}(?=\0)" % (_MAX_NAME_LENGTH - 1))


class LibraryScan(NamedTuple):
    kernels: Counter[FatbinTargets]
    """How many fatbins of the kernel section have each set of targets, in file order."""
    embedded: Counter[FatbinTargets]
    """The same for fatbins embedded as data, or in a file whose sections are unknown."""
    linked: list[str]

    @property
    def main_counts(self) -> Counter[FatbinTargets]:
        """The counts that decide the targets: the kernel section's, if it has any."""
        return self.kernels or self.embedded


def scan_library(chunks: Iterable[bytes], most: int | None = None) -> LibraryScan:
    """Scan an ELF or PE file in one pass, stopping early after `most` fatbins if given."""
    layout = ObjectLayout()
    fatbins = list(islice(find_fatbins(layout.stream(chunks)), most))
    roles = layout.list_section_roles()
    counts: dict[SectionRole, Counter[FatbinTargets]] = {role: Counter() for role in SectionRole}
    for offset, kernels in fatbins:
        role = next((role for span, role in roles if offset in span), SectionRole.OTHER)
        counts[role][kernels] += 1
    linked = layout.list_linked_libraries()
    return LibraryScan(counts[SectionRole.KERNELS], counts[SectionRole.OTHER], linked)


def find_main_targets(counts: Counter[FatbinTargets]) -> FatbinTargets:
    """Return the targets that the library as a whole was compiled for."""
    if dominant := find_dominant_targets(counts):
        return dominant
    # No set dominates when each architecture has fatbins of its own.
    threshold = counts.total() * MIN_SHARE
    by_kind = (sorted(count_by_arch(counts, kind).items()) for kind in FatbinTargets._fields)
    sass, ptx = (tuple(arch for arch, count in found if count >= threshold) for found in by_kind)
    return FatbinTargets(sass, ptx)


def find_dominant_targets(counts: Counter[FatbinTargets]) -> FatbinTargets | None:
    """Return the most common set of targets, or None if even that is rare.

    The union would count a lone kernel for one GPU as support for it, and a share of all fatbins
    would count NVIDIA's statically linked code. Kernels tuned for a single architecture can
    outnumber the general ones, so they win only where those are few.
    """
    sets: Counter[FatbinTargets] = Counter()
    for (sass, ptx), count in counts.items():
        sets[FatbinTargets(tuple(dict.fromkeys(sass)), tuple(dict.fromkeys(ptx)))] += count
    ranked = sorted(sets, key=lambda kernels: (-sets[kernels], len(kernels.sass), kernels))
    common = [kernels for kernels in ranked if sets[kernels] >= sets.total() * _COMMON_SHARE]
    majority = (kernels for kernels in common if sets[kernels] >= sets.total() * _MAJORITY_SHARE)
    if not (main := next(filter(_is_multi_arch, common), None) or next(majority, None)):
        return None
    # Statically linked code may share the SASS and not the PTX. The linker puts it last.
    rivals = (kernels for kernels in sets if sets[kernels] >= sets[main] * _RIVAL_SHARE)
    return next(kernels for kernels in rivals if kernels.sass == main.sass)


def count_by_arch(counts: Counter[FatbinTargets], kind: str) -> Counter[Arch]:
    """Return how many fatbins have `sass` or `ptx` for each architecture."""
    found: Counter[Arch] = Counter()
    for kernels, count in counts.items():
        found.update(dict.fromkeys(getattr(kernels, kind), count))
    return found


def _is_multi_arch(kernels: FatbinTargets) -> bool:
    return len({*kernels.sass, *kernels.ptx}) > 1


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


class _Elf:
    """The tables of a 64-bit little-endian ELF file, as on every platform with CUDA wheels."""

    prefixes = (b".nv_fatbin", b"__nv_relfatbin", b"libcud")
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
        self._dynamic = _Table(dynamic.offset, dynamic.size) if dynamic else _Table()
        self.tables = [self._sections, self._dynamic]

    def list_sections(self, names: dict[int, str]) -> list[tuple[str, _Region]]:
        rows = _unpack_rows("<I20xQQ24x", self._sections.data)
        if self._names_section >= len(rows):
            return []
        strings = rows[self._names_section][1]
        return [(names.get(strings + name, ""), _Region(at, size)) for name, at, size in rows]

    def list_import_offsets(self) -> list[int]:
        rows = _unpack_rows("<qQ", self._dynamic.data)
        strings = next((address for tag, address in rows if tag == self._STRTAB), 0)
        return [_locate(self._loaded, strings + at) for tag, at in rows if tag == self._NEEDED]


class _Pe:
    prefixes = (b"cudart64_", b"cudnn64_")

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
        self._imports = _Table(_locate(self._loaded, imports_at), min(imports_size, _HEAD_SIZE))
        self.tables = [self._imports]

    def list_sections(self, names: dict[int, str]) -> list[tuple[str, _Region]]:
        return self._sections

    def list_import_offsets(self) -> list[int]:
        rows = _unpack_rows("<12xI4x", self._imports.data)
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
                for prefix in self._format.prefixes:
                    self._record_names(prefix, window, offset - len(overlap))
                overlap = window[-_MAX_NAME_LENGTH:]
            offset += len(chunk)
            yield chunk

    def list_section_roles(self) -> list[tuple[range, SectionRole]]:
        """Return the offsets and role of each section that is meant for fatbins."""
        sections = self._format.list_sections(self._names) if self._format else []
        known = [(name, region) for name, region in sections if name in _ROLES][: len(_ROLES)]
        return [(range(at, at + size), _ROLES[name]) for name, (at, size, _) in known]

    def list_linked_libraries(self) -> list[str]:
        """Return the CUDA and cuDNN libraries that are linked, not those merely mentioned."""
        offsets = self._format.list_import_offsets() if self._format else []
        return sorted({self._names[offset] for offset in offsets if offset in self._names})

    def _record_names(self, prefix: bytes, window: bytes, offset: int) -> None:
        index = window.find(prefix)
        while index >= 0 and self._name_matches < _MAX_NAME_MATCHES:
            self._name_matches += 1
            if name := _NAME.match(window, index):
                self._names[offset + index] = name[0].decode()
            index = window.find(prefix, index + len(prefix))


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
