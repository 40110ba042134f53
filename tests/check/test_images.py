"""Dockerfiles: the base image against the driver, and its CUDA against the wheels."""

import pytest

from gpuresolve.index_config import DEFAULT_VARIANT_INDEX as WHL

CUDA = "nvidia/cuda:12.8.0-runtime-ubuntu22.04"
TF = "RUN pip install tensorflow==2.10.1 'numpy<2'"
TORCH_IMAGE = "FROM pytorch/pytorch:2.1.0-cuda11.8-cudnn8-runtime"


@pytest.mark.parametrize(
    ("image", "machine", "codes", "warns"),
    [
        (CUDA, "--gpu A100 --driver 570", [], False),
        (CUDA, "--gpu A100 --driver 525", ["driver-too-old"], False),
        (CUDA, "--gpu A100 --driver 535", [], True),
        (CUDA, "--gpu rtx3090 --driver 535", ["driver-too-old"], False),
        (CUDA, "--gpu 'RTX A6000' --driver 535", [], True),
        (f"{CUDA}\nENV NVIDIA_DISABLE_REQUIRE=true", "--gpu rtx3090 --driver 535", [], False),
        (f"nvcr.io/{CUDA}@sha256:00", "--gpu A100 --driver 525", ["driver-too-old"], False),
        ("nvidia/cuda:10.2-devel-ubuntu18.04", "--gpu A100", ["gpu-too-new"], False),
    ],
)
def test_the_base_against_the_machine(check_file, image, machine, codes, warns):
    result = check_file("Dockerfile", f"FROM {image}", machine)
    assert (result.codes, "minor-version-compat" in result.warned) == (codes, warns)


@pytest.mark.parametrize(
    ("base", "codes"),
    [
        ("nvidia/cuda:11.2.2-cudnn8-runtime-ubuntu20.04", []),
        ("nvidia/cuda:11.2.2-runtime-ubuntu20.04", ["cuda-library-missing"]),
        ("nvidia/cuda:11.2.2-runtime-ubuntu20.04\nRUN apt-get install libcudnn8", []),
        (
            "nvidia/cuda:11.2.2-devel-ubuntu20.04\nRUN apt install libcudnn8=8.0.5.39-1+cuda11.1",
            ["cudnn-mismatch"],
        ),
        ("nvidia/cuda:12.2.2-cudnn8-runtime-ubuntu22.04", ["cuda-library-missing"]),
        ("python:3.10-slim", ["cuda-library-missing"] * 2),
        ("registry.example/ours:1", []),
    ],
)
def test_the_images_cuda_against_a_wheel_that_needs_it(check_file, base, codes):
    assert check_file("Dockerfile", f"FROM {base}\n{TF}").codes == codes


@pytest.mark.parametrize(
    ("text", "build", "codes"),
    [
        ("FROM python:3.8\nRUN pip install torch", "torch 2.4.1 cu121", []),
        ("FROM python:3.12\nRUN pip install torch==2.1.0", "torch 2.1.0 cu121", ["python-abi"]),
        ("FROM python:3.8\nRUN pip install torch==1.7.1+cu110", None, ["no-such-build"]),
        ("FROM ubuntu:18.04\nRUN pip install torch==2.7.0", "torch 2.7.0 cu126", ["glibc"]),
        (TORCH_IMAGE, "pytorch 2.1.0 cu118", []),
        (f"{TORCH_IMAGE}\nRUN pip install torch torchvision numpy", "pytorch 2.1.0 cu118", []),
        (f"{TORCH_IMAGE}\nRUN pip install numpy==2.0.0", None, ["dependency-break"]),
        (f"{TORCH_IMAGE}\nRUN pip install torch==2.3.0", None, ["companion-mismatch"] * 2),
        (
            "FROM pytorch/pytorch:1.6.0-cuda10.1-cudnn7-devel",
            "pytorch 1.6.0 cu101",
            ["gpu-too-new"],
        ),
        (
            "FROM nvcr.io/nvidia/pytorch\nRUN pip install torchvision",
            "torch None None",
            [],
        ),
        ("FROM tensorflow/tensorflow:2.10.1-gpu", "tensorflow 2.10.1 cu112", []),
        ("FROM tensorflow/tensorflow:2.18.0-gpu-jupyter", "tensorflow 2.18.0 cu125", []),
        ("FROM tensorflow/tensorflow:2.10.1", None, ["cpu-build"]),
        (
            f"FROM python:3.8\nRUN uv pip install --extra-index-url {WHL}/cu116 torch",
            "torch 1.13.1 cu116",
            [],
        ),
        (
            f"FROM python:3.8\nRUN pip install --extra-index-url {WHL}/cu116 torch",
            "torch 2.4.1 cu121",
            [],
        ),
    ],
)
def test_what_the_image_ends_up_with(check_file, text, build, codes):
    result = check_file("Dockerfile", text)
    assert result.codes == codes
    assert build in (None, result.builds[0])


def test_conda_sees_no_driver_while_an_image_is_built(check_file):
    text = "FROM condaforge/miniforge3\nRUN {} conda install -c conda-forge pytorch=2.5.1"
    assert check_file("Dockerfile", text.format("")).codes == ["cpu-build"]
    assert check_file("Dockerfile", text.format("CONDA_OVERRIDE_CUDA=12.0")).codes == []


def test_an_image_is_linux_whatever_the_host(check_file):
    text = "FROM python:3.11\nRUN pip install torch==2.5.1"
    assert check_file("Dockerfile", text, "--gpu A100 --platform win-64").codes == []


def test_an_unknown_base_is_said_and_can_be_given(check_file):
    text = "ARG BASE\nFROM $BASE"
    assert "unverified-build" in check_file("Dockerfile", text).warned
    words = f"--gpu A100 --driver 525 --build-arg BASE={CUDA}"
    assert check_file("Dockerfile", text, words).findings[0]["line"] == 2
