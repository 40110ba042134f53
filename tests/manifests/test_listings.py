import json

import pytest

from gpuresolve.errors import InputError
from gpuresolve.manifests.formats import parse_install_step
from gpuresolve.manifests.parsed import InputKind

BUILD = "py3.8_cuda11.0.221_cudnn8.0.5_0"
URL = f"https://mirror.example/pytorch/linux-64/pytorch-1.7.1-{BUILD}.tar.bz2"
DIGEST = "ab" * 32


def read(text, name="saved.txt"):
    return parse_install_step(text, name, "linux-64")


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("Package Version\n------- -------\ntorch   1.7.1+cu110\n", 3),
        ("$ pip list\nPACKAGE  VERSION  LOCATION\n-- -- --\ntorch\t1.7.1+cu110\t/my src\n", 4),
        ("My packages:\n```\n  Package Version\n  torch 1.7.1+cu110\n```\n", 4),
        ("Package Version\ntorch 1.7.1+cu110\n\n[notice] A new release of pip is available", 2),
        ("torch                1.7.1+cu110\n", 1),
        ("torch (1.7.1+cu110)\n", 1),
        ('[\n{"name": "torch", "version": "1.7.1+cu110"}]', 2),
        ("PyTorch version: 1.7.1\nOS: Ubuntu\nIs debug: no\n[pip3] torch==1.7.1+cu110", 4),
        ("# Name Version Build Channel\ntorch 1.7.1+cu110 pypi_0 pypi", 2),
        ("torch=1.7.1+cu110=pypi_0", 1),
    ],
)
def test_lists_of_wheels(text, line):
    step = read(text)
    ((requirement, origin, *_),) = step.manifest.requirements
    assert (str(requirement), origin.line, step.kind) == (
        "torch===1.7.1+cu110",
        line,
        InputKind.LISTING,
    )


@pytest.mark.parametrize(
    ("text", "channel"),
    [
        (
            f"# Name Version Build Channel\npytorch 1.7.1 {BUILD} pytorch",
            "pytorch",
        ),
        (
            f"Packages:\n  Name Version Build Channel\n─────\n  pytorch 1.7.1 {BUILD}",
            None,
        ),
        (f"# platform: linux-64\npytorch=1.7.1={BUILD}", None),
        (f"[conda] pytorch   1.7.1   {BUILD}   pytorch", "pytorch"),
        (f"pytorch/linux-64::pytorch-1.7.1-{BUILD}", "pytorch/linux-64"),
        (f"@EXPLICIT\n{URL}#{DIGEST}", "https://mirror.example/pytorch"),
        (
            json.dumps([{"name": "pytorch", "version": "1.7.1", "build_string": BUILD}]),
            None,
        ),
        (
            "version: 1\npackage:\n"
            f"- {{name: x, version: '1', manager: conda, platform: win-64, url: {URL}}}\n"
            "- name: pytorch\n  version: 1.7.1\n  manager: conda\n  platform: linux-64\n"
            f"  url: {URL}",
            "https://mirror.example/pytorch",
        ),
    ],
)
def test_lists_of_conda_packages(text, channel):
    (spec,) = read(text).manifest.conda
    assert spec[1:5] == ("pytorch", "==1.7.1", BUILD, channel)


@pytest.mark.parametrize(
    ("text", "requirement", "index"),
    [
        (
            'lock-version = "1.0"\n[[packages]]\nname = "torch"\nversion = "2.1.0"\n'
            f'marker = "os_name == \'nt\'"\nindex = "https://a.example/simple"\n'
            f'[[packages.wheels]]\nname = "t.whl"\nhashes = {{sha256 = "{DIGEST}"}}',
            'torch===2.1.0; os_name == "nt"',
            "https://a.example/simple",
        ),
        (
            '[[packages]]\nname = "torch"\nversion = "2.1.0"\n'
            f'archive = {{url = "https://a.example/t.whl", hashes = {{sha256 = "{DIGEST}"}}}}',
            "torch @ https://a.example/t.whl",
            None,
        ),
        (
            '[[package]]\nname = "app"\nversion = "0"\nsource = {editable = "."}\n'
            '[[package]]\nname = "torch"\nversion = "2.1.0+cu118"\n'
            'source = {registry = "https://a.example/whl/cu118"}\n'
            "resolution-markers = [\"os_name == 'nt'\", \"os_name == 'posix'\"]\n"
            f'wheels = [{{url = "https://a.example/t.whl", hash = "sha256:{DIGEST}"}}]',
            'torch===2.1.0+cu118; os_name == "nt" or os_name == "posix"',
            "https://a.example/whl/cu118",
        ),
        (
            '[[package]]\nname = "torch"\nversion = "2.1.0"\nmarkers = "extra == \'gpu\'"\n'
            f'files = [{{file = "t.whl", hash = "sha256:{DIGEST}"}}]\n'
            '[package.source]\ntype = "legacy"\nurl = "https://a.example/simple"',
            "torch===2.1.0",
            "https://a.example/simple",
        ),
    ],
    ids=["pylock", "pylock-archive", "uv", "poetry"],
)
def test_locks(text, requirement, index):
    step = read(text)
    (entry,) = step.manifest.requirements
    assert (str(entry.requirement), entry.index_url) == (requirement, index)
    assert (entry.hashes, step.kind) == ((f"sha256:{DIGEST}",), InputKind.LOCK)


@pytest.mark.parametrize(
    "text", ["torch==1.7.1", "dependencies:\n  - pytorch=1.7.1=x\n", "[project]\nname = 'a'"]
)
def test_a_request_is_no_list(text):
    assert read(text).kind is InputKind.REQUEST


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"name": "torch",\n', "saved.txt:2: not valid JSON"),
        ('[{"name": "torch", "version": 2}]', "needs a name and a version"),
        ('[{"a": ' + "[" * 100_000, "nested too deeply"),
        (
            "@EXPLICIT\nhttps://me:secret@mirror.example/x.zip",
            "saved.txt:2: 'https://mirror.example/",
        ),
        (
            "[[package]]\nname = 'torch'\nversion = 2.1",
            "saved.txt:3: package.version must be a string",
        ),
        ("package:\n- name: x\n  manager: conda", "saved.txt:2: this package has no `version:`"),
        (
            "package:\n- {name: x, version: 1, url: u, platform: linux-64,\n  manager: apt}",
            "not conda",
        ),
    ],
    ids=range(7),
)
def test_bad_lists(text, cause):
    with pytest.raises(InputError) as raised:
        read(text)
    assert cause in str(raised.value)
