"""Plans for AMD's and Intel's GPUs from the catalog, in every output."""

import json
import tomllib

import pytest
import yaml

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"


@pytest.fixture
def plan(cli):
    def run(words):
        platform = "" if "--platform" in words else "--platform linux-64"
        document = json.loads(cli(f"{words} {platform} --emit json").out)
        document["variants"] = [each["variant"] for each in document["packages"]]
        document["codes"] = {each["code"] for each in document["warnings"]}
        document["why"] = document["rejected"] and document["rejected"][0]
        return document

    return run


@pytest.mark.parametrize(
    ("words", "variant"),
    [
        ("torch==2.3.1 --gpu gfx942", "rocm6.0"),
        ("torch==2.8.0 --gpu gfx1100", "rocm6.4"),
        ("torch==2.8.0 --gpu gfx906", "rocm6.3"),
        ("torch==2.7.1 --gpu gfx1201", "rocm6.3"),
        ("torch==2.11.0 --gpu gfx1151", "rocm7.2"),
        ("torch==2.12.0 --gpu gfx1100", "rocm7.2"),
        ("torch==2.12.0 --gpu gfx1031", "rocm7.14.1"),
        ("torch==2.13.0 --gpu gfx1103", "rocm10.0.0"),
        ("torch==2.12.0 --gpu gfx1100 --platform win-64", "rocm7.14.1"),
        ("torch==2.8.0 --gpu gfx1100 --driver 6.0", "rocm6.4"),
        ("torch==2.7.1 --gpu gfx1100 --driver 6.0", "rocm6.2.4"),
        ("torch==2.5.1+rocm6.1 --gpu none", "rocm6.1"),
        ("torch==2.7.1 --gpu dg2-g11", "xpu"),
        ("cupy --gpu gfx90a", "rocm7.0"),
        ("tensorflow --gpu gfx1100", "rocm6.0"),
        ("jax==0.9.2 --gpu gfx1101", "rocm7"),
    ],
)
def test_the_build_that_is_chosen(plan, words, variant):
    found = plan(words)
    assert (found["variants"], found["variables"]) == ([variant], {})


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        ("torch==2.11.0 --gpu gfx906", "gpu-unsupported", "rocBLAS of ROCm 7.2 has no kernels"),
        ("torch==2.7.1 --gpu gfx1103", "gpu-unsupported", "posing as gfx1100 can hang"),
        ("torch==2.5.1 --gpu gfx1010", "gpu-unsupported", "fails from ROCm 5.3"),
        ("torch==2.5.1 --gpu gfx1102", "gpu-unsupported", "is reported to crash"),
        ("torch==2.7.1 --gpu gfx1035", "gpu-unsupported", "has no kernels for gfx1035"),
        ("torch==2.7.1 --gpu gfx1031 --wsl", "gpu-unsupported", "has no kernels"),
        ("torch==2.7.1 --gpu gfx1031 --gpu gfx1100", "gpu-unsupported", "apply to gfx1100 too"),
        ("torch==2.12.0+rocm7.14.1 --gpu gfx1033", "known-bug", "wrong numbers"),
        ("jax==0.7.1 --gpu gfx906", "gpu-unsupported", "rocBLAS"),
        ("torch==2.5.1+cu121 --gpu gfx942", "wrong-vendor", "built for CUDA"),
        ("torch==2.5.1+rocm6.2 --gpu A100", "wrong-vendor", "built for ROCm"),
        ("torch==2.7.1+xpu --gpu gfx942", "wrong-vendor", "built for oneAPI"),
        ("onnxruntime-gpu --gpu gfx942", "wrong-vendor", "built for CUDA"),
        ("nvidia-cublas-cu12 --gpu gfx942", "wrong-vendor", "part of CUDA"),
        ("torch --gpu tgl", "gpu-unsupported", "needs Arc"),
        ("torch --gpu gfx942 --cuda 12.4", "no-such-build", "--cuda is for NVIDIA"),
        ("torch --gpu gfx942 --only-pypi", "no-such-build", "no build from PyPI"),
        ("tensorflow --gpu bmg-g21", "no-such-build", "known for Intel's GPUs"),
        ("tensorflow cupy-rocm-7-0 --gpu gfx90a", "dependency-break", "ROCm"),
    ],
)
def test_a_refusal_says_why_and_its_remedies_resolve(plan, cli, words, code, said):
    found = plan(words)
    assert (found["why"]["code"], said in found["why"]["message"]) == (code, True)
    assert {cli("", *each["args"]).status for each in found["remedies"] if each["args"]} <= {0}


