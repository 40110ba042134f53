"""The scores that docs/diagnose.md gives, on public bug reports."""

import json
import shlex
from pathlib import Path

import pytest

from tests.support.shared import needs_shared, read_reports

MISSES = {
    "reports": {
        "win-4060-no-such-wheel": "no-such-build",
        "ort121-aarch64": "no-such-build",
        "like-cublas-tokens": "out-of-memory",
        "like-insufficient-no-gpus": "driver-too-old",
    },
    "wider_reports": {},
}


def read_own(name):
    text = Path(__file__).with_name(f"{name}.jsonl").read_text(encoding="utf-8")
    return list(map(json.loads, text.splitlines()))


def options_of(report):
    system = report.get("os")
    linux = "linux-aarch64" if report.get("arch") == "aarch64" else "linux-64"
    gpus = report.get("gpu") or report.get("compute_capability") or report.get("gfx") or ["none"]
    pairs = [
        *(("--gpu", gpu) for gpu in gpus),
        *(("--framework", spec) for spec in report.get("failed") or ()),
        ("--driver", report.get("driver")),
        ("--python", report.get("python")),
        ("--platform", {"windows": "win-64", "linux": linux, "wsl": linux}.get(system)),
    ]
    words = [word for option, value in pairs if value for word in (option, value)]
    return shlex.join(words + ["--wsl"] * (system == "wsl"))


@pytest.fixture
def find_misses(diagnose, cli):
    """Return the wrong first codes. No `certain` may be wrong, and each plan must resolve."""

    def run(reports):
        misses, too_sure, plans = {}, [], set()
        for report in reports:
            findings = diagnose(report["log"], options_of(report))["findings"]
            right = [report["cause"], *report.get("also", ())]
            if (first := findings[0]["code"] if findings else None) not in right:
                misses[report["id"]] = first
            certain = (each for each in findings if each["confidence"] == "certain")
            too_sure += [report["id"] for each in certain if each["code"] not in right]
            plans |= {tuple(r["args"]) for each in findings for r in each["remedies"] if r["args"]}
        assert too_sure == []
        assert plans
        assert [args for args in plans if cli("", *args).status != 0] == []
        return misses

    return run


@needs_shared
@pytest.mark.parametrize("name", MISSES)
def test_the_right_cause_comes_first_for_nine_in_ten(find_misses, name):
    reports = [report for report in read_reports(name) if report["log"]]
    assert find_misses(reports) == MISSES[name]
    assert len(MISSES[name]) <= len(reports) / 10


def test_the_reports_that_prompted_signatures(find_misses):
    assert find_misses(read_own("development")) == {
        "fooocus-1095": None,
        "longformer-1": "gpu-too-new",
        "legacy-rocm-build-5238": "gpu-unsupported",
        "mmdetection-1804": "gpu-too-new",
        "odysseus-191": None,
        "diffusion-pipe-271": None,
        "unsloth-3293": "gpu-too-old",
        "pytorch-40420": "out-of-memory",
        "tensorflow-41169": "out-of-memory",
        "localcolabfold-210": "cpu-build",
        "qwen-tensorrt-llm-15": "gpu-too-new",
        "comfyui-liveportraitkj-161": "other",
        "byteps-49": None,
        "finetrainers-71": "dependency-break",
        "tico-814": None,
        "llama-cpp-python-880": "driver-not-loaded",
        "pytorch-553": "gpu-too-old",
        "bitsandbytes-598": "dependency-break",
        "tensorrt-llm-2620": None,
        "skyrl-1382": "build-toolchain",
        "sylvester-flows-1": "other",
        "catboost-276": "known-bug",
        "nerfstudio-1534": "other",
        "minkowskiengine-421": "known-bug",
        "pycuda-231": "known-bug",
        "hcluster-9": "dependency-break",
        "vllm-487": "other",
        "tddepthanything-8": "other",
        "submitit-1619": None,
        "k8s-device-plugin-23": "driver-not-loaded",
    }


def test_the_reports_that_no_signature_has_seen(find_misses):
    reports = read_own("held_out")
    assert not {r["source"] for r in reports} & {r["source"] for r in read_own("development")}
    assert len(reports) == 40
    assert find_misses(reports) == {
        "pytorch-39723": "other",
        "kraken-194": "out-of-memory",
        "vllm-46436": "companion-mismatch",
        "xformers-641": None,
        "onnxruntime-8907": "dependency-break",
        "ctranslate2-2006": None,
        "cupy-1073": "cuda-library-missing",
        "tensorflow-10154": "dependency-break",
        "pvnet-79": None,
        "nvidia-docker-1542": None,
        # Of the ten after the thirty
        "deforum-stable-diffusion-177": "build-toolchain",
    }
