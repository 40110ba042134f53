import struct
from collections import Counter

import lz4.block
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from gpuresolve.binaries.scan import find_main_targets, scan_library
from gpuresolve.model.versions import parse_arch
from gpuresolve.vendors.nvidia.fatbins import FatbinTargets, find_fatbins
from tests.support.fatbins import container, cubin, elf, entry, fatbin, pe
from tests.support.mutation import mutations


def kernels(sass="", ptx=""):
    return FatbinTargets(*(tuple(sorted(map(parse_arch, words.split()))) for words in (sass, ptx)))


def in_chunks(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


def found_in(data):
    return [found.targets for found in find_fatbins([data])]


TARGETS = st.lists(st.sampled_from(["35", "75", "86", "90a", "100f", "120"]), max_size=3).map(
    " ".join
)
FATBINS = st.tuples(TARGETS.filter(bool), TARGETS, st.binary(max_size=40))


@given(st.lists(st.tuples(st.binary(max_size=40), FATBINS), max_size=5), st.integers(1, 300))
def test_every_fatbin_is_found_wherever_the_chunks_end(parts, chunk_size):
    data, expected = b"", []
    for filler, (sass, ptx, payload) in parts:
        expected.append((len(data + filler), kernels(sass, ptx)))
        data += filler + fatbin(sass, ptx, payload)
    assert [found[:2] for found in find_fatbins(in_chunks(data, chunk_size))] == expected


def test_an_entry_is_read_at_the_offsets_that_nvcc_writes():
    header = bytes.fromhex(
        "50ed55ba 0100 1000 4800000000000000"
        "0200 0101 40000000 0800000000000000 0000000000000000 0700 0100 5a000000"
        "0000000000000000 1100100000000000"
    )
    assert found_in(header + bytes(24)) == [kernels("90a")]


@pytest.mark.parametrize(
    "impostor",
    [
        struct.pack("<IHHQ", 0xBA55ED50, 1, 16, 2**40),
        container(entry(2, "35") + bytes(8)),
        container(entry(2, "35")[:-8]) + bytes(8),
        container(entry(8, "35")),
        container(b""),
    ],
    ids=["a constant", "underfilled", "overfilled", "link-time IR", "empty"],
)
def test_what_only_looks_like_kernels_hides_no_real_fatbin(impostor):
    assert found_in(impostor + fatbin("80")) == [kernels("80")]


def test_neither_a_payload_nor_a_cut_fatbin_counts():
    assert found_in(fatbin("80", payload=fatbin("35")) + fatbin("90")[:-1]) == [kernels("80")]


def patched_elf(*arguments, **more):
    return elf(*arguments, table_first=True, **more)


@pytest.mark.parametrize("chunk_size", [61, 2**20])
@pytest.mark.parametrize(
    ("library", "linked", "mentioned"),
    [
        (elf, "libcudart.so.12", b"libcudart.so.13\0"),
        (patched_elf, "libcudnn.so.9", b"libcudnn.so.8\0"),
        (pe, "cudart64_110.dll", b"cudart64_12.dll\0"),
    ],
)
def test_sections_and_imports_are_told_apart(library, linked, mentioned, chunk_size):
    data = library(
        fatbin("75 80") * 2,
        needed=["other.so", linked],
        rodata=bytes(70_000) + mentioned + b".nv_fatbin\0" + fatbin("75", "80") * 3,
        relocatable=fatbin("35") * 4,
    )
    scan = scan_library(in_chunks(data, chunk_size))
    assert scan[:3] == ({kernels("75 80"): 2}, {kernels("75", "80"): 3}, [linked])


def test_a_scan_that_may_stop_early_reads_no_further():
    chunks = iter(in_chunks(elf(fatbin("80", payload=bytes(50_000)) * 20), 50_000))
    assert scan_library(chunks, most=3).main_counts == {kernels("80"): 3}
    assert len(list(chunks)) > 10


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        pytest.param({("80 90",): 389, ("80 89 90",): 1}, ("80 90",), id="a lone extra kernel"),
        pytest.param(
            {("37 50 75",): 358, ("35 50 61 75",): 273, ("35 50 75",): 94},
            ("37 50 75",),
            id="statically linked libraries",
        ),
        pytest.param({("90a",): 292, ("75 90a",): 227}, ("75 90a",), id="many tuned kernels"),
        pytest.param({("53", "53"): 159, ("35 80",): 5}, ("53", "53"), id="one architecture"),
        pytest.param({("35 70", "35"): 309, ("35 70",): 379}, ("35 70", "35"), id="own code first"),
        pytest.param({("35 70", "70"): 2, ("35 70",): 379}, ("35 70",), id="stray PTX"),
        pytest.param({("80 80 90",): 2, ("70 80",): 1}, ("80 90",), id="repeats"),
        pytest.param(
            {("100",): 1362, ("80",): 477, ("90 120",): 250, ("50",): 90, ("35",): 2},
            ("50 80 90 100 120",),
            id="fatbins for each architecture",
        ),
        pytest.param({}, (), id="nothing"),
    ],
)
def test_the_main_targets(counts, expected):
    sets = Counter({kernels(*words): count for words, count in counts.items()})
    assert find_main_targets(sets) == kernels(*expected)


