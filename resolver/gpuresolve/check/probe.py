"""Import modules and run a small convolution with them, each in a process of its own."""

import json
import os
import tempfile
import time
from collections import deque
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from gpuresolve.catalog.data import load_table
from gpuresolve.check.vendors import uses_metal
from gpuresolve.environment.packages import Environment, Package
from gpuresolve.model.target import Vendor
from gpuresolve.processes import read_tail, start_process
from gpuresolve.progress import report
from gpuresolve.text import join_words

_MOST_AT_ONCE = 4
_PAUSE = 0.01
_COMPILER = "triton"
_ITS_FRAMEWORK = "torch"


class Probe(NamedTuple):
    package: Package
    module: str
    on_gpu: bool = False
    must_see_gpu: bool = False
    vendor: Vendor = Vendor.NVIDIA
    must_load_libraries: bool = False
    """It fails if its libraries do not load with this torch, even where the import survives."""

    @property
    def code(self) -> str:
        """What tries the GPUs. It is empty where the module is only imported."""
        table = load_table("probes")
        own = table["on_others"].get(self.module)
        if self.on_gpu and own and self.vendor in own["vendors"]:
            return f"KIND = {table['kinds'][self.vendor]!r}\n{own['code']}"
        is_tried = self.on_gpu and self.vendor is not Vendor.APPLE
        return str(table["by_module"].get(self.module, "")) if is_tried else ""


class ProbeResult(NamedTuple):
    module: str
    devices: list[str]
    """The devices on which the convolution came out right."""
    failure: str | None = None
    output: str = ""


def list_gpu_probes(environment: Environment) -> list[Probe]:
    """Return one for each framework and companion, and one that compiles a Triton kernel."""
    projects, installed = environment.projects, environment.packages.values()
    packages = {
        projects.normalize(p.name): p for p in installed if environment.is_framework(p.name)
    }
    probes = [
        Probe(
            package,
            projects[name].module or name,
            True,
            _must_see_gpu(package, environment),
            _find_vendor(package, environment),
        )
        for name, package in packages.items()
    ]
    framework, compiler = packages.get(_ITS_FRAMEWORK), environment.get(_COMPILER)
    if compiler and framework and _find_vendor(framework, environment) is Vendor.NVIDIA:
        probes.append(Probe(compiler, _COMPILER, on_gpu=True))
    return probes


def _find_vendor(package: Package, environment: Environment) -> Vendor:
    """Return whose interface is tried: that of the build, else that of the target's GPUs."""
    own = package.build.vendor if package.build else package.vendor
    return own or next(iter(environment.target.vendors), Vendor.NVIDIA)


def _must_see_gpu(package: Package, environment: Environment) -> bool:
    build, on_apple = package.build, Vendor.APPLE in environment.target.vendors
    is_idle = on_apple and build and not uses_metal(build, environment)
    # The CPU's package of a project is judged by the rules, which know when it is meant.
    is_plain = build and not build.gpu and environment.projects[build.project].plain_is_cpu
    return environment.wants_gpu and not (package.is_cpu_meant or is_idle or is_plain)


def run_probes(
    probes: Sequence[Probe], python: Path, variables: Mapping[str, str], seconds: float
) -> list[ProbeResult]:
    """Return their results. Imports run a few at a time, but no two probes share the GPUs."""
    on_gpu = any(probe.on_gpu for probe in probes)
    width = 1 if on_gpu else min(os.cpu_count() or 1, _MOST_AT_ONCE)
    pending, results = deque(probes), {}
    running: dict[str, Generator[ProbeResult | None]] = {}
    doing = "trying the GPU with" if on_gpu else "importing"
    with ExitStack() as stack, report(lambda: f"{doing} {join_words(running.copy())}"):
        while pending or running:
            while pending and len(running) < width:
                probe = pending.popleft()
                watcher = _watch(probe, python, variables, seconds)
                running[probe.module] = stack.enter_context(closing(watcher))
            for module, watcher in list(running.items()):
                if result := next(watcher):
                    results[module] = result
                    running.pop(module).close()
            time.sleep(_PAUSE)
    return [results[probe.module] for probe in probes]


def _watch(
    probe: Probe, python: Path, variables: Mapping[str, str], seconds: float
) -> Generator[ProbeResult | None]:
    """Start a probe. Yield None while it runs, and then its result."""
    table, module = load_table("probes"), probe.module
    code = probe.code
    lazy = " ".join(table["imports"]["lazy"].get(module, ()))
    mismatch = table["imports"]["framework_mismatch"] if probe.must_load_libraries else ""
    # In an empty folder, no file of the user's can stand in for the module.
    with tempfile.TemporaryDirectory() as folder:
        progress, log = Path(folder, "progress"), Path(folder, "log")
        arguments = [module, lazy, table["imports"]["framework"], mismatch, code, str(progress)]
        command = [str(python.absolute()), "-c", table["driver"], *arguments]
        with start_process(command, variables, log) as process:
            deadline = time.monotonic() + seconds
            while (status := process.poll()) is None and time.monotonic() < deadline:
                yield None
        events = [json.loads(line) for line in read_tail(progress).splitlines()]
        output = read_tail(log)
    devices = [subject for event, subject in events if event == "passed"]
    failed = [subject for event, subject in events if event == "failed"]
    doing = events[-1][1] if events else "starting Python"
    if status is None:
        failure = f"{doing} did not end within {seconds:g} s (--run-timeout sets that)"
    elif status != 0 or not events or events[-1][0] != "done":
        failure = f"{doing} failed" + (f" with signal {-status}" if status < 0 else "")
    elif failed:
        failure = f"the convolution failed on {', '.join(failed)}"
    else:
        failure = "it sees no GPU" if code and probe.must_see_gpu and not devices else ""
    yield ProbeResult(module, devices, failure or None, output)
