"""Every line of a pasted file is read, or refused or warned of with its number."""

import pytest

from gpuresolve.errors import InputError
from gpuresolve.manifests.docker.dockerfile import parse_dockerfile
from gpuresolve.manifests.formats import parse_manifest


@pytest.mark.parametrize(
    "text",
    [
        "torch==2.5.1\nnumpy<2\n```\ntorchvision\n```\n",
        "```\ntorch==2.5.1\n```\nnumpy<2\ntorchvision\n",
        "torch==2.5.1\n~~~\nnumpy<2\ntorchvision\n",
        "torch==2.5.1\n```\n```\nnumpy<2\ntorchvision\n",
        "```\ntorch==2.5.1\n```\nnumpy<2\n```text\ntorchvision\n```\n",
        "dependencies:\n- pip:\n  - torch==2.5.1\n```\n  - numpy<2\n```\n  - torchvision\n",
        "[project]\ndependencies = ['torch==2.5.1',\n```\n'numpy<2',\n```\n'torchvision']\n",
    ],
)
def test_lines_on_both_sides_of_a_fence_are_read(text):
    entries = parse_manifest(text, "-").requirements
    assert [str(each.requirement) for each in entries] == ["torch==2.5.1", "numpy<2", "torchvision"]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("My list:\n```\ntorch\n```\n", 1),
        ("```\ntorch\n```\nand numpy too!\n", 4),
        ("> torch==2.5.1\nnumpy\n", 1),
        ("numpy\n% torch\n", 2),
        ("$ pip install torch==2.5.1\nnumpy\n", 1),
        ("numpy\nme@box:~$ pip install torch && pip list\n", 2),
    ],
)
def test_a_line_that_may_name_a_package_is_refused_with_its_number(text, line):
    with pytest.raises(InputError, match=f"^r.txt:{line}: "):
        parse_manifest(text, "r.txt")


def test_a_fence_in_a_here_document_hides_no_instruction():
    text = "FROM python:3.11\nCOPY <<END /README.md\n```\nrun it\n```\nEND\nRUN pip install torch\n"
    (step,) = parse_dockerfile(text, "Dockerfile", "linux-64", {}).steps
    assert [str(each.origin) for each in step.manifest.requirements] == ["Dockerfile:7"]


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("list.txt", "Package Version\n--- ---\nsix 1.0\ntorch==1.7.1\n", "list.txt:4: unchecked"),
        ("list.txt", "@EXPLICIT\npytorch=1.7.1\n", "list.txt:2: unchecked"),
        ("Dockerfile", "FORM nvidia/cuda\nFROM python:3.11\n", "Dockerfile:1: unchecked"),
    ],
)
def test_check_names_a_line_that_it_passed_over(cli, tmp_path, name, text, said):
    (tmp_path / name).write_text(text)
    assert said in cli("check --gpu A100", tmp_path / name).out


def test_pips_switch_against_hashes_is_taken():
    assert len(parse_manifest("--no-require-hashes\ntorch\n", "r.txt").requirements) == 1
