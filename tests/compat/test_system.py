"""What a plan says of the CUDA that is installed on a machine."""

import pytest
from packaging.version import Version

from gpuresolve.catalog.gpus import parse_gpu
from gpuresolve.model.candidate import Candidate, Provision, Source, make_cuda_code
from gpuresolve.model.target import Host, Platform, Target
from gpuresolve.vendors.nvidia.system import describe_system_cuda

BUILD = Candidate(
    project="demo",
    name="demo",
    version=Version("1"),
    variant="cu112",
    platform=Platform.LINUX_64,
    source=Source.PYPI,
    libraries=Provision.SYSTEM,
    gpu=make_cuda_code(Version("11.2"), ">=11.2,<12", cudnn_range=">=8.1,<9"),
)


@pytest.mark.parametrize(
    ("gpu", "toolkit", "cudnn", "words"),
    [
        ("T4", None, None, "none is known to be there"),
        ("T4", "11.8", "8.9.7", "the CUDA 11.8 found will do; the cuDNN 8.9.7 found will do"),
        ("T4", "12.1", None, "the CUDA 12.1 found will not do; no cuDNN was found"),
        (
            "T4",
            "11.0",
            "8.0.5",
            "the CUDA 11.0 found will not do; the cuDNN 8.0.5 found will not do",
        ),
        ("K80", "11.4", "8.9.7", "the CUDA 11.4 found will do; the cuDNN 8.9.7 found will not do"),
    ],
)
def test_it_says_whether_what_was_found_will_do(gpu, toolkit, cudnn, words):
    found = {"toolkit": toolkit and Version(toolkit), "cudnn": cudnn and Version(cudnn)}
    target = Target((Host((parse_gpu(gpu),), **found),))
    remark = describe_system_cuda([BUILD], Version("11.2"), Version("8.1.0"), target)
    assert "needs CUDA 11.2 and cuDNN 8.1 installed" in remark.message
    assert remark.message.endswith(f"({words})")
