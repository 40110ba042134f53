import zipfile

import pytest

from gpuresolve.catalog.gpus import parse_gpu
from gpuresolve.diagnose.facts import LogFacts
from gpuresolve.diagnose.target import infer_target
from gpuresolve.machine.describe import TargetOptions
from gpuresolve.machine.info import MachineInfo, OperatingSystem
from gpuresolve.model.versions import Driver
from tests.support.wheels import torch_wheel

A100 = "NVIDIA A100 with CUDA capability sm_80 is not compatible"
NO_ALGORITHM = "Unable to find a valid cuDNN algorithm"


@pytest.fixture
def here(monkeypatch):
    def become(*names, driver=None):
        gpus, number = tuple(map(parse_gpu, names)), driver and Driver.parse(driver)
        reading = MachineInfo(gpus=gpus, driver=number, system=OperatingSystem.LINUX)
        monkeypatch.setattr("gpuresolve.machine.local.detect", lambda: reading)

    return become


def scene(log, **options):
    target = infer_target(TargetOptions(**options), LogFacts([log]), lambda _: None)
    capabilities = [str(gpu.capability) for gpu in target.gpus]
    return capabilities, str(target.hosts[0].driver), target.runtime.platform


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("CUDA error", (["7.5"], "535.54", "linux-64")),
        ("Tesla T4 with CUDA capability sm_75", (["7.5"], "535.54", "linux-64")),
        ("driver on your system is too old (found version 11040)", (["7.5"], "470", "linux-64")),
        (A100, (["8.0"], "None", "linux-64")),
        (r"C:\Users\x\a.py: CUDA error", ([], "None", "win-64")),
    ],
)
def test_this_machine_counts_only_as_far_as_the_log_agrees(here, log, expected):
    here("T4", driver="535.54")
    assert scene(log) == expected


def test_a_machine_without_a_gpu_is_no_evidence(here, cli, log_file):
    here()
    outcome = cli("diagnose", log_file(A100))
    assert "[gpu-too-new]" in outcome.out.splitlines()[0]
    assert outcome.err == ""


def test_options_beat_the_log_but_keep_its_gpu():
    log = f"{A100}\nC:\\Users\\x\nkernel reported version is: 470.57.2"
    options = {"gpus": ["T4"], "driver": "550", "platform": "linux-64"}
    assert scene(log, **options) == (["7.5", "8.0"], "550", "linux-64")


def test_the_log_settles_an_ambiguous_name():
    assert parse_gpu("GT 730").capability is None
    assert scene("GPU Compute Capability: 3.5", gpus=["GT 730"])[0] == ["3.5"]


@pytest.mark.parametrize(
    "options",
    [
        "--gpu 'GT 730' --framework torch==2.1.0",
        "--gpu 'no such card'",
        "--gpu T4 --framework paddlepaddle-gpu==2.5.1.post116 --framework 'numpy>=2'",
        "--gpu T4 --framework 'torch==2.*' --framework torchvision",
        "--gpu T4 --framework 'torch one point oh'",
        "--gpu T4 --framework 'torch @ https://example.invalid/torch.whl'",
        "--instance p3.2xlarge --instance g5.xlarge --framework torch==1.7.1",
    ],
)
def test_odd_options_do_not_stop_a_diagnosis(causes, options):
    assert causes("The NVIDIA driver on your system is too old", options) == [
        "driver-too-old certain"
    ]
    assert causes("no kernel image is available", options)[0].startswith("gpu-too-")


def test_the_active_environment_is_read_only_if_the_traceback_runs_through_it(
    here, causes, tmp_path, monkeypatch
):
    here("A100")
    site = tmp_path / "env" / "lib" / "python3.8" / "site-packages"
    wheel = torch_wheel("1.7.1", cuda="10.2", sass="37 70 75")
    zipfile.ZipFile(wheel.save(tmp_path)).extractall(site)
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "env"))
    traceback = 'File "{}/torch/nn/conv.py", line 1\n' + NO_ALGORITHM
    assert causes(traceback.format(site), "") == ["gpu-too-new likely"]
    assert causes(traceback.format("/elsewhere/site-packages"), "")[0] == "out-of-memory possible"
