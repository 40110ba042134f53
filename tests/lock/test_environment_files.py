"""All that an environment.yml says reaches the outputs."""

import shlex

import pytest
import yaml

from gpuresolve.manifests.docker.dockerfile import parse_dockerfile

ODD = """it's "$HOME" `id` \\ #"""
ENVIRONMENT = yaml.safe_dump(
    {"name": "my env", "dependencies": ["pytorch=1.13.1"], "variables": {"N": 4, "ODD": ODD}}
)
TARGET = "--gpu A100 --python 3.10"


def emitted(shop, text):
    outcome = shop.run(text, "--emit conda", TARGET)
    assert outcome.status == 0, outcome.err
    return yaml.safe_load(outcome.out), outcome.err


def test_the_name_and_the_variables_are_kept(shop):
    document, _ = emitted(shop, ENVIRONMENT)
    assert (document["name"], document["variables"]) == ("my env", {"N": "4", "ODD": ODD})
    words = shlex.split(shop.run(ENVIRONMENT, "", TARGET).out.splitlines()[-1])
    assert words[-3:] == ["-n", "my env", f"ODD={ODD}"]


def test_a_name_in_any_script_is_kept(shop):
    name = "é警\U0001f600"
    assert emitted(shop, f"name: {name}\ndependencies: [pytorch=1.13.1]")[0]["name"] == name


def test_an_image_sets_the_variables_as_text(shop):
    text = shop.run(ENVIRONMENT, "--emit docker", TARGET).out
    assert parse_dockerfile(text, "Dockerfile", "linux-64", {}).environment["ODD"].value == ODD
    (line,) = [each for each in text.splitlines() if each.startswith("ENV ODD")]
    assert line == r'''ENV ODD="it's \"\$HOME\" `id` \\ #"'''


def test_the_plans_library_path_comes_before_the_users(shop):
    text = "dependencies: [tensorflow=2.10.1]\nvariables: {LD_LIBRARY_PATH: /mine}"
    assert emitted(shop, text)[0]["variables"] == {"LD_LIBRARY_PATH": "$ORIGIN/../lib:/mine"}


def test_what_an_output_has_no_place_for_is_named(shop):
    said = shop.run(f"{ENVIRONMENT}platforms: [linux-64]\n", "--emit pip", TARGET).err
    assert all(f"{key} is left out" in said for key in ("`name:`", "`variables:`", "'platforms'"))


def test_a_pip_section_at_the_top_level_is_read(shop):
    document, said = emitted(shop, "dependencies: [pytorch=1.13.1]\npip: [filelock]")
    assert document["dependencies"][-1]["pip"][-1] == "filelock==3.0"
    assert "conda ignores it" in said


@pytest.mark.parametrize(
    ("conda", "pip", "pinned"),
    [("lib=1", "lib==2", "lib==2"), ("lib=1", "lib", "lib==1"), ("lib", "lib==2", "lib==2")],
)
def test_pip_may_pin_what_conda_lists(shop, conda, pip, pinned):
    shop.add("lib", "1")
    shop.add("lib", "2")
    document, _ = emitted(shop, f"dependencies: [{conda}, {{pip: [{pip}]}}]")
    *specs, section = document["dependencies"]
    assert (conda in specs, section["pip"][-1]) == (True, pinned)


def test_pips_framework_replaces_condas(shop):
    document, said = emitted(shop, "dependencies: [pytorch=1.12.1, {pip: [torch==1.13.1]}]")
    assert ("1.13.1" in str(document), "1.12.1" in str(document)) == (True, False)
    assert "pip's torch replaces" in said


@pytest.mark.parametrize(
    ("own", "written"),
    [
        ("mine, conda-forge", "mine pytorch conda-forge"),
        ("pytorch, mine", "pytorch mine conda-forge"),
        ("conda-forge, bioconda", "pytorch conda-forge bioconda"),
        ("main, mine", "pytorch mine conda-forge main"),
        ("http://h/nvidia/label/old, mine", "pytorch mine conda-forge old"),
        ("anaconda, mine", "pytorch mine conda-forge anaconda"),
    ],
)
def test_a_private_channel_keeps_its_priority(shop, own, written):
    channels = emitted(shop, f"channels: [{own}]\ndependencies: [pytorch=1.12.1]")[0]["channels"]
    names = [channel.rpartition("/")[2] for channel in channels]
    assert names == [*written.split(), "nodefaults"]


@pytest.mark.parametrize("address", ["http://h/t/{}/mine", "http://me:{}@h/mine"])
@pytest.mark.parametrize("variable", ["$TOKEN", "${TOKEN}"])
def test_a_channels_url_keeps_its_variable_and_takes_no_alias(shop, address, variable):
    text = f"channels: ['{address.format(variable)}']\ndependencies: [pytorch=1.12.1]"
    alias = f"--channel-alias {shop.server.url}"
    document = yaml.safe_load(shop.run(text, f"--emit conda {alias}", TARGET).out)
    assert document["channels"][0] == address.format("${TOKEN}")
    image = shop.run(text, f"--emit docker {alias}", TARGET).out
    assert f'-c "{address.format("${TOKEN}")}"' in image
    assert "--mount=type=secret,id=TOKEN" in image


def test_a_variable_that_no_output_can_set_gets_a_warning(shop):
    text = 'dependencies: [pytorch=1.13.1]\nvariables: {my-var: a, LINES: "a\\nb", KEPT: c}'
    document, said = emitted(shop, text)
    assert document["variables"] == {"KEPT": "c"}
    assert "'my-var' is left out" in said
    assert "LINES is left out" in said
