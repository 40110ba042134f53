"""The traceback, the warnings and the stated releases decide what a line means."""

import pytest

from tests.diagnose.test_reports import options_of, read_own

PACKAGE = '  File "/e/lib/python3.12/site-packages/{}.py", line 1, in f\n'
PROGRAM = '  File "/home/user/{}.py", line 1, in <module>\n'
STANDARD = '  File "/e/lib/python3.12/concurrent/futures/_base.py", line 1, in result\n'
IPYTHON = "File /e/lib/python3.12/site-packages/a/b.py:12, in f(x)\n"
NO_NAME = "AttributeError: module 'tensorflow' has no attribute 'keras'"
HALF = "AttributeError: partially initialized module 'cv2' has no attribute 'imread'"
NO_MODULE = "ModuleNotFoundError: No module named 'mmcv._ext'"
NO_DLL = "ImportError: DLL load failed: The specified module could not be found."
NVCC = "nvcc fatal   : Unsupported gpu architecture 'compute_61'"
NO_CUDNN = "Unable to load any of {libcudnn_ops.so.9.1.0, libcudnn_ops.so.9.1, libcudnn_ops.so.9}"
RETRY = "WARNING: Retrying (Retry(total={})) after connection broken by 'ReadTimeoutError'\n"
NOT_LISTED = "ERROR: No matching distribution found for torch"
NO_RUNTIME = "W tensorflow/dso_loader.cc:64] Could not load dynamic library 'libcudart.so.11.0'\n"
NO_KERNELS = "UserWarning: A100 with CUDA capability sm_80 is not compatible\n"
KEYWORD = "TypeError: __init__() got an unexpected keyword argument 'gpus'"
NOISE = """\
W tensorflow/dso_loader.cc:64] Could not load dynamic library 'libnvinfer.so.7'; \
dlerror: libnvinfer.so.7: cannot open shared object file
image.py:13: UserWarning: Failed to load image Python extension: libjpeg.so.9: cannot open shared
hub.py:3: FutureWarning: `resume_download` was removed in 1.0. Please upgrade
[WARNING]  sparse_attn requires a torch version >= 1.5 and < 2.0 but detected 2.1
"""


@pytest.mark.parametrize(
    ("log", "options", "first"),
    [
        (PROGRAM.format("tensorflow") + NO_NAME, "", "other likely"),
        (PROGRAM.format("train") + NO_NAME, "", "dependency-break possible"),
        (PACKAGE.format("keras/tensorflow") + NO_NAME, "", "dependency-break possible"),
        (PROGRAM.format("train") + HALF, "", "other possible"),
        (PACKAGE.format("cv2/typing") + HALF, "", "dependency-break possible"),
        (PROGRAM.format("mmcv/ops") + NO_MODULE, "", "other possible"),
        (PACKAGE.format("mmcv/ops") + NO_MODULE, "", "companion-mismatch possible"),
        ("from torch._C import *\n" + NO_DLL, "", "other possible"),
        ("from cupy import _core\n" + NO_DLL, "", "cuda-library-missing possible"),
        (NO_DLL, "--framework tensorflow==2.1.0", "other possible"),
        (NVCC, "--gpu 'GTX 1080'", "gpu-too-old likely"),
        ("/usr/local/cuda-7.5/bin/nvcc -c a.cu\n" + NVCC, "--gpu 'GTX 1080'", "gpu-too-new likely"),
        (NO_CUDNN, "", "cudnn-mismatch likely"),
        (NO_CUDNN, "--framework torch==2.5.1", "cuda-library-missing likely"),
        (RETRY.format(0) + NOT_LISTED, "", "other likely"),
        (RETRY.format(4) + NOT_LISTED, "", "python-abi likely"),
        ("read timed out\nFailed building wheel for flash-attn", "", "other likely"),
        ("Failed building wheel for flash-attn", "", "build-toolchain possible"),
        ("Failed building wheel for tokenizers", "--python 3.13", "python-abi possible"),
        (r"no runtime for \"nvidia\" is configured", "", "container-runtime possible"),
        (KEYWORD, "--gpu A100 --framework torch==1.7.1", "dependency-break possible"),
    ],
)
def test_the_first_finding(causes, log, options, first):
    assert causes(log, options if "--gpu" in options else f"--gpu none {options}")[0] == first


