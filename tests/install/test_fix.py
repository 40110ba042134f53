"""`check --fix` on environments that another tool has broken."""

from pathlib import Path

import pytest

from tests.install.conftest import TAG
from tests.install.test_install import NEEDS_NUMPY_1, add_numpy
from tests.support.wheels import wheel

TARGET = "--gpu A100 --driver 550.54.15"


def fix(site, target=TARGET):
    """Return the status, and each change as `name old new`."""
    status, document = site.document(f"check .venv --fix --yes {target}")
    return status, [f"{c['name']} {c['from']} {c['to']}" for c in document["changes"]]


@pytest.fixture
def others(site):
    """Packages that have newer releases, or that no index has."""
    site.module("idle", "2")
    return site.module("idle", "1"), wheel("private", "1", requires=["idle"])


@pytest.mark.parametrize(
    ("installed", "target", "change"),
    [
        ("2.5.1+cpu", TARGET, "torch 2.5.1+cpu 2.5.1"),
        ("2.5.1", "--gpu A100 --driver 470", "torch 2.5.1 2.5.1+cu118"),
    ],
)
def test_another_build_of_the_same_release(site, others, installed, target, change):
    site.torch("2.6.0", "", "cu118")
    site.venv(site.wheels["torch", installed], *others)
    assert fix(site, target) == (0, [change])
    assert site.installed() == {f"torch-{change.split()[-1]}", "idle-1", "private-1"}


def test_the_nearest_release_where_that_one_has_no_build(site):
    for release in ("2.6.0", "2.7.0", "2.8.0"):
        site.torch(release, "")
    site.venv(site.wheels["torch", "2.5.1"])
    made = wheel("torch", "2.7.0+cu128", TAG, members={"torch/__init__.py": ""})
    site.server.add(made, "/whl/cu128")
    assert fix(site, "--gpu 'RTX 5090' --driver 570.133.07") == (0, ["torch 2.5.1 2.7.0+cu128"])


def test_a_companion_follows_its_framework(site, others):
    old = site.module("torchvision", "0.19.1", "torch==2.4.1", tag=TAG)
    site.module("torchvision", "0.20.1", "torch==2.5.1", tag=TAG)
    site.torch("2.4.1", "")
    site.venv(site.wheels["torch", "2.5.1"], old, *others)
    assert fix(site) == (0, ["torchvision 0.19.1 0.20.1"])


def test_a_break_that_only_an_import_shows(site, others):
    add_numpy(site)
    old = site.module("old", "1", "numpy", code=NEEDS_NUMPY_1)
    site.venv(old, site.wheels["numpy", "2.26", "/simple"], *others)
    assert site.cli(f"check .venv {TARGET}").status == 0
    outcome = site.cli(f"check .venv --imports {TARGET}")
    assert (outcome.status, "install `numpy<2`" in outcome.out) == (1, True)
    assert fix(site) == (0, ["numpy 2.26 1.26"])


def test_what_the_bound_would_break_moves_too(site):
    add_numpy(site)
    site.module("vision", "1", "numpy")
    new, old = (
        site.module("vision", "2", "numpy>=2"),
        site.module("old", "1", "numpy", code=NEEDS_NUMPY_1),
    )
    site.venv(old, new, site.wheels["numpy", "2.26", "/simple"])
    assert fix(site) == (0, ["numpy 2.26 1.26", "vision 2 1"])


def test_of_two_ways_the_one_with_fewer_changes(site):
    parts = [site.module(name, "1") for name in ("a", "b", "c")]
    for name in ("a", "b", "c"):
        site.module(name, "2")
    site.module("app", "1", "a==1", "b==1", "c==1")
    app = site.module("app", "2", "a==2", "b==2", "c==2", code="from a import new")
    site.venv(app, *parts)
    assert fix(site) == (0, ["app 2 1"])


def test_a_missing_dependency_and_a_lost_file(site, others):
    site.module("needed", "1")
    site.venv(
        site.module("app", "1", "needed", "part", code="import needed, part.core"),
        site.module("part", "1", members={"part/core.py": ""}),
        *others,
    )
    next(Path(".venv/lib").glob("*/site-packages/part/core.py")).unlink()
    assert fix(site) == (0, ["needed None 1", "part 1 1"])


def test_the_libraries_of_the_replaced_build_go(site):
    site.torch("2.6.0", "", requires=["nvidia-thing-cu12", "shared"])
    site.torch("2.6.0", "cu118")
    site.venv(
        site.wheels["torch", "2.6.0"], site.add("nvidia-thing-cu12", "1"), site.add("shared", "1")
    )
    assert fix(site, "--gpu A100 --driver 470")[1] == [
        "nvidia-thing-cu12 1 None",
        "torch 2.6.0 2.6.0+cu118",
    ]


def test_it_asks_first_and_a_sound_environment_is_left_alone(site):
    site.venv(site.wheels["torch", "2.5.1+cpu"])
    before = site.files()
    outcome = site.cli(f"check .venv --fix {TARGET}")
    assert (outcome.status, "~ torch 2.5.1+cpu -> 2.5.1" in outcome.err) == (2, True)
    assert site.cli(f"check .venv --fix --dry-run {TARGET}").status == 1
    assert fix(site, "--cpu") == (0, [])
    assert {p for p in site.files() if "__pycache__" not in str(p)} == set(before)


def test_what_no_package_mends_stays_a_problem(site):
    site.venv(site.module("app", "1", code="raise ValueError('no')"))
    outcome = site.cli(f"check .venv --fix --yes {TARGET}")
    assert (outcome.status, "no change of its packages would mend it" in outcome.err) == (1, True)


@pytest.mark.parametrize("words", ["--yes", "--cuda 12.1", "--fix --strict", "--fix . .."])
def test_options_that_do_not_go_together(site, words):
    outcome = site.cli(f"check {words}")
    assert (outcome.status, "--fix" in outcome.err) == (2, True)


def test_a_private_package_stays_and_gets_what_it_requires(site):
    site.module("needed", "1")
    site.module("private", "9")
    site.venv(wheel("private", "1", requires=["needed"], members={"private.py": "import needed"}))
    assert fix(site) == (0, ["needed None 1"])


def test_with_no_gpu_a_cpu_build_stays(site):
    add_numpy(site)
    old = site.module("old", "1", "numpy", code=NEEDS_NUMPY_1)
    site.venv(old, site.wheels["numpy", "2.26", "/simple"], site.wheels["torch", "2.5.1+cpu"])
    assert fix(site, "") == (0, ["numpy 2.26 1.26"])


def test_a_requirement_that_no_import_misses_is_a_warning(site):
    site.venv(site.module("app", "1", "absent>=2"))
    outcome = site.cli("check .venv --imports --cpu")
    assert (outcome.status, "app requires absent>=2, which is not" in outcome.out) == (0, True)


def test_a_venv_whose_python_is_gone(site):
    site.venv(site.module("app", "1"))
    Path(".venv/bin/python").unlink()
    Path(".venv/bin/python").symlink_to("/absent/python")
    assert site.cli("check .venv --cpu").status == 1
    for command in ("check .venv --fix", "install app"):
        assert "is gone" in site.cli(f"{command} --yes --cpu").err
    assert site.installed() == {"app-1"}
