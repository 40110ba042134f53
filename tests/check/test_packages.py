"""`check` judges the packages above the frameworks as a plan does."""

from pathlib import Path

import pytest

from tests.check.test_index import index, run  # noqa: F401 (fixtures)
from tests.lock.conftest import shop  # noqa: F401 (a fixture)
from tests.support.fatbins import library
from tests.support.wheels import LINUX

OPENS_CUBLAS = library("80", "", "12.8", rodata=b"libcublas.so.12\0")


@pytest.fixture
def install_binary(install):
    def add(spec, code, **more):
        site, name = install(spec, **more), spec.partition("==")[0]
        Path(site, f"{name}.so").write_bytes(code)
        folder = site / f"{spec.replace('==', '-')}.dist-info"
        (folder / "RECORD").write_text(f'"{name}.so",,\n../../../bin/tool.so,,\ngone.so,,\n')

    return add


@pytest.mark.parametrize(
    ("machine", "codes"),
    [
        ("--gpu A100 --driver 580.65.06", []),
        ("--gpu H100 --driver 580.65.06", ["gpu-too-new"]),
        ("--gpu A100 --driver 550.54.15", ["driver-too-old"]),
        ("--gpu H100 --cpu", []),
    ],
)
def test_an_installed_package_and_a_file_get_one_verdict(
    check,
    install_binary,
    index,  # noqa: F811
    run,  # noqa: F811
    machine,
    codes,
):
    code = library("80", "", "13.0")
    install_binary("kern==1", code)
    index.add("kern", "1", tag=LINUX, members={"kern.so": code})
    assert check(f"env {machine}").codes == run("kern", machine).codes == codes


@pytest.mark.parametrize(("torch", "is_doubted"), [("2.0.1", True), ("1.12.1", False)])
def test_an_extension_with_kernels_is_held_to_the_torch_of_its_published_wheel(
    check, install_torch, install_binary, torch, is_doubted
):
    install_torch(torch, "11.7", "80")
    install_binary("xformers==0.0.13", library("80", "", "11.7"))
    assert ("companion-mismatch" in check("env --gpu A100").warned) == is_doubted


def test_a_pin_in_a_listing_is_judged_by_the_catalog(check_file):
    text = "Package Version\n------- -------\nfaiss-gpu-cu12 1.14.1.post1\n"
    assert check_file("list.txt", text, "--gpu H100").codes == ["gpu-too-new"]


@pytest.mark.parametrize(("marker", "codes"), [("; extra == 'all'", ["gpu-too-new"]), ("", [])])
def test_one_that_runs_on_the_cpu_passes_as_a_dependency(
    check, install, install_binary, marker, codes
):
    install_binary("xgboost==9", library("80"))
    install("app==1", metadata=f"Requires-Dist: xgboost{marker}\n")
    result = check("env --gpu H100")
    assert (result.codes, "cpu-build" in result.warned) == (codes, not codes)


def test_an_installed_onnxruntime_passes_as_a_dependency(check, install):
    install("onnxruntime==1.20.0")
    assert check("env --gpu H100").codes == ["cpu-build"]
    install("listener==1", metadata="Requires-Dist: onnxruntime<2\n")
    assert check("env --gpu H100").codes == []


@pytest.mark.parametrize(
    ("wheel", "system", "codes", "unchecked"),
    [
        ("nvidia-cublas-cu12==12.8.4.1", "", [], []),
        ("nvidia-cublas==13.1.0.3", "", ["cuda-library-missing"], []),
        ("six==1", "", [], ["kern"]),
        ("six==1", "--toolkit 12.6", [], []),
        ("six==1", "--toolkit none", ["cuda-library-missing"], []),
    ],
)
def test_a_library_that_it_opens(check, install, install_binary, wheel, system, codes, unchecked):
    install_binary("kern==1", OPENS_CUBLAS)
    install(wheel)
    result = check(f"env --gpu A100 --driver 580.65.06 {system}")
    assert (result.codes, result.unchecked) == (codes, unchecked)


def test_a_binary_for_another_cuda_than_its_frameworks(check, install_torch, install_binary):
    install_torch("1.7.1", "11.0", "80", python="3.8")
    code = library("80", "", "12.1", "libcudart.so.12", "libtorch_cpu.so")
    install_binary("kern==1", code, python="3.8")
    assert check("env --gpu A100").codes == ["companion-mismatch"]


def test_two_wheels_with_the_same_files(check, install):
    install("nvidia-nccl-cu12==2.27.5")
    assert check("env --gpu A100").codes == []
    install("nvidia-nccl-cu13==2.28.9")
    assert check("env --gpu A100").codes == ["dependency-break"]


@pytest.mark.parametrize(("toolkit", "codes"), [("12.6", []), ("13.0", ["cuda-library-missing"])])
def test_onnxruntime_takes_any_toolkit_of_its_major(check, toolkit, codes):
    words = f"--gpu A100 --python 3.12 --toolkit {toolkit} --cudnn 9.1"
    assert check(f"onnxruntime-gpu==1.26.0 {words}").codes == codes


def test_a_lock_with_onnxruntime_as_a_dependency_passes(index, check, save):  # noqa: F811
    index.add("listener", "1", "onnxruntime")
    index.add("onnxruntime", "1.20.0")
    outcome = index.run("listener")
    assert outcome.status == 0, outcome.err
    lock = save("r.lock", outcome.out)
    assert check(f"{lock} --gpu A100 --python 3.11").codes == []


@pytest.mark.parametrize(
    ("machine", "cuda", "left_out"),
    [
        ("--gpu gfx1100", "12.4", [True]),
        ("--gpu H100 --driver 470", "11.8", [True, True]),
        ("--gpu A100 --driver 470", "12.4", [True, False, False]),
    ],
)
def test_a_fixs_command_solves(index, run, cli, machine, cuda, left_out):  # noqa: F811
    index.add("kern", "1", "torch", tag=LINUX, members={"kern.so": library("80", "", cuda)})
    index.add("wrapper", "1", "kern")
    finding, *_ = run("torch==2.5.1\nmodels\nwrapper", machine).findings
    remedies = finding["remedies"]
    assert [r["message"].endswith("leaves out wrapper") for r in remedies] == left_out
    assert [("models" in r["args"], "wrapper" not in r["args"]) for r in remedies] == [
        (True, is_left) for is_left in left_out
    ]
    assert [cli("", *r["args"]).status for r in remedies] == [0] * len(remedies)
