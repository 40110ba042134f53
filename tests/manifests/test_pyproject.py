import pytest

from gpuresolve.errors import InputError
from gpuresolve.manifests.formats import parse_manifest, read_manifest
from gpuresolve.manifests.pyproject.parser import parse_pyproject
from gpuresolve.manifests.toml_nodes import TomlDocument
from gpuresolve.model.origin import Origin

PROJECT = '''\
[project]
name = "My_App"
description = """
dependencies = ["torch"]
```
"""
requires-python = ">=3.10"
dependencies = [
    # "torch",
    "torch>=2", 'numpy',
    "tqdm",
]
[project.optional-dependencies]
vision = ["torchvision"]
all = ["my-app[vision,all]; os_name == 'posix'"]
[dependency-groups]
test = ["pytest"]
dev = [{ include-group = "test" }, "ruff"]
'''


def placed(manifest):
    return [(str(entry.requirement), entry.origin.line) for entry in manifest.requirements]


def test_dependencies_keep_their_lines():
    manifest = parse_manifest(PROJECT, "-")
    assert placed(manifest) == [("torch>=2", 10), ("numpy", 10), ("tqdm", 11)]
    assert manifest.requires_python.value == ">=3.10"


def test_extras_and_groups_follow_their_references():
    manifest = parse_pyproject(PROJECT, "p.toml", extras=["All"], groups=["dev"])
    assert placed(manifest)[3:] == [
        ('torchvision; os_name == "posix"', 14),
        ("pytest", 17),
        ("ruff", 18),
    ]


def test_setuptools_dynamic_files_are_read(tmp_path):
    (tmp_path / "r.txt").write_text("torch\n")
    (tmp_path / "pyproject.toml").write_text(
        '[project]\ndynamic = ["dependencies"]\n'
        '[tool.setuptools.dynamic]\ndependencies = { file = ["r.txt"] }\n'
    )
    assert placed(read_manifest(tmp_path / "pyproject.toml")) == [("torch", 1)]


def test_uv_sources_tie_packages_to_indexes():
    manifest = parse_pyproject(
        '[project]\ndependencies = ["torch", "mine"]\n'
        '[tool.uv]\nconstraint-dependencies = ["numpy<2"]\n'
        "[tool.uv.sources]\ntorch = [{ index = 'gpu', marker = 'os_name == \"nt\"' }]\n"
        "mine = { path = '../mine' }\n"
        "[[tool.uv.index]]\nname = 'gpu'\nurl = 'https://h.example/cu121'\nexplicit = true\n"
        "[[tool.uv.index]]\nurl = 'https://h.example/more'\n",
        "p.toml",
    )
    assert [(str(entry.requirement), entry.index_url) for entry in manifest.requirements] == [
        ('torch; os_name == "nt"', "https://h.example/cu121"),
        ("torch", None),
    ]
    assert manifest.extra_index_urls == [("https://h.example/more", Origin("p.toml", 13))]
    assert manifest.unnamed == [("../mine", Origin("p.toml", 7))]
    assert str(manifest.constraints[0].requirement) == "numpy<2"


def test_poetry_ranges_become_standard_ones():
    manifest = parse_pyproject(
        '[tool.poetry.dependencies]\npython = "^3.10"\na = "^0.2.3"\nb = "~1.2"\nc = "*"\n'
        'd = { version = "2.1.0", extras = ["x"], python = "<3.12", source = "gpu" }\n'
        'e = { version = "1", optional = true }\n'
        '[[tool.poetry.source]]\nname = "gpu"\nurl = "https://h.example"\npriority = "explicit"\n',
        "p.toml",
    )
    assert placed(manifest) == [
        ("a<0.3,>=0.2.3", 3),
        ("b<1.3,>=1.2", 4),
        ("c", 5),
        ('d[x]==2.1.0; python_version < "3.12"', 6),
    ]
    assert manifest.requirements[-1].index_url == "https://h.example"
    assert manifest.requires_python.value == ">=3.10,<4"


def test_every_form_of_key_is_located():
    document = TomlDocument(
        'a."b.c" = 1979-05-27 07:32:00.5\nd = [[1.5, 2],\n [{ e = { f = "]" } }],\n]\n'
        "[[t]]\n[[t]]\n[t.u]\nv = ''\n",
        "p.toml",
    )
    keys = [("a", "b.c"), ("d", 0, 1), ("d", 1, 0, "e", "f"), ("t", 1), ("t", 1, "u", "v")]
    assert [document.find_origin(each).line for each in keys] == [1, 2, 3, 6, 8]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[project]\ndependencies = [\n"a",\n"b=1"]', "p.toml:4: 'b=1' is not a requirement"),
        ('[project]\ndependencies = "a"', "p.toml:2: project.dependencies must be a list"),
        ("[project]\ndependencies = [1]", "each entry of project.dependencies must be a string"),
        ('[project]\ndynamic = ["dependencies"]', "p.toml:2: the project's dependencies are dyn"),
        ("[project]\nname = \n", "p.toml:2: not valid TOML"),
        ("project = 1", "p.toml:1: project must be a table"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ('[tool.poetry.dependencies]\na = "1 || 2"', "p.toml:2: '1 || 2' offers alternatives"),
    ],
)
def test_a_fault_is_named_with_its_line(text, said):
    with pytest.raises(InputError) as caught:
        parse_pyproject(text, "p.toml")
    assert said in str(caught.value)
