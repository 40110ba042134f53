"""A real extension of torch is compiled by a plan's steps, with the nvcc that the plan names."""

import json

from e2e.support import guard
from e2e.support.images import Images
from e2e.support.outputs import gpuresolve
from e2e.support.programs import program, run

ASKED = "torch-spline-conv --gpu 'RTX 3090' --driver 550.54.15 --python 3.12 --only-pypi"
PROBE = """
import glob, os, re, torch, torch_spline_conv
(library,) = glob.glob(os.path.dirname(torch_spline_conv.__file__) + "/_basis_cuda*.so")
basis, _ = torch_spline_conv.spline_basis(
    torch.tensor([[0.25]]), torch.tensor([5]), torch.tensor([1], dtype=torch.uint8), 1
)
archs = re.findall(rb"-arch (sm_\\d+)", open(library, "rb").read())
report = {
    "archs": sorted({arch.decode() for arch in archs}),
    "cuda": torch.ops.torch_spline_conv.cuda_version(),
    "basis": basis.sum().item(),
}
"""


def assert_as_planned(report, plan):
    major, minor = map(int, plan["cuda"].split("."))
    assert report == {"archs": ["sm_86"], "cuda": 1000 * major + 10 * minor, "basis": 1.0}
    return f"kernels for sm_86 by nvcc {plan['cuda']}; it imports and computes on the CPU"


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
    note(assert_as_planned(environment.probe(PROBE, env=activated), plan))


def test_in_an_image(work, note):
    images, output = Images(work), work.emit("docker", f"{ASKED} --platform linux-64")
    run(program("hadolint"), output.path)
    note(assert_as_planned(images.build_and_probe(output.path, PROBE, images.debian), output.plan))
