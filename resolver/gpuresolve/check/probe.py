"""Run a small convolution with each installed framework, in a process of its own."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gpuresolve.catalog.data import load_table
from gpuresolve.environment.packages import Environment, IssueLog
from gpuresolve.environment.prefix import Prefix
from gpuresolve.errors import ExternalError, InputError
from gpuresolve.machine.local import read_text_or_empty
from gpuresolve.model.issue import Code, Issue
from gpuresolve.progress import report
from gpuresolve.text import decode, strip_colours

_KEPT_BYTES = 2**16
_SHOWN_LINES = 4
_SHOWN_WIDTH = 300


class ProbeResult(NamedTuple):
    module: str
    devices: list[str]
    """The devices on which the convolution came out right."""
    failure: str | None = None
    output: str = ""


def run_frameworks(
    prefix: Prefix,
    environment: Environment,
    seconds: float,
    explain: Callable[[str], Issue | None],
    log: IssueLog,
) -> list[ProbeResult]:
    """Probe each framework, and log each failure with the cause that `explain` finds for it."""
    python = prefix.interpreter
    if python is None:
        raise InputError(f"{prefix.root} has no Python to run", hint="leave out --run")
    projects, installed = environment.projects, environment.packages.values()
    packages = {
        projects.normalize(p.name): p for p in installed if environment.is_framework(p.name)
    }
    runs = []
    for name, package in packages.items():
        module = projects[name].module or name
        run = _run(python, module, _get_variables(prefix), seconds, environment.wants_gpu)
        runs.append(run)
        if run.failure:
            lines = [line[:_SHOWN_WIDTH] for line in run.output.splitlines() if line.strip()]
            issue = Issue(Code.OTHER, f"{package}: {run.failure}", (*lines[-_SHOWN_LINES:],))
            if cause := explain(run.output):
                message = f"{issue.message}: {cause.message}"
                issue = replace(cause, text=message, confidence=None)
            log.fail(package.origin, issue, package.build)
    return runs


def _get_variables(prefix: Prefix) -> dict[str, str]:
    """Return this process's variables, with those that `conda activate` would set."""
    try:
        stated = json.loads(read_text_or_empty(prefix.root / "conda-meta/state"))[
            "env_vars"
        ].items()
    except (ValueError, KeyError, TypeError, AttributeError):
        stated = ()
    return {**os.environ, **{name: str(value) for name, value in stated}}


def _run(
    python: Path, module: str, variables: dict[str, str], seconds: float, wants_gpu: bool
) -> ProbeResult:
    table = load_table("probes")
    probe = table["by_module"].get(module, "")
    # In an empty folder, no file of the user's can stand in for the module.
    with tempfile.TemporaryDirectory() as folder:
        progress, log = Path(folder, "progress"), Path(folder, "log")
        command = [str(python.absolute()), "-c", table["driver"], module, probe, str(progress)]
        with report(f"running {module} on the GPU"):
            status = _wait_for(command, variables, log, seconds)
        events = [json.loads(line) for line in _read_tail(progress).splitlines()]
        output = strip_colours(_read_tail(log))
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
        failure = "it sees no GPU" if probe and wants_gpu and not devices else ""
    return ProbeResult(module, devices, failure or None, output)


def _wait_for(
    command: list[str], variables: dict[str, str], log: Path, seconds: float
) -> int | None:
    """Return the exit status, or None on a timeout. Output goes to a file: pipes can block."""
    with log.open("wb") as output:
        try:
            process = subprocess.Popen(
                command,
                cwd=log.parent,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise ExternalError(f"cannot start {command[0]}: {error.strerror}") from error
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        if process.returncode is None:
            _kill(process)


def _kill(process: subprocess.Popen[bytes]) -> None:
    """Kill a process and its children. One that is stuck in the driver cannot be waited for."""
    with suppress(OSError, subprocess.TimeoutExpired):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait(2)


def _read_tail(path: Path) -> str:
    if not path.exists():
        return ""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _KEPT_BYTES, 0))
        return decode(file.read())
