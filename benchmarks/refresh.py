"""What an update costs when nothing is new, and what a filled cache costs the main command."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from benchmarks.harness import GPURESOLVE, Figure, against, run_once
from gpuresolve.catalog.data import find_bundled_folder
from gpuresolve.catalog.records import ProjectRecords, write_project_records
from gpuresolve.catalog.store import OVERLAY, Catalog
from gpuresolve.model.candidate import Evidence
from tests.support.index_server import IndexServer
from tests.support.wheels import torch_wheel

MAIN_COMMAND = (GPURESOLVE, "--framework", "torch==1.7.1", "--gpu", "A100", "--emit", "conda")
NEW_RELEASES = 40


def figures() -> Iterator[Figure]:
    yield from repeated_update()
    yield from filled_cache()


def repeated_update() -> Iterator[Figure]:
    with IndexServer() as server, tempfile.TemporaryDirectory() as cache:
        for minor in range(NEW_RELEASES):
            server.add(torch_wheel(f"3.{minor}.0"))
            server.add(torch_wheel(f"3.{minor}.0+cu124"), "/whl/cu124")
        command = [
            *(GPURESOLVE, "index", "update", "torch"),
            *("--source", "pypi", "--source", "torch-index"),
            *("--index-url", server.simple, "--torch-index-url", f"{server.url}/whl"),
        ]
        environment = {"GPURESOLVE_CACHE_DIR": cache, "no_proxy": "127.0.0.1"}
        run_once(command, environment=environment)
        yield Figure("first update: wheels read", len(set(server.paths("*.whl"))), "wheels")
        server.requests.clear()
        server.bytes_sent = 0
        run_once(command, environment=environment)
        yield Figure(
            "update with nothing new: wheels read", len(server.paths("*.whl*")), "wheels", 0
        )
        yield Figure("update with nothing new: bodies sent", server.bytes_sent, "bytes", 0)


def filled_cache() -> Iterator[Figure]:
    """The worst cache: every bundled build of torch changed, and as many again added."""
    builds = Catalog(find_bundled_folder()).list_all_builds("torch")
    changed = [
        replace(b, evidence={**b.evidence, "listing": Evidence(b.evidence["listing"].grade, "new")})
        for b in builds
    ]
    added = [replace(b, version=Version(f"1{b.version}")) for b in builds]
    with tempfile.TemporaryDirectory() as cache:
        holdings = ProjectRecords([*changed, *added], {}, {})
        write_project_records(Path(cache) / OVERLAY, "torch", holdings, over=find_bundled_folder())
        ratio, megabytes = against(MAIN_COMMAND, environment={"GPURESOLVE_CACHE_DIR": cache})
    yield Figure("main command with a filled cache: time", ratio, "x import floor", 4)
    yield Figure("main command with a filled cache: memory", megabytes, "MB", 60)
