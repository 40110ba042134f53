"""Any wheel of a plan is judged by its binaries, and steers the solve."""

import random
import re

import pytest

from gpuresolve.binaries.budgets import ReadingBudget
from gpuresolve.finder import binaries
from gpuresolve.net.limits import SizeLimit
from tests.support.fatbins import library
from tests.support.wheels import LINUX, wheel

CXX11 = b"_ZN3c106detail14torchCheckFailEPKcS2_jRKNSt7__cxx1112basic_string\0"
OLD_ABI = b"_ZN3c106detail14torchCheckFailEPKcS2_jRKSs\0"
CUBLAS = b"libcublas.so.12\0"


@pytest.fixture
def add(shop):
    def add(spec, *requires, code=None, members=None):
        name, version = spec.split("==")
        members = members or ({f"{name}/_C.so": code} if code else {})
        return shop.add(name, version, *requires, tag=LINUX, members=members)

    return add


@pytest.fixture
def plan(shop):
    return shop.plan


@pytest.mark.parametrize(
    ("machine", "version"),
    [
        ("--gpu A100 --driver 580.65.06", "3"),
        ("--gpu A100 --driver 550.54.15", "2"),
        ("--gpu V100 --driver 550.54.15", "1"),
        ("--gpu H100 --driver 550.54.15", "1"),
    ],
)
def test_kernels_and_toolkit_choose_the_release(add, plan, machine, version):
    add("kern==1", code=library("70 80 90", "", "12.1"))
    add("kern==2", code=library("80", "", "12.4"))
    add("kern==3", code=library("80 90", "", "13.0"))
    assert plan("kern", machine)["pins"] == {"kern": version}


def test_the_plan_tells_its_kernels_cuda_and_driver(add, plan):
    add("kern==1", code=library("70 80", "80", "12.8"))
    native, by_ptx = plan("kern", "--gpu A100"), plan("kern", "--gpu H100")
    (package,) = native["packages"]
    assert (package["sass"], package["ptx"], package["evidence"]) == (
        ["7.0", "8.0"],
        ["8.0"],
        "measured",
    )
    assert (native["cuda"], native["driver_floor"], native["warned"]) == ("12.8", "525.60.11", {})
    assert (by_ptx["driver_floor"], list(by_ptx["warned"])) == ("570.26", ["ptx-jit"])
    assert plan("kern", "--gpu H100 --driver 550.54.15")["why"] == "driver-too-old"


def test_a_pin_that_cannot_run_is_refused_with_one_that_can(add, plan):
    add("kern==1", code=library("70 80"))
    add("kern==2", code=library("80"))
    refusal = plan("kern==2", "--gpu V100")
    assert (refusal["why"], refusal["remedies"][0]["message"]) == ("gpu-too-old", "use kern 1")


@pytest.mark.parametrize("older", [{}, {"code": library()}], ids=["no library", "no kernels"])
def test_stepping_back_never_ends_where_nothing_is_known(add, plan, older):
    add("kern==1", **older)
    add("kern==2", code=library("80"))
    assert plan("kern", "--gpu V100")["why"] == "gpu-too-old"
    assert plan("kern==1", "--gpu V100")["pins"] == {"kern": "1"}


def test_stepping_back_reads_a_limited_number_of_wheels(add, plan, shop, monkeypatch):
    monkeypatch.setattr(binaries, "MAX_READINGS", 3)
    add("kern==1", code=library("70"))
    for version in range(2, 6):
        add(f"kern=={version}", code=library("80"))
    refusal = plan("kern", "--gpu V100")
    assert refusal["why"] == "gpu-too-old"
    assert "as many of its releases as it may" in str(refusal["rejected"])


@pytest.mark.parametrize("form", ["pip", "uv", "docker", "conda"])
def test_an_output_pins_a_dependency_that_was_held_back(add, shop, form):
    shop.add("app", "1", "kern")
    add("kern==1", code=library("70 80"))
    add("kern==2", code=library("80"))
    assert "kern==1" in shop.run("app", f"--emit {form}", "--gpu V100 --python 3.11").out


