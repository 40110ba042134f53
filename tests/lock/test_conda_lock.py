"""Conda locks, made by conda-lock from a channel on loopback."""

import json

import pytest
import yaml

from gpuresolve.emit.conda import lock as solver
from gpuresolve.errors import ExternalError


@pytest.fixture(autouse=True)
def needs_conda():
    try:
        solver.find_conda()
    except ExternalError as error:
        pytest.skip(str(error))


def serve_channel(server, path, *packages):
    """Each package is its name, its version and what it depends on."""
    same = {"build": "0", "build_number": 0, "size": 1, "md5": "0" * 32, "sha256": "1" * 64}
    records = {
        f"{name}-{version}-0.conda": {"name": name, "version": version, "depends": depends, **same}
        for name, version, *depends in [("python", "3.11.9"), ("pip", "25", "python"), *packages]
    }
    for subdir, held in (("linux-64", records), ("noarch", {})):
        held = {name: {**record, "subdir": subdir} for name, record in held.items()}
        document = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": held}
        server.put(f"{path}/conda-forge/{subdir}/repodata.json", json.dumps(document).encode())


def test_conda_lock_solves_for_the_targets_driver_and_pip_keeps_its_packages(shop):
    kernels = ("kernels", "1", "__cuda >=12"), ("kernels", "2", "__cuda >=13")
    serve_channel(shop.server, "/channels", ("filelock", "3.0", "python"), *kernels)
    shop.add("filelock", "4.0")
    shop.add_torch("2.7.1", "cu118")
    outcome = shop.run(
        "dependencies: [kernels, filelock, {pip: [torch===2.7.1+cu118]}]",
        f"--emit conda-lock --channel-alias {shop.server.url}/channels",
        "--gpu A100 --driver 535 --python 3.11",
    )
    assert outcome.status == 0, outcome.err
    lock = yaml.safe_load(outcome.out)
    assert {(each["name"], each["version"], each["manager"]) for each in lock["package"]} == {
        ("python", "3.11.9", "conda"),
        ("pip", "25", "conda"),
        ("filelock", "3.0", "conda"),
        ("kernels", "1", "conda"),
        ("torch", "2.7.1+cu118", "pip"),
    }, outcome.err
    assert lock["metadata"]["custom_metadata"]["gpuresolve-driver-floor"].startswith("450")


def test_a_conflict_frees_only_the_older_pins_that_it_concerns(shop):
    def locked(channels, *names):
        (shop.folder / "environment.yml").write_text(f"dependencies: {list(names)}")
        outcome = shop.lock(
            f"""
            files = ["environment.yml"]
            outputs = ["conda-lock"]
            channel-alias = "{shop.server.url}{channels}"
            """
        )
        assert outcome.status == 0, outcome.err
        (path,) = shop.folder.rglob("*conda-lock*.yml")
        packages = yaml.safe_load(path.read_text())["package"]
        return {each["name"]: each["version"] for each in packages if each["name"] in names}

    old = ("base", "1"), ("bystander", "1")
    new = ("base", "2"), ("bystander", "2"), ("app", "1", "base >=2")
    serve_channel(shop.server, "/before", *old)
    serve_channel(shop.server, "/after", *old, *new)
    assert locked("/before", "base", "bystander") == {"base": "1", "bystander": "1"}
    after = locked("/after", "base", "bystander", "app")
    assert after == {"base": "2", "bystander": "1", "app": "1"}


def test_a_conflict_names_the_packages(shop):
    serve_channel(shop.server, "/channels", ("base", "1"), ("base", "2"), ("app", "1", "base >=2"))
    words = f"--emit conda-lock --channel-alias {shop.server.url}/channels"
    outcome = shop.run("dependencies: [app, base=1]", words)
    assert outcome.status != 0
    assert "base >=2" in outcome.err


def test_a_conda_lock_takes_the_compiled_wheel_and_keeps_a_variable(shop, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cr3t")
    serve_channel(shop.server, "/channels")
    serve_channel(shop.server, "/s3cr3t", ("own", "1"))
    shop.add("sound", "1", index="/s3cr3t/simple")
    native = shop.add("sound", "1", index="/s3cr3t/simple", tag="py3-none-manylinux_2_28_x86_64")
    root = f"{shop.server.url}/${{TOKEN}}"
    pip = [f"--extra-index-url {root}/simple", "sound"]
    outcome = shop.run(
        yaml.safe_dump(
            {"channels": [f"{root}/conda-forge"], "dependencies": ["own", {"pip": pip}]}
        ),
        f"--emit conda-lock --channel-alias {shop.server.url}/channels",
    )
    assert (outcome.status, "s3cr3t" in outcome.out + outcome.err) == (0, False), outcome.err
    urls = {each["name"]: each["url"] for each in yaml.safe_load(outcome.out)["package"]}
    assert urls["own"] == f"{root}/conda-forge/linux-64/own-1-0.conda"
    assert urls["sound"].endswith(f"/${{TOKEN}}/simple/{native.filename}")
