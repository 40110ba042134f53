"""Closed streams and signals, in a real process."""

import subprocess
import sys

import pytest

from gpuresolve.cli.main import COMMANDS

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs sh and POSIX signals")

PLAN = "--framework torch==1.7.1 --gpu A100 --emit pip"


def in_shell(words, folder):
    command = ["sh", "-c", f'"$0" -m gpuresolve {words}', sys.executable]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder, check=False)


@pytest.mark.parametrize("words", [PLAN, "detect", "check --framework torch --gpu T4"])
def test_a_result_for_a_closed_output_is_status_141(tmp_path, words):
    done = in_shell(f"{words} >&-", tmp_path)
    assert (done.returncode, "Traceback" in done.stderr) == (141, False)


def test_a_file_is_written_with_every_stream_closed(tmp_path):
    assert in_shell(f"{PLAN} -o r.txt <&- >&- 2>&-", tmp_path).returncode == 0
    assert "torch==1.7.1+cu110" in (tmp_path / "r.txt").read_text()


@pytest.mark.parametrize("words", ["diagnose", "detect --machine -", "check -", "-r -"])
def test_a_closed_input_is_an_empty_one(tmp_path, words):
    done = in_shell(f"{words} <&-", tmp_path)
    assert (done.returncode, done.stderr[:6]) == (2, "error:")


def test_an_error_never_takes_the_place_of_the_result(tmp_path):
    done = in_shell("torch --gpu nonesuch 2>&-", tmp_path)
    assert (done.returncode, done.stdout) == (2, "")


LEAVING_A_FOLDER = """
import sys, tempfile
from gpuresolve.cli import main

def run(arguments):
    global kept
    kept = tempfile.TemporaryDirectory(dir=".")
    print("no line break", end="")
    return 3

main._run = run
sys.exit(main.run_program())
"""


def test_the_program_ends_with_its_status_its_output_and_its_clean_up(tmp_path):
    command = [sys.executable, "-c", LEAVING_A_FOLDER]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (3, "no line break")
    assert not list(tmp_path.glob("tmp*"))


PROJECT = """
[tool.gpuresolve]
requirements = ["torch==2.5.1"]
platform = "linux-64"
python = "3.11"
outputs = ["pip"]
targets = { a = { gpu = "A100" }, b = { gpu = "T4" }, c = { gpu = "V100" } }
"""
SIGNALLED = """
import os, signal, sys
from gpuresolve.cli.main import COMMANDS
from gpuresolve.cli.main import main

name, real, calls = sys.argv[1], getattr(os, sys.argv[1]), []

def signalling(*arguments):
    calls.append(real(*arguments))
    if len(calls) == 2:
        os.kill(os.getpid(), getattr(signal, sys.argv[2]))

setattr(os, name, signalling)
sys.exit(main(["lock"]))
"""


@pytest.mark.parametrize(("signal", "status"), [("SIGTERM", 143), ("SIGINT", 130)])
@pytest.mark.parametrize(("during", "written"), [("fsync", ""), ("replace", "abc")])
def test_a_signal_leaves_all_outputs_or_none(tmp_path, signal, status, during, written):
    (tmp_path / "pyproject.toml").write_text(PROJECT)
    command = [sys.executable, "-c", SIGNALLED, during, signal]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    left = sorted(path.name for path in tmp_path.iterdir())
    assert left == ["pyproject.toml", *(f"requirements.{name}.txt" for name in written)]
    assert done.returncode == status


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_fits_on_a_screen(cli, capsys, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "100")
    pages = []
    for option in ("--help", "--help-all"):
        with pytest.raises(SystemExit, match=r"^0$"):
            cli(f"{command} {option}")
        pages.append(capsys.readouterr().out)
    lines = pages[0].splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= (100 if command else 80)
    assert "--help-all" in pages[0]
    assert command or all(name in pages[0] for name in COMMANDS)
    assert command in ("detect", "index", "completion") or len(pages[1]) > len(pages[0])
