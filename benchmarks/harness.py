"""Timing whole processes against each other in one run."""

import os
import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

GPURESOLVE = str(Path(sys.executable).with_name("gpuresolve"))
IMPORT_FLOOR = (sys.executable, "-c", "import resolvelib, packaging.specifiers, packaging.tags")
# A child's peak memory starts at its parent's, so each command gets a small parent.
_LAUNCHER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, outcome, usage = os.wait4(child, 0)
wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
print(os.waitstatus_to_exitcode(outcome), wall, cpu, usage.ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


class Figure(NamedTuple):
    """One row of the table. Each benchmark module has `figures() -> Iterator[Figure]`."""

    what: str
    value: float
    unit: str
    limit: float | None = None


def run_once(
    command: Sequence[str], status: int = 0, environment: Mapping[str, str] | None = None
) -> Cost:
    """Return the times and peak resident memory of a command that must end with `status`."""
    done = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *command],
        capture_output=True,
        text=True,
        env={**os.environ, **(environment or {})},
        check=True,
    )
    exited, seconds, cpu_seconds, kilobytes = done.stdout.split()
    if int(exited) != status:
        raise RuntimeError(f"{command} exited {exited}: {done.stderr}")
    return Cost(float(seconds), float(cpu_seconds), int(kilobytes) / 1024)


def against(
    command: Sequence[str],
    baseline: Sequence[str] = IMPORT_FLOOR,
    *,
    runs: int = 15,
    status: int = 0,
    environment: Mapping[str, str] | None = None,
) -> tuple[float, float]:
    """The median ratio of a command's time to the baseline's, run in turns, and its peak MB."""
    pairs = [
        (run_once(command, status, environment), run_once(baseline, 0, environment))
        for _ in range(runs)
    ]
    ratio = statistics.median(ours.seconds / theirs.seconds for ours, theirs in pairs)
    return ratio, max(ours.megabytes for ours, _ in pairs)
