import json
import sys
import textwrap
from pathlib import Path

import pytest

from gpuresolve.catalog.data import find_bundled_folder
from gpuresolve.catalog.store import Catalog
from tests.support.wheels import torch_members


class Result:
    """What `check --json` said."""

    def __init__(self, outcome):
        assert outcome.out, outcome.err
        self.document = json.loads(outcome.out)
        self.findings, self.warnings = self.document["findings"], self.document["warnings"]
        self.codes = [finding["code"] for finding in self.findings]
        self.warned = [warning["code"] for warning in self.warnings]
        self.unchecked = [entry["name"] for entry in self.document["unchecked"]]
        self.builds = [
            f"{each['name']} {each['version']} {each['variant']}"
            for each in self.document["packages"]
        ]
        assert outcome.status == (1 if self.findings else 0)
        assert self.document["status"] == ("problems" if self.findings else "ok")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch, own_settings):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    monkeypatch.setenv("PYTHONNOUSERSITE", "1")
    monkeypatch.setenv("GPURESOLVE_OFFLINE", "1")


@pytest.fixture(scope="package")
def catalog():
    return Catalog(find_bundled_folder())


@pytest.fixture(autouse=True)
def one_catalog(catalog, monkeypatch):
    """Parsing it anew would be most of each test's time."""
    monkeypatch.setattr(Catalog, "default", lambda: catalog)


@pytest.fixture
def save():
    def write(name, text=""):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    return write


@pytest.fixture
def check(cli):
    return lambda words, *more: Result(cli(f"check --json {words}", *more))


@pytest.fixture
def check_file(check, save):
    return lambda name, text, words="--gpu A100": check(words, save(name, text))


@pytest.fixture
def install(save):
    """Lay out a package in ./env as pip would: `install("numpy==2.1.0")`."""

    def add(spec, files=None, *, python="3.10", metadata="", tag=None, installer="pip"):
        name, version = spec.split("==")
        site = Path(f"env/lib/python{python}/site-packages")
        folder = site / f"{name.replace('-', '_')}-{version}.dist-info"
        save("env/pyvenv.cfg", f"version = {python}.0\n")
        save(folder / "METADATA", f"Name: {name}\nVersion: {version}\n{metadata}")
        save(folder / "WHEEL", f"Tag: {tag or 'py3-none-linux_x86_64'}\n")
        save(folder / "INSTALLER", installer)
        for member, text in (files or {}).items():
            save(site / member, text)
        return site

    return add


@pytest.fixture
def add_python(save):
    """Give ./env an interpreter that sees only the packages in `site`."""

    def add(site):
        launcher = f'#!/bin/sh\nPYTHONPATH={site.resolve()} exec {sys.executable} -S "$@"'
        save("env/bin/python", launcher).chmod(0o755)

    return add


@pytest.fixture
def install_torch(install):
    return lambda version, cuda, sass, **more: install(
        f"torch=={version}", torch_members(cuda, sass), **more
    )
