"""`check --imports`: which module stands for a package, and what an import's failure means."""

import pytest
from packaging.version import Version

from gpuresolve.check.imports import find_module
from gpuresolve.environment.prefix import Distribution


@pytest.mark.parametrize(
    ("name", "files", "module"),
    [
        ("pyyaml", "_yaml/__init__.py _yaml/a.py _yaml/b.py yaml/__init__.py", "yaml"),
        (
            "protobuf",
            "google/_upb/_message.abi3.so google/protobuf/__init__.py google/protobuf/a.py",
            "google.protobuf",
        ),
        ("six", "six.py __pycache__/six.cpython-311.pyc", "six"),
        ("attrs", "attr/__init__.py attr/a.py attrs/__init__.py", "attrs"),
        ("careless", "tests/__init__.py tests/a.py care/__init__.py", "care"),
        ("flash", "flash_cuda.cpython-311-x86_64-linux-gnu.so", "flash_cuda"),
        ("nvidia-cublas", "nvidia/cu13/lib/libcublas.so.13 nvidia/cu13/lib/libnvblas.so", None),
        ("types-six", "six-stubs/__init__.pyi ../../../bin/run.py", None),
    ],
)
def test_the_module_of_a_package(save, name, files, module):
    record = save("a.dist-info/RECORD", "".join(f"{file},,\n" for file in files.split()))
    assert find_module(Distribution(name, Version("1"), record.parent)) == module


@pytest.fixture
def add(install, add_python):
    def add(name, code="", requires=None):
        files = {f"{name}/__init__.py": code, f"{name}-1.dist-info/RECORD": f"{name}/__init__.py,,"}
        site = install(
            f"{name}==1", files, metadata=f"Requires-Dist: {requires}" if requires else ""
        )
        add_python(site)

    return add


def test_each_package_that_nothing_requires_gets_a_process(add, check):
    add("crashes", "import os; os.abort()")
    add("app", requires="unused")
    add("unused", "raise ImportError")
    result = check("env --imports --cpu")
    failures = {each["module"]: each["failure"] for each in result.document["imports"]}
    assert failures == {"app": None, "crashes": "`import crashes` failed with signal 6"}


def test_a_lazy_package_is_made_to_load(add, check):
    add(
        "transformers",
        "__dir__ = lambda: ['PreTrainedModel']\ndef __getattr__(name): import absent",
    )
    (finding,) = check("env --imports --cpu").findings
    assert "`from transformers import PreTrainedModel` failed" in finding["message"]


def test_it_needs_an_environment(cli):
    assert "--imports needs an installed environment" in cli("check torch --imports").err
