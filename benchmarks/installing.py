"""Installing beside uv, with warm caches. It needs the package index, and 8 GB of disk."""

import os
import shlex
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.harness import GPURESOLVE, Figure, run_once
from benchmarks.locking import UV
from gpuresolve.index_config import IndexConfig
from gpuresolve.net.settings import get_index_urls

_RUNS = 21


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        for packages, limit in ((["torch", "transformers"], 1.5), (["tqdm"], None)):
            what = f"Install {' and '.join(packages)}, warm and unchecked, against uv with its lock"
            yield Figure(what, _measure_ratio(Path(scratch), packages), "x", limit)


def _measure_ratio(folder: Path, packages: Sequence[str]) -> float:
    index, python = get_index_urls(IndexConfig(inherit=True))[0], "{}.{}".format(*sys.version_info)
    prefix, lock = folder / "env", folder / "requirements.lock"
    settings = {
        "GPURESOLVE_CACHE_DIR": str(folder / "cache"),
        "PIP_CONFIG_FILE": os.devnull,
        "UV_CACHE_DIR": str(folder / "uv"),
        "UV_NO_CONFIG": "1",
    }
    asked = [*packages, "--gpu", "A100", "--python", python, "--only-pypi", "--index-url", index]
    run_once([GPURESOLVE, *asked, "--emit", "pip-lock", "-o", str(lock)], 0, settings)
    ours = [GPURESOLVE, "install", *asked, "--prefix", str(prefix), "--skip-check"]
    steps = (
        [UV, "venv", "--python", sys.executable, str(prefix)],
        [UV, "pip", "install", "--python", str(prefix), "--require-hashes", "-r", str(lock)],
    )
    uvs = ["sh", "-c", " && ".join(map(shlex.join, steps))]

    def time(command: Sequence[str]) -> float:
        shutil.rmtree(prefix, ignore_errors=True)
        return run_once(command, 0, settings).seconds

    # The first pair fills the caches.
    return statistics.median([time(ours) / time(uvs) for _ in range(_RUNS + 1)][1:])
