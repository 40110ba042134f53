import io
import re
import zipfile

import pytest
from packaging.version import Version

from gpuresolve.binaries.inspector import (
    Recipe,
    find_recipe,
    measure_installed,
    measure_link,
    measure_wheel,
)
from gpuresolve.catalog.data import load_table
from gpuresolve.errors import InputError
from gpuresolve.index_config import IndexConfig
from gpuresolve.net.archives import ZipArchive
from gpuresolve.net.client import HttpClient
from gpuresolve.net.simple_api import find_project_links
from gpuresolve.vendors.nvidia import fatbins
from gpuresolve.vendors.nvidia.headers import parse_library_names, read_header
from tests.support.fatbins import elf, fatbin, library, pe
from tests.support.index_server import IndexServer
from tests.support.wheels import LINUX, WINDOWS, torch_wheel, wheel

BUILD_INFO = "tensorflow/python/platform/build_info.py"
CUDA_CONFIG = "tensorflow/include/external/local_config_cuda/cuda/cuda/cuda_config.h"
PIN = 'nvidia-cudnn-cu12==9.1.0.70; platform_system == "Linux"'


def measured(built, deep=False):
    return measure_wheel(ZipArchive(io.BytesIO(built.data), InputError), built.filename, deep)


def facts(found):
    """CUDA | cuDNN | SASS | PTX."""
    archs = (
        "?" if one is None else " ".join(map(str, one)) or "-" for one in (found.sass, found.ptx)
    )
    return " | ".join([str(found.cuda or "?"), str(found.cudnn or "?"), *archs])


def test_torchs_header_answers_without_its_library():
    library = {"torch/lib/libtorch_cuda.so": elf(fatbin("35"))}
    found = measured(torch_wheel("2.5.1", sass="80 90a", ptx="80", requires=[PIN], members=library))
    assert facts(found) == "12.4 | 9.1.0.70 | 8.0 9.0a | 8.0"
    assert found.how == "build header CUDAConfig.h"


def test_a_deep_scan_beats_the_header_and_says_so():
    library = {"torch/lib/libtorch_cuda.so": elf(fatbin("75 80") * 9 + fatbin("75 80 89"))}
    found = measured(torch_wheel("2.5.1", sass="80", members=library), deep=True)
    assert facts(found) == "12.4 | ? | 7.5 8.0 | -"
    assert found.notes == (
        "the build header CUDAConfig.h says otherwise: SASS 8.0 and PTX none",
        "not counted, as only some of 10 fatbins have it: 8.9 in 1",
    )


def test_a_deep_scan_that_finds_nothing_leaves_the_header_standing():
    found = measured(torch_wheel("2.5.1", sass="80"), deep=True)
    assert facts(found) == "12.4 | ? | 8.0 | -"
    assert found.notes == ("the scan found no fatbin to confirm the header",)


def test_a_cpu_build_has_no_gpu_code_and_no_cudnn():
    assert facts(measured(torch_wheel("2.5.1", cuda=None, requires=[PIN]))) == "? | ? | - | -"


def test_a_pin_for_another_platform_is_not_the_wheels_cudnn():
    built = torch_wheel("2.5.1", WINDOWS, requires=[PIN], members={"torch/lib/cudnn64_8.dll": ""})
    assert measured(built).cudnn == Version("8")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-gencode;arch=compute_80,code=sm_86", "8.6 | -"),
        ("-gencode arch=compute_80,code=[sm_80,compute_80]", "8.0 | 8.0"),
        (r"-gencode=arch=compute_100f,code=\"sm_100f,sm_103\";--threads=12", "10.0f 10.3 | -"),
        ("", "? | ?"),
    ],
)
def test_nvcc_flags(flags, expected):
    stated = read_header(f'#define NVCC_FLAGS_EXTRA "{flags}"\n', find_recipe("torch").headers[1])
    assert facts(stated) == f"? | ? | {expected}"


