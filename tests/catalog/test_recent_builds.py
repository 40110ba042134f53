"""Builds newer than the catalog's listing of PyTorch's index are known, or said not to be."""

import json

import pytest

CUDA_12 = "--gpu A100 --driver 550 --platform linux-64 --python 3.12"


@pytest.mark.parametrize(
    ("spec", "platform"),
    [
        ("torch==2.12.1+cu129", "linux-64"),
        ("torch==2.13.0+cu129", "linux-64"),
        ("torch==2.14.1+cu126", "linux-64"),
        ("torch==2.14.1+cu126", "win-64"),
        ("torch==2.14.1+cu130", "win-64"),
        ("torchvision==0.28.0+cu129", "linux-64"),
        ("torchvision==0.29.1+cu126", "win-64"),
    ],
)
def test_builds_that_public_projects_pin_are_planned(cli, spec, platform):
    outcome = cli(f"--framework {spec} --gpu A100 --platform {platform} --python 3.12 --emit pip")
    assert spec in outcome.out.splitlines()


def test_a_cuda_12_driver_gets_the_last_build_for_it_and_hears_of_the_gap(cli):
    out = cli(f"--framework torch {CUDA_12}").out
    assert "torch==2.14.1+cu126" in out
    assert "No torch after 2.14.1 fits (driver-too-old) among the known builds" in out
    assert "gpuresolve index update" in out


@pytest.mark.parametrize(
    "command",
    [
        "--framework torch==2.15.0",
        "--framework torch==2.15.0+cu126",
        "--framework torch==2.15.0 --variant cu126",
        "list torch>=2.14",
        "check --framework torch==2.15.0+cu126",
        "check --framework torch==2.16.0+cu118",
    ],
)
def test_absence_after_the_listing_is_not_stated_as_a_fact(cli, command):
    _, out, err = cli(f"{command} {CUDA_12}")
    assert "not known in full, and `gpuresolve index update`" in out + err
    assert "finds no wheel" not in out + err


@pytest.mark.parametrize("command", ["", "check"])
def test_absence_within_the_listing_is_a_fact(cli, command):
    status, out, err = cli(f"{command} --framework torch==2.5.1+cu126 {CUDA_12}")
    assert status == 1
    assert "no-such-build" in out + err
    assert "not known" not in out + err


@pytest.mark.parametrize(("variant", "codes"), [("cu126", []), ("cu130", ["driver-too-old"])])
def test_the_cuda_of_a_build_that_is_not_known_is_still_judged(cli, variant, codes):
    report = json.loads(cli(f"check --framework torch==2.15.0+{variant} {CUDA_12} --json").out)
    assert [each["code"] for each in report["findings"]] == codes
    assert "unverified-build" in {each["code"] for each in report["warnings"]}
