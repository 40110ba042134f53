"""Plans for the frameworks that bring no CUDA, from the bundled catalog."""

import json

import pytest


@pytest.fixture
def plan(cli):
    def solved(words):
        return json.loads(cli(f"--platform linux-64 --emit json --framework {words}").out)

    return solved


def packages(document):
    return [
        f"{each['name']}{each['extras'] or ''} {each['version']} {each['variant']}".replace("'", "")
        for each in document["packages"]
    ]


def libraries(document):
    return {each["name"]: each["version"] for each in document["libraries"]}


def codes(remarks):
    return {each["code"] for each in remarks}


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ("tensorflow==1.15.5 --gpu T4", "tensorflow-gpu 1.15.5 cu100"),
        ("tensorflow==2.0.4 --gpu T4", "tensorflow-gpu 2.0.4 cu100"),
        ("tensorflow==2.1.0 --gpu T4", "tensorflow 2.1.0 cu101"),
        ("tensorflow-gpu --gpu T4", "tensorflow-gpu 2.11.0 cu112"),
        ("tensorflow --gpu K80", "tensorflow[and-cuda] 2.14.1 cu118"),
        ("tensorflow[and-cuda]==2.14.1 --gpu T4 --python 3.11", "tensorflow 2.14.1 cu118-system"),
        ("tensorflow[and-cuda]==2.15.0 --gpu T4", "tensorflow 2.15.0 cu122"),
        ("tensorflow[and-cuda] --gpu T4 --platform win-64", "tensorflow 2.10.1 cu112"),
        ("tensorflow==2.18.0 --cpu", "tensorflow-cpu 2.18.0 cpu"),
        ("tensorflow==1.14.0 --cpu", "tensorflow 1.14.0 cpu"),
        ("tensorflow-cpu==2.18.0 --gpu T4", "tensorflow-cpu 2.18.0 cpu"),
        ("jax==0.8.0 --cpu", "jax 0.8.0 cpu"),
        ("jax==0.4.25 --cpu", "jax[cpu] 0.4.25 cpu"),
        ("jax[cpu]==0.8.0 --gpu T4", "jax 0.8.0 cpu"),
        ("jax[cuda]==0.8.0 --gpu T4 --driver 580", "jax[cuda13] 0.8.0 cu13"),
        ("jax[cuda12_pip]==0.8.0 --gpu T4 --driver 580", "jax[cuda12] 0.8.0 cu12"),
        ("jax[cuda12_local]==0.8.0 --gpu T4", "jax[cuda12-local] 0.8.0 cu12-local"),
        ("jax --gpu T4 --driver 470", "jax[cuda11_pip] 0.4.25 cu11"),
        ("onnxruntime==1.22.0 --gpu T4", "onnxruntime-gpu[cuda, cudnn] 1.22.0 cu122"),
        ("onnxruntime-gpu==1.27.0 --gpu T4", "onnxruntime-gpu 1.27.0 cu130"),
        ("onnxruntime==1.22.0 --cpu", "onnxruntime 1.22.0 cpu"),
        ("cupy==14.2.0 --gpu V100", "cupy-cuda12x[ctk] 14.2.0 cu12x"),
        ("cupy==14.2.0 --gpu T4 --driver 580", "cupy-cuda13x[ctk] 14.2.0 cu13x"),
        ("cupy --gpu T4 --driver 440.33", "cupy-cuda102 12.3.0 cu102"),
        ("mindspore==1.7.0 --gpu T4 --driver 440.33", "mindspore-gpu 1.7.0 cu101"),
        ("mindspore==2.2.14 --gpu A100 --driver 535", "mindspore 2.2.14 cu116"),
        ("mindspore==2.10.0 --cpu", "mindspore 2.10.0 cpu"),
        ("caffe --gpu 'GTX 550 Ti'", "caffe 1.0 cu80-nocudnn"),
        ("caffe --gpu V100", "caffe 1.0 cu101"),
        ("caffe --gpu A100", "caffe 1.0 cu118-nocudnn"),
    ],
)
def test_the_package_and_its_extras(plan, asked, expected):
    assert packages(plan(asked)) == [expected]


@pytest.mark.parametrize(
    ("asked", "code"),
    [
        ("tensorflow==2.11.0 --gpu T4 --platform win-64", "cpu-build"),
        ("tensorflow==2.20.0 --gpu 'RTX 5090'", "known-bug"),
        ("tensorflow==2.17.0 --gpu 'GTX 960'", "gpu-too-old"),
        ("tensorflow==2.4.0 --gpu A100 --cuda 11.2", "no-such-build"),
        ("tensorflow-gpu==2.12.0 --gpu T4", "no-such-build"),
        ("jax[cuda13]==0.8.0 --gpu V100", "gpu-too-old"),
        ("jax[cuda13]==0.7.0 --gpu T4", "no-such-build"),
        ("jax[cuda12,cuda13] --gpu T4", "no-such-build"),
        ("onnxruntime==1.32.0 --gpu B200", "gpu-too-new"),
        ("caffe --variant cu80 --gpu 'GTX 550 Ti'", "gpu-too-old"),
    ],
)
def test_a_refusal_has_its_code_and_a_remedy(plan, asked, code):
    refusal = plan(asked)
    assert refusal["status"] == "unsatisfiable"
    assert code in codes(refusal["rejected"])
    assert refusal["remedies"]


