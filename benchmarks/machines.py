"""Reading machine files: how the time grows with their number and with their length."""

import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Figure
from gpuresolve.machine.describe import TargetOptions, build_target
from gpuresolve.machine.parser import parse_machine_info
from tests.support.machines import smi_table

_NAMES = ("Tesla T4", "NVIDIA A100-SXM4-80GB", "NVIDIA L4", "NVIDIA GeForce RTX 2080 ...")
_LOG_LINE = "[rank0] step 12, name=encoder.0 | cuda device 0 | loss 0.31 | 812MiB / 15360MiB\n"


def _seconds_per_file(paths: list[str]) -> float:
    description = TargetOptions(machines=paths)
    return min(timeit.repeat(lambda: build_target(description), number=1, repeat=5)) / len(paths)


def _seconds_per_line(lines: int) -> float:
    log = _LOG_LINE * lines + smi_table(*_NAMES)
    return min(timeit.repeat(lambda: parse_machine_info(log), number=1, repeat=3)) / lines


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, f"node{number}.txt")) for number in range(1000)]
        for number, path in enumerate(paths):
            Path(path).write_text(smi_table(*[_NAMES[number % len(_NAMES)]] * 8))
        growth = _seconds_per_file(paths) / _seconds_per_file(paths[:10])
    yield Figure("time per machine file, 1,000 files against 10", growth, "x", 1.5)
    growth = _seconds_per_line(20_000) / _seconds_per_line(2_000)
    yield Figure("time per line around nvidia-smi's table, 20,000 against 2,000", growth, "x", 1.5)
