"""Read the packages, files and hashes of a lock that `gpuresolve lock` wrote."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.files import read_text
from gpuresolve.finder.listing import parse_file_name
from gpuresolve.inputs.variables import Variables
from gpuresolve.install.packages import LockedPackage
from gpuresolve.manifests.formats import parse_manifest
from gpuresolve.manifests.parsed import LocatedText
from gpuresolve.model.files import Link
from gpuresolve.model.origin import Origin
from gpuresolve.net.links import get_file_name

if TYPE_CHECKING:
    from gpuresolve.install.conda import CondaFile

LOCK_FORMATS = ("pip-lock", "pylock", "conda-lock")
"""Of those that a target has, the first is installed: it names no host that it need not."""


class Lock(NamedTuple):
    packages: dict[str, LockedPackage]
    conda: list["CondaFile"]


def read_lock(
    path: Path, form: str, planned: Mapping[str, LockedPackage], variables: Variables
) -> Lock:
    """Return its contents. A plan for the same pins tells where the files of a pip-lock are."""
    text = read_text(path)
    if form == "conda-lock":
        return _read_conda_lock(text, path, planned, variables)
    if form == "pip-lock":
        return Lock({p.name: p for p in _read_pip_lock(text, path, planned, variables)}, [])
    packages = (_read_table(table, path) for table in tomllib.loads(text)["packages"])
    return Lock({package.name: package for package in packages}, [])


def _read_conda_lock(
    text: str, path: Path, planned: Mapping[str, LockedPackage], variables: Variables
) -> Lock:
    import yaml

    from gpuresolve.install.conda import CondaFile

    lock = Lock({}, [])
    for entry in yaml.safe_load(text)["package"]:
        url = variables.expand_url(LocatedText(entry["url"], Origin(str(path), 0)))
        link = Link(get_file_name(url), url, entry["hash"].get("sha256"))
        name, version = entry["name"], str(entry["version"])
        if entry["manager"] == "conda":
            lock.conda.append(CondaFile(name, version, link))
        else:
            is_by_url = name in planned and planned[name].is_by_url
            lock.packages[name] = LockedPackage(name, Version(version), (link,), None, is_by_url)
    return lock


def _read_pip_lock(
    text: str, path: Path, planned: Mapping[str, LockedPackage], variables: Variables
) -> Iterator[LockedPackage]:
    manifest = parse_manifest(text, str(path))
    options = [f"--find-links {variables.expand_page(page)}" for page in manifest.find_links]
    if manifest.index_url:
        options.append(f"--index-url {variables.expand_index(manifest.index_url)}")
    for entry in manifest.requirements:
        name, hashes = canonicalize_name(entry.requirement.name), entry.hashes
        known = planned.get(name)
        files = tuple(f for f in known.files if f"sha256:{f.sha256}" in hashes) if known else ()
        if known and files:
            yield known._replace(files=files)
        elif entry.requirement.url:
            url = variables.expand_url(LocatedText(entry.requirement.url, entry.origin))
            link = Link(get_file_name(url), url, hashes[0].removeprefix("sha256:"))
            version = parse_file_name(link.filename)[1] or Version("0")
            yield LockedPackage(name, version, (link,), is_by_url=True)
        else:
            pin = next(iter(entry.requirement.specifier))
            line = " ".join([f"{name}{pin}", *(f"--hash={digest}" for digest in hashes)])
            yield LockedPackage(name, Version(pin.version), lines=(*options, line))


def _read_table(table: Mapping[str, Any], path: Path) -> LockedPackage:
    files = []
    for file in table.get("wheels") or [table.get("archive") or table["sdist"]]:
        url = file.get("url") or (path.parent / file["path"]).resolve().as_uri()
        files.append(Link(get_file_name(url), url, file["hashes"]["sha256"]))
    version, index = Version(table["version"]), table.get("index")
    return LockedPackage(table["name"], version, tuple(files), index, "archive" in table)
