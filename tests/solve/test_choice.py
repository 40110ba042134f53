"""Which build and which Python win, where several would run."""

import pytest

from gpuresolve.catalog.store import Catalog
from gpuresolve.emit.header import add_command_lines
from gpuresolve.finder.finder import PackageFinder
from gpuresolve.model.candidate import CPU, Source
from gpuresolve.model.plan import Refusal
from gpuresolve.model.request import Installer
from gpuresolve.solve import solve
from tests.support.builds import build, request, target, write_catalog


@pytest.fixture
def choose(tmp_path):
    def run(builds, machine, *specs, **choices):
        write_catalog(tmp_path, builds)
        return solve(
            request(*specs or ["torch"], **choices), machine, PackageFinder(Catalog(tmp_path))
        )

    return run


def indexed(cuda, **fields):
    tag = f"cu{cuda.replace('.', '')}"
    return build(cuda=cuda, source=Source.VARIANT_INDEX, location=tag, local=tag, **fields)


def in_channel(channel, **fields):
    return build(source=Source.CONDA, location=channel, **fields)


VARIANTS = [indexed("11.8"), indexed("12.1"), build(cuda="12.4"), indexed("12.6")]


@pytest.mark.parametrize(
    ("driver", "variant"),
    [("580", "cu126"), ("550", "cu124"), ("535", "cu121"), ("525", "cu118"), (None, "cu124")],
)
def test_newest_toolkit_that_the_driver_fully_supports_else_the_default(choose, driver, variant):
    assert choose(VARIANTS, target("8.0", driver)).builds[0].variant == variant


def test_oldest_toolkit_where_all_need_minor_version_compatibility(choose):
    assert choose(VARIANTS[1:], target("8.0", "525")).builds[0].variant == "cu121"


def test_a_newer_release_through_ptx_beats_an_older_native_one(choose):
    builds = [build(version="2.6.0", sass="8.0", ptx="8.0"), build(sass="9.0")]
    assert str(choose(builds, target("9.0")).builds[0]) == "torch 2.6.0 cu124"


def test_native_kernels_beat_full_driver_support(choose):
    builds = [indexed("12.1", sass="8.0", ptx="8.0"), indexed("12.6", sass="9.0")]
    plan = choose(builds, target("9.0", "535"))
    assert plan.builds[0].variant == "cu126"
    assert [each.message for each in plan.outranked] == [
        "would run, but it reaches the GPU only through PTX"
    ]


def test_with_no_gpu_the_newest_kernels_beat_the_default(choose):
    plan = choose([build(), indexed("12.8", sass="9.0 12.0")], target(""))
    assert plan.builds[0].variant == "cu128"
    assert [code for code, _ in plan.warnings] == ["no-gpu-detected"]
    assert "9.0 12.0 (Hopper to Blackwell)" in plan.warnings[0].message


def test_prereleases_only_when_asked(choose):
    builds = [build(version="2.6.0rc1"), build()]
    assert str(choose(builds, target()).builds[0].version) == "2.5.0"
    assert str(choose(builds, target(), "torch>=2.6.0rc1").builds[0].version) == "2.6.0rc1"


def test_a_cpu_build_is_never_a_fallback(choose):
    refusal = choose([build(cuda=CPU), build()], target("3.5"))
    assert isinstance(refusal, Refusal)
    assert "--cpu" in add_command_lines(refusal.remedies)[0].args


def test_order_of_channels(choose):
    builds = [build(), in_channel("conda-forge"), in_channel("pytorch", cuda="12.1")]
    chosen = [
        choose(builds, target(), **choices).builds[0].channel
        for choices in (
            {},
            {"installer": Installer.CONDA},
            {"installer": Installer.CONDA, "channel": "conda-forge"},
        )
    ]
    assert chosen == [None, "pytorch", "conda-forge"]


def test_a_conda_build_of_unknown_architectures_loses_to_a_wheel(choose):
    builds = [build(), in_channel("conda-forge", sass=None)]
    assert choose(builds, target(), installer=Installer.CONDA).builds[0].channel is None


@pytest.mark.parametrize(
    ("runtime", "route", "python"),
    [
        ({}, Installer.PIP, "3.14"),
        ({"active_python": "3.12"}, Installer.PIP, "3.12"),
        ({"active_python": "3.12"}, Installer.CONDA, "3.14"),
        ({"active_python": "3.14t"}, Installer.PIP, "3.14t"),
        ({"active_python": "3.9"}, Installer.PIP, "3.14"),
        ({"python": "3.15"}, Installer.PIP, "3.15"),
    ],
)
def test_python_never_costs_a_release(choose, runtime, route, python):
    builds = [
        build(version="2.6.0", pythons=("3.12", "3.14", "3.14t", "3.15")),
        build(pythons=("3.9",)),
    ]
    plan = choose(builds, target(**runtime), installer=route)
    assert (str(plan.builds[0].version), plan.python) == ("2.6.0", python)


def test_frameworks_get_their_newest_in_the_order_asked(choose):
    builds = [
        build(version="2.6.0"),
        build(version="2.5.0"),
        build("torchaudio", "2.0", requires=("torch==2.5.0",)),
        build("torchaudio", "1.0", requires=("torch==2.6.0",)),
    ]
    for specs, versions in (
        (["torch", "torchaudio"], ["2.6.0", "1.0"]),
        (["torchaudio"], ["2.0", "2.5.0"]),
    ):
        assert [str(each.version) for each in choose(builds, target(), *specs).builds] == versions


def test_a_companion_narrows_the_variant(choose):
    companion = build("torchvision", "0.20.0", "12.1")
    plan = choose([*VARIANTS, companion], target("8.0", "580"), "torch", "torchvision")
    assert [each.variant for each in plan.builds] == ["cu121", "cu121"]


def test_a_framework_that_another_merely_requires_is_no_part_of_the_plan(choose):
    builds = [build("tensorflow", "2.90.0", requires=("jax>=0.3",)), build("jax", "0.2")]
    assert [each.name for each in choose(builds, target(), "tensorflow").builds] == ["tensorflow"]
    assert isinstance(choose(builds, target(), "tensorflow", "jax"), Refusal)
