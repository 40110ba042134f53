"""The settings that `--emit recipe` prints."""

import pytest

from gpuresolve.catalog.data import load_table
from tests.support.builds import CATALOG


@pytest.fixture
def recipe(cli):
    def lines(words):
        status, out, _ = cli(f"--platform linux-64 --emit recipe --framework {words}")
        assert status == 0
        return [" ".join(line.split()) for line in out.splitlines() if not line.startswith("#")]

    return lines


def test_fermi_builds_caffe_without_cudnn_in_every_build_system(recipe):
    lines = recipe("caffe --gpu 'GTX 550 Ti' --platform win-64")
    (cmake,) = [line for line in lines if line.startswith("cmake")]
    assert '-DUSE_CUDNN=OFF -DCUDA_ARCH_NAME=Manual -DCUDA_ARCH_BIN="21(20)"' in cmake
    assert {
        "Toolkit CUDA 8.0, with nvcc 8.0",
        "cuDNN none",
        "USE_CUDNN := 0",
        "<UseCuDNN>false</UseCuDNN>",
        "<CudaArchitecture>compute_20,sm_21</CudaArchitecture>",
    } <= set(lines)


def test_caffe_keeps_cudnn_where_it_can(recipe):
    lines = recipe("caffe --gpu K80 --gpu V100")
    assert {"cuDNN 7.6.5", "USE_CUDNN := 1", "Architectures 3.7 7.0"} <= set(lines)
    assert not any("<UseCuDNN>" in line for line in lines)


def test_a_cpu_build_of_caffe_names_no_toolkit(recipe):
    lines = recipe("caffe --cpu")
    assert "CPU_ONLY := 1" in lines
    assert not any("CUDA" in line for line in lines)


@pytest.mark.parametrize(
    ("asked", "line"),
    [
        ("torch==2.5.1 --gpu rtx3090 --gpu T4", "export TORCH_CUDA_ARCH_LIST='7.5;8.6+PTX'"),
        ("torch==2.5.1 --gpu T4 --platform win-64", 'set "TORCH_CUDA_ARCH_LIST=7.5+PTX"'),
        ("torch==1.7.1 --gpu rtx3090", "export TORCH_CUDA_ARCH_LIST=8.0+PTX"),
        ("torch==1.7.1 --gpu A100", "Host compiler GCC 9 or older"),
        ("torch==1.7.1 --gpu none --cuda 9.2", "Architectures 3.0 3.5 3.7 5.0 5.2 6.0 6.1 7.0"),
        ("tensorflow==2.18.0 --gpu T4 --gpu L4", "export CUDAARCHS='75-real;89'"),
    ],
)
def test_extensions_are_compiled_for_what_the_plans_nvcc_knows(recipe, asked, line):
    assert line in recipe(asked)


def test_a_prebuilt_cpu_plan_has_no_recipe(cli):
    status, out, err = cli("--framework torch --cpu --emit recipe")
    assert (status, out, "no CUDA" in err) == (1, "", True)


def test_every_recipe_is_of_a_known_project():
    assert set(load_table("recipes")["projects"]) <= set(CATALOG.projects)
