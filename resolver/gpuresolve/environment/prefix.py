"""An installed environment, read from its metadata and build headers. Nothing is imported."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.ranges import VersionRange
from packaging.version import InvalidVersion, Version

from gpuresolve.catalog.bundled import find_extension
from gpuresolve.catalog.store import Catalog
from gpuresolve.environment.conda import CondaInstall
from gpuresolve.environment.contents import Environment, Package, key_of
from gpuresolve.environment.installed import Distribution, as_measured, installed_build
from gpuresolve.environment.matching import is_framework
from gpuresolve.environment.variants import infer_extras
from gpuresolve.errors import InputError
from gpuresolve.machine.local import find_python_version, read_text_or_empty
from gpuresolve.manifests.listings import add_installed_package
from gpuresolve.manifests.parsed import InputKind, InstallStep, Manifest
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.origin import Origin
from gpuresolve.model.target import Target

_METADATA_FOLDER = re.compile(
    r"([\w.]+?(?:-[A-Za-z][\w.]*?)*)-(\d[^-]*)(?:-py.*)?\.(?:dist|egg)-info"
)
_PROGRAMS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")


class Prefix(NamedTuple):
    root: Path
    sites: list[Path]
    """Where its packages lie, in the order of Python's search."""
    python: str | None

    @property
    def interpreter(self) -> Path | None:
        names = (f"bin/python{self.python}", *_PROGRAMS)
        return next((self.root / name for name in names if (self.root / name).is_file()), None)


def active_prefix() -> Prefix:
    """The environment in use, which under pipx or uvx is not the one running this."""
    for setting in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if home := os.environ.get(setting):
            if prefix := find_prefix(Path(home)):
                return prefix
            raise InputError(f"{setting} is {home}, which is not a Python environment")
    program = shutil.which("python") or shutil.which("python3")
    if program and (prefix := find_prefix(Path(program))):
        return prefix
    raise InputError(
        "no Python environment is active", hint="activate one, or name its folder or a file"
    )


def find_prefix(path: Path) -> Prefix | None:
    """The environment at a folder, or that a site-packages folder or an interpreter is part of."""
    python = None
    if not path.is_dir():
        named = re.fullmatch(r"python([23]\.\d+t?)", path.resolve().name)
        python = named and named[1]
        path = path.parent.parent if path.parent.name in ("bin", "Scripts") else path.parent
    python = python or find_python_version(path)
    sites = _sites(path, python)
    if sites or (path / "conda-meta").is_dir():
        return Prefix(path, [*_outer_sites(path, python, sites)], python)
    if next(path.glob("*.dist-info"), None):
        home = path.resolve().parent
        root = home.parent.parent if home.name.startswith("python") else home.parent
        return Prefix(root, [path], find_python_version(root))
    return None


def _sites(root: Path, python: str | None) -> list[Path]:
    name = f"python{python or '*'}"
    patterns = (
        *(
            f"{lib}/{name}/{kind}-packages"
            for lib in ("local/lib", "lib", "lib64")
            for kind in ("site", "dist")
        ),
        "lib/python3/dist-packages",
        "Lib/site-packages",
    )
    found = (folder for pattern in patterns for folder in sorted(root.glob(pattern)))
    return list({folder.resolve(): folder for folder in reversed(list(found))}.values())[::-1]


def _outer_sites(root: Path, python: str | None, own: list[Path]) -> Iterator[Path]:
    """The user's own packages come first, unless a venv hides them; its base's come last."""
    settings = read_text_or_empty(root / "pyvenv.cfg")
    sees_base = re.search(r"(?im)^include-system-site-packages *= *true", settings)
    home = re.search(r"(?m)^home *= *(.+)", settings)
    yield from own if settings else ()
    if python and (sees_base or not settings) and not os.environ.get("PYTHONNOUSERSITE"):
        user = Path(os.environ.get("PYTHONUSERBASE") or "~/.local").expanduser()
        yield from user.glob(f"lib/python{python}/site-packages")
    yield from () if settings else own
    if sees_base and home:
        base = Path(home[1].strip())
        yield from _sites(base.parent if base.name == "bin" else base, python)


def read_prefix(prefix: Prefix, target: Target, catalog: Catalog) -> Environment:
    python = prefix.python or target.runtime.python
    runtime = target.runtime._replace(python=python, active_python=None)
    contents = Environment(str(prefix.root), runtime, is_complete=True)
    CondaInstall(_conda_records(prefix.root), contents, catalog, target).run()
    for distribution in _distributions(prefix.sites):
        there = contents.get(distribution.name)
        origin = Origin(str(distribution.folder), 0)
        if there and there.conda and not (is_framework(there.name) and distribution.is_from_pip):
            if there.build:
                contents.add(there._replace(build=as_measured(there.build, distribution)))
        elif is_framework(distribution.name):
            _add_framework(distribution, origin, contents, catalog)
        else:
            name, version = distribution.name, distribution.version
            how = f"{name} {version} is installed"
            package = Package(name, VersionRange.singleton(version), how, origin, version)
            extension = find_extension(name)
            bound = distribution.requirement_on(extension.built_against) if extension else ""
            contents.add(package._replace(leader_releases=bound))
    infer_extras(contents, catalog)
    return contents


def _add_framework(
    distribution: Distribution, origin: Origin, contents: Environment, catalog: Catalog
) -> None:
    name, version = distribution.name, distribution.version
    how = f"{name} {version} is installed"
    if build := installed_build(distribution, contents.runtime, catalog):
        contents.add(Package.of(build, how, origin)._replace(version=version))
    else:
        contents.add(Package(name, VersionRange.singleton(version), how, origin, version))
        words = f"neither the catalog nor its own files tell which build {name} {version} is"
        contents.warn(origin, Issue(Code.UNVERIFIED_BUILD, words))


def _distributions(sites: list[Path]) -> Iterator[Distribution]:
    """Of two with one name, Python imports the first."""
    seen = set()
    for site in sites:
        try:
            names = sorted(os.listdir(site))  # noqa: PTH208 (no Path for each of its many entries)
        except OSError as error:
            raise InputError(f"cannot read {site}: {error.strerror}") from error
        for match in filter(None, map(_METADATA_FOLDER.fullmatch, names)):
            try:
                version = Version(match[2])
            except InvalidVersion:
                continue
            if (name := key_of(match[1])) not in seen:
                seen.add(name)
                yield Distribution(name, version, site / match[0])


def _conda_records(root: Path) -> InstallStep:
    """A record's name tells all but its channel, so only the frameworks' are opened."""
    manifest = Manifest()
    for path in sorted(root.glob("conda-meta/*-*-*.json")):
        name, version, build = path.stem.rsplit("-", 2)
        channel = _channel_in(path) if is_framework(name) else None
        add_installed_package(manifest, Origin(str(path), 0), name, version, build, channel)
    return InstallStep(manifest, InputKind.LOCK)


def _channel_in(record: Path) -> str | None:
    try:
        channel = json.loads(record.read_bytes())["channel"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
    return channel if isinstance(channel, str) else None
