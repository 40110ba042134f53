"""Each kind of Dockerfile is built with buildah, run as its user, and compared with the plan."""

import pytest

from e2e.support import torch_report
from e2e.support.images import Images
from e2e.support.outputs import gpuresolve
from e2e.support.programs import program, run
from tests.support.index_server import IndexServer
from tests.support.wheels import wheel

LINUX = "--platform linux-64"
WHO = """
import os, sys
report.update(user=os.getuid(), at_home=os.access(".", os.W_OK))
report.update(python="%d.%d" % sys.version_info[:2])
"""
ONNXRUNTIME = "import onnxruntime; report = {'version': onnxruntime.__version__}"
# This release cannot be imported without a driver, so the loader is asked what it would load.
LINKED = """
import glob, importlib.metadata, re, subprocess, sysconfig
(core,) = glob.glob(sysconfig.get_path("platlib") + "/cupy/_core/core.*.so")
libraries = dict(re.findall(r"(\\S+) => (not found|\\S+)", subprocess.getoutput("ldd " + core)))
report = {"version": importlib.metadata.version("cupy-cuda102"), "libraries": libraries}
"""
COMPILED = """
import cupy, os, re, subprocess
open("kernel.cu", "w").write("__global__ void fill(float *x) { *x = 1; }")
subprocess.check_call(["nvcc", "-arch=sm_80", "-c", "kernel.cu"])
nvcc = re.search(r"release ([\\d.]+)", subprocess.getoutput("nvcc --version")).group(1)
report = {"version": cupy.__version__, "nvcc": nvcc, "size": os.path.getsize("kernel.o")}
"""


@pytest.fixture(scope="module")
def images(module_work):
    return Images(module_work)


@pytest.fixture(scope="module")
def python_image(images):
    return images.with_packages("python", "/usr/local", "python=3.8", "pip")


def built(images, path, probe, base=None):
    run(program("hadolint"), path)
    report = images.build_and_probe(path, probe + WHO, base)
    assert report["user"] != 0
    assert report["at_home"]
    return report


def assert_as_planned(report, output):
    assert report["python"] == output.plan["python"]
    assert report["version"] == output.package["version"]
    return f"{output.package['name']} {report['version']} on Python {report['python']}"


def test_on_a_python_base(work, images, python_image, note):
    output = work.emit("docker", f"--framework torch==1.7.1 --gpu T4 --python 3.8 {LINUX}")
    assert "BASE_IMAGE=python:3.8-" in output.text
    report = built(images, output.path, torch_report.PROBE, python_image)
    note(torch_report.assert_as_planned(report, output.plan))


def test_on_the_conda_route(work, images, note):
    asked = f"--framework torch==2.8.0 --cpu --channel conda-forge {LINUX}"
    output = work.emit("docker", asked)
    report = built(images, output.path, torch_report.PROBE, images.debian)
    note(torch_report.assert_as_planned(report, output.plan))


@pytest.mark.brief
def test_on_a_base_of_ones_own(work, images, note):
    asked = f"--framework onnxruntime==1.19.2 --cpu --python 3.9 {LINUX}"
    output = work.emit("docker", asked, "--base-image", images.debian)
    note(assert_as_planned(built(images, output.path, ONNXRUNTIME), output))


def test_with_a_token_from_a_build_secret(work, images, python_image, monkeypatch, note):
    monkeypatch.setenv("TOKEN", "s3cr3t")
    # The image's settings and files are searched for the token, which the probe must not spell.
    probe = """
import importlib.metadata, os, subprocess
token = "s3c" + "r3t"
found = subprocess.run(["grep", "-rlsF", token, "/usr/local", "/run", "/home"], capture_output=True)
report = {"version": importlib.metadata.version("lib"), "files": found.stdout.decode()}
report["is_set"] = token in str(os.environ)
"""
    with IndexServer() as server:
        server.add(wheel("lib", "1.0"), "/s3cr3t/simple")
        (work.folder / "r.txt").write_text(f"--index-url {server.url}/${{TOKEN}}/simple\nlib\n")
        asked = f"-r r.txt --cpu --python 3.8 {LINUX} --emit docker -o Dockerfile"
        gpuresolve(*asked.split(), cwd=work.folder)
        dockerfile = work.folder / "Dockerfile"
        run(program("hadolint"), dockerfile)
        report = images.build_and_probe(dockerfile, probe, python_image, ["TOKEN"])
    assert "s3cr3t" not in dockerfile.read_text()
    assert report == {"version": "1.0", "files": "", "is_set": False}
    note("lib 1.0 from an index behind a token, which stays out of the image")


