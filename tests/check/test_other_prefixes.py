"""Installed builds for ROCm, oneAPI and Metal, on described machines and on this one."""

import io
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import rocm_wheels as rocm
from tests.support.other_gpus import LEVEL_ZERO, NEEDS_OVERRIDE, OVERRIDE, Machine, make_torch
from tests.support.wheels import LINUX, torch_wheel, wheel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are Linux's")

SITE = Path("env/lib/python3.11/site-packages")
HIP, MISSING = "libamdhip64.so.7", ["cuda-library-missing"]
TORCH = rocm.torch_rocm_wheel("2.5.1+rocm6.2", "gfx1030 gfx1100")
JAX = (
    wheel("jax", "0.7.1"),
    wheel("jaxlib", "0.7.1"),
    rocm.rocm_wheel("jax-rocm7-plugin", "0.7.1", "gfx942 gfx1100"),
    rocm.rocm_wheel("jax-rocm7-pjrt", "0.7.1", "gfx942 gfx1100", "librccl.so.1"),
)


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path / "root", monkeypatch)


@pytest.fixture
def unpack(save, add_python):
    def unpack(*wheels, **modules):
        save("env/pyvenv.cfg", "version = 3.11.0\n")
        for each in wheels:
            zipfile.ZipFile(io.BytesIO(each.data)).extractall(SITE)
        for name, text in modules.items():
            save(SITE / name / "__init__.py", text)
        add_python(SITE)

    return unpack


@pytest.mark.parametrize(
    ("made", "gpu", "variant", "codes"),
    [
        (TORCH, "gfx1100", "rocm6.2", []),
        (TORCH, "gfx942", "rocm6.2", ["gpu-unsupported"]),  # The catalog's has that target.
        (TORCH, "A100", "rocm6.2", ["wrong-vendor"]),
        (TORCH, "B580", "rocm6.2", ["wrong-vendor"]),
        (rocm.torch_rocm_wheel("2.5.1+rocm6.2", "gfx1201"), "gfx1201", "rocm6.2", []),
        (
            rocm.torch_rocm_wheel("2.5.1+rocm6.2", "gfx906 gfx90a", "gfx90a"),
            "gfx906",
            "rocm6.2",
            ["gpu-unsupported"],
        ),
        (rocm.torch_rocm_wheel("2.5.1"), "gfx1100", "rocm", []),
        (rocm.torch_rocm_wheel("2.9.0a0+git1234"), "A100", "rocm", ["wrong-vendor"]),
        (rocm.torch_xpu_wheel("2.7.1+xpu"), "B580", "xpu", []),
        (rocm.torch_xpu_wheel("2.7.1"), "gfx1100", "xpu", ["wrong-vendor"]),
        (
            torch_wheel("2.5.1", requires=["nvidia-cudnn-cu12==9.1.0.70"]),
            "gfx1100",
            "cu124",
            ["wrong-vendor"],
        ),
        (torch_wheel("2.5.1+cpu", cuda=None, sass=""), "B580", "cpu", ["cpu-build"]),
    ],
)
def test_the_files_tell_the_build(unpack, check, made, gpu, variant, codes):
    unpack(made)
    result = check(f"env --gpu {gpu}")
    assert (result.builds[0].split()[-1], result.codes) == (variant, codes)


def test_the_override_may_come_from_the_shell_or_a_script(unpack, check, save, monkeypatch):
    unpack(TORCH)
    assert check("env --gpu gfx1031").codes == ["gpu-unsupported"]
    script = save("env/bin/activate", f"export {OVERRIDE}=10.3.0\n")
    assert (check("env --gpu gfx1031").codes, check("env --gpu gfx1100").codes) == (
        [],
        ["gfx-override"],
    )
    script.unlink()
    monkeypatch.setenv(OVERRIDE, "10.3.0")
    assert check("env --gpu gfx1031").codes == []
    monkeypatch.setenv(f"{OVERRIDE}_1", "11.0.0")
    assert check("env --gpu gfx1031").unchecked == [OVERRIDE]


