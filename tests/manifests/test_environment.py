import textwrap

import pytest

from gpuresolve.errors import InputError
from gpuresolve.manifests.formats import parse_manifest
from gpuresolve.model.origin import Origin

ENVIRONMENT = """\
name: app
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.10
  - conda-forge::pytorch=2.1.0=*cuda*  # pinned
  - pip:
      - --extra-index-url https://h.example/simple
      - transformers>=4
"""


def test_specs_channels_and_the_pip_section_keep_their_lines():
    manifest = parse_manifest(ENVIRONMENT, "e.yml")
    assert [spec[1:] for spec in manifest.conda] == [
        ("python", "3.10.*", None, None, Origin("e.yml", 4)),
        ("pytorch", "==2.1.0", "*cuda*", "conda-forge", Origin("e.yml", 5)),
    ]
    assert [channel.value for channel in manifest.channels] == ["conda-forge", "nodefaults"]
    assert manifest.extra_index_urls[0].origin.line == 7
    assert [(str(e.requirement), e.origin.line) for e in manifest.requirements] == [
        ("transformers>=4", 8)
    ]


@pytest.mark.parametrize(
    "text",
    [
        f"```yaml\n{ENVIRONMENT}```\n",
        f"$ conda env export\n{ENVIRONMENT}",
        textwrap.indent(ENVIRONMENT, "    "),
        ENVIRONMENT.replace("  ", "\t"),
        ENVIRONMENT.replace("dependencies", "Dependencies"),
    ],
)
def test_pasted_forms_read_alike_under_any_name(text):
    manifest = parse_manifest(text, "-")
    assert [spec.name for spec in manifest.conda] == ["python", "pytorch"]
    assert len(manifest.requirements) == 1


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("name: a\n", "has no `dependencies:`"),
        ("dependencies: numpy\n", "e.yml:1: a list is expected"),
        ("dependencies:\n  - a\n - b\n", "e.yml:3: not valid YAML"),
        ("dependencies:\n  - a>>1\n", "e.yml:2: 'a>>1' is not a conda requirement"),
        ("dependencies:\n  - numpy: 1\n", "e.yml:2: 'numpy' cannot have entries"),
        ("dependencies:\n  - pip:\n    - a=1\n", "e.yml:3: 'a=1' is not a requirement"),
        ("dependencies: [a]\ndependencies: [b]\n", "e.yml:2: `dependencies:` appears twice"),
        ("dependencies: " + "[" * 1000, "nested too deeply"),
    ],
)
def test_a_fault_is_named_with_its_line(text, said):
    with pytest.raises(InputError) as caught:
        parse_manifest(text, "e.yml")
    assert said in str(caught.value)
