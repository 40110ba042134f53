"""A pylock.toml (PEP 751)."""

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
    check_links,
    check_prebuilt,
    find_relative_path,
    lock_facts,
    lock_header,
)
from gpuresolve.emit.options import RenderOptions
from gpuresolve.emit.templating import shell_line
from gpuresolve.inputs.variables import check_no_variables
from gpuresolve.model.files import Link, LocationKind
from gpuresolve.model.plan import Plan, ResolvedPackage
from gpuresolve.model.versions import strip_abi_flags
from gpuresolve.net.links import is_local
from gpuresolve.redaction import redact_url


def render_pylock(plan: Plan, settings: RenderOptions) -> str:
    check_links(plan, plan.packages)
    check_prebuilt(plan)
    locked = {package.name for package in plan.packages}
    lock = Pylock(
        lock_version=Version("1.0"),
        environments=[Marker(format_platform_marker(plan.target.runtime.platform))],
        requires_python=SpecifierSet(f"=={strip_abi_flags(plan.python)}.*"),
        created_by="gpuresolve",
        packages=[_package(package, locked, settings) for package in plan.packages],
        tool={"gpuresolve": {**lock_facts(plan), "format": LOCK_FORMAT}},
    )
    lock.validate()
    install = shell_line(["uv", "pip", "install", "-r", settings.file_name or "pylock.toml"])
    header = lock_header(plan, "pylock", settings, f"Install, on Python {plan.python}: {install}")
    text = "\n".join([*header, "", _dumped(dict(lock.to_dict()))])
    check_no_variables(plan.additions.restore_variables(text), "pylock")
    return text


def _package(package: ResolvedPackage, locked: set[str], settings: RenderOptions) -> Package:
    offer = package.candidate
    files = [_file(file, settings) for file in offer.files]
    source: dict[str, Any]
    if package.location.kind is LocationKind.URL:
        source = {"archive": PackageArchive(**files[0])}
    elif offer.is_wheel:
        source = {"wheels": [PackageWheel(**file) for file in files]}
    else:
        source = {"sdist": PackageSdist(**files[0])}
    if package.location.kind in (LocationKind.MAIN_INDEX, LocationKind.INDEX) and not is_local(
        package.location.url
    ):
        source["index"] = redact_url(package.location.url)
    needs = {canonicalize_name(each.name) for each in package.requires} & locked - {package.name}
    return Package(
        name=canonicalize_name(package.name),
        version=package.candidate.full_version,
        dependencies=[{"name": name} for name in sorted(needs)] or None,
        **source,
    )


def _file(link: Link, settings: RenderOptions) -> dict[str, Any]:
    path = find_relative_path(link.url, settings)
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
