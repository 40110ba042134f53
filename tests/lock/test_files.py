"""Which files a lock names, and where their hashes come from."""

import hashlib
import tomllib
from urllib.parse import quote

import pytest
from packaging.version import Version

from gpuresolve.catalog.store import Catalog
from gpuresolve.catalog.tags import select_compatible_wheels
from gpuresolve.model.target import Platform, PythonEnvironment
from tests.support.wheels import torch_wheel, wheel

OLD_DRIVER = "--gpu A100 --driver 470 --python 3.11"


def list_without_hash(shop, page, made):
    shop.server.put(f"/bare/{made.filename}", made.data)
    shop.server.put(f"/bare/{made.filename}.metadata", made.metadata)
    anchor = f'<a href="/bare/{quote(made.filename)}" data-core-metadata="true">x</a>'
    shop.server.put(page, anchor.encode())


def test_a_hash_that_pytorchs_index_lacks_comes_from_the_catalog(shop):
    made, catalog = torch_wheel("2.5.1+cu118", "cp311-cp311-linux_x86_64"), Catalog.default()
    list_without_hash(shop, "/whl/cu118/torch/", made)
    builds = catalog.list_builds("torch", Platform.LINUX_64, Version("2.5.1"))
    (known,) = [f for build in builds for f in catalog.list_files(build) if f.name == made.filename]
    assert f"--hash=sha256:{known.sha256}\n" in shop.run("torch==2.5.1", target=OLD_DRIVER).out
    assert shop.server.paths("/bare/*.whl") == []


def test_a_hash_that_the_catalog_lacks_too_is_computed(shop):
    made = torch_wheel("2.5.1+cu118")
    list_without_hash(shop, "/whl/cu118/torch/", made)
    assert f"--hash=sha256:{made.sha256}\n" in shop.run("torch==2.5.1", target=OLD_DRIVER).out


def test_any_other_file_without_a_hash_is_hashed_and_held_to_the_users(shop):
    made = wheel("bare", "1")
    list_without_hash(shop, "/simple/bare/", made)
    assert made.sha256 in shop.run("bare").out
    assert (
        made.sha256 in shop.run(f"bare --hash=sha512:{hashlib.sha512(made.data).hexdigest()}").out
    )
    assert "none of the hashes" in shop.run(f"bare --hash=sha256:{'0' * 64}").err


@pytest.mark.parametrize("glibc", ["", "--glibc 2.35"])
def test_a_compiled_wheel_comes_before_a_pure_one(shop, glibc):
    shop.add("sound", "1", tag="py2.py3-none-any")
    native = shop.add("sound", "1", tag="py2.py3-none-manylinux_2_28_x86_64")
    lock = tomllib.loads(shop.run("sound", f"--emit pylock {glibc}").out)
    assert lock["packages"][0]["wheels"][0]["hashes"]["sha256"] == native.sha256
    assert lock["tool"]["gpuresolve"]["glibc-floor"] == "2.28"


def test_inspect_reads_the_compiled_wheel(shop, cli):
    shop.add("sound", "1", tag="py3-none-any")
    native = shop.add("sound", "1", tag="cp311-cp311-manylinux_2_28_x86_64")
    for python in ("", "--python 3.11"):
        words = f"inspect sound --platform linux-64 {python} --index-url {shop.server.simple}"
        assert native.filename in cli(words).out


@pytest.mark.parametrize(
    ("runtime", "best_first", "unfit"),
    [
        (
            PythonEnvironment(python="3.11"),
            "cp311-cp311-manylinux2014_x86_64 cp311-cp311-manylinux_2_28_x86_64 "
            "cp39-abi3-manylinux1_x86_64 py3-none-manylinux_2_28_x86_64 "
            "2-py3-none-any py3-none-any",
            "cp312-abi3-manylinux1_x86_64 cp311-cp311-musllinux_1_2_x86_64 py2-none-any",
        ),
        (
            PythonEnvironment(python="3.11", glibc=Version("2.31")),
            "cp311-cp311-manylinux_2_28_x86_64 cp311-cp311-manylinux2014_x86_64",
            "cp311-cp311-manylinux_2_34_x86_64",
        ),
        (
            PythonEnvironment(python="2.7"),
            "cp27-cp27mu-linux_x86_64 cp27-cp27m-linux_x86_64",
            "py3-none-any",
        ),
        (
            PythonEnvironment(Platform.WIN_64, python="3.13t"),
            "cp313-cp313t-win_amd64",
            "cp39-abi3-win_amd64",
        ),
        (
            PythonEnvironment(Platform.OSX_ARM64, python="3.7"),
            "cp37-cp37m-macosx_11_0_arm64 cp37-cp37m-macosx_14_0_arm64 "
            "cp37-cp37m-macosx_10_9_universal2 py3-none-any",
            "cp37-cp37m-macosx_11_0_x86_64",
        ),
    ],
)
def test_wheels_are_in_an_installers_order(runtime, best_first, unfit):
    wheels = [(tags, f"a-1-{tags}.whl") for tags in sorted(f"{best_first} {unfit}".split())]
    assert select_compatible_wheels(wheels, runtime) == best_first.split()


def test_a_pin_by_url_names_the_file_that_pip_would_take(cli):
    words = "--framework torch==1.1.0 --gpu P100 --variant cu100 --python 2.7 --platform linux-64"
    assert "-cp27-cp27mu-" in cli(f"{words} --emit pip").out