@pytest.mark.parametrize("library", [elf, pe])
def test_a_mutated_library_is_scanned_to_its_end(library):
    data = library(fatbin("75 90a", "90") * 2, needed=["libcudart.so.12", "cudnn64_9.dll"])
    totals = set()
    for mutant in mutations(data, 1500):
        scan = scan_library(in_chunks(mutant, 500))
        assert all(name.isprintable() for name in scan.linked)
        assert all(
            parse_arch(str(arch)) == arch for arch in find_main_targets(scan.main_counts).sass
        )
        totals.add(scan.main_counts.total())
    assert totals == {0, 1, 2}


@pytest.mark.parametrize("cuda", ["10.2", "12.9", "13.2"])
@pytest.mark.parametrize(
    ("flag", "pack"),
    [
        (0, bytes),
        (0x2000, lambda data: lz4.block.compress(data, store_size=False)),
        (0x8000, zstandard.compress),
    ],
    ids=["plain", "lz4", "zstd"],
)
def test_a_cubin_tells_its_toolkit(cuda, flag, pack):
    plain = cubin(cuda)
    packed = pack(plain)
    header = struct.pack(
        "<HHIQI8xI8xQ8xQ", 2, 0x101, 64, len(packed) + 3, len(packed), 80, flag, len(plain)
    )
    (found,) = find_fatbins([container(header + packed + bytes(3))])
    assert str(found.toolkit) == cuda
    (damaged,) = find_fatbins([container(header + b"\xff" * (len(packed) + 3))])
    assert (damaged.targets, damaged.toolkit) == (kernels("80"), None)


@pytest.mark.parametrize(("isa", "cuda"), [((8, 7), "12.8"), ((7, 5), "11"), ((30, 0), "None")])
def test_without_a_cubin_the_version_of_the_ptx_tells(isa, cuda):
    header = struct.pack("<HHIQ8xHHI32x", 1, 0x101, 64, 8, isa[1], isa[0], 80)
    (found,) = find_fatbins([container(header + bytes(8))])
    assert str(found.toolkit) == cuda


@pytest.mark.parametrize(
    ("needed", "symbol", "abi"),
    [
        ("libc10.so", "_ZN3c106detail14torchCheckFailEPKcS2_jRKNSt7__cxx1112basic_string", "cxx11"),
        ("libtorch_cpu.so", "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs", "pre-cxx11"),
        ("libtorch_cpu.so", "aoti_torch_get_dim", "stable"),
        ("libother.so", "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs", None),
    ],
)
def test_the_bond_to_torch(needed, symbol, abi):
    assert scan_library([elf(needed=[needed], rodata=symbol.encode() + b"\0")]).torch_abi == abi
