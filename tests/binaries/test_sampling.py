"""A solve reads as little of a wheel as will do."""

import io
import random

import pytest
from packaging.version import Version

from gpuresolve.binaries import sampling
from gpuresolve.binaries.budgets import IN_A_SOLVE, ReadingBudget
from gpuresolve.binaries.sampling import sample_package
from gpuresolve.errors import InputError
from gpuresolve.net.archives import ZipArchive
from gpuresolve.net.limits import SizeLimit
from tests.support.fatbins import cubin, elf, fatbin, library
from tests.support.wheels import LINUX, wheel

MIB = 2**20
NOISE = random.Random(0).randbytes(8 * MIB)
LATE = library("70 80", rodata=NOISE)
"""Nothing in its head tells of its kernels."""


def sample(members, name="demo", budget=IN_A_SOLVE, **more):
    made = wheel(name, "1", LINUX, members=members, **more)
    archive = ZipArchive(io.BytesIO(made.data), InputError)
    found = sample_package(archive, archive.find("*"), name, Version("1"), budget)
    return found.sass and " ".join(map(str, found.sass)), archive.bytes_read / MIB


def test_an_ordinary_wheel_costs_the_head_of_one_library():
    kernels, cost = sample({"demo/a.so": elf(rodata=NOISE), "demo/b.so": elf(rodata=NOISE[:MIB])})
    assert (kernels, cost <= 0.25) == ((), True)


@pytest.mark.parametrize(
    "hint",
    [
        {"name": "demo-gpu"},
        {"requires": ["torch"]},
        {"requires": ["nvidia-nccl-cu12"]},
        {"members": {"demo/cuda_ops.so": LATE}},
        {"members": {"demo/a.so": LATE, "demo.libs/libcudart-1a2b3c4d.so.12": ""}},
        {"members": {"demo/a.so": library("70 80", "", "12.4", "libcudart.so.12", rodata=NOISE)}},
        {"members": {"demo/a.so": library("70 80", rodata=b"\0mkfifo\0" + NOISE)}},
    ],
    ids=["name", "torch", "NVIDIA's wheel", "library's name", "copy", "link", "static runtime"],
)
def test_any_hint_leads_to_the_kernels(hint):
    assert sample(**{"members": {"demo/a.so": LATE}, **hint})[0] == "7.0 8.0"


def test_a_library_whose_imports_reach_no_gpu_is_left_there():
    kernels, cost = sample({"demo/a.so": elf(rodata=b"GLIBC_2.17\0" + NOISE)}, "demo-gpu")
    assert (kernels, cost < 3) == ((), True)


def test_a_large_library_is_read_to_its_first_fatbins():
    tuned, general = fatbin("90a", payload=cubin("12.4")), fatbin("70 80 90")
    members = {"demo/a.so": elf(tuned * 8 + general * 4 + fatbin("35", payload=NOISE))}
    kernels, cost = sample(members, budget=IN_A_SOLVE._replace(whole=MIB))
    assert (kernels, cost < 3) == ("7.0 8.0 9.0", True)


def test_past_the_budget_the_kernels_are_unknown():
    budget = ReadingBudget(MIB, SizeLimit("this test", 4 * MIB))
    kernels, cost = sample({"demo/a.so": LATE}, "demo-gpu", budget)
    assert (kernels, cost <= 4) == (None, True)


@pytest.mark.parametrize(("head", "kernels"), [(b"", "7.0 8.0"), (b"GLIBC_2.17\0", ())])
def test_a_large_library_is_read_unless_its_imports_are_plain(monkeypatch, head, kernels):
    monkeypatch.setattr(sampling, "_LARGE_BYTES", MIB)
    assert sample({"demo/a.so": library("70 80", rodata=head + NOISE)})[0] == kernels


def test_ptx_that_comes_first_hides_no_kernels():
    members = {"demo/a.so": elf(fatbin(ptx="120") * 40 + fatbin("70 80", "80") * 20)}
    assert sample(members, budget=IN_A_SOLVE._replace(whole=0))[0] == "7.0 8.0"
