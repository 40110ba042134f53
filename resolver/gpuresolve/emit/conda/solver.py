"""Run conda-lock for a target that is not this machine."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from gpuresolve.errors import ExternalError, InputError, OutputError
from gpuresolve.model.target import Platform
from gpuresolve.redaction import redact
from gpuresolve.text import strip_colours

_TIME_LIMIT = 1800
_LINES_SHOWN = 25
_LOCAL_SETTINGS = r"(CONDA|MAMBA)_(OVERRIDE_|PINNED_|CHANNELS$|SUBDIR$)"
_UNSOLVABLE = r"(?i)could not solve|nothing provides|unsatisfiable|PackagesNotFound|solver_problems"


def conda_executable() -> str:
    """Return the path of a conda program. Left to itself, conda-lock would download one."""
    if chosen := os.environ.get("GPURESOLVE_CONDA"):
        if not (found := shutil.which(chosen)):
            raise InputError(f"GPURESOLVE_CONDA names {chosen}, which is not a program")
        return found
    names = ["micromamba", "mamba", "conda", *map(os.environ.get, ("MAMBA_EXE", "CONDA_EXE"))]
    if found := next(filter(None, (shutil.which(name) for name in names if name)), None):
        return found
    raise ExternalError(
        "a conda lock needs micromamba, mamba or conda, and none is on the PATH",
        hint="install one, or name it in GPURESOLVE_CONDA; `--emit conda` needs none",
    )


def run_conda_lock(
    specs: Sequence[str], channels: Sequence[str], platform: Platform, virtual: Mapping[str, str]
) -> dict[str, Any]:
    """Return the lock's document. Raises OutputError where the specs have no solution."""
    files = {
        "environment.yml": {"channels": list(channels), "dependencies": list(specs)},
        "virtual-packages.yml": {"subdirs": {platform.value: {"packages": dict(virtual)}}},
        # conda-lock maps names only for pip's packages, of which it is given none.
        "names.json": {},
    }
    with tempfile.TemporaryDirectory(prefix="gpuresolve-") as scratch:
        folder = Path(scratch)
        for name, content in files.items():
            (folder / name).write_text(json.dumps(content, indent=1), encoding="utf-8")
        command = [
            *(sys.executable, "-m", "conda_lock", "lock", "--conda", conda_executable()),
            *("--file", "environment.yml", "--platform", platform.value),
            *("--virtual-package-spec", "virtual-packages.yml", "--log-level", "ERROR"),
            *("--pypi_to_conda_lookup_file", f"file://{folder / 'names.json'}"),
        ]
        _run(command, folder)
        document: dict[str, Any] = yaml.safe_load((folder / "conda-lock.yml").read_bytes())
    return document


def _run(command: Sequence[str], folder: Path) -> None:
    # What this machine's user has pinned or overridden is no part of the target.
    environment = {k: v for k, v in os.environ.items() if not re.match(_LOCAL_SETTINGS, k)}
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env={**environment, "CONDA_CHANNEL_PRIORITY": "flexible"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIME_LIMIT,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise ExternalError(f"conda-lock did not finish in {_TIME_LIMIT // 60} minutes") from None
    if done.returncode == 0:
        return
    said = _extract_report(done.stderr)
    if re.search(_UNSOLVABLE, done.stderr):
        raise OutputError(
            f"conda finds no environment for the plan:\n{said}",
            hint="loosen the conda packages that it names, or use `--emit pip-lock`",
        )
    raise ExternalError(f"conda-lock failed:\n{said}", hint="check the channels and the network")


def _extract_report(output: str) -> str:
    """Return the solver's own report, without conda-lock's traceback around it."""
    report: dict[str, Any] = {}
    with contextlib.suppress(ValueError):
        report = json.JSONDecoder().raw_decode(output.partition("STDOUT:\n")[2].lstrip())[0]
    logged = [entry.get("message", "") for entry in report.get("log_history", ())[-2:]]
    if logged and logged[0].startswith(logged[-1]):
        del logged[1:]  # micromamba ends by repeating only the first line of its report.
    said = logged[-1:] or report.get("solver_problems") or [report.get("message")]
    words = "\n".join(filter(None, said)).strip() or output.strip().rpartition("\n")[2]
    lines = strip_colours(words).split("\n")[:_LINES_SHOWN]
    return "\n".join(f"  {redact(line).rstrip()[:300]}" for line in lines)
