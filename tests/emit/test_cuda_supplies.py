"""How each output supplies the toolkit, cuDNN and nvcc that a build does not bring."""

import json
import re

import pytest
import yaml


@pytest.fixture
def emit(cli):
    return lambda form, words: cli(f"--platform linux-64 --emit {form} --framework {words}")


def instructions(text):
    return [line.strip() for line in text.splitlines() if line and not line.startswith("#")]


@pytest.mark.parametrize(
    ("asked", "channels", "specs"),
    [
        ("tensorflow==2.10.1 --gpu T4", [], ["cudatoolkit=11.2", "cudnn=8.1.0.77"]),
        ("tensorflow==1.12.0 --gpu V100", ["defaults"], ["cudatoolkit=9.0", "cudnn=7.6.5"]),
        ("onnxruntime==1.20.0 --gpu T4", [], ["cuda-libraries=12.2", "cuda-version=12.2"]),
        ("jax[cuda12-local]==0.8.0 --gpu T4", [], ["cuda-libraries=12.9", "cuda-nvcc=12.9"]),
        ("jax==0.8.0 --gpu V100 --devel", [], ["cuda-nvcc=12.9", "gxx_linux-64<15"]),
        ("tensorflow==2.13.0 --gpu T4 --devel", ["nvidia/label/cuda-11.8.0"], ["cuda-nvcc=11.8"]),
        ("caffe --gpu V100", [], ["cudatoolkit-dev=10.1", "gxx_linux-64<9", "boost"]),
    ],
)
def test_a_conda_file_holds_them(emit, asked, channels, specs):
    file = yaml.safe_load(emit("conda", asked).out)
    assert file["channels"][: len(channels) + 1] == [*channels, "conda-forge"]
    assert [spec for spec in specs if spec not in file["dependencies"]] == []


@pytest.mark.parametrize(
    ("asked", "path"),
    [
        ("tensorflow==2.10.1 --gpu T4", "$ORIGIN/../lib"),
        (
            "tensorflow==2.16.1 --gpu T4",
            "$ORIGIN/../lib/python3.12/site-packages/nvidia/cublas/lib",
        ),
        ("tensorflow==2.10.1 --gpu T4 --platform win-64", None),
        ("tensorflow==2.18.0 --gpu T4", None),
    ],
)
def test_a_conda_file_sets_the_loaders_path_where_a_wheel_needs_it(emit, asked, path):
    variables = yaml.safe_load(emit("conda", asked).out).get("variables")
    assert (variables and variables["LD_LIBRARY_PATH"].split(":")[0]) == path


def test_a_requirements_file_says_what_the_others_set(emit):
    assert "export LD_LIBRARY_PATH=" in emit("pip", "tensorflow==2.16.1 --gpu T4").out
    docker = emit("docker", "tensorflow==2.16.1 --gpu T4").out
    assert "ENV LD_LIBRARY_PATH=/usr/local/lib/python3.12/site-packages/nvidia/" in docker
    assert "export" not in docker


@pytest.mark.parametrize(
    ("asked", "base", "line"),
    [
        ("tensorflow==2.10.1 --gpu T4", "nvidia/cuda:11.2.2-cudnn8-runtime", "tensorflow==2.10.1"),
        ("tensorflow==2.12.0 --gpu T4", "nvidia/cuda:11.8.0-cudnn8-devel", "tensorflow==2.12.0"),
        ("tensorflow==2.10.1 --gpu T4 --driver 450.80.02", "debian", "cudatoolkit=11.2"),
        ("tensorflow==2.3.0 --gpu T4", "debian", "ENV LD_LIBRARY_PATH=/opt/env/lib"),
        ("torch==2.5.1 --gpu T4 --devel", "nvidia/cuda:12.4.1-cudnn-devel", "torch===2.5.1"),
        ("torch==2.5.1 --gpu T4 --cuda 12.4 --driver 535 --devel", "debian", "cuda-nvcc=12.4"),
        ("caffe --gpu A100", "nvidia/cuda:11.8.0-cudnn8-devel", "ENV CXX=/opt/env/bin/"),
    ],
)
def test_a_dockerfile_takes_them_from_its_base_or_from_conda(emit, asked, base, line):
    lines = instructions(emit("docker", asked).out)
    assert lines[0].startswith(f"ARG BASE_IMAGE={base}")
    assert any(each.startswith(line) for each in lines)


