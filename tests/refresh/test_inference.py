import pytest

from gpuresolve.catalog.data import find_bundled_folder
from gpuresolve.catalog.records import FileSet, from_record
from gpuresolve.catalog.store import Catalog
from gpuresolve.model.candidate import File
from gpuresolve.refresh.facts import infer_facts, share_measurements

FACTS = {"sass": "archs", "cudnn": "cudnn", "requires": "requires", "conda_depends": "requires"}


def build(version, variant="cu118", grade="measured", **more):
    record = {
        "name": "torch",
        "version": version,
        "variant": variant,
        "platform": "linux-64",
        "source": "variant-index",
        **({"cuda": f"{variant[2:-1]}.{variant[-1]}"} if variant != "cpu" else {}),
        "evidence": {FACTS[key]: (grade, "a test") for key in more if key in FACTS},
    }
    return from_record("torch", {**record, **more})


def inferred(*builds):
    """What becomes of the first."""
    return infer_facts(
        builds, ["archs", "cudnn", "requires"], Catalog(find_bundled_folder()).projects
    )[0]


def archs(found):
    return [str(arch) for arch in found.sass], [str(arch) for arch in found.ptx]


def test_between_two_releases_only_what_both_have():
    found = inferred(
        build("2.1"),
        build("1.9", sass=["3.5"]),
        build("2.0", sass=["3.7", "8.0"], ptx=["3.7", "8.0"]),
        build("2.2", sass=["8.0", "9.0"], ptx=["8.0"]),
    )
    assert archs(found) == (["8.0"], ["8.0"])
    assert found.evidence["archs"].grade == "inferred"


def test_one_neighbour_lends_no_ptx():
    assert archs(inferred(build("2.1"), build("2.0", sass=["8.0"], ptx=["8.0"]))) == (["8.0"], [])


@pytest.mark.parametrize(
    "stranger",
    [
        build("2.1", "cu121", sass=["8.0"]),
        build("2.1", sass=["8.0"], platform="linux-aarch64"),
        build("2.1", sass=["8.0"], source="conda", location="conda-forge"),
        build("2.0", sass=["8.0"], grade="inferred"),
    ],
)
def test_unknown_stays_unknown(stranger):
    assert inferred(build("2.1"), stranger).sass is None


@pytest.mark.parametrize(("stated", "grade"), [("8.0", "documented"), ("7.0", "inferred")])
def test_a_measured_twin_confirms_or_replaces_a_document(stated, grade):
    documented = build("2.1", sass=[stated], grade="documented")
    found = inferred(documented, build("2.1", sass=["8.0"], source="pypi"))
    assert (archs(found), found.evidence["archs"].grade) == ((["8.0"], []), grade)


def test_the_same_file_has_the_same_measurements():
    builds = (
        build("2.1"),
        build("2.1", platform="win-64"),
        build("2.1", sass=["8.0"], source="pypi"),
    )
    files = {
        FileSet.of(b): [File("x.whl", (), digest)] for b, digest in zip(builds, "aba", strict=True)
    }
    same, other, _ = share_measurements(builds, files)
    assert (same.evidence["archs"].grade, other.sass) == ("measured", None)


def test_cudnn_comes_from_the_linux_twin_else_the_nearest_release():
    windows = build("2.6", platform="win-64")
    older = build("2.5", platform="win-64", cudnn="9.1"), build("2.0", cudnn="8.7")
    assert str(inferred(windows, *older, build("2.6", cudnn="9.5")).cudnn) == "9.5"
    assert str(inferred(windows, *older).cudnn) == "9.1"


@pytest.mark.parametrize(
    ("variant", "libraries", "expected"),
    [
        ("cu121", "packages", ("nvidia-cublas-cu12==12.1", "sympy", "triton==2.2")),
        ("cu121", "bundled", ("sympy", "triton==2.2")),
        ("cu118", "packages", ("sympy", "triton==2.2")),
        ("cpu", "bundled", ("sympy",)),
    ],
)
def test_nvidias_pins_are_carried_only_to_the_same_variant(variant, libraries, expected):
    requires = ["nvidia-cublas-cu12==12.1", "sympy", "triton==2.2"]
    twin = build("2.2", "cu121", source="pypi", requires=requires)
    assert inferred(build("2.2", variant, libraries=libraries), twin).requires == expected


def test_a_name_only_conda_build_asks_for_its_own_toolkit():
    channel = {"source": "conda", "location": "pytorch"}
    depends = ["mkl >=2018", "pytorch-cuda >=12.4,<12.5", "torchtriton 3.0.0"]
    found = inferred(
        build("2.5.1", **channel),
        build("2.4.1", "cu124", conda_depends=depends, **channel),
        build("1.12.1", "cu116", conda_depends=["cudatoolkit >=11.6,<11.7"], **channel),
    )
    assert found.conda_depends == ("mkl >=2018", "pytorch-cuda >=11.8,<11.9", "torchtriton")
