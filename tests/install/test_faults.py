"""After any fault a new environment is gone, and an existing one is as it was."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.index_server import cut_body, stall, status

COMMAND = [sys.executable, "-m", "gpuresolve", "install", "--cpu", "--yes"]
# A build's hook runs after the wheels have been installed.
SLOW_BUILD = "import pathlib, time; pathlib.Path({mark!r}).touch(); time.sleep(60)"
SYSTEM = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


@pytest.fixture(params=["new", "existing"])
def before(request, site):
    """The files of the environment that `app` 2 is installed into."""
    if request.param == "existing":
        site.venv(site.module("app", "1"), site.module("bystander", "1"))
    site.module("app", "2", members={"app/data": os.urandom(2**20)})
    return site.files()


def assert_untouched(site, before):
    assert site.files() == before
    assert Path(".venv").exists() == bool(before)


def other_bytes(reply):
    return reply._replace(body=reply.body.replace(b"app/data", b"app/date"))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(status(500), "500"), (status(404), "404"), (cut_body, "app"), (other_bytes, "app")],
)
def test_a_failed_download(site, before, fault, cause):
    site.server.fail("*/app-2-*.whl", fault)
    outcome = site.install("app==2 --yes")
    error = outcome.err.partition("error: uv failed: ")[2]
    assert (outcome.status, cause in error, error.count("\n") <= 4) == (3, True, True), outcome.err
    assert_untouched(site, before)


def add_folder(code):
    Path("own").mkdir()
    Path("own/pyproject.toml").write_text(SYSTEM)
    Path("own/backend.py").write_text(code)
    Path("r.txt").write_text("app==2\n./own\n")


def test_a_failed_build_undoes_the_steps_before_it(site, before):
    add_folder("print('noise\\n' * 500); raise RuntimeError('no nvcc here')")
    outcome = site.install("r.txt --yes")
    assert (outcome.status, "RuntimeError: no nvcc here" in outcome.err) == (3, True), outcome.err
    assert "noise" not in outcome.err
    assert_untouched(site, before)


def start(site, *words, wait_for):
    process = subprocess.Popen(
        [*COMMAND, "--python", site.python, *words], stderr=subprocess.PIPE, text=True
    )
    while not wait_for():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_of_a_download(site, before, number):
    site.server.fail("*/app-2-*.whl", stall)
    process = start(site, "app==2", wait_for=lambda: site.server.paths("*/app-2-*.whl"))
    process.send_signal(number)
    assert (process.communicate()[1].endswith("error: interrupted\n"), process.returncode) == (
        True,
        128 + number,
    )
    assert_untouched(site, before)


def test_an_interruption_of_the_proof(site, before):
    site.module("slow", "1", code=SLOW_BUILD.format(mark=str(site.folder / "mark")))
    process = start(site, "app==2", "slow", wait_for=Path("mark").exists)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert_untouched(site, before)


def test_a_killed_run_is_undone_by_the_next_and_blocks_others_meanwhile(site, before):
    code = (
        "import os, pathlib, time\npathlib.Path({!r}).write_text(str(os.getpid())); time.sleep(60)"
    )
    site.module("slow", "1", code=code.format(str(site.folder / "mark")))
    process = start(
        site, "app==2", "slow", wait_for=lambda: Path("mark").exists() and Path("mark").read_text()
    )
    outcome = site.install("app --yes")
    assert (outcome.status, "another gpuresolve is changing" in outcome.err) == (2, True)
    process.kill()
    process.communicate()
    os.kill(int(Path("mark").read_text()), signal.SIGKILL)
    left = site.files()
    assert ("add --yes to undo" in site.install("app").err, site.files()) == (True, left)
    assert "is undone" in site.install("absent --yes").err
    assert site.files() == before


def test_a_full_disk(site, before, tmp_path_factory):
    """The environment moves to a file system that is too small, in a mount namespace."""
    script = """
        mkdir -p .venv && mv .venv kept && mkdir .venv &&
        mount -t tmpfs -o size=700k none .venv && cp -a kept/. .venv || exit 77
        "$@"; status=$?
        diff -r kept .venv && exit $status
    """
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *COMMAND]
    done = subprocess.run(
        [*command, "--python", site.python, "app==2"], capture_output=True, text=True
    )
    if done.returncode == 77 or done.stderr.startswith("unshare"):
        pytest.skip("this user may not mount a file system")
    assert (done.returncode, "No space left on device" in done.stderr) == (3, True), done


def test_a_failed_conda_download(site):
    site.channel.add_python()
    Path("environment.yml").write_text("channels: [conda-forge]\ndependencies: [tool]")
    site.channel.add("tool", "1")
    site.server.fail("*/tool-1-*", lambda reply: reply._replace(body=reply.body[::-1]))
    outcome = site.install("environment.yml --prefix a/b/c")
    assert (outcome.status, "does not have the hash" in outcome.err) == (3, True), outcome.err
    assert not Path("a").exists()


@pytest.mark.parametrize("prefix", ["notes", "notes/todo.txt", ".", "a:b"])
def test_no_other_folder_is_written_into(site, prefix):
    Path("notes").mkdir()
    Path("notes/todo.txt").write_text("mine")
    site.module("app", "1")
    before = site.files(".")
    assert site.install(f"app --yes --prefix {prefix}").status == 2
    assert site.cli(f"check {prefix} --fix --yes").status == 2
    assert site.files(".") == before


def test_an_empty_folder_is_used_and_stays_after_a_fault(site):
    Path("empty").mkdir()
    site.module("app", "1")
    site.server.fail("*.whl", status(404), times=1)
    assert site.install("app --prefix empty").status == 3
    assert list(Path("empty").iterdir()) == []
    assert site.install("app --prefix empty").status == 0