@pytest.mark.parametrize(
    ("log", "options", "first"),
    [
        (PACKAGE.format("a/b") + "KeyError: 'x'", "none", "dependency-break"),
        (PACKAGE.format("a/b") + "AssertionError", "none", "known-bug"),
        (PACKAGE.format("a/b") + STANDARD + "AssertionError", "none", "known-bug"),
        ("Cell In[1], line 1\n" + IPYTHON + "AssertionError", "none", "known-bug"),
        (PACKAGE.format("a/b") + "SyntaxError: invalid syntax", "none", "python-abi"),
        (PACKAGE.format("torch/nn/functional") + "ValueError: bad mode", "none", "other"),
        (PACKAGE.format("a/triton_ops") + "AssertionError", "T4", "gpu-too-old"),
        (PACKAGE.format("a/triton_ops") + "AssertionError", "5090", "gpu-too-new"),
        (PACKAGE.format("a/triton_ops") + "AssertionError", "A100", "known-bug"),
        ("RuntimeError: could not pin memory", "none", "out-of-memory"),
    ],
)
def test_an_unknown_failure_gets_only_a_guess(diagnose, log, options, first):
    findings = diagnose(log, f"--gpu {options}")["findings"]
    assert findings[0]["code"] == first
    assert {(each["confidence"], each.get("line")) for each in findings} == {("possible", None)}


def test_a_warning_gives_way_to_a_later_error_of_another_kind(diagnose):
    error, warning = diagnose(NO_KERNELS + KEYWORD)["findings"][:2]
    assert (error["code"], warning["code"]) == ("dependency-break", "gpu-too-new")
    assert "but it is only a warning" in " ".join(warning["evidence"])


@pytest.mark.parametrize(
    ("log", "first"),
    [
        (KEYWORD + "\n" + NO_RUNTIME, "cuda-library-missing likely"),
        (NO_RUNTIME + "Num GPUs Available: 0", "cuda-library-missing likely"),
        (NO_KERNELS + "RuntimeError: CUDA error: invalid argument", "gpu-too-new likely"),
    ],
)
def test_a_warning_stands_where_it_may_explain_what_follows(causes, log, first):
    assert causes(log)[0] == first


def test_common_warnings_before_a_report_seldom_change_its_cause(causes):
    def find_first(log, report):
        return [found.split()[0] for found in causes(log, options_of(report))[:1]]

    reports = read_own("development")[::4]
    changed = [
        report["id"]
        for report in reports
        if find_first(report["log"], report) not in ([], find_first(NOISE + report["log"], report))
    ]
    assert len(changed) <= len(reports) / 20, changed


def test_stated_releases_that_break_each_other_explain_an_unknown_error(diagnose):
    options = "--gpu none --framework gensim==4.3.2 --framework scipy=={}"
    finding = diagnose("ImportError", options.format("1.13.0"))["findings"][0]
    assert finding["message"].startswith("gensim 4.3.2 needs scipy<1.13")
    assert "scipy<1.13" in finding["remedies"][0]["message"]
    assert "scipy<1.13" not in str(diagnose("ImportError", options.format("1.12.0")))
    assert diagnose("step 1 done", options.format("1.13.0"))["findings"] == []


def test_tensorrt_is_not_said_to_have_dropped_the_newest_gpus(causes):
    log = "Target GPU SM 120 is not supported by this TensorRT release."
    assert causes(log) == ["gpu-too-new likely"]


def test_metadata_that_pip_refuses_is_mended_by_an_earlier_pip(diagnose):
    log = "WARNING: Ignoring version 2.0.6 of omegaconf since it has invalid metadata:"
    assert "pip<24.1" in diagnose(log)["findings"][0]["remedies"][0]["message"]
