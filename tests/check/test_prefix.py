"""Installed environments, laid out as pip and conda leave them."""

import json
import sys
from pathlib import Path

import pytest

from gpuresolve.catalog.gpus import parse_gpu
from gpuresolve.catalog.store import Catalog
from gpuresolve.check.loader import find_loadable
from gpuresolve.machine.system import LocalSystem
from gpuresolve.model.target import Host, Platform, Target
from gpuresolve.model.versions import parse_pep508, parse_version

CUDA_10 = "37 50 60 70 75"


@pytest.fixture
def torch_with_libraries(install, install_torch):
    """torch 2.5.1 from PyPI, which takes its CUDA from NVIDIA's wheels."""
    builds = Catalog.default().list_builds("torch", Platform.LINUX_64, parse_version("2.5.1"))
    for text in next(build for build in builds if build.source == "pypi").requires:
        if text.startswith("nvidia-"):
            install(str(parse_pep508(text)))
    files = ("nvjitlink/lib/libnvJitLink.so.12", "cudnn/lib/libcudnn.so.9", "nccl/lib/libnccl.so.2")
    install("six==1.17.0", {f"nvidia/{name}": "" for name in files})
    return install_torch("2.5.1", "12.4", "50 60 70 75 80 86 90")


def test_a_venv_against_a_gpu_that_fits_and_one_that_does_not(check, install_torch):
    install_torch("1.7.1", "10.2", CUDA_10, python="3.8")
    assert check("env --gpu V100").codes == []
    (finding,) = check("env --gpu A100").findings
    assert finding["code"] == "gpu-too-new"
    assert finding["file"].endswith("torch-1.7.1.dist-info")
    assert "--python 3.8" in " ".join(finding["remedies"][0]["args"])


@pytest.mark.parametrize("path", ["env/bin/python", "env/lib/python3.8/site-packages", ""])
def test_every_way_to_name_an_environment(check, install_torch, save, monkeypatch, path):
    install_torch("1.7.1", "10.2", CUDA_10, python="3.8")
    save("env/bin/python")
    monkeypatch.setenv("VIRTUAL_ENV", "env")
    assert check(f"{path} --gpu A100").codes == ["gpu-too-new"]


def test_its_own_headers_beat_the_catalog(check, install_torch):
    install_torch("1.7.1", "11.0", "80", python="3.8")
    assert check("env --gpu A100").builds == ["torch 1.7.1 cu110"]
    assert check("env --gpu V100").codes == ["gpu-too-old"]


@pytest.mark.parametrize(("h5py", "fails"), [("3.14.0", False), ("3.15.1", True)])
def test_a_bound_that_varies_by_python_is_the_installed_wheels_own(check, install, h5py, fails):
    """The catalog has h5py~=3.15.1, from the wheel for the newest Python."""
    install("tensorflow==2.22.0", python="3.12", metadata="Requires-Dist: h5py<3.15.0,>=3.11.0\n")
    install(f"h5py=={h5py}", python="3.12")
    builds = Catalog.default().list_builds("tensorflow", Platform.LINUX_64, parse_version("2.22.0"))
    for text in next(build for build in builds if build.extras).requires:
        if text.startswith("nvidia-"):
            install(f"{parse_pep508(text).name}==12.9", python="3.12")
    assert ("dependency-break" in check("env --gpu A100").codes) == fails


def test_a_build_from_source_is_judged_by_its_headers(check, install_torch):
    install_torch("2.3.0a0+git97ff6cf", "12.3", "86")
    assert (check("env --gpu rtx3090").codes, check("env --gpu H100").codes) == (
        [],
        ["gpu-too-new"],
    )


def test_a_build_that_tells_nothing_is_unknown(check, install):
    install("torch==2.3.0a0+git97ff6cf")
    assert check("env --gpu A100").warned == ["unverified-build"]


def test_a_cpu_build(check, install):
    install("torch==2.5.1", {"torch/version.py": "cuda: Optional[str] = None\n"})
    assert check("env --gpu A100").codes == ["cpu-build"]


def test_nothing_is_imported(check, install, install_torch):
    install_torch("1.7.1", "10.2", CUDA_10)
    install("trap==1", {"torch/__init__.py": "open('ran', 'w')", "x.pth": "import torch"})
    check("env --gpu V100")
    assert not Path("ran").exists()


def test_companions_traps_and_extensions(check, install, install_torch):
    install_torch("1.12.1+cu116", "11.6", "80")
    install("torchvision==0.13.1+cu113")
    install("numpy==2.1.0")
    install("xformers==0.0.25", metadata="Requires-Dist: torch ==2.2.1\n")
    codes = check("env --gpu A100").codes
    assert codes == ["dependency-break", "companion-mismatch", "companion-mismatch"]


def test_nvidias_wheels_must_be_there(check, install_torch):
    install_torch("2.5.1", "12.4", "80")
    assert check("env --gpu A100").codes == ["cuda-library-missing"]