def test_a_uv_project_follows_a_change_of_gpu(add, shop):
    shop.add("app", "1", "kern")
    add("kern==1", code=library("70 80"))
    add("kern==2", code=library("80"))
    for gpu, pins in (("V100", ["kern==1"]), ("A100", ["kern==2"])):
        shop.run("app", "--emit uv -o pyproject.toml", f"--gpu {gpu} --python 3.11")
        assert re.findall(r"kern==\d", (shop.folder / "pyproject.toml").read_text()) == pins


def test_for_the_cpu_no_wheel_is_read(add, plan):
    add("kern==1", code=library("90", "", "13.0"))
    document = plan("kern", words="--cpu")
    assert (document["pins"], document["cuda"]) == ({"kern": "1"}, None)


def test_of_two_wheels_the_one_that_is_installed_is_judged(add, plan, shop):
    add("kern==1", code=library())
    members = {"kern/_C.so": library("90")}
    shop.add("kern", "1", tag=LINUX.replace("2_17", "2_28"), members=members)
    assert plan("kern")["why"] == "gpu-too-old"
    assert plan("kern", words="--glibc 2.17")["status"] == "resolved"


def test_a_wheel_is_read_once(add, plan, shop):
    add("kern==1", code=library("80"))
    first, requests = plan("kern"), len(shop.server.paths("*.whl"))
    assert (plan("kern"), len(shop.server.paths("*.whl"))) == (first, requests)


def test_a_pure_wheel_costs_no_request(shop, plan):
    shop.add("plain", "1")
    plan("plain", words="--cpu")
    requests = len(shop.server.paths("*.whl"))
    assert (plan("plain")["unchecked"], len(shop.server.paths("*.whl"))) == ([], requests)


def test_a_package_that_runs_on_the_cpu_is_refused_only_when_named(add, plan, shop):
    shop.add("app", "1", "xgboost")
    add("xgboost==99", code=library("80"))
    assert plan("xgboost", "--gpu V100")["why"] == "gpu-too-old"
    along = plan("app", "--gpu V100")
    assert along["warned"]["cpu-build"].startswith(
        "xgboost 99: runs on the CPU only: has no kernels"
    )
    assert along["cuda"] is None


def test_kernels_beside_a_pure_wheel_are_optional(add, plan, shop):
    add("kern==1", code=library("80", "", "13.0"))
    shop.add("kern", "1")
    assert "does without its own kernels: CUDA 13.0" in plan("kern==1")["warned"]["cpu-build"]


def test_as_a_dependency_it_steps_back_unless_that_costs_what_was_asked_for(add, plan, shop):
    shop.add("app", "1", "xgboost")
    add("xgboost==98", code=library("70 80"))
    add("xgboost==99", code=library("80"))
    assert plan("app", "--gpu V100")["pins"] == {"app": "1", "xgboost": "98"}
    shop.add("app", "2", "xgboost>=99")
    assert plan("app", "--gpu V100")["pins"] == {"app": "2", "xgboost": "99"}


def test_an_output_pins_what_was_held_back_for_its_own_dependency(shop):
    shop.add("app", "1", "front")
    shop.add("front", "1")
    shop.add("front", "2", "kit-cu13")
    shop.add("kit-cu13", "1")
    pins = shop.pins("app", "--emit pip", "--gpu A100 --driver 550.54.15 --python 3.11")
    assert pins == {"app": "1", "front": "1"}


def test_a_declared_library_stays_the_newest_whatever_its_users_toolkit(add, plan, shop):
    add("sparse-cu12==1", "nvidia-nvjitlink-cu12", code=library("80", "", "12.0"))
    assert plan("sparse-cu12")["pins"]["nvidia-nvjitlink-cu12"].startswith("12.9.")


