"""Read what a plan must know of a wheel's GPU code, by as few bytes as will do.

A deflated library can only be read from its start, and its fatbins come late. So the wheel's name,
metadata and list of members say whether it is worth the bytes; then the head of each library does.
"""

import fnmatch
import re
from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from posixpath import basename

from packaging.version import Version

from gpuresolve.binaries.budgets import ReadingBudget
from gpuresolve.binaries.inspector import find_recipe
from gpuresolve.binaries.members import (
    PackageFiles,
    choose_deciding,
    describe_libraries,
    is_library,
    list_own_libraries,
    read_metadata_text,
    scan_member,
)
from gpuresolve.binaries.other_vendors import add_other_vendors, find_flaw
from gpuresolve.binaries.scan import LibraryScan, count_majors, find_main_targets
from gpuresolve.binaries.searching import find_any
from gpuresolve.catalog.data import load_table
from gpuresolve.model.measurement import Measurement
from gpuresolve.vendors.amd.wheels import is_rocm_library
from gpuresolve.vendors.nvidia.fatbins import FatbinTargets
from gpuresolve.vendors.nvidia.sonames import find_cuda_major, is_nvidia_library

_MIB = 2**20
_HEAD_BYTES = _MIB // 4
_MAX_HEAD_CHUNKS = 64
_LARGE_BYTES = 40 * _MIB
_END_OF_IMPORTS = b"GLIBC_2."
_FIRST_FATBINS = 12
_MAX_LIBRARIES = 24
_NOTABLE_SHARE = 0.01
_DECIDING_SHARE = 0.02
"""Of the bytes, since fatbins are not counted. Tuned kernels take more bytes than general ones."""


def sample_package(
    files: PackageFiles, members: Sequence[str], name: str, version: Version, budget: ReadingBudget
) -> Measurement:
    """Return what the start of a package's libraries shows. Past the budget, `sass` is None."""
    own = sorted(list_own_libraries(members), key=files.get_size, reverse=True)
    is_listed = name in load_table("packages")["measured"]
    if not (
        own and (is_listed or _is_hinted(files, members, name) or _may_have_code(files, own[0]))
    ):
        return Measurement(name, version, None, None, (), (), "no sign of GPU code", (), ())
    sizes = {member: files.get_size(member) for member in own}
    scans: dict[str, LibraryScan] = {}
    targets: dict[str, FatbinTargets] = {}
    carried, is_unfinished = list(filter(is_nvidia_library, members)), False
    for member in _select_libraries(sizes):
        left = budget.total.max_bytes - files.bytes_read
        if left < _HEAD_BYTES:
            is_unfinished = True
            break
        is_whole = sizes[member] <= min(budget.whole, left)
        chunks = _stop_if_plain(files.iter_chunks(member, left))
        scan = scan_member(files, member, chunks, None if is_whole else _FIRST_FATBINS)
        # What a repaired library links was not reached, but the wheel's copies tell of it.
        scans[member] = scan if is_whole else scan._replace(linked=[*scan.linked, *carried])
        targets[member] = find_main_targets(scan.main_counts) if is_whole else _find_widest(scan)
        is_unfinished |= budget.total.max_bytes - files.bytes_read < 2 * _MIB
    named = _find_by_recipe(name, targets)
    deciding = named or choose_deciding(targets, sizes, _DECIDING_SHARE)
    libraries = describe_libraries(scans, targets, deciding, members)
    loaded = (needed for library in libraries for needed in library.needs + library.opens)
    cuda = (libraries[0].cuda if deciding else None) or find_cuda_major(loaded)
    found = Measurement(name, version, cuda, None, (), (), "no fatbin", (), libraries)
    # Those that were not reached are unlikely to differ where several others agree.
    seen: list[object] = [kernels for kernels in targets.values() if any(kernels)]
    seen = seen or [library.gfx for library in libraries if library.gfx]
    if is_unfinished and not (named or (len(seen) > 1 and len(set(seen)) == 1)):
        return found._replace(sass=None, ptx=None, how=f"its libraries exceed {budget.total}")
    if deciding:
        how = "scan" if sizes[deciding] <= budget.whole else "first fatbins"
        found = found._replace(**targets[deciding]._asdict(), how=f"{how} of {basename(deciding)}")
    elif flaw := find_flaw(scans):
        return found._replace(sass=None, ptx=None, how=flaw)
    return add_other_vendors(found, files, members, scans)


def _get_pattern(name: str) -> str:
    return str(load_table("measuring")["signs"][name])


def _is_hinted(files: PackageFiles, members: Sequence[str], name: str) -> bool:
    """Return whether the package's name, members or metadata speak of GPU code."""
    libraries = list(filter(is_library, members))
    signs = _get_pattern("names"), _get_pattern("other_names")
    if any(is_nvidia_library(library) or is_rocm_library(library) for library in libraries) or any(
        re.search(sign, text) for sign in signs for text in (name, *libraries)
    ):
        return True
    return bool(re.search(_get_pattern("metadata"), read_metadata_text(files, members)))


def _may_have_code(files: PackageFiles, library: str) -> bool:
    """Return whether a library's head shows a GPU or torch, or a large one's hides its imports."""
    with closing(files.iter_chunks(library, _HEAD_BYTES)) as chunks:
        head = b"".join(islice(chunks, _MAX_HEAD_CHUNKS))
    is_large = files.get_size(library) > _LARGE_BYTES
    return _shows_runtime(head) or (is_large and _END_OF_IMPORTS not in head)


def _shows_runtime(chunk: bytes) -> bool:
    signs = tuple(sign.encode("latin-1") for sign in load_table("measuring")["signs"]["head"])
    return next(find_any(signs, chunk), None) is not None


def _stop_if_plain(chunks: Generator[bytes]) -> Generator[bytes]:
    """Yield a library, but stop after its imports if nothing in them could reach a GPU.

    glibc's symbol versions close the table of names. A repaired library has that at its end.
    """
    with closing(chunks):
        has_imports = False
        for chunk in chunks:
            yield chunk
            if b"dlopen\0" in chunk or _shows_runtime(chunk):
                yield from chunks
            if has_imports:
                return
            has_imports = _END_OF_IMPORTS in chunk


def _select_libraries(sizes: Mapping[str, int]) -> list[str]:
    """Return those to read. Any that are named for AMD or Intel get what is left of the budget."""
    least = sum(sizes.values()) * _NOTABLE_SHARE
    others = dict.fromkeys(m for m in sizes if re.search(_get_pattern("other_names"), basename(m)))
    named = (m for m in sizes if re.search(_get_pattern("names"), basename(m)))
    notable = (member for member, size in sizes.items() if size >= least)
    everything = sizes if len(sizes) <= _MAX_LIBRARIES else ()
    first = [m for m in dict.fromkeys([*notable, *named, *everything]) if m not in others]
    return first[:_MAX_LIBRARIES] + list(others)[:_MAX_LIBRARIES]


def _find_widest(scan: LibraryScan) -> FatbinTargets:
    """Return the targets of the general kernels, which a few tuned ones may outnumber so early."""
    counts = scan.main_counts
    widest = max(map(count_majors, counts), default=0)
    general = {targets: n for targets, n in counts.items() if count_majors(targets) == widest}
    return find_main_targets(Counter(general) if widest > 1 else counts)


def _find_by_recipe(name: str, targets: Mapping[str, FatbinTargets]) -> str | None:
    named = (m for glob in find_recipe(name).libraries for m in fnmatch.filter(targets, glob))
    return next((member for member in named if any(targets[member])), None)