@pytest.mark.parametrize(("version", "codes"), [("8.9.2.26", ["cudnn-mismatch"]), ("9.3.0.75", [])])
def test_another_cudnn_than_the_pinned_one(check, torch_with_libraries, version, codes):
    (folder,) = torch_with_libraries.glob("nvidia_cudnn*")
    folder.rename(folder.with_name(f"nvidia_cudnn_cu12-{version}.dist-info"))
    result = check("env --gpu A100")
    assert (result.codes, "cudnn-mismatch" in result.warned) == (codes, not codes)


@pytest.mark.parametrize(
    ("name", "codes", "warned"),
    [
        ("libnvJitLink.so.12.2.140", ["cuda-library-missing"], []),
        ("libnvJitLink.so.12.6.85", [], ["cuda-library-missing"]),
        ("libcudnn.so.9.0.0", ["cudnn-mismatch"], []),
        ("libcudnn.so.8.9.7", [], []),
        ("libnccl.so.2.18.1", [], ["cuda-library-missing"]),
    ],
)
def test_shadows(check, torch_with_libraries, save, monkeypatch, name, codes, warned):
    file = save(f"cuda/{name}")
    file.with_name(".".join(name.split(".")[:3])).symlink_to(name)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/absent::cuda")
    result = check("env --gpu A100")
    assert (result.codes, result.warned) == (codes, warned)
    monkeypatch.setenv(
        "LD_LIBRARY_PATH", ":".join(map(str, torch_with_libraries.glob("nvidia/*/lib"))) + ":cuda"
    )
    assert check("env --gpu A100").document["status"] == "ok"


def test_the_loaders_libraries(tmp_path, save):
    assert find_loadable("libcudart", None, LocalSystem({}), tmp_path)[0].version is None
    save("etc/ld.so.conf.d/cuda.conf", f"# CUDA\n{tmp_path}/cuda\n")
    save("cuda/libcudart.so.11.8.89")
    assert find_loadable("libcudart", None, LocalSystem({}), tmp_path)[0].version == parse_version(
        "11.8.89"
    )


def test_this_machine_lacks_what_a_wheel_needs(check, install, save, monkeypatch, tmp_path):
    rows = "name, driver_version, compute_cap\nNVIDIA A100-PCIE-40GB, 535.104.05, 8.0"
    save("bin/nvidia-smi", f"#!{sys.executable}\nprint({rows!r})").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("LD_LIBRARY_PATH", "cuda")
    install("tensorflow-gpu==2.4.0", python="3.8")
    save("cuda/libcudart.so.10.1.243")
    save("cuda/libcudnn.so.8.0.5")
    assert check("env").codes == ["cuda-library-missing"]
    Path("cuda/libcudart.so.10.1.243").rename("cuda/libcudart.so.11.0.221")
    assert check("env").codes == []


def test_a_conda_prefix(check, save, install_torch):
    channel = json.dumps({"channel": "https://mirror.example/pytorch/linux-64"})
    save("env/conda-meta/pytorch-1.7.1-py3.8_cuda11.0.221_cudnn8.0.5_0.json", channel)
    save("env/conda-meta/python-3.8.20-h4a871b0_2_cpython.json", "{}")
    toolkit = save("env/conda-meta/cudatoolkit-11.0.3-h7761cd4_13.json", "{}")
    install_torch("1.7.1", "11.0", "80", python="3.8", installer="conda")
    result = check("env --gpu A100")
    assert (result.builds, result.codes) == (["pytorch 1.7.1 cu110"], [])
    toolkit.rename(toolkit.with_name("cudatoolkit-10.2.89-h0_0.json"))
    assert check("env --gpu A100").codes == ["cuda-library-missing"]


def test_pip_may_have_replaced_condas_build(check, save, install_torch):
    save("env/conda-meta/pytorch-1.7.1-py3.8_cuda11.0.221_cudnn8.0.5_0.json", "not JSON")
    install_torch("1.8.0", "10.2", CUDA_10, python="3.8")
    assert check("env --gpu A100").builds == ["torch 1.8.0 cu102"]


def test_a_venv_sees_its_bases_packages(check, save, install_torch, tmp_path):
    install_torch("1.7.1", "10.2", CUDA_10, python="3.8")
    save("inner/lib/python3.8/site-packages/six.py")
    for sees, codes in (("true", ["gpu-too-new"]), ("false", [])):
        save(
            "inner/pyvenv.cfg", f"home = {tmp_path}/env/bin\ninclude-system-site-packages = {sees}"
        )
        assert check("inner --gpu A100").codes == codes


def test_a_gpu_whose_driver_does_not_answer(check, install_torch, monkeypatch):
    install_torch("1.7.1", "10.2", CUDA_10, python="3.8")
    target = Target((Host((parse_gpu("V100"),)),))
    monkeypatch.setattr("gpuresolve.api.checking.build_target", lambda *_, **__: target)
    assert (check("env").codes, check("env --gpu V100").codes) == (["driver-not-loaded"], [])


def test_a_nightly_is_held_to_its_own_metadata(check, install, install_torch):
    install_torch("9.0.0.dev1+cu128", "12.8", "80")
    install("torchvision==9.0.0.dev2+cu128", metadata="Requires-Dist: torch==9.0.0.dev2+cu128\n")
    assert check("env --gpu A100").codes == ["companion-mismatch"]
