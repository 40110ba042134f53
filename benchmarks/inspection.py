"""What `inspect` moves and holds. The first and last figures need the package index."""

import os
import random
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from packaging.requirements import Requirement

from benchmarks.harness import GPURESOLVE, Figure, run_once
from gpuresolve.api.inspection import choose_wheel
from gpuresolve.binaries.inspector import measure_link
from gpuresolve.catalog.store import Catalog
from gpuresolve.index_config import IndexConfig
from gpuresolve.model.target import Platform
from gpuresolve.net.client import HttpClient
from tests.support.fatbins import fatbin

SPEC = "torch==2.8.0"
MEMORY_LIMIT = 150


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

        for mebibytes in (16, 2048):
            path = _wheel_with_a_library(Path(scratch), mebibytes)
            cost = run_once([GPURESOLVE, "inspect", "--deep", str(path)])
            what = f"Deep scan of a generated {mebibytes:,} MiB library, memory"
            yield Figure(what, cost.megabytes, "MB", MEMORY_LIMIT)

        command = [GPURESOLVE, "inspect", "--deep", "--platform", "linux-64", SPEC]
        cost = run_once(command, environment=empty_cache)
        yield Figure(f"`inspect --deep {SPEC}`, memory", cost.megabytes, "MB", MEMORY_LIMIT)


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
