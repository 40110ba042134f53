"""`check` passes what gpuresolve writes, and sees in it the very builds of the plan."""

import json
import re

import pytest


@pytest.mark.parametrize("form", ["pip", "conda", "docker", "uv", "json"])
@pytest.mark.parametrize(
    ("choice", "machine"),
    [
        ("--framework torch==1.7.1 --framework torchvision", "--gpu A100"),
        ("--framework torch==1.7.1", "--gpu V100 --driver 441.22 --platform win-64"),
        ("--framework torch==2.5.1 --cpu", "--gpu A100"),
        ("--framework tensorflow==2.4.0", "--gpu rtx3090 --driver 470"),
        ("--framework tensorflow==2.20.0", "--gpu P100"),
        ("--framework torch --framework jax", "--gpu P100"),
        ("--framework jax==0.4.38", "--gpu H100 --driver 535"),
        ("--framework mindspore==1.2.1 --cuda 10.1", "--gpu V100"),
        ("--framework mindspore==2.2.14", "--gpu A100"),
    ],
)
def test_an_output_passes_on_its_own_target(cli, check, choice, machine, form):
    words = f"{choice} {machine}"
    assert cli(f"{words} --emit {form} -o output").status == 0
    result = check(f"output {machine}")
    assert result.findings == []
    if form in ("pip", "conda", "uv"):
        installer = "conda" if form == "conda" else "pip"
        plan = json.loads(cli(f"{words} --installer {installer} --emit json").out)
        planned = [f"{p['name']} {p['version']} {p['variant']}" for p in plan["packages"]]
        assert result.builds == planned


@pytest.mark.parametrize("form", ["json", "recipe"])
@pytest.mark.parametrize("framework", ["caffe", "torch==1.7.1"])
def test_a_plan_or_a_recipe_can_be_held_against_another_machine(cli, check, framework, form):
    assert cli(f"--framework {framework} --gpu V100 --emit {form} -o output").status == 0
    assert check("output --gpu V100").codes == []
    assert check("output --gpu H100").codes == ["gpu-too-new"]


@pytest.mark.parametrize("asked", ["--framework torch --framework jax", "-r wanted.txt"])
def test_a_file_pins_the_cudnn_that_its_plan_counts_on(cli, check, save, asked):
    """Left to JAX's range, an installer would take a cuDNN that has dropped the P100."""
    save("wanted.txt", "torch\njax\n")
    machine = "--gpu P100 --platform linux-64 --python 3.11"
    text = cli(f"{asked} {machine} --emit pip").out
    assert re.findall(r"(?m)^nvidia-cudnn.*", text) == ["nvidia-cudnn-cu12==9.10.2.21"]
    assert check(f"{save('pinned.txt', text)} {machine}").codes == []


def test_other_json_is_refused(cli, save):
    outcome = cli("check --gpu A100", save("machine.json", '{"schema": 1, "gpus": []}'))
    assert (outcome.status, "but not a plan" in outcome.err) == (2, True)
