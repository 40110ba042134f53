"""pip and uv each take the intended wheel for the three forms of pin."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpuresolve.catalog.store import Catalog
from gpuresolve.emit.formats import render_plan
from gpuresolve.emit.options import RenderOptions
from gpuresolve.finder.finder import PackageFinder
from gpuresolve.index_config import IndexConfig
from gpuresolve.model.candidate import File, Source
from gpuresolve.solve import solve
from tests.support.builds import build, request, target, write_catalog
from tests.support.index_server import IndexServer
from tests.support.wheels import wheel

PYTHON = "{}.{}".format(*sys.version_info)
# As with torch 1.7.1: PyPI's wheel and one of the index's have the same file name.
PLACES = {"12.1": ("/simple", None), "12.4": ("/whl/cu124", "cu124"), "11.8": ("/whl/cu118", None)}
INSTALLERS = {
    "pip": ["pip", "--python", "{python}", "install"],
    "uv": ["uv", "pip", "install", "--python", "{python}"],
}


@pytest.fixture
def world(tmp_path):
    with IndexServer() as server:
        builds, files, urls = [], {}, {}
        server.add(wheel("helper", "2.0"))
        server.add(wheel("helper", "1.0"), "/whl/cu124")
        for cuda, (index, local) in PLACES.items():
            version = f"2.5.0+{local}" if local else "2.5.0"
            made = wheel("torch", version, requires=["helper"], members={"cuda.txt": cuda})
            urls[cuda] = server.add(made, index)
            server.put(f"{index}/{made.filename}", made.data)
            folder = index.partition("/whl/")[2]
            source = Source.VARIANT_INDEX if folder else Source.PYPI
            builds.append(
                build(cuda=cuda, source=source, location=folder, local=local, pythons=(PYTHON,))
            )
            files[builds[-1]] = [File(made.filename, (PYTHON,), made.sha256)]
        write_catalog(tmp_path / "catalog", builds, files)
        yield server, Catalog(tmp_path / "catalog"), urls


@pytest.mark.parametrize("installer", INSTALLERS)
@pytest.mark.parametrize("cuda", PLACES)
def test_the_intended_wheel_replaces_another_build(world, tmp_path, installer, cuda):
    server, catalog, urls = world
    plan = solve(
        request("torch", variant=f"cu{cuda.replace('.', '')}"), target(), PackageFinder(catalog)
    )
    text = render_plan(
        plan, "pip", RenderOptions(catalog, IndexConfig(variant_index=f"{server.url}/whl"))
    )
    (tmp_path / "requirements.txt").write_text(text)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)

    def install(tool, *words):
        command = [word.format(python=tmp_path / "env/bin/python") for word in INSTALLERS[tool]]
        subprocess.run(
            [
                sys.executable,
                "-m",
                *command,
                "--no-cache-dir",
                "--index-url",
                server.simple,
                *words,
            ],
            cwd=tmp_path,
            env={**os.environ, "UV_NO_CONFIG": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"},
            check=True,
        )

    install("uv", "--no-deps", urls["12.1" if cuda != "12.1" else "12.4"])
    (usage,) = [line for line in text.splitlines() if line.startswith("# Install")]
    install(installer, *usage.partition("pip install")[2].split())
    (packages,) = Path(tmp_path).glob("env/lib/*/site-packages")
    assert (packages / "cuda.txt").read_text() == cuda
    assert [path.name for path in packages.glob("helper-*")] == ["helper-2.0.dist-info"]
