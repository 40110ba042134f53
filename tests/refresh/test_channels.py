"""What `index update` makes of conda channels."""

from gpuresolve.catalog.store import Catalog

TOOLKIT = "cuda-version >=13.0,<14.0a0"


def forge(python, number, *more, build="cuda130_mkl"):
    abi = f"python_abi 3.{python[1:].removesuffix('t')}.* *_cp{python}"
    string = f"{build}_py{python.removesuffix('t')}_h{len(python)}a_{number}"
    return f"pytorch 3.0.0 {string}", abi, TOOLKIT, *more


def test_each_python_gets_its_best_build(sources, update, known):
    shared = "libcudnn >=9.12.0.46,<10.0a0", "__glibc >=2.28,<3.0.a0"
    sources.publish(
        "conda-forge",
        forge("313", 302, *shared, "numpy >=1.26"),
        forge("313", 202, *shared, build="cuda130_generic"),
        forge("313t", 301, *shared),
        ("pytorch 3.0.0 cpu_mkl_py313_h1_102",),
    )
    update()
    builds = known("torch", "3.0.0")
    build = builds["cu130 conda-forge"]
    assert set(builds) == {"cu130 conda-forge", "cpu conda-forge"}
    assert build.conda_builds == {
        "3.13": "cuda130_mkl_py313_h3a_302",
        "3.13t": "cuda130_mkl_py313_h4a_301",
    }
    assert build.conda_depends == tuple(sorted((TOOLKIT, *shared)))
    assert (build.cuda_range, build.cudnn_range) == ("<14.0,>=13.0", "<10.0,>=9.12.0.46")
    assert (build.name, build.libraries, str(build.glibc)) == ("pytorch", "packages", "2.28")
    assert len(Catalog.default().list_files(build)) == 2
    assert build.sass is None, "the publisher's wheels say nothing of conda-forge's builds"


def test_a_partial_channel_loses_no_python_and_no_later_build(sources, update, known):
    sources.publish("conda-forge", forge("312", 5), forge("313", 5))
    update()
    sources.publish("conda-forge", forge("313", 4), forge("314", 4), keep=False)
    update()
    strings = known("torch", "3.0.0")["cu130 conda-forge"].conda_builds
    assert {python: string[-1] for python, string in strings.items()} == {
        "3.12": "5",
        "3.13": "5",
        "3.14": "4",
    }


def test_a_companions_pythons_are_all_built_against_one_release(sources, update, known):
    sources.publish(
        "conda-forge",
        ("torchvision 0.40.0 cuda130_py313_h1_2", "pytorch * cuda*", "pytorch >=3.1.0,<3.2.0a0"),
        ("torchvision 0.40.0 cuda130_py312_h1_1", "pytorch >=3.0.0,<3.1.0a0"),
    )
    sources.publish("pytorch", ("torchvision 0.8.2 py38_cu110", "pytorch 1.7.1"))
    update("torchvision")
    build = known("torchvision", "0.40.0")["cu130 conda-forge"]
    assert (build.pythons, build.requires) == (("3.13",), ("torch<3.2.0,>=3.1.0",))
    assert known("torchvision", "0.8.2")["cu110 pytorch"].requires == ("torch==1.7.1",)


def test_toolkits_and_the_cudnn_that_serves_them(sources, update, known):
    sources.publish(
        "conda-forge",
        ("cudatoolkit 11.2.2 h1_9",),
        ("cuda-libraries 12.6.3 h1_0",),
        ("cudnn 7.6.5.32 ha_1", "cudatoolkit 10.0|10.0.*"),
        ("cudnn 7.6.5.32 hb_1", "cudatoolkit 10.2|10.2.*"),
        ("cudnn 8.9.7.29 hc_3", "cudatoolkit 11.*", "cuda-version >=11.2,<12.0a0"),
    )
    update("cudatoolkit cudnn --source conda-forge")
    toolkit = known("cudatoolkit", "12.6.3")["cu126 conda-forge"]
    assert (toolkit.name, str(toolkit.cuda), toolkit.pythons) == ("cuda-libraries", "12.6", ())
    assert known("cudatoolkit", "11.2.2")["cu112 conda-forge"].conda_builds == {"": "h1_9"}
    old = known("cudnn", "7.6.5.32")["cu10 conda-forge"]
    assert (old.cuda_range, old.conda_builds) == (">=10.0,<10.3,!=10.1.*", {})
    assert known("cudnn", "8.9.7.29")["cu11 conda-forge"].cuda_range == ">=11.2,<12"
