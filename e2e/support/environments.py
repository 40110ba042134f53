"""Real environments, made and filled by real installers."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

from e2e.support import guard
from e2e.support.programs import program, run


class Environment:
    """A venv or a conda environment."""

    def __init__(self, prefix):
        self.prefix = prefix
        self.python = prefix / "bin" / "python"

    def pip(self, *words, **options):
        """The environment's own pip: `pip("install", "-r", path)`."""
        return _installer(self.python, "-m", "pip", *words, **options)

    def uv(self, *words, **options):
        """`uv pip`, aimed at this environment: `uv("install", "-r", path)`."""
        return _installer(program("uv"), "pip", *words, "--python", self.python, **options)

    def install(self, output, installer="pip"):
        """Install a requirements file, with the options of the command in its header."""
        usage = re.search(r"(?m)^#.* pip install (.*?)-r ", output.text)
        flags = usage[1].split() if usage else []
        getattr(self, installer)("install", *flags, "-r", output.path, cwd=output.path.parent)
        return self

    def probe(self, code, **options):
        """What a piece of Python, run here, leaves in its variable `report`."""
        return reported(run(self.python, "-c", probe_program(code), cwd=self.prefix, **options))


def probe_program(code):
    """For any Python from 2.7."""
    return f"{code}\nimport json\nprint('\\nREPORT ' + json.dumps(report))"


def reported(done):
    return json.loads(done.stdout.rpartition("\nREPORT ")[2].splitlines()[0])


def make_venv(prefix, python):
    """A venv of a Python minor release, with the pip that comes with it."""
    run(find_python(python), "-m", "venv", prefix)
    return Environment(prefix)


def make_conda(prefix, *specs, **options):
    """An environment of packages from conda-forge."""
    guard.check_channels(spec.partition("::")[0] for spec in specs if "::" in spec)
    micromamba(
        "create", "--prefix", prefix, "--override-channels", "-c", "conda-forge", *specs, **options
    )
    return Environment(prefix)


def from_conda_file(prefix, path, *words, **options):
    """`micromamba create` from an environment.yml or a lock, as its header says to run it."""
    text = path.read_text()
    if not path.name.endswith("lock.yml") and path.suffix in (".yml", ".yaml"):
        guard.check_conda_file(text)
    override = dict(re.findall(r"(CONDA_OVERRIDE_CUDA)=([\d.]+)", text))
    options["env"] = {**override, **options.get("env", {})}
    return micromamba("create", "--prefix", prefix, "--file", path, *words, **options)


def micromamba(*words, **options):
    return _installer(program("micromamba"), *words, "--yes", **options)


def find_python(version):
    """An interpreter: this one, pyenv's, or else one from conda-forge."""
    if version == "{}.{}".format(*sys.version_info):
        return Path(sys.executable)
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    if found := sorted(pyenv.glob(f"versions/{version}.*/bin/python{version}")):
        return found[-1]
    prefix = Path(os.environ["MAMBA_ROOT_PREFIX"], "envs", f"python-{version}")
    if not (prefix / "bin" / "python").exists():
        shutil.rmtree(prefix, ignore_errors=True)
        make_conda(prefix, f"python={version}")
    return prefix / "bin" / "python"


def _installer(executable, *words, **options):
    """Run an installer, after the guard has read its arguments and the files that they name."""
    __tracebackhide__ = True
    guard.check_addresses(" ".join(map(str, words)))
    for word in words:
        path = Path(options.get("cwd") or "", word)
        if path.suffix in (".txt", ".lock", ".toml", ".yml", ".yaml") and path.is_file():
            guard.check_addresses(path.read_text())
    return run(executable, *words, **options)