def test_an_extra_of_the_metapackage_binds_the_library_that_it_pins(plan, shop):
    pin = 'nvidia-cuda-nvcc-cu12==12.8.93.*; extra == "nvcc"'
    shop.add("cuda-toolkit", "12.8.1", pin, extras=["nvcc"])
    shop.add("nvidia-cuda-nvcc-cu12", "12.8.93")
    shop.add("jit", "1", "cuda-toolkit[nvcc]==12.8.1", "nvidia-cuda-nvcc-cu12")
    assert plan("jit")["pins"]["nvidia-cuda-nvcc-cu12"] == "12.8.93"


def test_libraries_for_two_majors_ask_for_neither(add, plan):
    members = {f"saver/hook_cu{n}.so": library("", "", "", f"libcudart.so.{n}") for n in (12, 13)}
    add("saver==1", members=members)
    document = plan("saver")
    assert (document["libraries"], document["warnings"]) == ([], [])


def test_a_library_that_it_opens_is_added_with_its_path(add, plan, shop):
    add("kern==1", code=library("80", "", "12.4", rodata=CUBLAS))
    shop.add("nvidia-cublas-cu12", "12.4.5.8")
    document, folder = plan("kern"), "lib/python3.11/site-packages/nvidia/cublas/lib"
    assert document["libraries"] == [{"name": "nvidia-cublas-cu12", "version": "12.4.5.8"}]
    assert document["variables"] == {"LD_LIBRARY_PATH": f"$VIRTUAL_ENV/{folder}"}
    assert shop.pins("kern")["nvidia-cublas-cu12"] == "12.4.5.8"
    for form in ("pip", "uv"):
        assert "export LD_LIBRARY_PATH=" in shop.run("kern", f"--emit {form}").out
    assert f"/usr/local/{folder}" in shop.run("kern", "--emit docker").out


def test_a_library_that_no_wheel_has_is_left_to_the_system(add, plan):
    add("kern==1", code=library("70", "", "10.2", "libcudart.so.10.2"))
    assert "libcudart.so.10.2" in plan("kern", "--gpu V100")["warned"]["system-cuda"]


def test_a_cudnn_that_it_needs_steers_the_framework(add, plan, shop):
    add("kern==1", code=library("80", "", "12.2", "libcudnn.so.8"))
    shop.add("nvidia-cudnn-cu12", "8.9.2.26")
    document = plan("kern\ntorch")
    assert (document["pins"]["torch"], document["cudnn"]) == ("2.3.1", "8.9.2")


def test_cublas_of_two_majors_may_meet(add, plan, shop):
    add("kern==1", code=library("80", "", "12.4", rodata=CUBLAS))
    shop.add("nvidia-cublas-cu12", "12.4.5.8")
    document = plan("kern\ntorch==2.11.0", "--gpu A100 --driver 580.65.06")
    assert (document["cuda"], document["pins"]["nvidia-cublas-cu12"]) == ("13.0", "12.4.5.8")


def test_nccl_of_two_majors_never_meets(plan, shop):
    shop.add("ring", "1", "nvidia-nccl-cu12")
    for name in ("nvidia-nccl-cu12", "nvidia-nccl-cu13"):
        shop.add(name, "2.28.9")
    document = plan("ring\ntorch==2.11.0", "--gpu A100 --driver 580.65.06")
    assert (document["cuda"], document["pins"]["nvidia-nccl-cu12"]) == ("12.9", "2.28.9")


@pytest.mark.parametrize(
    ("code", "variant"),
    [
        (library("80", "", "11.8", "libcudart.so.11.0", "libc10.so", rodata=OLD_ABI), "cu118"),
        (library("80", "", "12.1", "libcudart.so.12", "libc10.so", rodata=OLD_ABI), "cu124"),
        (library("80", "", "12.1", "libcudart.so.12", "libc10.so", rodata=CXX11), "cu126"),
    ],
    ids=["CUDA 11", "CUDA 12", "the C++11 ABI"],
)
def test_the_bond_to_torch_chooses_its_variant(add, plan, code, variant):
    add("kern==1", "torch==2.6.0", code=code)
    document = plan("kern")
    assert (document["packages"][0]["variant"], document["unchecked"]) == (variant, [])


