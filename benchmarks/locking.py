"""Locking beside uv, and how it grows with the job. The first figures need the package index."""

import os
import random
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.harness import GPURESOLVE, Cost, Figure, run_once
from gpuresolve.index_config import IndexConfig
from gpuresolve.net.settings import get_index_urls
from tests.support.index_server import IndexServer
from tests.support.machines import smi_table
from tests.support.wheels import torch_wheel, wheel

UV = str(Path(sys.executable).with_name("uv"))
MOST_MEGABYTES = 300
_RUNS = 5
_A100 = ("--gpu", "A100")
_GPUS = ("Tesla T4", "NVIDIA A100-SXM4-80GB", "NVIDIA L4", "NVIDIA H100 80GB HBM3")
_SETTINGS = {"PIP_CONFIG_FILE": os.devnull, "UV_NO_CONFIG": "1", "UV_PYTHON_DOWNLOADS": "never"}


class Bench:
    """One requirements file and one index, for both tools. Every other host is an empty folder."""

    def __init__(
        self, scratch: str, index: str, requirements: Sequence[str], status: int = 0
    ) -> None:
        self._folder, self._index = Path(tempfile.mkdtemp(dir=scratch)), index
        self._status = status
        self._file = self._folder / "requirements.in"
        self._file.write_text("\n".join(requirements))
        (self._folder / "whl").mkdir()

    def ours(self, *, cold: bool, options: Sequence[str] = _A100) -> Cost:
        cache = tempfile.mkdtemp(dir=self._folder) if cold else str(self._folder / "ours")
        command = [GPURESOLVE, "-r", str(self._file), *options, "--emit", "pip-lock"]
        command += ["--platform", "linux-64", "--python", "3.11", "--glibc", "2.28"]
        command += ["--index-url", self._index, "--torch-index-url", str(self._folder / "whl")]
        command += ["--source-alias", str(self._folder / "whl")]
        return run_once(command, self._status, {**_SETTINGS, "GPURESOLVE_CACHE_DIR": cache})

    def uvs(self, *, cold: bool) -> Cost:
        command = [UV, "pip", "compile", str(self._file), "--generate-hashes", "--no-build"]
        command += ["--python-version", "3.11", "--python-platform", "x86_64-manylinux_2_28"]
        command += ["--default-index", self._index]
        command += ["--no-cache"] if cold else ["--cache-dir", str(self._folder / "uv")]
        return run_once(command, self._status, _SETTINGS)

    def race(
        self, *, cold: bool, options: Sequence[str] = (), runs: int = _RUNS
    ) -> list[tuple[Cost, Cost]]:
        """Return our costs and uv's, in turns. A first pair fills the caches, the mirror's too."""
        pairs = [
            (self.ours(cold=cold, options=[*_A100, *options]), self.uvs(cold=cold))
            for _ in range(runs + 1)
        ]
        return pairs[1:]

    def ratio(self, *, cold: bool, options: Sequence[str] = ()) -> float:
        pairs = self.race(cold=cold, options=options)
        return statistics.median(ours.seconds / uvs.seconds for ours, uvs in pairs)


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        index = get_index_urls(IndexConfig(inherit=True))[0]
        for requirements in (["vllm"], ["torch", "transformers"]):
            real = Bench(scratch, index, requirements)
            pairs = real.race(cold=True)
            ratio = statistics.median(ours.seconds / uvs.seconds for ours, uvs in pairs)
            yield Figure(f"Lock {' and '.join(requirements)}, cold, against uv", ratio, "x", 2)
            yield Figure(
                "Its memory", max(ours.megabytes for ours, _ in pairs), "MB", MOST_MEGABYTES
            )
        asking = real.ratio(cold=False, options=["--refresh"])
        yield Figure("The same, both warm, both asking for every page", asking, "x")
        yield Figure(
            "The same, where only gpuresolve reuses its pages", real.ratio(cold=False), "x", 1
        )

        with IndexServer() as few, IndexServer() as many:
            small, large = _generated(scratch, few, 30), _generated(scratch, many, 300)
            what = "Lock 300 generated packages from loopback, warm, against uv"
            yield Figure(what, large.ratio(cold=False), "x")
            costs = [[each.ours(cold=True) for each in (small, large)] for _ in range(_RUNS)]
            yield from _growth("300 packages against 30", costs, 10)
            fleets = [_fleet(scratch, size) for size in (10, 1000)]
            costs = [[small.ours(cold=False, options=f) for f in fleets] for _ in range(_RUNS)]
            yield from _growth("1,000 machines against 10", costs, 100)


def _growth(what: str, costs: Sequence[Sequence[Cost]], limit: int) -> Iterator[Figure]:
    for measure, field in (("time", "seconds"), ("memory", "megabytes")):
        ratios = (getattr(large, field) / getattr(small, field) for small, large in costs)
        yield Figure(f"Lock for {what}, {measure}", statistics.median(ratios), "x", limit)


def _generated(scratch: str, server: IndexServer, count: int) -> Bench:
    """Ten releases a package, each of which needs a few others, some of them not their newest."""
    rng, names = random.Random(count), [f"package{number}" for number in range(count)]
    server.add(torch_wheel("2.5.1"))
    for number, name in enumerate(names):
        needed = {*names[2 * number + 1 : 2 * number + 3], *rng.sample(names, 3)} - {name}
        limits = [rng.choices([">=2", "", "<9"], [10, 10, 1])[0] for _ in needed]
        requires = [other + limit for other, limit in zip(sorted(needed), limits, strict=True)]
        for version in range(1, 11):
            server.add(wheel(name, str(version), requires=requires))
    return Bench(scratch, server.simple, ["torch==2.5.1", names[0]])


def _fleet(scratch: str, size: int) -> list[str]:
    """Machines that nearly all differ in GPU or driver."""
    words = []
    for number in range(size):
        path = Path(scratch, f"node{number}.txt")
        path.write_text(smi_table(_GPUS[number % len(_GPUS)], driver=f"550.{54 + number // 4}.15"))
        words += ["--machine", str(path)]
    return words
