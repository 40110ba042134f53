"""Requirements, lists, environment.yml and locks, as their installers would take them."""

import io

import pytest

from gpuresolve.catalog.store import Catalog
from gpuresolve.index_config import DEFAULT_VARIANT_INDEX as WHL
from gpuresolve.model.target import Platform
from gpuresolve.model.versions import parse_version

PY38 = "--gpu A100 --python 3.8"


def wheel_of(version, variant, python="3.10", platform=Platform.LINUX_64, source="pypi"):
    catalog = Catalog.default()
    builds = catalog.list_builds("torch", platform, parse_version(version))
    build = next(each for each in builds if (each.variant, each.source) == (variant, source))
    return next(file for file in catalog.list_files(build) if python in file.pythons)


@pytest.mark.parametrize(
    ("text", "variant"),
    [
        ("torch==1.7.1", "cu102"),
        (f"--extra-index-url {WHL}/cu110\ntorch==1.7.1", "cu110"),
        (f"--extra-index-url {WHL}/cu110\ntorch===1.7.1", "cu102"),
        (f"--index-url {WHL}/cu101/\ntorch==1.7.1", "cu101"),
        (f"-f {WHL}/cu110/torch/\ntorch==1.7.1", "cu110"),
        (f"-f {WHL}/cu110/torchvision/\ntorch==1.7.1", "cu102"),
        (f"-f {WHL}/cu110\ntorch==1.7.1", "cu102"),
        # As text, cu92 is the highest.
        (f"-f {WHL}/torch_stable.html\ntorch==1.7.1", "cu92"),
        ("-f https://mirror.example/pytorch-wheels/cu110\ntorch==1.7.1", "cu110"),
        ("-i https://me:pw@mirror.example/simple\ntorch==1.7.1", "cu102"),
        (f"{WHL}/cu110/torch-1.7.1%2Bcu110-cp38-cp38-linux_x86_64.whl", "cu110"),
        ("torch==2.1.0; os_name == 'nt'\ntorch==1.7.1; os_name != 'nt'", "cu102"),
    ],
)
def test_the_wheel_that_pip_takes(check_file, text, variant):
    result = check_file("requirements.txt", text, "--gpu V100 --python 3.8")
    assert (result.builds, result.codes) == ([f"torch 1.7.1 {variant}"], [])


def test_a_finding_names_the_included_file_and_its_line(check_file, save):
    save("base/gpu.txt", "# GPU\n\ntorch==1.7.1\n")
    (finding,) = check_file("requirements.txt", "-r base/gpu.txt", PY38).findings
    assert (finding["file"], finding["line"]) == ("base/gpu.txt", 3)


def test_a_constraint_narrows_the_choice(check_file, save):
    save("limits.txt", "torch<1.8\ntensorflow==2.8.0")
    assert check_file("r.txt", "-c limits.txt\ntorch", PY38).builds == ["torch 1.7.1 cu102"]


@pytest.mark.parametrize(
    ("text", "codes", "warning"),
    [
        ("torch==1.7.1+cu110", [], "no-such-build"),
        (f"--extra-index-url {WHL}/cu118\ntorch==1.7.1+cu110", ["no-such-build"], None),
        ("--no-index\ntorch==2.1.0", ["no-such-build"], None),
        ("-f https://wheels.example/\ntorch==2.1.0", [], "unverified-build"),
        (f"-i {WHL}/nightly/cu128\ntorch", [], "unverified-build"),
        (
            "torch @ https://wheels.example/torch-9.0-cp38-cp38-linux_x86_64.whl",
            [],
            "unverified-build",
        ),
        (f"{WHL}/cu110/torch-1.7.1%2Bcu110-cp37-cp37m-linux_x86_64.whl", ["python-abi"], None),
        (f"{WHL}/cu110/torch-1.7.1%2Bcu110-cp38-cp38-win_amd64.whl", ["no-such-build"], None),
        ("requests", [], "other"),
    ],
)
def test_where_the_wheel_is_missing_or_unknown(check_file, text, codes, warning):
    result = check_file("requirements.txt", text, PY38)
    assert result.codes == codes
    assert warning in (None, *result.warned)


