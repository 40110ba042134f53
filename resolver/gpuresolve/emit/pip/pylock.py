"""A pylock.toml (PEP 751)."""

from pathlib import Path
from typing import Any

import tomlkit
from packaging.markers import Marker
from packaging.pylock import Package, PackageArchive, PackageSdist, PackageWheel, Pylock
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.catalog.python import format_platform_marker
from gpuresolve.emit.lock_header import (
    LOCK_FORMAT,
    check_prebuilt,
    lock_facts,
    lock_header,
    relative_path,
)
from gpuresolve.emit.settings import RenderOptions
from gpuresolve.emit.templating import shell_line
from gpuresolve.finder.closure import Locked
from gpuresolve.finder.results import Solved
from gpuresolve.model.files import Link, LocationKind
from gpuresolve.model.versions import strip_abi_flags
from gpuresolve.net.local import is_local
from gpuresolve.redaction import redact_url


def render_pylock(solved: Solved, settings: RenderOptions, folder: Path | None = None) -> str:
    """With a `folder`, files on this disk are named relative to it."""
    plan = solved.plan
    check_prebuilt(plan)
    locked = {package.name for package in solved.packages}
    lock = Pylock(
        lock_version=Version("1.0"),
        environments=[Marker(format_platform_marker(plan.target.runtime.platform))],
        requires_python=SpecifierSet(f"=={strip_abi_flags(plan.python)}.*"),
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
    if offer.place.kind is LocationKind.URL:
        source = {"archive": PackageArchive(**files[0])}
    elif offer.is_built:
        source = {"wheels": [PackageWheel(**file) for file in files]}
    else:
        source = {"sdist": PackageSdist(**files[0])}
    if offer.place.kind in (LocationKind.MAIN_INDEX, LocationKind.INDEX) and not is_local(
        offer.place.url
    ):
        source["index"] = redact_url(offer.place.url)
    needs = {canonicalize_name(each.name) for each in package.needs} & locked - {package.name}
    return Package(
        name=canonicalize_name(package.name),
        version=package.version,
        dependencies=[{"name": name} for name in sorted(needs)] or None,
        **source,
    )


def _file(link: Link, folder: Path | None) -> dict[str, Any]:
    path = relative_path(link.url, folder)
    where = {"path": path} if path else {"url": redact_url(link.url)}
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
