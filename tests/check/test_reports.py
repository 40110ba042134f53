"""The score of `check` on public bug reports. docs/check.md has the method and the misses."""

import json
import shlex

import pytest

from gpuresolve.catalog.specs import parse_spec
from gpuresolve.model.versions import parse_version
from gpuresolve.vendors.nvidia.tables import find_driver_reporting
from tests.support.builds import CATALOG
from tests.support.shared import SHARED, needs_shared

pytestmark = needs_shared

# Failures that `check` passes. docs/check.md says why.
MISSES = {
    "cudnn-shadowed-112",
    "cudnn-shadowed-22",
    "fa257-torch230",
    "fa274-cxx11-abi",
    "glibc212-torch031",
    "gtx960m-torch031",
    "jax-after-torch-conda",
    "nvjitlink-251-cuda122",
    "nvjitlink-251-drv545",
    "ort117-cublas11",
    "tf2161-and-cuda",
    "xformers-210-vs-211",
}


def is_stated(spec):
    """It names one release, or a package that is one variant."""
    requirement = parse_spec(spec)
    project = CATALOG.projects.find(requirement.name)
    return project and (requirement.specifier or requirement.name in project.packages)


def with_cuda(spec, cuda):
    requirement = parse_spec(spec)
    project = CATALOG.projects.find(requirement.name)
    if not (cuda and project and project.tags_variants) or "+" in spec:
        return spec
    return f"{spec.removesuffix('.*')}+cu{cuda.replace('.', '')}"


def command(report, side):
    cuda = report[f"{side}_cuda"]
    words = [word for spec in report[side] for word in ("--framework", with_cuda(spec, cuda))]
    words += [word for each in report["compute_capability"] or () for word in ("--gpu", each)]
    figure = report["driver_cuda"]
    driver = report["driver"] or (figure and find_driver_reporting(parse_version(figure)))
    arm = report["arch"] == "aarch64"
    options = {
        "--gpu": None if report["compute_capability"] else "none",
        "--driver": driver,
        "--platform": "win-64" if report["os"] == "windows" else "linux-aarch64" if arm else None,
        "--python": report["python"],
        "--glibc": report["glibc"],
        "--toolkit": report["system_cuda"],
        "--cudnn": report["system_cudnn"],
        "--installer": "conda" if report["installer"] == "conda" else None,
    }
    words += [word for option, value in options.items() if value for word in (option, str(value))]
    return shlex.join(["check", "--json", *words, *(["--wsl"] * (report["os"] == "wsl"))])


def cases():
    path = SHARED / "cases/reports.jsonl"
    for report in map(json.loads, path.read_text().splitlines() if path.exists() else ()):
        for side in ("failed", "worked") if report["confirmed"] != "none" else ():
            if any(map(is_stated, report[side] or ())):
                yield pytest.param(report, side, id=f"{report['id']}-{side}")


@pytest.mark.parametrize(("report", "side"), list(cases()))
def test_what_failed_is_flagged_and_what_worked_passes(cli, report, side):
    document = json.loads(cli(command(report, side)).out)
    is_flagged = side == "failed" and report["id"] not in MISSES
    assert document["status"] == ("problems" if is_flagged else "ok"), document