@pytest.mark.parametrize(
    ("devices", "lacking"),
    [
        (
            {"amd-torch-device-gfx1031": "2.12.0+rocm7.14.1", "rocm-sdk-device-gfx1031": "7.14.1"},
            None,
        ),
        (
            {"amd-torch-device-gfx1100": "2.12.0+rocm7.14.1", "rocm-sdk-device-gfx1031": "7.14.1"},
            "amd-torch",
        ),
        (
            {"amd-torch-device-gfx1031": "0.0.1.dev0", "rocm-sdk-device-gfx1031": "7.14.1"},
            "amd-torch",
        ),
        ({"amd-torch-device-gfx1031": "2.12.0+rocm7.14.1"}, "rocm-sdk"),
    ],
)
def test_a_split_build_needs_its_device_packages(unpack, check, devices, lacking):
    unpack(
        rocm.torch_multi_arch_wheel("2.12.0+rocm7.14.1", requires=["rocm[libraries]"]),
        wheel("rocm", "7.14.1"),
        rocm.rocm_wheel("rocm-sdk-libraries", "7.14.1", "gfx90a"),
        *(wheel(name, version) for name, version in devices.items()),
    )
    result = check("env --gpu gfx1031")
    assert result.codes == ["gpu-unsupported"] * bool(lacking)
    assert not lacking or f"in {lacking}-device-gfx1031," in result.findings[0]["message"]


@pytest.mark.parametrize("runtime", [(), (wheel("rocm", "0.1.0"),)])
def test_a_runtime_that_is_missing_or_a_namesake(unpack, check, runtime):
    unpack(rocm.torch_rocm_wheel("2.14.0+rocm7.14", requires=["rocm"]), *runtime)
    assert check("env --gpu gfx1100").codes == MISSING


def test_jax_is_what_its_plugin_makes_it(unpack, check):
    unpack(*JAX[:2])
    assert check("env --gpu gfx942").codes == ["cpu-build"]
    unpack(JAX[2])
    assert check("env --gpu gfx942").codes == MISSING
    unpack(JAX[3])
    result = check("env --gpu gfx942")
    assert (result.builds, result.codes, result.unchecked) == (["jax 0.7.1 rocm7"], [], ["jax"])
    assert check("env --gpu gfx90a").codes == ["gpu-unsupported"]
    assert check("env --gpu A100").codes == ["wrong-vendor"]


@pytest.mark.parametrize(
    ("release", "libraries", "codes", "unchecked"),
    [
        (None, (), MISSING, []),
        ("6.4.1", ("libamdhip64.so.6", "librccl.so.1"), MISSING, []),
        ("7.1.1", (HIP,), MISSING, []),
        ("7.1.1", (HIP, "librccl.so.1"), [], []),
        ("10.0.0", (HIP, "librccl.so.1"), [], ["jax"]),
    ],
)
def test_this_machines_rocm(unpack, check, machine, release, libraries, codes, unchecked):
    unpack(*JAX)
    machine.plug_in("gfx942")
    if release:
        machine.add_rocm(release, *libraries)
    result = check("env")
    assert (result.codes, result.unchecked) == (codes, unchecked)


@pytest.mark.parametrize(
    ("name", "version", "library", "hip", "is_found"),
    [
        ("cupy-rocm-7-0", "14.2.0", "cupy/cuda/cub.cpython-311.so", 7, False),
        (
            "tensorflow-rocm",
            "2.14.0.600",
            "tensorflow/core/kernels/libtfkernel_sobol_op.so",
            6,
            False,
        ),
        (
            "onnxruntime-rocm",
            "1.22.2.post3",
            "onnxruntime/capi/libonnxruntime_providers_rocm.so",
            7,
            True,
        ),
    ],
)
def test_only_some_builds_look_in_opt_rocm(
    unpack, check, machine, monkeypatch, name, version, library, hip, is_found
):
    unpack(wheel(name, version, LINUX, members={library: rocm.hip_library("gfx942", hip=hip)}))
    machine.plug_in("gfx942")
    machine.add_rocm(f"{hip}.2.0", f"libamdhip64.so.{hip}")
    assert ("on LD_LIBRARY_PATH" in str(check("env").findings)) != is_found
    monkeypatch.setenv("LD_LIBRARY_PATH", str(machine.root / "opt/rocm/lib"))
    assert (check("env").codes, check("env --gpu gfx1100").codes) == ([], ["gpu-unsupported"])


