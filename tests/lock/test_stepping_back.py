"""Stepping back from releases that do not fit never ends at an archive of another time."""

import tomllib
from pathlib import Path

import pytest

from tests.support.wheels import LINUX

H100 = "--gpu H100 --driver 580.95.05"
SETUP = "from torch.utils.cpp_extension import CUDAExtension\n"
CXX17 = {"setup.py": f"{SETUP}FLAGS = '-std=c++17'"}


@pytest.fixture
def shop(shop):
    for tool in ("ninja", "setuptools", "wheel", "packaging", "psutil"):
        shop.add(tool, "80")
    shop.add_archive("xformers", "0.0.12", "torch>=1.12", files={"setup.py": SETUP})
    for release, torch in (("0.0.30", "2.7.0"), ("0.0.34", "2.10.0")):
        shop.add("xformers", release, f"torch=={torch}", tag=LINUX)
        shop.add_archive("xformers", release, f"torch>={torch}", files=CXX17)
    return shop


def advice(refusal):
    return [remedy["message"] for remedy in refusal["remedies"]]


@pytest.mark.parametrize("words", ["", "--only-pypi", "--only-pypi --allow-build"])
def test_a_torch_that_is_newer_than_every_wheel_is_refused(shop, words):
    refusal = shop.plan("torch==2.16.0\nxformers", H100, words)
    assert refusal["status"] == "unsatisfiable"
    assert "xformers 0.0.34 needs torch==2.10.0" in refusal["rejected"][0]["message"]
    assert any(message.startswith("use torch 2.10.0") for message in advice(refusal))


def test_the_refusal_leads_with_the_pin_and_not_with_a_placeholder(shop):
    shop.add("mslk", "0.0.0")
    shop.add("xformers", "0.0.36", "torch>=2.10", "mslk")
    refusal = shop.plan("torch==2.16.0\nxformers", H100)
    assert refusal["why"] == "dependency-break"


def test_a_wheel_that_only_its_cuda_holds_back_bounds_older_archives_too(shop):
    shop.add("xformers", "0.0.35", "torch>=2.10", tag=LINUX)
    asked = "torch==2.12.0\nxformers!=0.0.30,!=0.0.34"
    assert shop.plan(asked, H100, "--only-pypi")["status"] == "unsatisfiable"


def test_allow_build_compiles_the_newest_release_in_place_of_its_wheel(shop):
    asked = "torch==2.12.0\nxformers"
    assert "compile xformers 0.0.34" in advice(shop.plan(asked, H100))
    _, build, _ = shop.plan(asked, H100, "--allow-build")["steps"]
    assert {"--no-binary=xformers", "xformers==0.0.34"} <= {*build["argv"]}
    shop.run(asked, "--allow-build --emit uv -o pyproject.toml", f"{H100} --python 3.11")
    settings = tomllib.loads(Path("pyproject.toml").read_text())["tool"]["uv"]
    assert settings["no-binary-package"] == ["xformers"]


def test_allow_build_takes_a_wheel_that_fits(shop):
    plan = shop.plan("torch==2.7.0\nxformers", H100, "--allow-build")
    assert (plan["pins"]["xformers"], len(plan["steps"])) == ("0.0.30", 1)


@pytest.mark.parametrize("asked", ["xformers==0.0.12", "xformers<0.0.20", "app"])
def test_a_pinned_old_release_is_compiled(shop, asked):
    shop.add("app", "1", "xformers==0.0.12")
    _, build, _ = shop.plan(f"torch==2.16.0\n{asked}", H100)["steps"]
    assert build["argv"][-1] == "xformers==0.0.12"


def test_a_pinned_archive_that_cannot_build_is_refused(shop):
    shop.add_archive("xformers", "0.0.13", "torch>=1.12", files={"setup.py": SETUP})
    refusal = shop.plan("torch==2.16.0\nxformers==0.0.13", H100)
    assert "lacks CUTLASS" in refusal["rejected"][0]["message"]


def test_a_wheel_whose_metadata_is_too_loose_gets_the_torch_that_it_loads_with(shop):
    shop.add("xformers", "0.0.13", "torch>=1.12", tag="cp38-cp38-manylinux_2_17_x86_64")
    refusal = shop.plan("torch==2.0.1\nxformers==0.0.13", "--gpu A100", "--only-pypi", python="3.8")
    assert "needs torch==1.12.*" in str(refusal["rejected"])


def test_a_package_may_pin_an_old_release_of_one_that_is_asked_for(shop):
    shop.add("app", "1", "xformers==0.0.12")
    _, build, _ = shop.plan("xformers\napp", H100)["steps"]
    assert build["argv"][-1] == "xformers==0.0.12"


@pytest.mark.parametrize("name", ["flash-attn", "torch-scatter", "kernels"])
def test_an_older_archive_escapes_no_limit_where_a_package_pins_torch(shop, name):
    shop.add("app", "1", "torch==2.16.0")
    shop.add_archive(name, "0.1", "torch", files={"setup.py": SETUP})
    shop.add_archive(name, "2.8.3", "torch", files=CXX17)
    assert shop.plan(f"app\n{name}", H100, "--only-pypi")["status"] == "unsatisfiable"
    shop.add("app", "0.9", "torch==2.13.0")
    assert shop.plan(f"app\n{name}", H100, "--only-pypi")["pins"][name] == "2.8.3"


def test_an_archive_of_the_plans_time_is_still_compiled(shop):
    shop.add_archive("xformers", "0.0.29", "torch>=2.5", files=CXX17)
    assert shop.plan("torch==2.6.0\nxformers", H100)["pins"]["xformers"] == "0.0.29"


def test_an_archive_that_is_known_by_another_systems_wheel_has_its_limit(shop):
    shop.add("xformers", "0.0.35", "torch>=2.10", tag="cp311-cp311-win_amd64")
    shop.add_archive("xformers", "0.0.35", "torch>=2.10", files=CXX17)
    assert shop.plan("xformers==0.0.35\ntorch", H100)["pins"]["torch"] == "2.13.0"