def test_a_bond_that_names_no_release_is_unchecked(add, plan):
    add("kern==1", "torch", code=library("80", "", "12.4", "libc10.so", rodata=CXX11))
    add("stable==1", "torch", code=library("80", "", "12.4", "libtorch_cpu.so"))
    document = plan("kern\nstable")
    assert [each["name"] for each in document["unchecked"]] == ["kern"]
    assert "does not say which" in document["warned"]["unverified-build"]


@pytest.mark.parametrize(
    ("torch", "status"), [("torch", "unsatisfiable"), ("torch==2.7.0", "resolved")]
)
def test_stepping_back_needs_a_known_release_of_torch(add, plan, torch, status):
    add("kern==1", torch, code=library("70 80", "", "12.4", "libc10.so", rodata=CXX11))
    add("kern==2", "torch", code=library("80", "", "12.4", "libc10.so", rodata=CXX11))
    assert plan("kern", "--gpu V100")["status"] == status


def test_a_table_supplies_the_release_of_torch(add, plan):
    for version in ("0.5", "0.7.0", "0.8.0"):
        add(f"torchcodec=={version}")
    add("torchcodec==1.0.0", code=library("80", "", "13.2"))
    assert plan("torch==2.8.0\ntorchcodec")["pins"]["torchcodec"] == "0.7.0"


def test_a_default_library_gets_no_minor_version_compatibility(add, plan):
    for version, cuda in (("90", "12.8"), ("91", "12.9")):
        main, attention = library("80 90 120", "", cuda), library("80", "80", cuda)
        members = {"vllm/_C.so": main, "vllm/fa/_vllm_fa2_C.so": attention}
        add(f"vllm=={version}", members=members)
        add(f"other=={version}", members=members)
    machine = "--gpu 'RTX 5090' --driver 570.133.07"
    assert plan("vllm", machine)["pins"]["vllm"] == "90"
    assert plan("vllm", "--gpu H100 --driver 570.133.07")["pins"]["vllm"] == "91"
    other = plan("other", machine)
    assert (other["pins"], "will not load" in str(other["warnings"])) == ({"other": "91"}, True)


@pytest.mark.parametrize(
    ("release", "gpu", "cuda"),
    [("0.49.9", "A100", "12.1"), ("0.49.9", "V100", "11.8"), ("0.50.9", "A100", "12.4")],
)
def test_a_library_for_each_toolkit_steers_the_framework(add, plan, release, gpu, cuda):
    held = {"118": library("70 80", "", "11.8"), "121": library("80", "", "12.1")}
    members = {f"bitsandbytes/libbitsandbytes_cuda{tag}.so": code for tag, code in held.items()}
    add(f"bitsandbytes=={release}", "torch==2.5.1", members=members)
    assert plan("bitsandbytes", f"--gpu {gpu} --driver 550.54.15")["cuda"] == cuda
    assert plan("bitsandbytes", "--gpu P100 --driver 550.54.15")["why"] == "gpu-too-old"


@pytest.mark.parametrize("text", ["kit-cu13", "kit[cu13]", "cuda-python>=13"])
def test_cuda_13_in_a_name_an_extra_or_a_version_counts(shop, plan, text):
    shop.add("kit-cu13", "1")
    shop.add("kit", "1", extras=["cu13"])
    shop.add("cuda-python", "13.0.1")
    assert plan(text)["why"] == "driver-too-old"
    assert plan(text, "--gpu A100 --driver 580.65.06")["status"] == "resolved"


@pytest.mark.parametrize(("gpu", "version"), [("V100", "10.4.0"), ("'RTX 5090'", "10.8.0")])
def test_a_floor_and_a_ceiling_from_the_table(shop, plan, gpu, version):
    for release in ("10.4.0", "10.7.0", "10.8.0"):
        shop.add("tensorrt", release)
    assert plan("tensorrt", f"--gpu {gpu}")["pins"] == {"tensorrt": version}
    assert plan("tensorrt<10.8", "--gpu 'RTX 5090'")["why"] == "gpu-too-new"


