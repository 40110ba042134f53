"""A real extension of torch is compiled by a plan's steps, with the nvcc that the plan names."""

import base64
import json

from e2e.support import guard
from e2e.support.images import Images
from e2e.support.outputs import gpuresolve
from e2e.support.programs import program, run
from e2e.test_install import Machine
from tests.support.wheels import LINUX, wheel

ASKED = "torch-spline-conv --gpu 'RTX 3090' --driver 550.54.15 --python 3.12 --only-pypi"
PROBE = """
import base64, glob, os, torch, torch_spline_conv
(library,) = glob.glob(os.path.dirname(torch_spline_conv.__file__) + "/_basis_cuda*.so")
basis, _ = torch_spline_conv.spline_basis(
    torch.tensor([[0.25]]), torch.tensor([5]), torch.tensor([1], dtype=torch.uint8), 1
)
report = {
    "library": base64.b64encode(open(library, "rb").read()).decode(),
    "cuda": torch.ops.torch_spline_conv.cuda_version(),
    "basis": basis.sum().item(),
}
"""


def assert_as_planned(work, report, plan):
    members = {"built/cuda.so": base64.b64decode(report.pop("library"))}
    built = wheel("built", "1", LINUX, members=members).save(work.folder)
    found = json.loads(gpuresolve("inspect --json", built).stdout)
    assert (found["cuda"], found["sass"], found["ptx"]) == (plan["cuda"], ["8.6"], ["8.6"])
    major, minor = map(int, plan["cuda"].split("."))
    assert report == {"cuda": 1000 * major + 10 * minor, "basis": 1.0}
    return f"kernels for 8.6 by nvcc {plan['cuda']}; it imports and computes on the CPU"


def test_in_a_conda_environment(work, note):
    plan = json.loads(gpuresolve(f"{ASKED} --installer conda --emit json").stdout)
    create, setting, *steps = plan["steps"]
    specs = create["argv"][create["argv"].index("conda-forge") + 1 :]
    environment = work.conda(*specs, env=create["variables"])
    activated = dict([setting["argv"][-1].split("=")])
    for step in steps:
        guard.check_addresses(" ".join(step["argv"]))
        command = ["run", "--prefix", environment.prefix, *step["argv"][4:]]
        # Its libraries for the CPU alone would double the time.
        variables = {**activated, **step["variables"], "FORCE_ONLY_CUDA": 1}
        run(program("micromamba"), *command, env=variables)
    note(assert_as_planned(work, environment.probe(PROBE, env=activated), plan))


def test_in_an_image(work, note):
    images, output = Images(work), work.emit("docker", f"{ASKED} --platform linux-64")
    run(program("hadolint"), output.path)
    note(
        assert_as_planned(
            work, images.build_and_probe(output.path, PROBE, images.debian), output.plan
        )
    )


def test_by_install(work, note):
    machine = Machine(work)
    # Its libraries for the CPU alone would double the time.
    machine.variables["FORCE_ONLY_CUDA"] = 1
    document = machine.run(f"install {ASKED}")
    note(assert_as_planned(work, machine.probe(PROBE), document["plan"]))
