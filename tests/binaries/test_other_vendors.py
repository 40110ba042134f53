"""Wheels for AMD's and Intel's GPUs: what is measured, at what cost, and what a package gets."""

import io
import json
import random
import zipfile
from dataclasses import replace

import pytest
from packaging.version import Version

from gpuresolve.binaries import other_vendors
from gpuresolve.binaries.budgets import IN_A_SOLVE
from gpuresolve.binaries.inspector import measure_installed, measure_wheel
from gpuresolve.binaries.remembered import sample_link
from gpuresolve.binaries.sampling import sample_package
from gpuresolve.catalog.packages import MeasuredWheels
from gpuresolve.compat.rules import check_candidate
from gpuresolve.errors import InputError
from gpuresolve.index_config import IndexConfig
from gpuresolve.model.candidate import Candidate, Source
from gpuresolve.model.gpu import GpuCode, Kernels, Library
from gpuresolve.model.issue import Code
from gpuresolve.model.measurement import Measurement
from gpuresolve.model.target import Platform, Vendor
from gpuresolve.net.archives import ZipArchive
from gpuresolve.net.client import HttpClient
from gpuresolve.net.simple_api import find_project_links
from gpuresolve.vendors.amd.packages import describe_rocm_package
from gpuresolve.vendors.amd.wheels import parse_rocm_from_name
from gpuresolve.vendors.intel.packages import describe_sycl_package
from gpuresolve.vendors.nvidia.packages import describe_cuda_package
from tests.support import rocm_wheels as made
from tests.support.builds import CATALOG, target
from tests.support.fatbins import elf, library
from tests.support.index_server import IndexServer
from tests.support.wheels import LINUX, torch_wheel, wheel

MIB = 2**20
NOISE = random.Random(0).randbytes(6 * MIB)
BROKEN = made.hip_elf(made.bundle("gfx90a")[:-3])
TORCH_HIP = "torch/lib/libtorch_hip.so"


def opened(built):
    return ZipArchive(io.BytesIO(built.data), InputError)


def measured(built, deep=False):
    return measure_wheel(opened(built), built.filename, deep)


def sampled(built, budget=IN_A_SOLVE):
    archive = opened(built)
    version = Version(built.filename.split("-")[1])
    return sample_package(archive, archive.find("*"), built.project, version, budget)


def demo(**libraries):
    return wheel("demo", "1", LINUX, members={f"demo/{k}.so": v for k, v in libraries.items()})


def described(found, steps=(describe_cuda_package, describe_rocm_package, describe_sycl_package)):
    package = Candidate(
        project=found.name,
        name=found.name,
        version=found.version,
        platform=Platform.LINUX_64,
        source=Source.INDEX,
    )
    for describe in steps:
        package = describe(package, found, (), CATALOG)
    return package


@pytest.mark.parametrize("read", [measured, sampled])
def test_a_rocm_wheel(read):
    found = read(made.rocm_wheel("demo", "1+rocm7.1", "gfx1100 gfx90a", "librocblas.so.5"))
    assert (found.gfx, found.hip, str(found.rocm)) == (("gfx90a", "gfx1100"), 7, "7.1")
    assert (found.sass, found.ptx, found.needs, found.is_ordinary) == ((), (), [], False)
    assert found.rocm_needs == ["libamdhip64.so.7", "librocblas.so.5"]
    assert Measurement.from_dict(json.loads(json.dumps(found.to_dict()))) == found
    assert MeasuredWheels.from_line(MeasuredWheels("any", [], found).to_line()).measurement == found


@pytest.mark.parametrize(
    ("name", "version", "rocm"),
    [
        ("torch", "2.12.0+rocm7.14.1", "7.14.1"),
        ("torch", "2.9.0+rocm7.10.0a20251015", "7.10.0"),
        ("cupy-rocm-7-0", "14", "7.0"),
        ("jax-rocm60-plugin", "0.5", "6"),
        ("jax-rocm10-plugin", "0.12", "10"),
        ("vllm", "0.14+rocm714", "None"),
        ("onnxruntime-rocm", "1.22", "None"),
    ],
)
def test_rocm_is_only_what_a_name_states(name, version, rocm):
    assert str(parse_rocm_from_name(name, Version(version))) == rocm


