"""`check --run`, with a stand-in for torch whose GPUs behave as each test says."""

import time
from pathlib import Path

import pytest

from gpuresolve.catalog.data import load_table

STAND_IN = """
from types import SimpleNamespace as Space
{on_import}
NAMES = {names}
device = lambda kind, index: index
ones = lambda *shape, device: device
def conv2d(index, kernel):
    total = 324.0
    {on_convolving}
    return Space(sum=lambda: Space(item=lambda: total))
cuda = Space(device_count=NAMES.__len__, get_device_name=NAMES.__getitem__)
nn = Space(functional=Space(conv2d=conv2d))
"""
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def run(check, install, install_torch, add_python):
    def run(on_import="", on_convolving="", names=("A100", "T4"), options=""):
        install_torch("1.12.1+cu116", "11.6", "75 80")
        text = STAND_IN.format(on_import=on_import, on_convolving=on_convolving, names=list(names))
        add_python(install("six==1.0", {"torch/__init__.py": text}))
        return check(f"env --run --gpu A100 {options}")

    return run


def test_every_gpu_is_tried(run, save):
    save("torch.py", "raise SystemExit('the current folder was imported from')")
    result = run(on_import="print('noise' * 100_000)")
    assert result.document["runs"] == [
        {"module": "torch", "devices": ["GPU 0 (A100)", "GPU 1 (T4)"], "failure": None}
    ]


def test_one_gpu_fails_and_the_cause_is_named(run):
    result = run(on_convolving=f"if index == 0: raise RuntimeError({NO_KERNEL!r})")
    assert result.document["runs"][0]["devices"] == ["GPU 1 (T4)"]
    assert "failed on GPU 0 (A100)" in result.findings[0]["message"]
    assert NO_KERNEL in " ".join(result.findings[0]["evidence"])


@pytest.mark.parametrize(
    ("behaviour", "words"),
    [
        ({"on_convolving": "total = float('nan')"}, "the convolution failed on GPU 0"),
        ({"on_import": "raise ImportError('no')"}, "`import torch` failed"),
        ({"on_convolving": "__import__('os').abort()"}, "GPU 0 (A100) failed with signal 6"),
        ({"on_import": "raise SystemExit(0)"}, "`import torch` failed"),
        ({"names": ()}, "it sees no GPU"),
    ],
)
def test_failures(run, behaviour, words):
    (finding,) = run(**behaviour).findings
    assert words in finding["message"]


def test_a_conda_environments_variables_are_set(run, save):
    save("env/conda-meta/state", '{"env_vars": {"WHERE": "lib"}}')
    assert run(on_import="assert __import__('os').environ['WHERE'] == 'lib'").codes == []


def test_no_gpu_is_no_failure_where_none_is_wanted(run):
    assert run(names=(), options="--cpu").codes == []


def test_the_time_limit_ends_its_children_too(run, tmp_path):
    late = f"import subprocess; subprocess.run('sleep 0.8; touch {tmp_path}/late', shell=True)"
    (finding,) = run(on_import=late, options="--run-timeout 0.4").findings
    assert "did not end within 0.4 s" in finding["message"]
    time.sleep(0.6)
    assert not Path("late").exists()


def test_every_probe_defines_what_the_driver_calls():
    for module, probe in load_table("probes")["by_module"].items():
        assert {"devices", "convolve"} <= set(compile(probe, module, "exec").co_names)


def test_a_triton_kernel_is_compiled_too(run, install):
    install("triton==2.0.0", {"triton/__init__.py": "", "triton/language.py": ""})
    install(
        "other==1",
        {"triton/__init__.py": "def jit(f): raise RuntimeError('Failed to find C compiler')"},
    )
    result = run()
    assert [each["module"] for each in result.document["runs"]] == ["torch", "triton"]
    assert result.codes == ["build-toolchain"]


def test_the_fix_is_never_the_build_that_is_there(run):
    (finding,) = run(on_import="raise ImportError('no')").findings
    assert finding["remedies"] == []
