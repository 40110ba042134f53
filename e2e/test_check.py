"""`check` on real installs: each against a GPU that fits and one that does not.

No GPU is here, so `--run` must get as far as the import, and each probe is tried on the CPU.
"""

import shlex

import pytest

from e2e.support.checking import check, codes, told_apart
from e2e.support.environments import micromamba
from gpuresolve.catalog.data import load_table

TORCH = "--framework torch==1.7.1"
INSTALLS = [
    pytest.param("pip", f"{TORCH} --python 3.8", "RTX 2080", "A100", marks=pytest.mark.brief),
    ("conda", f"{TORCH} --channel conda-forge --python 3.7", "RTX 2080", "A100"),
    ("conda", "--framework tensorflow==2.10.1", "V100", "RTX 5090"),
    ("pip", "--framework jax --python 3.12", "V100", "K80"),
]


def lists_of(environment, form):
    """What people paste, from the real tools."""
    if form == "pip":
        forms = (["freeze"], ["list"], ["list", "--format=json"])
        return [environment.pip(*words).stdout for words in forms]
    forms = (["list"], ["env", "export"], ["env", "export", "--explicit"])
    return [micromamba(*words, "--prefix", environment.prefix).stdout for words in forms]


def convolved_on_the_cpu(environment, module):
    probe = load_table("probes")["by_module"][module]
    kind = "CPU" if module == "tensorflow" else "cpu"
    return environment.probe(f"{probe}\nreport = [devices(), float(convolve(0, {kind!r}))]")


@pytest.mark.parametrize(("form", "asked", "fitting", "unfit"), INSTALLS)
def test_an_installed_plan(work, note, form, asked, fitting, unfit):
    output = work.emit(form, f"{asked} --gpu {shlex.quote(fitting)} --platform linux-64")
    environment = work.install(output)
    passed, failed = told_apart(environment, fitting, unfit)
    assert passed["packages"][0]["variant"] == output.package["variant"]

    for text in lists_of(environment, form):
        (saved := work.new_path("list")).write_text(text)
        assert check(saved, fitting)["findings"] == [], text
        if output.package["name"] in text:
            assert codes(check(saved, unfit)) == codes(failed), text

    (run,) = check(environment.prefix, fitting, "--run")["runs"]
    assert run["failure"] == "it sees no GPU"
    assert convolved_on_the_cpu(environment, run["module"]) == [[], 324]
    note(f"ok on {fitting}; on {unfit}, {failed['findings'][0]['message']}")