@pytest.mark.parametrize(
    ("text", "python", "codes"),
    [
        ("torch==2.1.2\nnumpy", "3.10", ["dependency-break"]),
        ("torch==2.1.2\nnumpy", "3.8", []),
        ("torch==2.1.2\nnumpy<2", "3.10", []),
        ("torch==2.1.2\nnumpy==1.26.4", "3.10", []),
        ("torch==2.1.2", "3.10", []),
        ("torch==2.1.2\ntorchvision", "3.10", ["dependency-break"]),
        ("tensorflow==2.8.0\nnumpy<2\nprotobuf<4", "3.10", []),
        ("tensorflow==2.8.0\nnumpy<2", "3.10", ["dependency-break"]),
        ("tensorflow==2.15.1\nnumpy==2.0.0", "3.10", ["dependency-break"]),
        # Only its wheel for Python 3.14 asks for a later h5py.
        ("tensorflow==2.22.0\nh5py==3.14.0\nnumpy<2.6", "3.12", []),
        ("tensorflow==2.22.0\nh5py==3.14.0\nnumpy<2.6", "3.14", ["dependency-break"]),
        # NumPy 2.6 needs Python 3.12.
        ("tensorflow==2.22.0", "3.11", []),
        ("tensorflow==2.22.0", "3.12", ["dependency-break"]),
        ("torch==2.5.1\nnvidia-cudnn-cu12==8.9.2.26", "3.10", ["cudnn-mismatch"]),
    ],
)
def test_dependencies_that_would_really_break(check_file, text, python, codes):
    assert check_file("requirements.txt", text, f"--gpu A100 --python {python}").codes == codes


def test_the_packages_beside_it_show_an_extra(check_file):
    frozen = "jax==0.4.38\njaxlib==0.4.38\n"
    assert check_file("freeze.txt", frozen).codes == ["cpu-build"]
    result = check_file("freeze.txt", f"{frozen}jax-cuda12-plugin==0.4.38\njax-cuda12-pjrt==0.4.38")
    assert (result.codes, result.builds) == ([], ["jax 0.4.38 cu12-local"])


def test_uv_takes_the_index_that_a_package_is_tied_to(check_file):
    text = f"""
        [project]
        name = "x"
        requires-python = "==3.8.*"
        dependencies = ["torch"]
        [tool.uv.sources]
        torch = {{ index = "old" }}
        [[tool.uv.index]]
        name = "old"
        url = "{WHL}/cu118"
        explicit = true
        """
    assert check_file("pyproject.toml", text).builds == ["torch 2.4.1 cu118"]


def environment(channels, *specs):
    return f"channels: [{channels}]\ndependencies:\n" + "".join(f"- {each}\n" for each in specs)


@pytest.mark.parametrize(
    ("channels", "specs", "build", "codes"),
    [
        ("pytorch", ["pytorch=1.7.1", "cudatoolkit=11.0"], "cu110", []),
        ("pytorch", ["pytorch=1.7.1", "cudatoolkit=10.2"], "cu102", ["gpu-too-new"]),
        ("pytorch", ["pytorch=1.7.1=*cuda10.1*"], "cu101", ["gpu-too-new"]),
        ("pytorch", ["pytorch=1.7.1", "cudatoolkit=11.3"], "cpu", ["cpu-build"]),
        ("pytorch", ["pytorch=1.7.1", "cpuonly"], "cpu", ["cpu-build"]),
        ("pytorch, nvidia", ["pytorch=2.1.0", "pytorch-cuda=11.8"], "cu118", []),
        ("pytorch", ["pytorch=2.1.0"], "cpu", ["cpu-build"]),
        ("conda-forge, pytorch", ["pytorch=1.7.1", "cudatoolkit=10.2"], "cu102", ["gpu-too-new"]),
        ("conda-forge", ["pytorch-cpu=1.7.1"], "cpu", []),
        ("conda-forge", ["pytorch=2.4.1"], "None", []),
        ("conda-forge", ["pytorch::pytorch=1.7.1", "cudatoolkit=11.0"], "cu110", []),
        ("defaults", ["pytorch=1.4.0", "cudatoolkit=10.1"], "cu101", ["gpu-too-new"]),
        ("defaults", ["pytorch=2.1.0"], "None", []),
    ],
)
def test_the_build_that_conda_takes(check_file, channels, specs, build, codes):
    text = environment(channels, "python=3.8", "mkl<2024.1", *specs)
    result = check_file("environment.yml", text)
    assert (result.builds[0].split()[-1], result.codes) == (build, codes)
    assert build != "None" or "unverified-build" in result.warned