@pytest.mark.parametrize("deep", [False, True])
def test_torch_names_the_targets_that_its_rocblas_lacks(deep):
    others = {
        "torch/lib/librocblas.so": made.hip_library("gfx803"),
        "torch/lib/libmagma.so": made.hip_library("gfx900 gfx906 gfx908 gfx90a gfx1100"),
        "torch/lib/hipblaslt/library/TensileLibrary_lazy_gfx906.dat": "",
    }
    built = made.torch_rocm_wheel(
        "2.8.0+rocm6.4", "gfx906 gfx90a gfx1100", "gfx90a gfx1100 gfx1201", members=others
    )
    found = measured(built, deep)
    assert (found.gfx, found.gfx_without_blas) == (("gfx906", "gfx90a", "gfx1100"), ("gfx906",))
    assert (str(found.rocm), found.how) == ("6.4", "scan of libtorch_hip.so")
    assert described(found).gpu[0].kernels == Kernels(("gfx90a", "gfx1100"))


def test_hips_version_is_not_taken_for_rocms():
    found = measured(made.torch_rocm_wheel("2.8.0"))
    assert (found.hip, found.rocm) == (6, None)
    header = {"torch/version.py": "cuda = None\nhip = '7.15.1'\nrocm: Optional[str] = '10.0.0'\n"}
    found = measured(made.torch_rocm_wheel("2.14.0", members=header))
    assert (found.hip, str(found.rocm)) == (7, "10.0.0")


def test_a_large_library_is_left_after_its_first_bundle():
    large = made.hip_elf(made.bundle("gfx906 gfx90a"), made.bundle("gfx90a", NOISE))
    built = made.torch_rocm_wheel("2+rocm6.4", "gfx90a", members={TORCH_HIP: large})
    found = measure_wheel(archive := opened(built), built.filename)
    assert (found.gfx_without_blas, found.how) == (("gfx906",), "first bundles of libtorch_hip.so")
    assert archive.bytes_read < 2 * MIB


def test_rocblas_answers_where_the_first_bundle_is_far(monkeypatch):
    monkeypatch.setattr(other_vendors, "_HEAD_BYTES", MIB)
    late = made.hip_elf(made.bundle("gfx906 gfx90a"), rodata=NOISE)
    built = made.torch_rocm_wheel("2+rocm6.4", "gfx90a", members={TORCH_HIP: late})
    found = measure_wheel(archive := opened(built), built.filename)
    assert (found.gfx, found.how) == (("gfx90a",), "the names of rocBLAS's files")
    assert archive.bytes_read < 1.1 * MIB
    assert measured(built, deep=True).gfx_without_blas == ("gfx906",)


@pytest.mark.parametrize("read", [measured, sampled, lambda built: measured(built, deep=True)])
def test_a_multi_arch_wheel_gives_its_extras(read):
    found = read(made.torch_multi_arch_wheel("2.12.0+rocm7.14.1", "gfx1100 gfx1031"))
    assert (found.gfx, found.how) == (("gfx1031", "gfx1100"), "the device extras in METADATA")
    assert "device packages" in found.notes[0]


def test_extras_count_neither_against_bundles_nor_without_rocm():
    extras = ["device-gfx1100"]
    assert measured(made.rocm_wheel("demo", "1", "gfx906", extras=extras)).gfx == ("gfx906",)
    assert measured(wheel("demo", "1", extras=extras)).is_ordinary


def test_a_split_library_without_extras_is_still_amds():
    found = measured(demo(a=made.split_library()))
    assert (found.vendors, found.gfx, len(found.notes)) == ([Vendor.AMD], (), 1)


@pytest.mark.parametrize("deep", [False, True])
def test_torch_for_xpu_and_for_the_cpu(deep):
    assert measured(made.torch_xpu_wheel("2.8.0+xpu"), deep).vendors == [Vendor.INTEL]
    assert measured(torch_wheel("2.8.0+cpu", cuda=None), deep).is_ordinary


def test_an_installed_torch(tmp_path):
    built = made.torch_rocm_wheel("2.8.0+rocm6.4", "gfx906 gfx90a", "gfx90a")
    zipfile.ZipFile(io.BytesIO(built.data)).extractall(tmp_path)
    found = measure_installed(tmp_path, "torch", Version("2.8.0+rocm6.4"), scan=True)
    assert found == measured(built)


def test_a_damaged_bundle_is_an_error_or_unknown_and_spares_nvidias_kernels():
    broken = demo(hip=BROKEN, other=made.hip_library("gfx90a"))
    with pytest.raises(InputError, match=r"demo/hip\.so has an offload bundle that is cut short"):
        measured(broken)
    assert sampled(broken).is_unknown
    both = sampled(demo(hip=BROKEN, cuda=library("80")))
    assert (len(both.sass), both.gfx, "unknown" in both.notes[0]) == (1, (), True)


