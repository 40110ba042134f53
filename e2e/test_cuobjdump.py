"""The fatbin scan against NVIDIA's cuobjdump, on real libraries from the package index."""

import re
from collections import Counter

import pytest
from packaging.requirements import Requirement

from e2e.support.programs import run
from gpuresolve.api.inspection import choose_wheel
from gpuresolve.binaries.scan import scan_library
from gpuresolve.catalog.store import Catalog
from gpuresolve.index_config import IndexConfig
from gpuresolve.model.target import Platform
from gpuresolve.net.archives import open_wheel
from gpuresolve.net.client import HttpClient

# CUDA 13's cuobjdump refuses code for the GPUs that it has dropped.
CUOBJDUMP = "cuda-cuobjdump=12.9"
LIBRARIES = [
    ("tensorflow==2.22.0", "tensorflow/libtensorflow_cc.so.2"),
    ("nvidia-cudnn-cu12==9.11.0.98", "nvidia/cudnn/lib/libcudnn_ops.so.9"),
    ("torch==2.8.0", "torch/lib/libtorch_cuda.so"),
    pytest.param("torchvision==0.23.0", "torchvision/_C.so", marks=pytest.mark.brief),
]


@pytest.fixture(scope="module")
def cuobjdump(module_work):
    return module_work.conda(CUOBJDUMP).prefix / "bin" / "cuobjdump"


def saved_to(file, chunks):
    for chunk in chunks:
        file.write(chunk)
        yield chunk


@pytest.mark.parametrize(("spec", "member"), LIBRARIES)
def test_the_scan_counts_what_cuobjdump_counts(cuobjdump, work, note, spec, member):
    library = work.folder / "library.so"
    with HttpClient(IndexConfig(inherit=True), timeout=120) as client:
        link = choose_wheel(client, Requirement(spec), Platform.LINUX_64, None, Catalog.default())
        with open_wheel(client, link) as wheel, library.open("wb") as file:
            scan = scan_library(saved_to(file, wheel.iter_chunks(member)))
    ours = Counter(
        (kind, arch.sm)
        for kernels in scan.kernels.elements()
        for kind, archs in zip(("elf", "ptx"), kernels, strict=True)
        for arch in archs
    )
    # The plain dump, since `--list-elf` leaves out the `f` of a family target.
    dump = run(cuobjdump, library).stdout
    theirs = Counter(re.findall(r"Fatbin (elf|ptx) code:\n=+\narch = (\w+)", dump))
    note(f"{scan.kernels.total()} fatbins, {theirs.total()} entries")
    assert theirs
    assert ours == theirs