def test_an_empty_placeholder_is_passed_over(shop, plan):
    shop.add("mslk", "0.0.0")
    shop.add("attention", "1")
    shop.add("attention", "2", "mslk")
    assert plan("attention")["pins"] == {"attention": "1"}


def test_the_traps_of_packages_constrain_and_warn(shop, plan):
    for spec in ("mxnet-cu112 1.9.1", "numpy 1.23.5", "numpy 1.26.4", "triton 3.3.0"):
        shop.add(*spec.split())
    document = plan("mxnet-cu112")
    assert (document["constraints"], document["pins"]["numpy"]) == (["numpy<1.24"], "1.23.5")
    assert "fp16" in plan("triton", "--gpu T4")["warned"]["known-bug"]
    assert "known-bug" not in plan("triton")["warned"]


def test_a_ceiling_in_its_python_code_warns(shop, plan):
    shop.add("xformers", "0.0.35", "torch==2.10.0")
    assert "fp32 attention" in plan("xformers", "--gpu 'RTX 5090'")["warned"]["known-bug"]


def test_the_compilers_wheels_keep_to_the_runtimes_minor(cli):
    words = "jax[cuda13] torch==2.16.0 --gpu H100 --driver 580.65.06 --platform linux-64"
    text = cli(f"{words} --emit pip").out
    assert re.findall(r"(?m)^nvidia-(?:cuda-nvcc|nvvm)==(\d+\.\d+)", text) == ["13.2", "13.2"]


@pytest.mark.parametrize("text", ["onnxruntime==1.18.1\ncutter", "cutter\nengine"])
def test_one_distribution_provides_a_module(shop, text):
    shop.add("cutter", "1", "onnxruntime")
    shop.add("engine", "1", "onnxruntime-gpu==1.18.1")
    for spec in ("onnxruntime 1.18.1", "onnxruntime-gpu 1.18.1", "numpy 1.26.4"):
        shop.add(*spec.split())
    lock = shop.run(text, target="--gpu T4 --python 3.11").out
    assert [name for name in shop.pins_in(lock) if "onnx" in name] == ["onnxruntime-gpu"]
    assert "--require-hashes --no-deps" in lock
    settings = shop.run(text, "--emit uv", "--gpu T4 --python 3.11").out
    assert 'exclude-dependencies = ["onnxruntime"]' in settings


def test_a_framework_stays_in_conda_when_a_conda_package_needs_it(cli, shop):
    def emit(*specs):
        lines = "".join(f"\n- {spec}" for spec in ("python=3.11", "pytorch", *specs))
        (shop.folder / "e.yml").write_text(f"channels: [conda-forge]\ndependencies:{lines}\n")
        return cli("e.yml --gpu A100 --driver 550.54.15 --platform linux-64 --emit conda").out

    assert "pip:" in emit("scipy")
    kept = emit("pytorch_scatter")
    assert ("- pytorch=2." in kept, "pip:" in kept, "- pytorch\n" in kept) == (True, False, False)


@pytest.mark.parametrize("fault", ["damaged", "huge"])
def test_a_wheel_that_cannot_be_read_is_unchecked(shop, plan, monkeypatch, fault):
    noise = random.Random(0).randbytes(2**22)
    made = wheel("kern-gpu", "1", LINUX, members={"kern/_C.so": library("90", rodata=noise)})
    if fault == "damaged":
        made = made._replace(data=made.data[:100] + bytes(50) + made.data[150:])
    else:
        monkeypatch.setattr(
            "gpuresolve.finder.binaries.IN_A_SOLVE", ReadingBudget(0, SizeLimit("it", 2**21))
        )
    shop.server.add(made)
    document = plan("kern-gpu")
    assert [each["name"] for each in document["unchecked"]] == ["kern-gpu"]
    assert "was not read" in document["warned"]["unverified-build"]
