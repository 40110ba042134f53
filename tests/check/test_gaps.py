"""`check` finds the programs and libraries that a host or an image lacks."""

import sys
from pathlib import Path

import pytest

from gpuresolve.machine import system
from tests.support.elf import elf
from tests.support.machines import write_program

SLIM = "FROM python:3.12-slim-bookworm\n"
APT = "RUN apt-get update && apt-get install -y --no-install-recommends "
TORCH, OPENCV = "RUN pip install torch==2.14.1\n", "RUN pip install opencv-python==4.10.0.84\n"
GIT = "RUN pip install git+https://code.example/a/b\n"


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        (SLIM + TORCH, ["build-toolchain"]),
        (SLIM + APT + "build-essential\n" + TORCH, []),
        (SLIM + "ENV TORCH_DISABLE_NATIVE_JIT=1\n" + TORCH, []),
        (SLIM + "RUN pip install torch==2.15.0\n", []),
        ("FROM python:3.12\n" + TORCH, []),
        ("FROM ubuntu:24.04\n" + APT + "python3 python3-pip gcc\n" + TORCH, ["build-toolchain"]),
        ("FROM ubuntu:24.04\nRUN apt-get install -y python3-pip\n" + TORCH, []),
        ("FROM python:3.12\n" + OPENCV, ["other"]),
        (SLIM + APT + "libgl1\n" + OPENCV, ["other"]),
        (SLIM + APT + "libgl1 libglib2.0-0\n" + OPENCV, []),
        (SLIM + APT + "ffmpeg libsm6 libxext6\n" + OPENCV, []),
        (SLIM + OPENCV.replace("python", "python-headless"), []),
        (SLIM + GIT, ["build-toolchain"]),
        (SLIM + APT + "git\n" + GIT, []),
        (SLIM + GIT + APT + "git\n", ["build-toolchain"]),
        (SLIM + APT + "git\n" + GIT + "RUN apt-get purge -y git\n", []),
        (
            f"FROM python:3.12 AS b\n{GIT}{TORCH}{SLIM}COPY --from=b /usr/local /usr/local\n",
            ["build-toolchain"],
        ),
        (f"FROM python:3.12 AS b\n{GIT}{SLIM}COPY --from=b /usr/local /usr/local\n", []),
    ],
)
def test_an_image(check_file, text, codes):
    assert check_file("Dockerfile", text).codes == codes


def test_what_an_unknown_system_package_brings_is_not_guessed(check_file):
    result = check_file("Dockerfile", SLIM + APT + "blender\n" + OPENCV)
    assert (result.codes, "opencv-python" in result.unchecked) == ([], True)
    purged = check_file("Dockerfile", SLIM + APT + "gcc\n" + TORCH + "RUN apt-get purge -y gcc")
    assert "torch" in purged.unchecked


@pytest.fixture
def bare_host(monkeypatch, tmp_path):
    if sys.platform != "linux":
        pytest.skip("the system's libraries are checked on Linux")
    monkeypatch.setattr(system, "list_system_folders", list)
    table = "name, driver_version, compute_cap\nNVIDIA A100-SXM4-40GB, 580.95.05, 8.0"
    write_program(tmp_path / "bin", "nvidia-smi", f"print({table!r})")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("CC", raising=False)


def test_an_installed_wheels_links(check, install, save, bare_host, monkeypatch):
    site = install("draw==1", {"draw-1.dist-info/RECORD": "draw.so,,\nlibplugin.so,,\n"})
    (site / "draw.so").write_bytes(elf("libGL.so.1", "libc.so.6"))
    (site / "libplugin.so").write_bytes(elf("libSM.so.6"))
    (finding,) = check("env").findings
    assert finding["message"] == "draw needs libGL.so.1, which this machine lacks"
    assert finding["remedies"][0]["message"] == "apt-get install libgl1"
    assert check("env --gpu T4").codes == []
    monkeypatch.setenv("LD_LIBRARY_PATH", str(save("lib/libGL.so.1").parent.resolve()))
    assert check("env").codes == []


def test_a_compiler_on_the_host(check, bare_host, monkeypatch):
    assert check("torch==2.14.1").codes == ["build-toolchain"]
    result = check("torch==2.15.0")
    assert (result.codes, "build-toolchain" in result.warned) == ([], True)
    write_program(Path("bin"), "gcc", "")
    assert check("torch==2.14.1").codes == []
    monkeypatch.setenv("CC", "absent")
    assert check("torch==2.14.1").codes == ["build-toolchain"]
