"""The progress line, as a terminal shows it."""

import os
import random
import re
import subprocess
import sys
import threading

import pytest

from gpuresolve.cli import progress_line
from gpuresolve.cli.main import main
from gpuresolve.progress import list_activities, report
from tests.support.index_server import IndexServer, status
from tests.support.wheels import LINUX, torch_wheel, wheel

pty = pytest.importorskip("pty")


class Terminal:
    """A pseudo-terminal that keeps all that is written to it."""

    def __init__(self):
        self._reader, self.writer = pty.openpty()
        self.text, self._changed = "", threading.Condition()
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    def _read(self):
        try:
            while data := os.read(self._reader, 4096):
                with self._changed:
                    self.text += data.decode()
                    self._changed.notify_all()
        except OSError:
            return

    def hold_until(self, pattern):
        """Return a server's fault that delays a reply until the terminal has shown something."""

        def hold(reply):
            with self._changed:
                self._changed.wait_for(lambda: re.search(pattern, self.text), timeout=15)
            return reply

        return hold

    def close(self):
        """Return the lines that are left on the screen."""
        os.close(self.writer)
        self._thread.join()
        os.close(self._reader)
        screen = []
        for line in self.text.split("\n"):
            shown = ""
            for part in line.split("\r"):
                shown = part + shown[len(part) :]
            screen.append(shown.rstrip())
        return list(filter(None, screen))


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setattr(progress_line, "DELAY", 0)
    monkeypatch.setattr(progress_line, "_SHORTEST_SHOWN", 0)
    return Terminal()


@pytest.fixture
def server():
    with IndexServer() as running:
        for version in "12":
            running.add(wheel("http", version))
        for version in "123":
            running.add(wheel("sdk", version, requires=["http>=2"] * (version > "1")))
        yield running


@pytest.fixture
def run(terminal, server, monkeypatch):
    def run_on_terminal(words):
        with os.fdopen(os.dup(terminal.writer), "w") as stream, monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", stream)
            return main([*words.split(), "--index-url", server.simple])

    return run_on_terminal


def test_a_solve_shows_its_conflict_and_leaves_nothing_behind(terminal, server, run, capsys):
    conflict = "sdk [23] needs http>=2, but you ask for http<2"
    server.fail("*/sdk-2-*", terminal.hold_until(conflict))
    assert run("sdk http<2 --gpu A100 --python 3.11") == 0
    assert terminal.close() == []
    assert re.search(rf"\[\d+ s\] .*{conflict}", terminal.text)
    assert "\r" not in capsys.readouterr().out


def test_a_message_is_not_mixed_with_the_line(terminal, server, run):
    server.fail("/simple/nothing/", terminal.hold_until("waiting for the server to send nothing"))
    assert run("nothing --gpu A100") == 2
    assert terminal.close()[0] == "error: no index has a package named nothing"
    assert "waiting for the server" in terminal.text


def test_a_wait_says_how_long_and_why(terminal, server, run):
    server.fail("/simple/http/", status(429, Retry_After="1"), times=1)
    assert run("http --gpu A100") == 0
    terminal.close()
    assert "waiting 1 s to ask for http again: the server answered 429" in terminal.text


def test_an_update_counts_what_it_has_read(terminal, server, run):
    server.add(torch_wheel("3.0.0"))
    server.fail("/simple/torch/", terminal.hold_until("listing, 0 of 1"), times=1)
    server.fail("*.whl", terminal.hold_until("reading torch, 0 of 1.*"), times=1)
    assert run("index update torch --source pypi") == 0
    terminal.close()
    assert "listing, 0 of 1" in terminal.text
    assert "reading torch, 0 of 1" in terminal.text


def test_a_scan_names_its_library(terminal, server, run):
    noise = random.Random(0).randbytes(200_000)
    server.add(wheel("kernels", "1", LINUX, members={"kernels/libkernels.so": noise}))
    server.fail("*.whl", terminal.hold_until("scanning libkernels.so"), after=1)
    assert run("inspect kernels==1 --platform linux-64 --python 3.11") == 0
    terminal.close()
    assert "scanning libkernels.so, 0.0 MB" in terminal.text


def test_a_variables_value_stays_off_the_line(terminal, server, run, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    (tmp_path / "r.txt").write_text(f"--find-links {server.url}/${{TOKEN}}/\nhttp")
    server.put("/s3cret/", b"<html>Links for nothing</html>")
    server.fail("/s3cret/", terminal.hold_until(r"to send (?!http)"))
    assert run(f"{tmp_path}/r.txt --gpu A100") == 0
    terminal.close()
    assert "to send ..." in terminal.text
    assert "s3cret" not in terminal.text


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_real_command_draws_only_on_a_terminals_standard_error(terminal, server, is_terminal):
    server.fail("/simple/http/", status(429, Retry_After="2"), times=1)
    command = [
        sys.executable,
        "-m",
        "gpuresolve",
        "http",
        "--gpu",
        "A100",
        "--index-url",
        server.simple,
    ]
    stderr = terminal.writer if is_terminal else subprocess.STDOUT
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr, check=True)
    assert b"\r" not in done.stdout
    assert terminal.close() == []
    assert ("waiting 2 s" in terminal.text) == is_terminal
    assert "[0 s]" not in terminal.text


def test_a_brief_inner_activity_is_left_out():
    with report("outer"), report("inner"):
        assert list_activities(threading.get_ident(), 0) == ["outer", "inner"]
        assert list_activities(threading.get_ident(), 3600) == ["outer"]
    assert list_activities(threading.get_ident(), 0) == []
