"""What torch says of itself, which needs no GPU, against what a plan says of it."""

from e2e.support.probes import DOTTED_CUDNN
from gpuresolve.model.versions import parse_arch

PROBE = f"""{DOTTED_CUDNN}
import sys, torch
report = {{
    "python": "%d.%d" % sys.version_info[:2],
    "version": torch.__version__.partition("+")[0],
    "cuda": torch.version.cuda,
    "flags": torch.version.cuda and torch._C._cuda_getArchFlags(),
    "cudnn": torch.version.cuda and dotted_cudnn(torch.backends.cudnn.version()),
    "sum": torch.ones(3).numpy().sum().item(),
}}
"""


def assert_as_planned(report, plan):
    """Returns the report as one line."""
    package = plan["packages"][0]
    assert report["sum"] == 3
    assert report["python"] == plan["python"]
    assert report["version"] == package["version"]
    assert report["cuda"] == plan["cuda"]
    if plan["cuda"]:
        assert _archs(report["flags"], "sm_") == set(package["sass"])
        assert _archs(report["flags"], "compute_") == set(package["ptx"])
        assert report["cudnn"].split(".") == plan["cudnn"].split(".")[:3]
    facts = ", ".join(f"{key} {report[key]}" for key in ("cuda", "cudnn", "flags") if report[key])
    return f"torch {report['version']} on Python {report['python']}: {facts or 'no CUDA'}"


def _archs(flags, kind):
    return {str(parse_arch(flag)) for flag in flags.split() if kind in flag}