@pytest.mark.parametrize(
    ("form", "asked", "lack", "instead"),
    [
        ("conda", "tensorflow==1.4.0 --gpu K80", "CUDA 8.0", "pip"),
        ("docker", "tensorflow==1.6.0 --gpu K80", "cuDNN 7.0.5", "pip"),
        ("conda", "caffe --gpu 'GTX 550 Ti'", "CUDA 8.0", "recipe"),
        ("conda", "tensorflow==2.10.1 --gpu T4 --platform win-64 --devel", "nvcc 11.2", "pip"),
        ("pip", "caffe --gpu V100", "must be compiled", "recipe"),
    ],
)
def test_an_output_that_could_not_install_names_the_one_that_works(
    emit, form, asked, lack, instead
):
    status, out, err = emit(form, asked)
    assert (status, out) == (1, "")
    assert lack in err
    assert f"--emit {instead}" in err
    assert emit(instead, asked.replace("--devel", "")).status == 0


def test_variants_that_share_a_file_name_are_pinned_by_url_and_hash(emit):
    (line, *_) = instructions(emit("pip", "mindspore==1.7.0 --gpu T4 --driver 440.33").out)
    assert line.startswith("mindspore-gpu @ https://")
    assert "/cuda-10.1/" in line
    assert len(line.partition("#sha256=")[2]) == 64


def test_only_the_plans_own_cuda_extra_is_written(emit):
    text = emit("pip", "jax[cuda,k8s]==0.8.0 --gpu H100 --driver 580").out
    assert instructions(text)[0] == "jax[cuda13,k8s]==0.8.0"
    assert "cu12" not in text


def test_devel_is_refused_where_it_would_do_nothing(emit):
    status, _, err = emit("pip", "torch --gpu T4 --devel")
    assert (status, "--devel needs" in err) == (2, True)


def test_no_nvjitlink_is_pinned_below_the_toolkit_of_cusparse(cli):
    text = cli(
        "--framework tensorflow==2.20.0 --framework cupy --gpu H100 --glibc 2.17 --emit pip"
    ).out
    assert "cuda-toolkit==12.6" in text
    assert "nvjitlink-cu12==12.5" not in text


def test_two_frameworks_share_one_conda_toolkit(emit):
    file = yaml.safe_load(emit("conda", "torch==1.12.1 --framework cupy --gpu T4").out)
    specs = [each for each in file["dependencies"] if isinstance(each, str)]
    assert [each for each in specs if each.startswith("cudatoolkit")] == ["cudatoolkit=11.6"]
    assert any(each.startswith("pytorch=1.12.1=") and "cuda11.6" in each for each in specs)


def test_a_conda_plan_that_no_channel_can_supply_is_a_refusal_with_hints_that_write(cli):
    asked = "--framework onnxruntime-gpu --gpu V100 --platform win-64 --python 3.10"
    status, out, _ = cli(f"{asked} --installer conda --emit json")
    refusal = json.loads(out)
    assert (status, refusal["status"]) == (1, "unsatisfiable")
    assert "cuda-library-missing" in {each["code"] for each in refusal["rejected"]}
    on_wsl, by_pip = (each["args"] for each in refusal["remedies"])
    assert "nvidia-cudnn-cu12==" in cli("--emit conda", *on_wsl).out
    assert "onnxruntime-gpu==1.20.2" in cli("--emit pip", *by_pip).out


def test_nvcc_is_of_the_toolkit_beside_it_though_a_wheel_brings_a_newer_cuda(emit):
    text = emit("conda", "tensorflow==2.18.0 --framework cupy --gpu L4 --driver 545").out
    releases = re.findall(r"- (cuda-libraries|cuda-nvcc|cuda-version)=(.*)", text)
    assert len(releases) == 3
    assert len({release for _, release in releases}) == 1


def test_a_source_build_beside_a_wheel_gets_both_commands_and_not_the_wheels_cudnn(cli):
    asked = "--framework torch==1.13.1 --framework caffe --gpu P100 --driver 530"
    *_, install, recipe = cli(f"{asked} --platform linux-64").out.splitlines()
    assert "pip install" in install
    assert "torch===1.13.1" in install
    assert "-DUSE_CUDNN=OFF" in cli(recipe.removeprefix("gpuresolve ")).out


def test_pip_does_not_replace_the_numpy_that_a_conda_build_needs(emit):
    """pytorch 1.8 needs numpy>=1.19, and TensorFlow 2.3 numpy<1.19."""
    text = emit("conda", "tensorflow==2.3.4 --framework torch --gpu K80 --driver 435").out
    assert "tensorflow==2.3.4" in text
    assert "pytorch=1.8" not in text