def test_a_channel_that_lacks_the_build_is_a_finding(check_file):
    text = environment("pytorch, nodefaults", "pytorch=2.1.0", "pytorch-cuda=12.4")
    assert check_file("environment.yml", text).codes == ["no-such-build"]


def test_a_conda_trap_is_found(check_file):
    text = environment("pytorch", "python=3.8", "pytorch=1.7.1", "cudatoolkit=11.0")
    assert "mkl<2024.1" in check_file("environment.yml", text).findings[0]["message"]


@pytest.mark.parametrize(
    ("libraries", "codes"),
    [
        (["cudatoolkit=11.2", "cudnn=8.1"], []),
        (["cudatoolkit=10.1", "cudnn=8.1"], ["cuda-library-missing"]),
        (["cudatoolkit=11.2", "cudnn=7.6"], ["cudnn-mismatch"]),
    ],
)
def test_conda_supplies_a_wheel(check_file, libraries, codes):
    text = environment("conda-forge", "python=3.8", *libraries, "pip: [tensorflow==2.10.1]")
    result = check_file("environment.yml", text)
    assert (result.codes, result.warned) == (codes, [])


def test_conda_list(check_file):
    text = """
        # Name       Version   Build                            Channel
        numpy        2.0.1     py39h0_0                         conda-forge
        python       3.9.19    h0755675_0_cpython               conda-forge
        pytorch      1.7.1     py3.9_cuda10.2.89_cudnn7.6.5_0   pytorch
        torchvision  0.8.2+cu110   pypi_0                       pypi
        """
    found = [(each["code"], each["line"]) for each in check_file("list.txt", text).findings]
    assert found == [("gpu-too-new", 4), ("dependency-break", 2), ("companion-mismatch", 5)]


def test_a_pasted_part_of_a_list_lacks_nothing(check_file):
    result = check_file("list.txt", "Package Version\n\x1b[1mtorch\x1b[0m   2.5.1\n")
    assert (result.builds, result.codes) == (["torch 2.5.1 cu124"], [])


def test_a_lock_without_nvidias_wheels(check_file):
    text = '[[package]]\nname = "torch"\nversion = "2.5.1"\n'
    (finding,) = check_file("poetry.lock", text).findings
    assert (finding["code"], finding["line"]) == ("cuda-library-missing", 2)


def test_a_hash_decides_between_wheels_of_one_name(check_file):
    digest = wheel_of("1.7.1", "cu102", "3.8").sha256
    text = f"-f {WHL}/cu110/torch/\ntorch==1.7.1 --hash=sha256:{digest}"
    assert check_file("lock.txt", text, PY38).builds == ["torch 1.7.1 cu102"]
    assert check_file("lock.txt", text, "--gpu V100 --python 3.7").codes == ["python-abi"]
    text = f"torch==2.5.1 --hash=sha256:{wheel_of('2.5.1', 'cu124').sha256}"
    assert check_file("lock.txt", text, "--gpu A100 --platform win-64").codes == ["no-such-build"]