@pytest.mark.parametrize(
    ("built", "code"),
    [
        (
            made.rocm_wheel("demo", "1+rocm6.2", "gfx90a", hip=6),
            GpuCode(
                Vendor.AMD,
                Library("ROCm", Version("6.2")),
                kernels=Kernels(("gfx90a",)),
                needs=("libamdhip64.so.6",),
            ),
        ),
        (
            made.rocm_wheel("demo", "1", ""),
            GpuCode(Vendor.AMD, Library("ROCm"), needs=("libamdhip64.so.7",)),
        ),
        (
            made.sycl_wheel("demo", "1"),
            GpuCode(Vendor.INTEL, Library("oneAPI"), kernels=Kernels(portable=("spirv",))),
        ),
    ],
    ids=["kernels", "link", "SYCL"],
)
def test_a_package_for_one_vendor_has_only_its_code(built, code):
    assert described(sampled(built)).gpu == (code,)


def test_amds_code_is_for_the_wrong_vendor_on_nvidia_unless_it_links_that_driver_too():
    def list_codes(**libraries):
        package = described(sampled(demo(hip=made.hip_library("gfx90a"), **libraries)))
        return [issue.code for issue in check_candidate(package, target("8.0"), CATALOG).errors]

    assert list_codes() == [Code.WRONG_VENDOR]
    assert list_codes(cuda=elf(needed=["libcuda.so.1"])) == []


def test_what_a_table_says_of_cuda_does_not_hold_for_a_rocm_wheel():
    found = sampled(made.rocm_wheel("paddlepaddle-gpu", "2.6.1", "gfx90a"))
    stated = replace(described(found, ()), gpu=(GpuCode(Vendor.NVIDIA, Library("CUDA")),))
    [code] = describe_rocm_package(stated, found, (), CATALOG).gpu
    assert code.vendor is Vendor.AMD


def test_other_vendors_libraries_change_nothing_for_nvidia():
    cuda = {"kernels": library("80 90", "90", "12.4", "libcudart.so.12")}
    others = {"a_hip": made.hip_library("gfx90a", rodata=NOISE), "a_xpu": made.sycl_library()}
    alone, mixed = described(sampled(demo(**cuda))), described(sampled(demo(**cuda, **others)))
    assert [code.vendor for code in mixed.gpu] == [Vendor.NVIDIA, Vendor.AMD, Vendor.INTEL]
    assert (mixed.gpu[:1], mixed.evidence) == (alone.gpu, alone.evidence)


def test_bitsandbytes_has_a_library_for_each_rocm():
    [wheels] = CATALOG.list_measured_wheels("bitsandbytes", Version("0.51.0"))
    nvidia, amd, intel = described(wheels.measurement).gpu
    held = {str(code.runtime.built_with): code.kernels.native for code in amd.by_toolkit}
    assert list(held) == ["6.4", "7.0", "7.1", "7.2", "7.14", "7.15"]
    assert ("gfx1031" in held["7.14"], "gfx1031" in held["6.4"]) == (True, False)
    assert (len(nvidia.by_toolkit), intel.vendor) == (8, Vendor.INTEL)


@pytest.mark.parametrize(
    ("built", "is_known_offline"),
    [(made.rocm_wheel("demo", "1", "gfx90a"), False), (demo(cuda=library("80")), True)],
    ids=["ROCm", "CUDA"],
)
def test_what_an_older_release_cached_never_passes_for_no_gpu_code(built, is_known_offline):
    found = sampled(built)
    libraries = tuple(one for one in found.libraries if one.has_kernels)
    older = dict(list(found._replace(libraries=libraries).to_dict().items())[:9])
    with IndexServer() as server:
        server.add(built)
        config = IndexConfig(server.simple)
        with HttpClient(config) as online, HttpClient(config, offline=True) as offline:
            [link] = find_project_links(online, "demo")
            key = f"sample-1 {IN_A_SOLVE.whole} {link.sha256}"
            online.cache.put(key, json.dumps(older).encode())
            before, fresh, after = (
                sample_link(client, link, "demo", Version("1"), IN_A_SOLVE)
                for client in (offline, online, offline)
            )
    assert (before.is_unknown, before.is_ordinary) == (not is_known_offline, False)
    assert fresh == after == found