def test_migraphx_is_installed_apart(unpack, check, machine):
    unpack(wheel("onnxruntime-migraphx", "1.27.1", LINUX))
    machine.plug_in("gfx942")
    machine.add_rocm("7.2.4", HIP)
    assert check("env").codes == MISSING
    assert check("env --gpu gfx942 --toolkit 7.2").unchecked == ["onnxruntime-migraphx"]
    machine.add_rocm("7.2.4", "libmigraphx_c.so.3")
    assert check("env").codes == []


def test_a_package_above_takes_torchs_rocm_or_the_systems(unpack, check, machine):
    machine.plug_in("gfx1100")
    unpack(rocm.rocm_wheel("kernels", "1", "gfx1100"))
    assert check("env").codes == MISSING
    unpack(TORCH)
    assert check("env").codes == []


def test_the_kernels_driver_must_be_within_reach(unpack, check, machine):
    unpack(TORCH)
    machine.plug_in("gfx1100", has_driver=False)
    (finding,) = check("env").findings
    assert (finding["code"], "amdgpu" in finding["message"]) == ("driver-not-loaded", True)
    assert check("env --cpu").codes == []
    machine.plug_in("gfx1100")
    assert check("env").codes == []
    (machine.root / "dev/kfd").unlink()
    (finding,) = check("env").findings
    assert (finding["code"], "/dev/kfd" in finding["message"]) == ("driver-not-loaded", True)


def test_level_zero_must_be_on_this_machine(unpack, check, machine):
    unpack(rocm.torch_xpu_wheel("2.7.1+xpu"))
    machine.plug_in("B580")
    for library in LEVEL_ZERO:
        (finding,) = check("env").findings
        assert (finding["code"], library in finding["message"]) == ("driver-not-loaded", True)
        machine.add_libraries(library)
    assert check("env").codes == []


ON_CPU = "image.device = Space(type='cpu')"


@pytest.mark.parametrize(
    ("behaviour", "words"),
    [
        ({}, None),
        ({"on_multiplying": "os.abort()"}, "failed with signal 6"),
        ({"on_multiplying": "return Tensor(self.device, 0)"}, "failed on GPU 0"),
        ({"on_convolving": ON_CPU}, "failed on GPU 0"),
        ({"chips": ()}, "it sees no GPU"),
    ],
)
@pytest.mark.parametrize(
    ("made", "kind", "gpu"),
    [
        (TORCH, "cuda", "gfx1100"),
        (rocm.torch_xpu_wheel("2.7.1+xpu"), "xpu", "B580"),
        (torch_wheel("2.5.1", "cp311-none-macosx_11_0_arm64", cuda=None, sass=""), "mps", "M3"),
    ],
)
def test_torch_is_run_on_each_vendors_device(unpack, check, made, kind, gpu, behaviour, words):
    unpack(made, torch=make_torch(kind, **behaviour))
    result = check(f"env --run --gpu {gpu}")
    assert [words in each["message"] for each in result.findings] == [True] * bool(words)
    assert len(result.document["runs"][0]["devices"]) == (words is None)


def test_the_run_has_the_environments_override(unpack, check, save):
    unpack(TORCH, torch=make_torch(on_multiplying=NEEDS_OVERRIDE))
    assert check("env --run --gpu gfx1031").document["runs"][0]["failure"]
    save("env/conda-meta/state", f'{{"env_vars": {{"{OVERRIDE}": "10.3.0"}}}}')
    assert check("env --run --gpu gfx1031").codes == []


@pytest.mark.parametrize(
    ("chips", "passes"), [(("gfx1100", "gfx1036"), True), (("gfx1036", "gfx1100"), False)]
)
def test_integrated_graphics_count_only_if_they_come_first(unpack, check, machine, chips, passes):
    fault = "assert found[self.device.index].name != 'gfx1036'"
    unpack(TORCH, torch=make_torch(chips=chips, on_multiplying=fault))
    machine.plug_in("gfx1100", "gfx1036")
    assert (not check("env --run").findings) == passes


