"""Measure the GPU code of a local wheel, a wheel on an index, or an installed package."""

import json
import re
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve import __version__
from gpuresolve.binaries.examination import Examination
from gpuresolve.binaries.installed import Folder
from gpuresolve.binaries.measurement import Measurement
from gpuresolve.binaries.recipes import recipe_for

if TYPE_CHECKING:
    from gpuresolve.net.archives import Archive
    from gpuresolve.net.client import Client
    from gpuresolve.net.links import Link


def measure(wheel: "Archive", filename: str, deep: bool = False) -> Measurement:
    """Measure a wheel by its headers. Scan it too if they list no architectures, or if `deep`."""
    from gpuresolve.net.metadata import archive_metadata

    metadata = archive_metadata(wheel, filename)
    try:
        name, version = metadata["name"].strip(), Version(metadata["version"])
    except ValueError:
        name = ""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", name):
        raise wheel.refuse("its METADATA has an invalid name or version")
    inspector = Examination(wheel, canonicalize_name(name), version)
    inspector.read_headers()
    if deep or inspector.facts.sass is None:
        inspector.scan(wheel.find("*"))
    elif inspector.facts.ptx is None:
        inspector.sample_ptx()
    inspector.read_library_names(wheel.find("*cud*"))
    if inspector.facts.sass or inspector.facts.ptx:
        inspector.read_metadata(metadata, filename)
    return inspector.result()


def measure_link(client: "Client", link: "Link", deep: bool = False) -> Measurement:
    """Measure a wheel on an index. The result is cached permanently, so it is read only once."""
    from gpuresolve.net.archives import open_wheel
    from gpuresolve.net.folders import is_local

    recipe = zlib.crc32(repr(recipe_for(link.filename.partition("-")[0])).encode())
    key = f"measurement {__version__} {recipe} {deep} {link.cache_key}"
    if cached := client.cache.get(key):
        return Measurement.from_json(cached.body)
    with open_wheel(client, link) as wheel:
        measurement = measure(wheel, link.filename, deep)
    if not is_local(link.url):
        client.cache.put(key, json.dumps(measurement.document()).encode())
    return measurement


def measure_installed(
    site_packages: Path, name: str, version: Version, scan: bool = False
) -> Measurement:
    """Measure a package by its headers. With `scan`, read what they lack from its main library."""
    inspector = Examination(Folder(site_packages), canonicalize_name(name), version)
    inspector.read_headers()
    if scan and inspector.facts.sass is None:
        inspector.scan()
    elif scan and inspector.facts.ptx is None:
        inspector.sample_ptx()
    return inspector.result()