def test_a_lock_for_another_python_or_platform(check_file):
    text = 'lock-version = "1.0"\nrequires-python = "==3.9.*"\n'
    assert check_file("pylock.toml", text, PY38).codes == ["python-abi"]
    text = "@EXPLICIT\nhttps://mirror.example/pytorch/win-64/pytorch-1.7.1-py3.8_cpu_0.tar.bz2"
    assert check_file("explicit.txt", text).codes == ["no-such-build"]


def test_a_projects_folder_is_its_files(check, save):
    save("app/requirements.txt", "torch==1.7.1")
    save("app/requirements-dev.txt", "-r requirements.txt")
    save("app/pyproject.toml", "[project]\ndynamic = ['dependencies']")
    result = check(f"app {PY38}")
    assert (result.codes, result.warned) == (["gpu-too-new"], ["other"])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"\x7fELF\0\1" * 9, "binary data"),
        (b"torch==1.7.1" + b" " * 2**24, "larger than the limit"),
        (b"\x1b]0;title\x07torch", "is not a requirement"),
    ],
    ids=["empty", "binary", "huge", "controls"],
)
def test_bad_files(cli, tmp_path, data, cause):
    (tmp_path / "file").write_bytes(data)
    outcome = cli("check file --gpu A100")
    assert (outcome.status, cause in outcome.err, "\x1b" in outcome.err) == (2, True, False)


def test_a_marker_on_an_unknown_python_is_said(check_file):
    text = "torch==1.7.1; python_version < '3.9'\ntorch==2.9.0; python_version >= '3.9'"
    assert check_file("r.txt", text).warned == ["other"]
    assert check_file("r.txt", text, PY38).codes == ["gpu-too-new"]


def test_standard_input(check, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("torch==1.7.1".encode("utf-16"))))
    assert check(f"- {PY38}").findings[0]["file"] == "<stdin>"


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("tensorflow[and-cuda]==2.20.0", ["gpu-too-old"]),
        ("tensorflow[and-cuda]==2.20.0\nnvidia-cudnn-cu12<9.11", []),
        ("jax[cuda12]==0.4.23\nnumpy<2\nscipy<1.13", ["dependency-break"]),
        ("tensorflow-gpu>=2", ["no-such-build"]),
    ],
)
def test_what_an_open_bound_lets_in(check_file, text, codes):
    assert check_file("requirements.txt", text, "--gpu P100 --python 3.11").codes == codes


def test_torchs_cudnn_holds_for_jax_though_its_wheel_was_never_read(check_file):
    """Left to JAX's range, pip would take a cuDNN that has dropped the P100."""
    text = f"--extra-index-url {WHL}/cu126\ntorch==2.14.1+cu126\njax[cuda12]"
    result = check_file("requirements.txt", text, "--gpu P100 --python 3.12")
    assert (result.codes, "gpu-too-old" in result.warned) == ([], False)


@pytest.mark.parametrize(
    "text",
    [
        "torch==2.5.1\nsympy==1.12",
        "tensorflow[and-cuda]==2.15.1\nnumpy==1.22.0",
        "torch==2.5.1\n-c limits.txt",
        "torch==2.5.1\ntensorflow==2.13.0",
    ],
)
def test_a_conflict_with_a_frameworks_own_requirement_is_a_finding(check_file, save, text):
    save("limits.txt", "sympy==1.12")
    words = "--gpu A100 --python 3.10 --toolkit 11.8 --cudnn 8.6"
    (finding,) = check_file("requirements.txt", text, words).findings
    assert finding["code"] == "dependency-break"
    assert finding["remedies"]


def test_a_bound_that_differs_between_pythons_is_unchecked(check_file):
    text = "tensorflow[and-cuda]==2.22.0\nh5py==3.14.0"
    assert check_file("r.txt", text, "--gpu A100 --python 3.12").unchecked == ["h5py"]


def test_a_wheel_is_sent_to_inspect(cli, save):
    outcome = cli("check --gpu A100", save("demo-1.0-py3-none-any.whl", "PK"))
    assert (outcome.status, "gpuresolve inspect" in outcome.err) == (2, True)