@pytest.mark.parametrize(
    ("name", "members", "expected"),
    [
        pytest.param(
            "tensorflow",
            {
                BUILD_INFO: "build_info = OrderedDict([('cuda_compute_capabilities', ['sm_35', "
                "'compute_80']), ('cuda_version', '64_112'), ('cudnn_version', '64_8')])"
            },
            "11.2 | 8 | 3.5 8.0 | 8.0",
            id="build_info on Windows",
        ),
        pytest.param(
            "tensorflow",
            {
                BUILD_INFO: "build_info = {'is_cuda_build': False}",
                CUDA_CONFIG: '#define TF_CUDA_VERSION "9.0"\n#define TF_CUDA_CAPABILITIES 30',
            },
            "? | ? | - | -",
            id="a CPU build with a dummy header",
        ),
        pytest.param(
            "tensorflow",
            {
                CUDA_CONFIG: '#define TF_CUDA_VERSION "12.5.1"\r\n'
                "#define TF_CUDA_COMPUTE_CAPABILITIES 60, 90\r\n",
                "tensorflow/libtensorflow_cc.so.2": elf(rodata=fatbin("60", "90")),
            },
            "12.5 | ? | 6.0 9.0 | 9.0",
            id="PTX from the library",
        ),
        pytest.param(
            "tensorflow-gpu",
            {
                BUILD_INFO: "cuda_version_number = '10'\ncudnn_version_number = '7'",
                f"tensorflow_gpu-1.data/purelib/{CUDA_CONFIG}": '#define TF_CUDA_VERSION "10.0"\n'
                '#define TF_CUDA_CAPABILITIES CudaVersion("3.5"),CudaVersion("7.0")',
            },
            "10.0 | 7 | 3.5 7.0 | ?",
            id="PTX unknown",
        ),
        pytest.param(
            "mindspore-gpu",
            {
                "mindspore/lib/libnccl.so.2": elf(fatbin("35 80") * 9),
                "mindspore/lib/libcuda_ops.so": elf(
                    fatbin("53", "53"), needed=["libcudart.so.11.0"]
                ),
                "mindspore/lib/plugin/libmindspore_gpu.so": elf(needed=["libcudnn.so.8"]),
            },
            "11 | 8 | 5.3 | 5.3",
            id="the deciding library",
        ),
        pytest.param(
            "nvidia-cudnn-cu12",
            {
                "nvidia/cudnn/lib/libcudnn_engines_precompiled.so.9": elf(fatbin("50 75") * 9),
                "nvidia/cudnn/lib/libcudnn_ops.so.9": elf(fatbin("75 80")),
                "nvidia/cudnn/include/cudnn_version.h": "#define CUDNN_MAJOR 9\n"
                "#define CUDNN_MINOR 11\n#define CUDNN_PATCHLEVEL 0\n",
            },
            "12 | 9.11.0 | 7.5 8.0 | -",
            id="cuDNN's floor",
        ),
        pytest.param(
            "onnxruntime-gpu",
            {"onnxruntime/moved.dll": pe(fatbin("60 75"), needed=["cudart64_101.dll"])},
            "10.1 | ? | 6.0 7.5 | -",
            id="a library that has moved",
        ),
        pytest.param(
            "torchvision",
            {
                "torchvision/version.py": "__version__ = '0.23.0+cu128'\n",
                "torchvision/_C.so": elf(fatbin("75 80"), needed=["libcudart.so.12"]),
            },
            "12.8 | ? | 7.5 8.0 | -",
            id="a companion",
        ),
        pytest.param(
            "unknown",
            {
                "unknown.libs/libcublas-1a2b3c4d.so.12.1": elf(fatbin("35 50 60") * 9),
                "unknown/libnccl.so.2": elf(fatbin("35 50") * 9),
                "unknown/small.so": elf(fatbin("70 75")),
                "unknown/kernels.so": elf(fatbin("80 90") * 2),
            },
            "? | ? | 8.0 9.0 | -",
            id="no recipe",
        ),
        pytest.param("unknown", {"unknown/a.py": ""}, "? | ? | - | -", id="pure Python"),
    ],
)
def test_packages(name, members, expected):
    assert facts(measured(wheel(name, "1", LINUX, members=members))) == expected


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["torch/lib/libcudart-80664282.so.10.2", "libcudnn.so.7"], "10.2 | 7"),
        (["torchvision.libs/libcudart.e8e8b82a.so.12"], "12 | ?"),
        (["cudart64_110.dll", "cudnn64_8.dll"], "11 | 8"),
        (["cudart64_92.dll"], "9.2 | ?"),
        (["libcudart.so.10.1", "libcudart.so.11.0", "libcudnn_ops.so.9"], "? | ?"),
    ],
)
def test_library_names_say_no_more_than_they_know(names, expected):
    assert facts(parse_library_names(names)) == f"{expected} | ? | ?"


