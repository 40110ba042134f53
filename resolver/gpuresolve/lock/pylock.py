"""A pylock.toml (PEP 751)."""

from pathlib import Path
from typing import Any

import tomlkit
from packaging.markers import Marker
from packaging.pylock import Package, PackageArchive, PackageSdist, PackageWheel, Pylock
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.emit.settings import Settings
from gpuresolve.emit.templating import shell_line
from gpuresolve.lock.closure import Locked
from gpuresolve.lock.heading import (
    LOCK_FORMAT,
    check_prebuilt,
    lock_facts,
    lock_header,
    relative_path,
)
from gpuresolve.lock.places import Via
from gpuresolve.lock.results import Solved
from gpuresolve.model.versions import minor_text
from gpuresolve.net.folders import is_local
from gpuresolve.net.links import Link
from gpuresolve.redaction import without_credentials
from gpuresolve.solve.environment import platform_marker


def render(solved: Solved, settings: Settings, folder: Path | None = None) -> str:
    """With a `folder`, files on this disk are named relative to it."""
    plan = solved.plan
    check_prebuilt(plan)
    locked = {package.name for package in solved.packages}
    lock = Pylock(
        lock_version=Version("1.0"),
        environments=[Marker(platform_marker(plan.target.runtime.platform))],
        requires_python=SpecifierSet(f"=={minor_text(plan.python)}.*"),
        created_by="gpuresolve",
        packages=[_package(package, locked, folder) for package in solved.packages],
        tool={"gpuresolve": {**lock_facts(solved), "format": LOCK_FORMAT}},
    )
    lock.validate()
    install = shell_line(["uv", "pip", "install", "-r", settings.file_name or "pylock.toml"])
    header = lock_header(solved, "pylock", settings, f"Install, on Python {plan.python}: {install}")
    return "\n".join([*header, "", _dumped(dict(lock.to_dict()))])


def _package(package: Locked, locked: set[str], folder: Path | None) -> Package:
    offer = package.offer
    files = [_file(file, folder) for file in offer.files]
    source: dict[str, Any]
    if offer.place.via is Via.URL:
        source = {"archive": PackageArchive(**files[0])}
    elif offer.is_built:
        source = {"wheels": [PackageWheel(**file) for file in files]}
    else:
        source = {"sdist": PackageSdist(**files[0])}
    if offer.place.via in (Via.MAIN_INDEX, Via.INDEX) and not is_local(offer.place.url):
        source["index"] = without_credentials(offer.place.url)
    needs = {canonicalize_name(each.name) for each in package.needs} & locked - {package.name}
    return Package(
        name=canonicalize_name(package.name),
        version=package.version,
        dependencies=[{"name": name} for name in sorted(needs)] or None,
        **source,
    )


def _file(link: Link, folder: Path | None) -> dict[str, Any]:
    path = relative_path(link.url, folder)
    where = {"path": path} if path else {"url": without_credentials(link.url)}
    return {**where, "hashes": {"sha256": link.sha256}}


def _dumped(document: dict[str, Any]) -> str:
    """Package by package, since tomlkit takes quadratic time over a long array of tables."""
    packages, tool = document.pop("packages"), document.pop("tool")
    parts = [document if packages else {**document, "packages": []}, {"tool": tool}]
    parts += (
        {"packages": [{key: _inline(value) for key, value in package.items()}]}
        for package in packages
    )
    return "\n".join(map(tomlkit.dumps, parts))


def _inline(value: object) -> object:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(each) for key, each in value.items()})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array.multiline(len(value) > 1)
    return value
