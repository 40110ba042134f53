"""What the pip, conda and Docker files hold."""

import json
import shlex

import pytest
import yaml

from gpuresolve.emit.templating import quote_for_yaml, shell_quote

INDEX = "https://download.pytorch.org/whl"


def instructions(text):
    return [
        line for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")
    ]


@pytest.mark.parametrize(
    ("asked", "lines"),
    [
        ("torch==2.5.1 --gpu T4", ["torch===2.5.1"]),
        (
            "torch==2.5.1 --framework torchvision --gpu T4 --cuda 11.8",
            [
                f"--find-links {INDEX}/cu118/torch/",
                f"--find-links {INDEX}/cu118/torchvision/",
                "torch==2.5.1+cu118",
                "torchvision==0.20.1+cu118",
            ],
        ),
        ("torch==2.5.1 --cpu", [f"--find-links {INDEX}/cpu/torch/", "torch==2.5.1+cpu"]),
        (
            "torch==2.5.1 --gpu T4 --platform win-64",
            [f"--find-links {INDEX}/cu124/torch/", "torch==2.5.1+cu124"],
        ),
    ],
)
def test_pip_forms(cli, asked, lines):
    assert instructions(cli(f"--framework {asked} --emit pip").out) == lines


def test_an_untagged_wheel_of_the_index_is_pinned_by_url_and_hash(cli):
    text = cli("--framework torch==1.7.1 --gpu T4 --platform win-64 --emit pip").out
    url, _, digest = instructions(text)[0].partition("#sha256=")
    assert (url, len(digest)) == (f"torch @ {INDEX}/cu102/torch-1.7.1-cp39-cp39-win_amd64.whl", 64)
    assert "pip install --force-reinstall" in text


@pytest.mark.parametrize(
    ("asked", "channels", "spec"),
    [
        ("torch==1.7.1 --gpu A100", "pytorch conda-forge nodefaults", "mkl<2024.1"),
        ("torch==2.1.0 --gpu A100", "pytorch nvidia conda-forge nodefaults", "pytorch-cuda=12.1"),
        (
            "torch==1.8.1 --framework torchvision --gpu A100",
            "pytorch defaults conda-forge",
            "conda-forge::cudatoolkit=11.1",
        ),
        (
            "torch==1.7.1 --gpu T4 --channel conda-forge",
            "conda-forge nodefaults",
            "cudatoolkit=10.2",
        ),
    ],
)
def test_conda_channels(cli, asked, channels, spec):
    environment = yaml.safe_load(cli(f"--framework {asked} --emit conda").out)
    assert environment["channels"] == channels.split()
    assert spec in environment["dependencies"]


def test_conda_forge_needs_the_cuda_override_and_no_mkl_limit(cli):
    text = cli("--framework torch==1.7.1 --gpu T4 --channel conda-forge --emit conda").out
    assert "CONDA_OVERRIDE_CUDA=10.2 conda env create" in text
    assert "mkl" not in text


def test_a_pip_section_has_only_forms_that_conda_lock_takes(cli):
    for choice, start in (
        ("--cuda 12.6", f"torch @ {INDEX}/cu126/torch-2.9.1"),
        ("", "torch==2.9.1"),
    ):
        text = cli(f"--framework torch==2.9.1 --gpu T4 {choice} --emit conda").out
        (line,) = yaml.safe_load(text)["dependencies"][-1]["pip"]
        assert line.startswith(start)


def test_a_dockerfile_is_for_linux_whatever_the_host(cli):
    asked = "--framework torch==2.8.0 --gpu T4 --driver 551.61 --platform win-64 --emit docker"
    lines = instructions(cli(asked).out)
    assert "ARG BASE_IMAGE=python:3.13-slim-bookworm" in lines
    assert [line for line in lines if line.startswith("USER")][-1] == "USER 10001"


def test_a_chosen_base_image_gets_the_plans_python(cli):
    text = cli("--framework torch==1.7.1 --gpu T4 --base-image corp/base:1 --emit docker").out
    assert "ARG BASE_IMAGE=corp/base:1" in text
    assert text.index("python=3.9") < text.index("torch===1.7.1")
    assert text.index("/etc/pki/tls/cacert.pem") < text.index("micromamba create")


def test_only_an_output_that_leaves_cuda_out_asks_for_it(cli):
    asked = "--framework tensorflow==2.4.0 --gpu A100 --emit"
    assert "system-cuda" in cli(asked, "pip").err
    assert "system-cuda" not in "".join(cli(asked, "docker")[1:])


@pytest.mark.parametrize("form", ["pip", "conda", "docker"])
@pytest.mark.parametrize(
    "asked",
    [
        "torch --framework torchvision --gpu 'RTX 3090' --gpu T4 --driver 535",
        "torch==1.7.1 --gpu none",
        "torch==2.5.1 --cpu",
        "'torch<2.6' --gpu 4060 --driver 551.61 --wsl --strict-driver --glibc 2.31",
        "torch==2.5.1 --gpu T4 --cuda 11.8 --torch-index-url http://127.0.0.1:9/whl",
    ],
)
def test_the_header_regenerates_the_file(cli, asked, form):
    text = cli(f"--framework {asked} --emit {form}").out
    command = shlex.split(text.splitlines()[2].removeprefix("#"))
    assert command[0] == "gpuresolve"
    assert cli("", *command[1:]).out == text


@pytest.mark.parametrize("form", ["pip", "conda", "docker"])
@pytest.mark.parametrize("separator", ["\n", "\r", "\x0c", "\x85", "\u2028", "\\\n"])
def test_text_from_a_file_cannot_become_an_instruction(cli, tmp_path, form, separator):
    def emitted(name):
        gpus = [{"name": name, "compute_capability": "8.6"}]
        machine = tmp_path / "machine.json"
        machine.write_text(
            json.dumps({"schema": 1, "gpus": gpus, "driver": None, "platform": "linux-64"})
        )
        return cli(f"--framework torch==1.7.1 --emit {form} --machine", machine).out

    hostile = emitted(f"coding: utf-7{separator}RUN evil")
    assert "RUN evil" in hostile
    assert instructions(hostile) == instructions(emitted("plain"))
    assert "coding" not in "".join(hostile.splitlines()[:2])


@pytest.mark.parametrize(
    "text", ["a b", "numpy<2", "$(x)", "`x`", "it's", 'a"b', "a\\", "a: b", "#a", "no", "1.10"]
)
def test_quoting_keeps_text(text):
    assert shlex.split(shell_quote(text)) == [text]
    assert not set(shell_quote(text)) & set("$`") or shell_quote(text).startswith("'")
    assert yaml.safe_load(f"- {quote_for_yaml(text)}") == [text]
