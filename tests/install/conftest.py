import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.conda_channel import CondaChannel
from tests.support.index_server import IndexServer
from tests.support.machines import write_program
from tests.support.shop import Shop
from tests.support.wheels import LINUX, torch_wheel

PYTHON = "{}.{}".format(*sys.version_info)
TAG = LINUX.replace("311", PYTHON.replace(".", ""))
TORCH = """
from types import SimpleNamespace as Space
device = lambda kind, index: index
ones = lambda *shape, device: device
cuda = Space(device_count=lambda: 1, get_device_name=lambda index: "stand-in")
result = Space(sum=lambda: Space(item=lambda: 324))
nn = Space(functional=Space(conv2d=lambda image, kernel: result))
"""
_BUILDS = {"": ("12.4", "75 80 86 90"), "cu118": ("11.8", "75 80 86 90"), "cpu": (None, "")}


class Site(Shop):
    """The indexes, a conda channel, and the commands that install from them."""

    def __init__(self, server, cli, folder):
        super().__init__(server, cli, folder)
        self.channel = CondaChannel(server)
        self.python = PYTHON

    def module(self, name, version, *requires, code="", **more):
        members = {f"{name.replace('-', '_')}/__init__.py": code, **more.pop("members", {})}
        return self.add(name, version, *requires, members=members, **more)

    def torch(self, release, *variants, code=TORCH, requires=()):
        for variant in variants:
            (cuda, sass), version = _BUILDS[variant], f"{release}+{variant}".rstrip("+")
            members = {"torch/__init__.py": code}
            made = torch_wheel(
                version, TAG, cuda=cuda, sass=sass, members=members, requires=requires
            )
            self.wheels["torch", version] = made
            self.server.add(made, f"/whl/{variant}" if variant else "/simple")

    def install(self, words, target="--gpu A100 --driver 550.54.15"):
        return self.cli(f"install {words} {target} --python {PYTHON}")

    def document(self, command):
        outcome = self.cli(f"{command} --json")
        assert outcome.out, outcome.err
        return outcome.status, json.loads(outcome.out)

    def venv(self, *wheels):
        """An environment that another tool has made, of exactly these wheels."""
        uv = find_uv_bin()
        subprocess.run([uv, "venv", "-q", "--python", sys.executable, ".venv"], check=True)
        folder = self.folder / "wheels"
        pins = [f"{wheel.project}==={wheel.save(folder).name.split('-')[1]}" for wheel in wheels]
        options = ["--no-deps", "--no-index", "-f", folder, "--no-cache", "--python", ".venv"]
        subprocess.run([uv, "pip", "install", "-q", *options, *pins], check=True)

    def installed(self, prefix=".venv"):
        found = Path(prefix).glob(f"lib/python{PYTHON}/site-packages/*.dist-info")
        return {path.stem.replace("_", "-") for path in found if not path.name.startswith("pip-")}

    def files(self, prefix=".venv"):
        paths = Path(prefix).rglob("*")
        return {
            p: p.readlink() if p.is_symlink() else p.is_file() and p.read_bytes() for p in paths
        }

    def activated(self, line, prefix=".venv"):
        script = f'. "$0/bin/activate" && {line}'
        done = subprocess.run(
            ["sh", "-c", script, Path(prefix).absolute()], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def plug_in(self, name="NVIDIA A100-SXM4-40GB", capability="8.0", driver="550.54.15"):
        """Give this machine a GPU."""
        table = f"name, driver_version, compute_cap\n{name}, {driver}, {capability}"
        write_program(self.folder / "bin", "nvidia-smi", f"print({table!r})")


@pytest.fixture
def site(cli, tmp_path, monkeypatch, own_settings):
    if (sys.platform, platform.machine()) != ("linux", "x86_64") or sys.version_info >= (3, 13):
        pytest.skip("the stand-ins are of torch 2.5, for Linux x86-64 and Python up to 3.12")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    # No GPU of this machine is seen.
    write_program(tmp_path / "bin", "nvidia-smi", "print('No devices were found'); sys.exit(6)")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.defpath}")
    with IndexServer() as server:
        site = Site(server, cli, tmp_path)
        settings = {
            "INDEX_URL": server.simple,
            "TORCH_INDEX_URL": site.variants,
            "SOURCE_ALIAS": site.sources,
            "CHANNEL_ALIAS": site.channel.alias,
            "RETRIES": "0",
        }
        for name, value in settings.items():
            monkeypatch.setenv(f"GPURESOLVE_{name}", value)
        site.torch("2.5.1", "", "cu118", "cpu")
        yield site