JAX_MODULE = """
from types import SimpleNamespace as Space
class Device:
    platform, device_kind = {platform!r}, "stand-in"
own = Device()
devices = lambda: [own]
class Array:
    def __init__(self, device, total=0):
        self.devices, self.sum = lambda: {{device}}, lambda: total
    __matmul__ = lambda self, other: Array(own, 648)
device_put = lambda array, device: Array(device)
lax = Space(conv=lambda *_: Array({result}, 324))
"""
ONNX_MODULE = """
from types import SimpleNamespace as Space
get_available_providers = lambda: [{available!r}, "CPUExecutionProvider"]
SessionOptions = lambda: Space(add_session_config_entry=lambda key, value: None)
InferenceSession = lambda model, options, providers: Space(
    disable_fallback=lambda: None,
    get_providers=lambda: [{used!r}],
    run=lambda names, feed: [Space(sum=lambda: 324)],
)
"""
MIGRAPHX, CPU = "MIGraphXExecutionProvider", "CPUExecutionProvider"
ONNX = (wheel("onnxruntime-migraphx", "1.27.1", LINUX),)


@pytest.mark.parametrize(
    ("wheels", "module", "failure"),
    [
        (JAX, {"jax": JAX_MODULE.format(platform="gpu", result="own")}, None),
        (JAX, {"jax": JAX_MODULE.format(platform="cpu", result="own")}, "it sees no GPU"),
        (JAX, {"jax": JAX_MODULE.format(platform="gpu", result="Device()")}, "failed on GPU 0"),
        (ONNX, {"onnxruntime": ONNX_MODULE.format(available=MIGRAPHX, used=MIGRAPHX)}, None),
        (
            ONNX,
            {"onnxruntime": ONNX_MODULE.format(available=MIGRAPHX, used=CPU)},
            "failed on GPU 0",
        ),
        (ONNX, {"onnxruntime": ONNX_MODULE.format(available=CPU, used=CPU)}, "it sees no GPU"),
    ],
)
def test_a_result_on_the_cpu_is_no_pass(unpack, check, wheels, module, failure):
    unpack(*wheels, numpy="ones = lambda *_: None", **module)
    (run,) = check("env --run --gpu gfx942").document["runs"]
    assert failure in run["failure"] if failure else run["devices"] and not run["failure"]


def test_an_import_that_wants_rocm_proves_nothing_for_another_machine(unpack, check, machine):
    fault = f"raise ImportError('Original error:\\n  {HIP}: cannot open shared object file')"
    unpack(wheel("cupy-rocm-7-0", "14.2.0", LINUX), cupy=fault)
    result = check("env --imports --gpu gfx942")
    assert (result.codes, "only with the system's ROCm" in str(result.document)) == ([], True)
    machine.plug_in("gfx942")
    result = check("env --imports")
    assert (len(result.codes), "CUDA" in str(result.findings)) == (2, False)


@pytest.mark.parametrize(
    ("module", "gpu", "library", "advice"),
    [
        ("cupy", "gfx1031", HIP, "install ROCm 7.0 with its libraries from AMD"),
        ("torch", "B580", "libsycl.so.8", "intel-sycl-rt"),
        ("torch", "B580", "libze_loader.so.1", "apt-get install libze1"),
    ],
)
def test_a_run_that_misses_a_vendors_library(unpack, check, module, gpu, library, advice):
    fault = f"raise ImportError('{library}: cannot open shared object file')"
    cupy, torch = wheel("cupy-rocm-7-0", "14.2.0", LINUX), rocm.torch_xpu_wheel("2.7.1+xpu")
    unpack(cupy if module == "cupy" else torch, **{module: fault})
    (finding,) = (f for f in check(f"env --run --gpu {gpu}").findings if library in f["message"])
    assert [finding["code"]] == MISSING
    assert advice in finding["remedies"][0]["message"]
    assert not any(remedy["args"] for remedy in finding["remedies"])