def test_with_cuda_from_conda(work, images, note):
    output = work.emit("docker", f"--framework cupy==12.3.0 --gpu V100 --cuda 10.2 {LINUX}")
    assert "BASE_IMAGE=debian:" in output.text
    report = built(images, output.path, LINKED, images.debian)
    places = report["libraries"]
    assert places["libnvrtc.so.10.2"].startswith("/opt/env/")
    assert {name for name, place in places.items() if place == "not found"} <= {"libcuda.so.1"}
    note(f"{assert_as_planned(report, output)} finds all its libraries but the driver's")


def test_with_a_compiler(work, images, note):
    asked = f"--framework cupy==13.6.0 --gpu A100 --cuda 12.9 --installer conda --devel {LINUX}"
    output = work.emit("docker", asked)
    report = built(images, output.path, COMPILED, images.debian)
    assert report["nvcc"] == output.plan["cuda"]
    assert report["size"] > 0
    note(f"{assert_as_planned(report, output)}; nvcc {report['nvcc']} compiles a kernel")


def test_on_a_cuda_base(work, images, note):
    output = work.emit("docker", f"--framework cupy==13.6.0 --gpu A100 --cuda 12.9 {LINUX}")
    assert "BASE_IMAGE=nvidia/cuda:12.9." in output.text
    libraries = ["cuda-version=12.9", "cuda-cudart", "cuda-nvrtc"]
    settings = {"LD_LIBRARY_PATH": "/usr/local/cuda/lib"}
    base = images.with_packages("cuda", "/usr/local/cuda", *libraries, settings=settings)
    probe = (
        "import cupy\nreport = {'version': cupy.__version__, 'nvrtc': cupy.cuda.nvrtc.getVersion()}"
    )
    report = built(images, output.path, probe, base)
    assert "{}.{}".format(*report["nvrtc"]) == output.plan["cuda"]
    note(f"{assert_as_planned(report, output)}, loading NVRTC {output.plan['cuda']}")


@pytest.mark.parametrize("lock", ["pip-lock", "conda-lock"])
def test_from_a_lock(work, images, python_image, note, lock):
    wanted = "onnxruntime==1.19.2"
    (work.folder / "requirements.txt").write_text(f"{wanted}\n")
    (work.folder / "pyproject.toml").write_text(
        f'[tool.gpuresolve.targets.box]\nfiles = ["requirements.txt"]\n'
        f'outputs = ["{lock}", "docker"]\ncpu = true\ngpu = "none"\n'
        'platform = "linux-64"\npython = "3.8"\n'
    )
    gpuresolve("lock", cwd=work.folder)
    dockerfile = work.folder / "Dockerfile.box"
    instructions = [line for line in dockerfile.read_text().splitlines() if line[:1] != "#"]
    assert "onnxruntime" not in "".join(instructions)
    base = python_image if lock == "pip-lock" else images.debian
    report = built(images, dockerfile, ONNXRUNTIME, base)
    assert (report["version"], report["python"]) == (wanted.partition("==")[2], "3.8")
    note(f"{wanted} on Python {report['python']}")


# The launcher links the driver's library, which a container gets only with a GPU.
LAUNCHER = """
import cv2, os, subprocess, sys
subprocess.check_call("gcc -shared -x c /dev/null -o libcuda.so.1", shell=True)
os.symlink("libcuda.so.1", "libcuda.so")
from triton.backends.nvidia import driver
from triton.runtime.build import _build
source = os.path.join(os.path.dirname(driver.__file__), "driver.c")
built = _build("cuda_utils", source, os.getcwd(), [os.getcwd()], driver.include_dirs, ["cuda"], [])
report = {"launcher": os.path.getsize(built), "cv2": cv2.__version__}
"""


def test_it_has_what_opencv_and_triton_need(work, images, note):
    asked = f"torch==2.14.1 opencv-python --gpu A100 --python 3.12 --only-pypi {LINUX}"
    output = work.emit("docker", asked)
    base = images.with_packages("python312", "/usr/local", "python=3.12", "pip")
    report = built(images, output.path, LAUNCHER, base)
    assert report["launcher"] > 0
    note(f"cv2 {report['cv2']} imports, and Triton's launcher compiles")


def test_a_source_is_built_in_a_stage_of_its_own(work, images, python_image, note):
    output = work.emit("docker", f"annoy==1.17.3 --cpu --python 3.8 {LINUX}")
    probe = """
import annoy, shutil
report = {"size": annoy.AnnoyIndex(3, "dot").f, "g++": shutil.which("g++")}
"""
    report = built(images, output.path, probe, python_image)
    assert (report["size"], report["g++"]) == (3, None)
    note("annoy is compiled from C++, and the image has no compiler")