@pytest.mark.parametrize("framework", ["tensorflow", "jax", "onnxruntime"])
def test_volta_gets_the_last_cudnn_with_its_kernels(plan, framework):
    assert libraries(plan(f"{framework} --gpu V100"))["nvidia-cudnn-cu12"] == "9.10.2.21"


@pytest.mark.parametrize(
    ("asked", "cuda", "runtime"),
    [
        ("tensorflow==2.21.0 --gpu T4 --driver 580", "12.5", "12.5.82"),
        ("tensorflow==2.21.0 --gpu B200", "12.8", "12.8.90"),
        ("jax==0.8.0 --gpu T4 --cuda 12.4", "12.4", "12.4.127"),
    ],
)
def test_libraries_are_of_the_builds_toolkit_or_what_the_gpu_needs(plan, asked, cuda, runtime):
    document = plan(asked)
    assert (document["cuda"], libraries(document)["nvidia-cuda-runtime-cu12"]) == (cuda, runtime)
    assert "toolkit-predates-gpu" not in codes(document["warnings"])


def test_a_cudnn_that_needs_a_later_driver_is_passed_over(plan):
    assert plan("jax==0.12.1 --gpu H100 --driver 580")["cudnn"] == "9.25.1"


@pytest.mark.parametrize(
    ("asked", "cuda", "cudnn"),
    [
        ("tensorflow==2.10.1 --gpu T4", "11.2", "8.1.0"),
        ("tensorflow==2.10.1 --gpu 'RTX 4090'", "11.8", "8.9.7"),
        ("tensorflow==2.10.1 --gpu K80 --cuda 11.4", "11.4", "8.1.0"),
        ("tensorflow==1.6.0 --gpu V100", "9.0", "7.0.5"),
        ("onnxruntime==1.12.0 --gpu T4", "11.4", "8.2.1"),
        ("cupy==13.6.0 --gpu T4 --driver 470.57.02", "11.4", None),
        ("cupy==14.2.0 --gpu T4 --driver 550.54.14", "12.4", None),
    ],
)
def test_the_toolkit_and_cudnn_for_a_range(plan, asked, cuda, cudnn):
    document = plan(asked)
    assert (document["cuda"], document["cudnn"]) == (cuda, cudnn)


def test_two_frameworks_share_the_libraries_that_one_pins(plan):
    document = plan("torch==2.5.1 --framework jax --gpu A100 --driver 550.54.14")
    assert packages(document) == ["torch 2.5.1 cu124", "jax[cuda12] 0.5.3 cu12"]
    assert (document["cuda"], list(libraries(document))) == ("12.4", ["nvidia-cuda-nvcc-cu12"])


def test_nothing_is_pinned_against_a_build_whose_pins_are_unread(plan):
    document = plan("torch==2.8.0+cu126 --framework jax --gpu A100")
    assert document["cuda"] == "12.6"
    assert list(libraries(document)) == ["nvidia-cuda-nvcc-cu12", "nvidia-nvshmem-cu12"]


def test_a_conflict_names_both_requirements(plan):
    refusal = plan("torch==2.5.1 --framework tensorflow==2.18.0 --gpu A100")
    first = refusal["rejected"][0]
    assert first["code"] == "cudnn-mismatch"
    assert all(word in first["message"] for word in ("9.3.0", "torch 2.5.1", "9.1.0"))


@pytest.mark.parametrize(("driver", "warns"), [("431.86", False), ("441.87", True)])
def test_a_driver_ceiling_warns_only_above_it(plan, driver, warns):
    document = plan(f"tensorflow==2.2.0 --gpu 2080Ti --driver {driver} --platform win-64")
    assert ("driver-advisory" in codes(document["warnings"])) == warns


def test_one_framework_may_not_hold_a_dependency_where_it_breaks_another(plan):
    """torch 2.1 needs typing-extensions 4 without saying so, and this TensorFlow pins 3.7."""
    document = plan("tensorflow==2.6.2 --framework torch --gpu T4 --driver 560")
    assert {each["name"]: each["version"] for each in document["packages"]}["torch"] == "2.0.1"


@pytest.mark.parametrize("version", ["2.20.0", "2.21.0", "2.22.0"])
def test_tensorflow_is_kept_from_the_numpy_that_breaks_its_import(cli, version):
    pins = cli(f"--framework tensorflow=={version} --gpu T4 --platform linux-64 --emit pip").out
    assert "numpy<2.6" in pins.splitlines()
