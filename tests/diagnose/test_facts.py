import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuresolve.catalog.data import find_bundled_folder
from gpuresolve.catalog.store import Catalog
from gpuresolve.diagnose.diagnosis import diagnose
from gpuresolve.diagnose.facts import LogFacts
from gpuresolve.machine.describe import TargetOptions
from tests.support.machines import smi_table


@pytest.mark.parametrize(
    ("log", "name", "capability"),
    [
        (
            "NVIDIA GeForce RTX 5080 with CUDA capability sm_120 is",
            "NVIDIA GeForce RTX 5080",
            "12.0",
        ),
        ("UserWarning: A30 with CUDA capability sm_80 is", "A30", "8.0"),
        ("Found GPU1 Quadro K600 which is of cuda capability 3.0.", "Quadro K600", "3.0"),
        ("name: Tesla T4 major: 7 minor: 5 memoryClockRate(GHz): 1.59", "Tesla T4", "7.5"),
        ("name: Tesla P4, pci bus id: 0000:00:04.0, compute capability: 6.1", "Tesla P4", "6.1"),
        ("pciBusID: 0:1 name: TITAN V computeCapability: 7.0", "TITAN V", "7.0"),
        ("Properties(name='NVIDIA L4', major=8, minor=9, total", "NVIDIA L4", "8.9"),
        ("device: 0, GPU Compute Capability: 8.6, Driver", "8.6", "8.6"),
        ("torch-2.0.1 CUDA:0 (Tesla V100-SXM2-16GB, 16160MiB)", "Tesla V100-SXM2-16GB", "7.0"),
        (f"$ nvidia-smi\n{smi_table('Tesla K80')}", "Tesla K80", "3.7"),
    ],
)
def test_the_gpu(log, name, capability):
    assert [(gpu.name, str(gpu.capability)) for gpu in LogFacts([log]).gpus] == [(name, capability)]


@pytest.mark.parametrize(
    ("log", "fact", "value"),
    [
        ("driver on your system is too old (found version 11040)", "driver", "470"),
        ("kernel reported version is: 535.104.5", "driver", "535.104.5"),
        (smi_table("Tesla T4", driver="525.85.12"), "driver", "525.85.12"),
        ("Driver API Version: 11.2, Runtime API Version: 10.2", "cuda", "10.2"),
        ("opened dynamic library libcudart.so.10.1", "cuda", "10.1"),
        ("opened dynamic library libcudart.so.11.0", "cuda", "11"),
        ("library cudart64_110.dll", "cuda", "11"),
        ("library cudart64_90.dll", "cuda", "9.0"),
        ("torch 1.4.0+cu92", "cuda", "9.2"),
        ("tried libcudart.so.11.0, then libcudart.so.12", "cuda", "None"),
        ("Loaded cuDNN version 91002", "cudnn", "9.10"),
        ("Loaded cuDNN version 8907", "cudnn", "8.9"),
        ('File "/opt/lib/python3.10/site-packages/a.py"', "python", "3.10"),
        (r'File "C:\Programs\Python311\Lib\site-packages\a.py"', "python", "3.11"),
        (r'File "C:\Programs\Python311\Lib\site-packages\a.py"', "platform", "win-64"),
        ('File "/Users/x/lib/python3.9/site-packages/a.py"', "platform", "osx-arm64"),
        ("/usr/lib/aarch64-linux-gnu/libcuda.so", "platform", "linux-aarch64"),
        (
            "Uninstalling torch-1.13.0\ninstalled torch-2.0.1+cu118",
            "packages",
            "['torch==2.0.1+cu118']",
        ),
        ("Memory usage: 2048 bytes free, 8000000000 bytes total", "free_bytes", "2048.0"),
    ],
)
def test_other_facts(log, fact, value):
    assert str(getattr(LogFacts([log]), fact)) == value


def test_machine_code_and_ptx_are_told_apart():
    archs = LogFacts(["install supports CUDA capabilities sm_75\n sm_90a compute_120."]).archs
    assert [list(map(str, each)) for each in archs] == [["7.5", "9.0a"], ["12.0"]]


TEMPLATES = """\
NVIDIA X with CUDA capability sm_{} is not compatible with the current PyTorch installation
install supports CUDA capabilities sm_{} compute_{}
installation with arch: {} {}
minimum cuda capability supported by this library is {}.{}
kernel reported version is: {}.{}.{}
driver on your system is too old (found version {})
Runtime API Version: {}.{}
Loaded runtime CuDNN library: {}
PyTorch version: {}.{}.{}+cu{}
No matching distribution found for torch=={}.{}
/lib/python3.{}/site-packages/torch/a.py
freeMemory: {}.{}.{}MiB
libcudnn.so.{}: cannot open shared object file""".splitlines()
CATALOG = Catalog(find_bundled_folder())
NUMBERS = st.sampled_from(["0", "00", "1", "7", "12", "35", "86", "000", "120", "999", "11080"])


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(TEMPLATES), st.tuples(*[NUMBERS] * 4)), max_size=6))
def test_nonsense_numbers_in_a_log_never_hide_its_error(lines):
    log = "\n".join([*(text.format(*numbers) for text, numbers in lines), "CUDA out of memory"])
    diagnosis = diagnose([log], [], TargetOptions(gpus=["none"]), CATALOG)
    assert "out-of-memory" in [finding.code for finding in diagnosis.findings]