def test_a_wheel_of_an_index_is_read_once():
    with IndexServer() as server, HttpClient(IndexConfig(server.simple)) as client:
        server.add(torch_wheel("2.5.1+cu124", ptx="90", requires=[PIN]))
        (link,) = find_project_links(client, "torch")
        assert measure_link(client, link) == measure_link(client, link)
        assert len(server.paths("*.whl")) == 1


def test_an_installed_package_is_scanned_only_on_request(tmp_path):
    vision = wheel("torchvision", "1", members={"torchvision/_C.so": elf(fatbin("75 80"))})
    for built in (torch_wheel("2.5.1", sass="80"), vision):
        zipfile.ZipFile(io.BytesIO(built.data)).extractall(tmp_path)

    def installed(name, **how):
        return facts(measure_installed(tmp_path, name, Version("1"), **how))

    assert installed("torch") == "12.4 | ? | 8.0 | -"
    assert installed("torchvision") == installed("absent", scan=True) == "? | ? | ? | ?"
    assert installed("torchvision", scan=True) == "? | ? | 7.5 8.0 | -"


@pytest.mark.parametrize(("name", "version"), [("demo", "one"), ("de\x1bmo", "1")])
def test_a_bad_name_or_version_is_refused(name, version):
    own = {"a-1.dist-info/METADATA": f"Name: {name}\nVersion: {version}\n"}
    with pytest.raises(InputError, match="invalid name or version"):
        measured(wheel("b", "1", members=own)._replace(filename="a-1-py3-none-any.whl"))


def test_a_library_of_endless_headers_is_refused(monkeypatch):
    monkeypatch.setattr(fatbins, "MAX_HEADERS", 100)
    with pytest.raises(InputError, match=r"a\.so has more fatbin headers than the limit"):
        measured(wheel("demo", "1", members={"a.so": fatbin("80")[:16] * 200}))


def test_the_table_has_only_keys_that_are_read():
    with_groups = {"cuda", "cudnn", "nvcc_flags", "targets", "capabilities"}
    for recipe in load_table("measuring")["recipes"]:
        assert set(recipe) <= {"packages", *Recipe._fields}
        for header in recipe.get("headers", ()):
            for key in set(header) - {"path", "no_cuda"}:
                assert key in with_groups
                assert re.compile(header[key]).groups


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        pytest.param(
            {"demo.libs/libdemo-1a2b3c4d.so.4": library("70 80", "80", "12.2")},
            "12.2 | ? | 7.0 8.0 | 8.0",
            id="its own code among the copies, with a static runtime",
        ),
        pytest.param(
            {"demo/_C.so": library("70 80 90", count=10), "demo/fa3.so": library("90a", count=90)},
            "12.4 | ? | 7.0 8.0 9.0 | -",
            id="a larger optional library",
        ),
        pytest.param(
            {"demo/_C.so": library("70 80", count=99), "demo/ctc.so": library("35 70 80 90")},
            "12.4 | ? | 7.0 8.0 | -",
            id="a tiny library for every GPU",
        ),
        pytest.param(
            {
                "demo/lib/cupti/libcupti.so.12": library("50 90"),
                "demo/libcheckpoint.so": library("60"),
            },
            "? | ? | - | -",
            id="only NVIDIA's code",
        ),
    ],
)
def test_which_library_decides(members, expected):
    found = measured(wheel("demo", "1", LINUX, members=members))
    assert facts(found.with_compiler_version()) == expected


@pytest.mark.parametrize(
    ("carried", "needs"),
    [
        (["libcudart-1a2b3c4d.so.12.2.1", "libcudnn-463fd6d5.so.8.9.7"], ["libcudnn.so.8"]),
        (["libcudnn-463fd6d5.so.8.9.7", "libcudnn_ops_infer.so.8"], ["libcudart.so.12"]),
    ],
)
def test_it_needs_what_it_does_not_carry_whole(carried, needs):
    own = library(
        *("80", "", "12.2", "libcudart.so.12", "libcudnn-463fd6d5.so.8.9.7", "libm.so.6"),
        rodata=b"libcublas.so.12\0libcufft.so.11\0",
    )
    members = {"demo/_C.so": own, **{f"demo.libs/{name}": "" for name in carried}}
    found = measured(wheel("demo", "1", LINUX, members=members))
    assert (found.needs, found.opens) == (needs, ["libcublas.so.12"])
