"""What reading a wheel moves and holds. All but the generated libraries need the package index."""

import os
import random
import statistics
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from packaging.requirements import Requirement
from packaging.version import Version

from benchmarks.harness import GPURESOLVE, Figure, run_once
from gpuresolve.api.inspection import choose_wheel
from gpuresolve.binaries.budgets import IN_A_SOLVE
from gpuresolve.binaries.inspector import measure_link
from gpuresolve.binaries.remembered import sample_link
from gpuresolve.catalog.store import Catalog
from gpuresolve.index_config import IndexConfig
from gpuresolve.model.target import Platform
from gpuresolve.net.client import HttpClient
from tests.support.fatbins import fatbin

SPEC = "torch==2.8.0"
MEMORY_LIMIT = 150
UNLISTED = (
    *("auto-gptq==0.7.1", "autoawq-kernels==0.0.9", "catboost==1.2.8", "fbgemm-gpu==1.2.0"),
    *("lmdeploy==0.9.0", "onnxruntime-genai-cuda==0.8.3", "open3d==0.19.0"),
    *("spconv-cu126==2.3.8", "vllm-flash-attn==2.6.2"),
)


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        empty_cache = {"GPURESOLVE_CACHE_DIR": scratch}
        with (
            mock.patch.dict(os.environ, empty_cache),
            HttpClient(IndexConfig(inherit=True)) as client,
        ):
            catalog = Catalog.default()
            link = choose_wheel(client, Requirement(SPEC), Platform.LINUX_64, None, catalog)
            measure_link(client, link)
            received = client.connect(link.url).bytes_received
        yield Figure(f"`inspect {SPEC}`, received", received / 1e6, "MB", 5)

        with mock.patch.dict(os.environ, empty_cache):
            costs = [_sample(spec) / 1e6 for spec in UNLISTED]
            again = sum(map(_sample, UNLISTED))
        what = f"Reading each of {len(costs)} GPU wheels that the catalog lacks"
        yield Figure(f"{what}, median received", statistics.median(costs), "MB", 25)
        yield Figure(f"{what}, most received", max(costs), "MB", 110)
        yield Figure(f"{what} again, received", again / 1e6, "MB", 0)

        for mebibytes in (16, 2048):
            path = _wheel_with_a_library(Path(scratch), mebibytes)
            cost = run_once([GPURESOLVE, "inspect", "--deep", str(path)])
            what = f"Deep scan of a generated {mebibytes:,} MiB library, memory"
            yield Figure(what, cost.megabytes, "MB", MEMORY_LIMIT)

        command = [GPURESOLVE, "inspect", "--deep", "--platform", "linux-64", SPEC]
        cost = run_once(command, environment=empty_cache)
        yield Figure(f"`inspect --deep {SPEC}`, memory", cost.megabytes, "MB", MEMORY_LIMIT)


def _sample(spec: str) -> int:
    """Return the bytes that a solve receives to learn a wheel's GPU code."""
    requirement = Requirement(spec)
    with HttpClient(IndexConfig(inherit=True)) as client:
        link = choose_wheel(client, requirement, Platform.LINUX_64, None, Catalog.default())
        transport, version = client.connect(link.url), Version(spec.partition("==")[2])
        before = transport.bytes_received
        found = sample_link(client, link, requirement.name, version, IN_A_SOLVE)
        if found.is_ordinary:
            raise RuntimeError(f"no GPU code was found in {spec}")
        return transport.bytes_received - before


def _wheel_with_a_library(folder: Path, mebibytes: int) -> Path:
    payload = random.Random(0).randbytes(2**12).ljust(2**16, b"\0")
    mebibyte = fatbin("75 80 90", "90", payload) * 4
    path = folder / "generated-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as wheel:
        wheel.writestr("generated-1.dist-info/METADATA", "Name: generated\nVersion: 1\n")
        with wheel.open("generated/kernels.so", "w", force_zip64=True) as library:
            for _ in range(mebibytes):
                library.write(mebibyte)
    return path
