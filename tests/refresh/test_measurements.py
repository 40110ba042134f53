"""`index update` measures a listed package's new wheels, and plans then read none of them."""

import json

import pytest

from gpuresolve.catalog.data import find_bundled_folder, load_table
from gpuresolve.catalog.store import Catalog
from gpuresolve.model.versions import parse_version
from tests.lock.conftest import shop  # noqa: F401 (a fixture)
from tests.support.fatbins import library
from tests.support.wheels import LINUX, WINDOWS

CATALOG = Catalog(find_bundled_folder())


def test_an_update_measures_each_release_once(cli, shop):  # noqa: F811
    members = {"warp/bin/warp.so": library("90")}
    for tag in (LINUX, LINUX.replace("311", "312"), WINDOWS):
        shop.add("warp-lang", "99", tag=tag, members=members)
    update = f"index update warp-lang --index-url {shop.server.simple}"
    assert "1 added (new in 99); wheels read: 1" in cli(update).out
    assert "nothing new" in cli(update).out
    (row,) = json.loads(cli("index status warp-lang --json").out)["sources"]
    assert (row["newest"], row["oldest"]) == ("99", "0.2.0")
    read = len(shop.server.paths("*.whl"))
    assert "has no kernels for A100" in shop.run("warp-lang").err.replace("\n", " ")
    assert all("312" not in path for path in shop.server.paths("*.whl")[read:])


@pytest.mark.parametrize("name", load_table("packages")["measured"])
def test_every_listed_package_has_measured_kernels(name):
    releases = CATALOG.list_measured_releases(name)
    found = [w for version in releases for w in CATALOG.list_measured_wheels(name, version)]
    assert any(wheels.measurement.sass for wheels in found)
    assert all(wheels.hashes and not wheels.measurement.is_unknown for wheels in found)


@pytest.mark.parametrize(
    ("name", "version", "cuda", "sass"),
    [
        ("vllm", "0.35.0", "13.2", "7.5 8.0 8.6 8.9 9.0 10.0 12.0"),
        ("xgboost", "1.7.6", "11.8", "5.0 6.0 7.0 8.0"),
        ("libcudf-cu12", "26.8.0", "12.9", "7.0 7.5 8.0 8.6 9.0a 10.0f 12.0 12.0a"),
        ("faiss-gpu-cu12", "1.14.1.post1", "12.1", "7.0 8.0"),
    ],
)
def test_bundled_measurements(name, version, cuda, sass):
    found = CATALOG.list_measured_wheels(name, parse_version(version))[0].measurement
    assert (str(found.cuda), " ".join(map(str, found.sass))) == (cuda, sass)
