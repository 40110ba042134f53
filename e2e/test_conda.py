"""Files for the `pytorch` channel solve, with its recorded repodata as a `file://` channel."""

import json
import shutil
from collections import Counter

import pytest
from packaging.requirements import Requirement

from e2e.support.conda_solves import dry_runs
from gpuresolve.emit.conda.environment import build_conda_environment
from gpuresolve.emit.formats import render_plan
from gpuresolve.emit.options import RenderOptions
from gpuresolve.finder.finder import PackageFinder
from gpuresolve.index_config import IndexConfig
from gpuresolve.machine.describe import NO_GPU, TargetOptions, build_target
from gpuresolve.model.candidate import CPU
from gpuresolve.model.plan import Plan
from gpuresolve.model.request import Installer, Request
from gpuresolve.model.target import Platform
from gpuresolve.solve import solve
from tests.support.shared import SHARED, needs_shared
from tests.support.sweep.grid import CATALOG

pytestmark = needs_shared

CHANNEL = "pytorch"
RECORDING = SHARED / "data/torch/pages/pytorch_channel_linux-64_repodata_2023-10.json"


@pytest.fixture(scope="module")
def channel(module_work):
    folder = module_work.new_path("recorded") / CHANNEL
    for subdir in ("linux-64", "noarch"):
        (folder / subdir).mkdir(parents=True)
    shutil.copyfile(RECORDING, folder / "linux-64/repodata.json")
    # The recording has no noarch part, where the channel keeps this empty package.
    mutex = {"name": "pytorch-mutex", "version": "1.0", "build_number": 0, "depends": []}
    packages = {f"pytorch-mutex-1.0-{b}.tar.bz2": {**mutex, "build": b} for b in ("cpu", "cuda")}
    (folder / "noarch/repodata.json").write_text(json.dumps({"packages": packages}))
    return folder


def plans(project):
    """One for each of the channel's builds, on the Python that a user gets unasked."""
    target = build_target(TargetOptions([NO_GPU], platform=Platform.LINUX_64))
    for build in CATALOG.list_platform_builds(project, Platform.LINUX_64):
        if build.channel == CHANNEL:
            variant = build.variant if build.cuda or build.variant == CPU else None
            asked = (Requirement(f"{project}=={build.version}"),)
            request = Request(asked, Installer.CONDA, variant=variant, channel=CHANNEL)
            if isinstance(
                plan := solve(request, target, PackageFinder(CATALOG), with_remedies=False), Plan
            ):
                yield plan


def pinned(plan):
    return [f"{each.name}-{each.version}-{each.conda_builds[plan.python]}" for each in plan.builds]


@pytest.mark.brief
def test_the_founding_example_solves_to_the_planned_build(work, channel, note):
    asked = "--framework torch==1.7.1 --gpu A100 --platform linux-64"
    output = work.emit("conda", asked, "--channel-url", f"{CHANNEL}={channel}")
    (solved,) = dry_runs([output.path])
    assert solved.linked, solved.problem
    assert solved.linked["pytorch"]["build"] == "py3.9_cuda11.0.221_cudnn8.0.5_0"
    assert solved.linked["cudatoolkit"]["version"].startswith(f"{output.plan['cuda']}.")
    shown = ("pytorch", "cudatoolkit", "numpy", "mkl")
    note(", ".join(f"{name} {solved.linked[name]['version']}" for name in shown))


@pytest.mark.parametrize("project", ["torch", "torchvision", "torchaudio"])
def test_every_recorded_build_solves(work, channel, note, project):
    recorded = {
        name.removesuffix(".tar.bz2") for name in json.loads(RECORDING.read_text())["packages"]
    }
    settings = RenderOptions(CATALOG, IndexConfig(channel_urls={CHANNEL: channel.as_uri()}))
    tried, left_out = {}, Counter()
    for plan in plans(project):
        others = set(build_conda_environment(plan, settings).channels) - {CHANNEL, "conda-forge"}
        if others:
            left_out[f"need the channel {' and '.join(sorted(others))}"] += 1
        elif not recorded.issuperset(pinned(plan)):
            left_out["are not in the recording"] += 1
        else:
            path = work.new_path("environment").with_suffix(".yml")
            path.write_text(render_plan(plan, "conda", settings))
            tried[path] = plan
    faults = []
    for plan, solved in zip(tried.values(), dry_runs(list(tried)), strict=True):
        linked = {f"{name}-{r['version']}-{r['build']}" for name, r in solved.linked.items()}
        if not linked.issuperset(pinned(plan)):
            faults.append(f"{pinned(plan)}: {solved.problem}")
    note(f"{len(tried) - len(faults)} of {len(tried)} files solve")
    for reason, count in left_out.items():
        note(f"not tried: {count} that {reason}")
    assert not faults, "\n".join(faults)