@pytest.mark.parametrize(
    ("words", "value"),
    [
        ("torch==2.7.1 torchvision --gpu gfx1031", "10.3.0"),
        ("torch==2.7.1 --gpu gfx1031 --gpu gfx1030 --gpu gfx1032", "10.3.0"),
        ("torch==1.13.1 --gpu gfx1010", "10.3.0"),
        ("torch==2.5.1 --gpu gfx1101", "11.0.0"),
        ("torch==2.5.1 --gpu gfx90c", "9.0.0"),
    ],
)
def test_an_override_reaches_every_output(plan, cli, words, value):
    found = plan(words)
    assert (found["variables"], "gfx-override" in found["codes"]) == ({OVERRIDE: value}, True)
    words += " --platform linux-64"
    assert f'ENV {OVERRIDE}="{value}"' in cli(f"{words} --emit docker").out
    assert yaml.safe_load(cli(f"{words} --emit conda").out)["variables"] == {OVERRIDE: value}
    for more in ("", "--emit pip"):
        assert f"export {OVERRIDE}={value}" in cli(f"{words} {more}").out


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("torch==2.10.0 --gpu gfx1151", "known-bug"),
        ("torch==2.8.0 --gpu gfx1100 --driver 6.0", "driver-advisory"),
        ("torch==2.6.0 --gpu bmg-g21", "ptx-jit"),
        ("jax==0.7.1 --gpu gfx942", "system-cuda"),
        ("torch==2.7.1 --gpu gfx1100 --wsl", "unverified-build"),
    ],
)
def test_warnings(plan, words, code):
    assert code in plan(words)["codes"]
    assert code not in plan("torch==2.7.1 --gpu gfx1100")["codes"]


def test_companions_have_the_very_variant_of_their_framework(plan):
    assert len(set(plan("torch torchvision torchaudio --gpu gfx1100")["variants"])) == 1


def test_amds_index_gives_the_kernels_as_extras(cli):
    words = "torch==2.12.0 torchvision torchaudio --gpu gfx1031 --gpu gfx1100 --platform win-64"
    lines = cli(f"{words} --source-url amd-rocm7=https://m.example/amd --emit pip").out
    assert lines.partition("\n\n")[2].splitlines() == [
        "--extra-index-url https://m.example/amd/",
        "torch[device-gfx1031,device-gfx1100]==2.12.0+rocm7.14.1",
        "torchvision[device-gfx1031,device-gfx1100]==0.27.0+rocm7.14.1",
        "torchaudio==2.11.0+rocm7.14.1",
    ]


def test_jax_gets_its_plugin_and_an_image_with_rocm(plan, cli):
    words = "jax==0.9.2 --gpu gfx942 --platform linux-64"
    assert plan(words)["rocm"] == "7.2"
    text = cli(f"{words} --emit docker").out
    assert "BASE_IMAGE=rocm/dev-ubuntu-24.04:7.2.4-complete" in text
    assert "jax-rocm7-plugin==0.9.2.post1" in text
    assert "--device /dev/kfd --device /dev/dri --group-add video" in text
    assert "nvidia" not in text.lower()
    assert "must name: jax, jax-rocm7-plugin, jax-rocm7-pjrt" in cli(f"{words} --emit uv").out


def test_intels_image_has_the_driver_unless_the_base_is_the_users(cli):
    words = "torch==2.8.0 --gpu bmg-g21 --platform linux-64 --emit docker"
    assert "libze-intel-gpu1 intel-opencl-icd \\" in cli(words).out
    own = cli(f"{words} --base-image mine:1").out
    assert ("apt-get" in own, "--device /dev/dri" in own) == (False, True)


def test_uv_takes_triton_from_the_builds_index(cli):
    text = cli("torch==2.8.0 --gpu gfx1100 --platform linux-64 --emit uv").out
    settings = tomllib.loads(text)["tool"]["uv"]
    (index,) = settings["index"]
    assert index["url"].endswith("/rocm6.4")
    assert {own[0]["index"] for own in settings["sources"].values()} == {index["name"]}
    assert settings["sources"].keys() == {"torch", "pytorch-triton-rocm"}


def test_torch_follows_the_systems_rocm_that_jax_needs(plan, tmp_path):
    machine = {"schema": 1, "gpus": [{"name": "AMD Instinct MI300X"}], "rocm": "7.2.0"}
    (path := tmp_path / "node.json").write_text(json.dumps(machine))
    assert plan(f"torch==2.15.0 --machine {path}")["variants"] == ["rocm10.0"]
    assert plan(f"torch==2.15.0 jax --machine {path}")["variants"] == ["rocm7.14", "rocm7"]
    assert plan(f"torch==2.15.0 jax==0.9.2 --machine {path}")["rocm"] == "7.2"


def test_no_image_is_made_for_apples_gpu(cli):
    refused = cli("torch --gpu M3 --emit docker")
    assert (refused.status, "--cpu" in refused.err) == (1, True)
    assert "--gpus" not in cli("torch --gpu M3 --emit docker --cpu").out


def test_a_macs_remedy_keeps_its_gpu(cli, plan):
    args = plan("torch==2.4.1+cu121 --gpu M3 --platform osx-arm64")["remedies"][0]["args"]
    assert " mps" in cli("", *args).out


def test_jetpacks_own_cuda_is_preferred(plan):
    words = "torch==2.12.0 --gpu 'Jetson Thor' --jetpack 7.0 --platform linux-aarch64"
    assert plan(words)["variants"] == ["cu130"]


@pytest.mark.parametrize(
    ("asked", "is_waived"), [("torch==2.14.0 --gpu B580", True), ("torch==2.8.0 --gpu T4", False)]
)
def test_a_dockerfile_waives_the_rule_on_pins_only_for_a_bare_name(cli, asked, is_waived):
    lines = cli(f"{asked} --platform linux-64 --offline --emit docker").out.splitlines()
    assert ("        triton-xpu" in lines) is is_waived
    assert ("# hadolint ignore=DL3013" in lines) is is_waived
