"""Whatever goes wrong in an update, it says so, and the cache stays whole."""

import errno
import os
import signal
import subprocess
import sys
import time

import pytest

from gpuresolve.catalog.data import find_cache_folder
from gpuresolve.catalog.store import OVERLAY, Catalog
from gpuresolve.refresh.updater import CatalogDestination
from tests.support.index_server import cut_body, login_page, stall, status
from tests.support.wheels import LINUX, torch_wheel, wheel


def overlay():
    return {path: path.read_bytes() for path in (find_cache_folder() / OVERLAY).glob("*/*.jsonl")}


@pytest.fixture
def second_update(sources, update):
    """The cache has 3.0.0, and each of two sources has since got a release."""
    sources.add(torch_wheel("3.0.0"))
    assert update().status == 0
    sources.add(torch_wheel("3.1.0"))
    sources.add(torch_wheel("3.2.0+cu124"), "/whl/cu124")
    return update


@pytest.mark.parametrize(
    ("path", "fault", "cause"),
    [
        ("/simple/*", status(503), "503"),
        ("/simple/*", status(403), "403"),
        ("/simple/*", login_page, "login page"),
        ("/simple/*", cut_body, "cannot read"),
        ("/simple/*", stall, "cannot read"),
        ("/files/simple/*", cut_body, "torch-3.1.0"),
        ("/files/simple/*", login_page, "torch-3.1.0"),
    ],
)
def test_a_failing_source_costs_the_others_nothing(
    sources, second_update, known, path, fault, cause
):
    sources.fail(path, fault)
    outcome = second_update("torch", *(("--timeout", "1") if fault is stall else ()))

    assert outcome.status == 3
    assert "error: pypi: " in outcome.err
    assert cause in outcome.err
    assert known("torch", "3.0.0")
    assert known("torch", "3.2.0")
    assert not known("torch", "3.1.0")

    sources.mend()
    assert second_update("torch --source pypi").status == 0
    assert known("torch", "3.1.0")


def test_a_failed_source_keeps_its_date(sources, update):
    sources.add(torch_wheel("3.0.0"))
    update("torch --source pypi --as-of 2026-01-01")
    sources.fail("/simple/*", status(500))
    update("torch --source pypi")
    update("torch --source pypi --offline")
    assert str(Catalog.default().get_source_dates("torch")["pypi"]) == "2026-01-01"


@pytest.mark.parametrize("path", ["/whl/*", "/conda-forge/*"])
def test_a_login_wall_is_asked_once_and_is_no_empty_source(sources, update, path):
    sources.fail(path, login_page)
    outcome = update()
    assert outcome.status == 3
    assert "login page" in outcome.err
    assert len(sources.paths(path)) == 1


def test_a_passing_fault_is_retried(sources, update, known):
    sources.add(torch_wheel("3.0.0"))
    sources.fail("/simple/*", status(429, Retry_After="0"), times=1)
    assert update("torch --source pypi", "--retries", "1").status == 0
    assert known("torch", "3.0.0")


def test_a_server_without_ranges_json_or_metadata_will_do(sources, update, known):
    sources.ranges = sources.json = sources.metadata = False
    sources.add(torch_wheel("3.0.0"))
    assert update("torch --source pypi").status == 0
    assert known("torch", "3.0.0")["cu124 pypi"].sass


@pytest.mark.parametrize("requirement", ["numpy >>> 1", 'numpy; os_name ~= "posix"'])
def test_one_bad_wheel_costs_the_others_nothing(sources, update, known, requirement):
    sources.add(torch_wheel("3.0.0", requires=[requirement]))
    sources.add(torch_wheel("3.1.0"))
    outcome = update("torch --source pypi")
    assert outcome.status == 3
    assert "3.0.0" in outcome.err
    assert known("torch", "3.1.0")
    assert not known("torch", "3.0.0")


def test_names_and_requirements_from_an_index_stay_inert(sources, update, known):
    good = torch_wheel("3.0.0", requires=["extra @ https://files.example/x.whl"])
    for name in (
        "../../torch-3.1.0-cp311-cp311-linux_x86_64.whl",
        f"torch-3.2.0-{LINUX}\n-e x.whl",
    ):
        sources.add(good._replace(filename=name))
    sources.add(good)
    sources.add(wheel("other", "3.3.0", LINUX)._replace(project="torch"))
    update("torch --source pypi")
    assert [
        str(v) for v in Catalog.default().list_releases("torch", "linux-64") if v.major > 2
    ] == ["3.0.0"]
    assert known("torch", "3.0.0")["cu124 pypi"].requires == ("extra",)


def test_credentials_reach_neither_the_cache_nor_a_message(sources, update):
    sources.login = "user:hunter2"
    sources.add(torch_wheel("3.0.0"))
    sources.add(torch_wheel("3.1.0"))
    sources.fail("/files/*3.1.0*", status(500))
    index = sources.simple.replace("://", "://user:hunter2@")
    outcome = update("torch --source pypi", "--index-url", index)
    assert "wheels read: 1" in outcome.out
    assert "hunter2" not in outcome.out + outcome.err
    files = [path for path in find_cache_folder().rglob("*") if path.is_file()]
    assert not [path for path in files if b"hunter2" in path.read_bytes()]


def test_a_full_disk_leaves_the_cache_whole(second_update, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = overlay()
    monkeypatch.setattr(os, "fsync", full)
    outcome = second_update()
    assert outcome.status == 3
    assert "No space left on device" in outcome.err
    assert overlay() == before
    assert not list(find_cache_folder().rglob("*.tmp"))


def test_a_cache_that_cannot_be_written_fails_before_any_request(sources, update):
    # A file in the folder's place stops root too, as permissions would not.
    (find_cache_folder() / OVERLAY).write_text("")
    outcome = update()
    assert outcome.status == 3
    assert "GPURESOLVE_CACHE_DIR" in outcome.err
    assert not sources.requests


def test_a_second_update_at_once_is_turned_away(second_update):
    before = overlay()
    with CatalogDestination.from_cache().lock():
        outcome = second_update()
    assert outcome.status == 3
    assert "another update" in outcome.err
    assert overlay() == before


def test_a_damaged_catalog_is_not_overwritten(update, tmp_path):
    path = tmp_path / "builds" / "torch.jsonl"
    path.parent.mkdir()
    path.write_text("<<<<<<< HEAD\n")
    outcome = update("torch --into", tmp_path)
    assert (outcome.status, path.read_text()) == (2, "<<<<<<< HEAD\n")
    assert "is damaged" in outcome.err


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_an_update_stopped_half_way_leaves_the_cache_whole(sources, second_update, known, name):
    before = overlay()
    sources.fail("/files/*3.1.0*", stall)
    command = [sys.executable, "-m", "gpuresolve", "index", "update", "torch", "--source", "pypi"]
    with subprocess.Popen(
        [*command, *sources.options],
        stderr=subprocess.PIPE,
        text=True,
        # A suite run in the background has SIGINT ignored, and its children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not sources.paths("/files/*3.1.0*") and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(getattr(signal, name))
        errors = process.communicate(timeout=20)[1]
    told = "the update was interrupted" in errors and "Traceback" not in errors
    assert (process.returncode, told) == ((3, True) if name == "SIGINT" else (-9, False))
    assert overlay() == before

    leftover = find_cache_folder() / OVERLAY / "builds" / ".torch.jsonl.0.tmp"
    leftover.write_text("half a")
    sources.mend()
    assert second_update("torch --source pypi").status == 0
    assert known("torch", "3.1.0")
    assert not leftover.exists()
