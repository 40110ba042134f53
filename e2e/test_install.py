"""`install`, `sync` and `check --fix` from PyPI and conda-forge, with a bare PATH."""

import json
import os
import shutil
import subprocess

import pytest

from e2e.support import torch_report
from e2e.support.environments import probe_program, reported
from e2e.support.outputs import gpuresolve
from e2e.support.programs import run
from e2e.test_frameworks import KERAS, MAPPED, TENSORFLOW_LIBRARIES, assert_loaded_from
from gpuresolve.catalog.data import load_table

A100 = "--gpu A100 --driver 580.95.05"
# With no GPU, the kernel of `check --run` is interpreted, and is compiled without being run.
TRITON = """
import os
os.environ["TRITON_INTERPRET"] = "{interpret}"
open("probe.txt", "w").write({probe!r})
exec(compile({probe!r}, "probe.txt", "exec"))
if {interpret}:
    report = convolve(0, "cpu")
else:
    source = triton.compiler.ASTSource(slide, {{"image": "*fp32", "result": "*fp32"}})
    target = triton.backends.compiler.GPUTarget("cuda", 80, 32)
    report = len(triton.compile(source, target).asm["cubin"])
"""


class Machine:
    """A folder to work in, and a PATH with little more than a shell."""

    def __init__(self, work):
        self.folder, self.prefix, programs = (
            work.folder,
            work.folder / ".venv",
            work.new_path("bin"),
        )
        programs.mkdir()
        for name in ("sh", "bash", "basename", "cat", "dirname", "uname"):
            (programs / name).symlink_to(shutil.which(name))
        self.variables = {"PATH": programs}

    def run(self, words, status=0):
        done = gpuresolve(f"{words} --json", cwd=self.folder, env=self.variables, check=False)
        assert done.returncode == status, done.stdout[-3000:] + done.stderr
        return json.loads(done.stdout)

    def probe(self, code):
        """Run Python in the activated environment."""
        words = ["sh", "-c", '. .venv/bin/activate && python -c "$0"', probe_program(code)]
        return reported(run(*words, cwd=self.folder, env=self.variables))


@pytest.fixture
def machine(work):
    return Machine(work)


def list_imported(document):
    return [each["module"] for each in document["check"]["imports"] if not each["failure"]]


def test_a_current_torch(machine, note):
    document = machine.run(f"install torch transformers {A100} --only-pypi")
    assert list_imported(document) == ["torch", "transformers"]
    probe = load_table("probes")["by_module"]["triton"]
    size, total = (machine.probe(TRITON.format(probe=probe, interpret=n)) for n in (0, 1))
    assert (size > 0, total) == (True, 324)
    note(torch_report.assert_as_planned(machine.probe(torch_report.PROBE), document["plan"]))


def test_a_torch_of_2020(machine, note):
    document = machine.run("install torch==1.7.1 torchvision --gpu T4 --only-pypi")
    assert list_imported(document) == ["torch", "torchvision"]
    note(torch_report.assert_as_planned(machine.probe(torch_report.PROBE), document["plan"]))


def test_tensorflow_with_its_system_cuda(machine, note):
    document = machine.run(f"install tensorflow==2.10.1 {A100}")
    report = machine.probe(MAPPED + KERAS + TENSORFLOW_LIBRARIES)
    assert_loaded_from(machine.prefix, report)
    assert (report["same"], report["cudnn"]) == (True, document["plan"]["cudnn"])
    note(f"TensorFlow {report['version']} loads cuDNN {report['cudnn']} from its environment")


def test_jax(machine, note):
    document = machine.run(f"install jax {A100}")
    report = machine.probe("import jax; report = [jax.__version__, int(jax.numpy.arange(4).sum())]")
    assert report == [document["plan"]["packages"][0]["version"], 6]
    note(f"jax {report[0]} {document['plan']['packages'][0]['variant']}")


def test_an_environment_file(machine, note):
    specs = "[python=3.12, pytorch=2.8, pyyaml, {pip: [einops]}]"
    (machine.folder / "environment.yml").write_text(
        f"channels: [conda-forge]\ndependencies: {specs}"
    )
    document = machine.run("install environment.yml --cpu --channel conda-forge")
    assert list_imported(document) == ["torch", "einops", "yaml"]
    note(torch_report.assert_as_planned(machine.probe(torch_report.PROBE), document["plan"]))
    more = machine.run("install torchmetrics --cpu --yes")
    assert {change["from"] for change in more["changes"]} == {None}
    assert list_imported(more) == ["torch", "torchmetrics"]


@pytest.mark.brief
@pytest.mark.parametrize("lock", ["pip-lock", "pylock"])
def test_a_locked_project(machine, note, lock):
    (machine.folder / "pyproject.toml").write_text(
        f"""
        [tool.gpuresolve]
        requirements = ["onnxruntime==1.19.2"]
        platform = "linux-64"
        python = "3.9"
        only-pypi = true
        outputs = ["{lock}"]
        index-url = "{os.environ["PIP_INDEX_URL"]}"
        targets.mac = {{ cpu = true, platform = "osx-arm64" }}
        targets.ci = {{ cpu = true }}
        """
    )
    gpuresolve("lock", cwd=machine.folder)
    assert list_imported(machine.run("sync")) == ["onnxruntime"]
    probe = "import onnxruntime, sys; report = [onnxruntime.__version__, sys.version[:3]]"
    assert machine.probe(probe) == ["1.19.2", "3.9"]
    note("onnxruntime 1.19.2, on a Python from conda-forge")


@pytest.mark.brief
def test_a_known_break_is_bounded(machine, note):
    document = machine.run("install diffusers==0.21.4 --cpu --python 3.11")
    assert "huggingface-hub<0.26" in document["plan"]["constraints"]
    assert list_imported(document) == ["diffusers"]
    note("diffusers 0.21.4 imports, with huggingface-hub<0.26")


def freeze(environment):
    listed = json.loads(environment.uv("list", "--format", "json").stdout)
    return {each["name"].lower(): each["version"] for each in listed}


@pytest.mark.parametrize(
    ("python", "installs", "target", "changed"),
    [
        pytest.param(
            "3.11",
            ["pandas==1.5.3 numpy==2.1.3 tqdm==4.60.0"],
            "--cpu",
            {"numpy"},
            marks=pytest.mark.brief,
        ),
        (
            "3.9",
            ["torch==1.7.1 numpy<2 pillow tqdm==4.60.0", "--no-deps torchvision==0.9.1"],
            "--gpu T4",
            {"torchvision"},
        ),
        (
            "3.9",
            ["torch==1.7.1 numpy==2.0.2 opencv-python-headless==4.12.0.88"],
            "--gpu T4",
            {"numpy", "opencv-python-headless"},
        ),
        ("3.11", ["tensorboardx==2.1 protobuf==5.29.3 requests==2.25.0"], "--cpu", {"protobuf"}),
    ],
)
def test_a_broken_environment_is_mended(work, note, python, installs, target, changed):
    environment = work.venv(python)
    for words in installs:
        environment.uv("install", *words.split())
    before = freeze(environment)
    assert gpuresolve(f"check {environment.prefix} --imports {target}", check=False).returncode == 1
    gpuresolve(f"check {environment.prefix} --fix --yes --only-pypi {target}")
    after = freeze(environment)
    assert {name for name, _ in before.items() ^ after.items()} == changed
    assert subprocess.run([environment.python, "-m", "pip", "check"]).returncode == 0
    note(", ".join(f"{name} {before[name]} -> {after[name]}" for name in sorted(changed)))
