"""Measure the GPU code of a local wheel, a wheel on an index, or an installed package.

The package's recipe in `measuring.toml` says which build headers and libraries to read.
"""

import json
import re
import zlib
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve import __version__
from gpuresolve.binaries.inspector import Measurement, WheelInspector, find_recipe
from gpuresolve.errors import InputError

if TYPE_CHECKING:
    from gpuresolve.model.files import Link
    from gpuresolve.net.archives import ZipArchive
    from gpuresolve.net.client import HttpClient

_CHUNK_SIZE = 2**20


def measure_wheel(wheel: "ZipArchive", filename: str, deep: bool = False) -> Measurement:
    """Measure a wheel by its headers. Scan it too if they list no architectures, or if `deep`."""
    from gpuresolve.net.archives import read_archive_metadata

    metadata = read_archive_metadata(wheel, filename)
    try:
        name, version = metadata["name"].strip(), Version(metadata["version"])
    except ValueError:
        name = ""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", name):
        raise wheel.make_error("its METADATA has an invalid name or version")
    inspector = WheelInspector(wheel, canonicalize_name(name), version)
    inspector.read_headers()
    if deep or inspector.facts.sass is None:
        inspector.scan(wheel.find("*"))
    elif inspector.facts.ptx is None:
        inspector.sample_ptx()
    inspector.read_library_names(wheel.find("*cud*"))
    if inspector.facts.sass or inspector.facts.ptx:
        inspector.read_metadata(metadata, filename)
    return inspector.to_measurement()


def measure_link(client: "HttpClient", link: "Link", deep: bool = False) -> Measurement:
    """Measure a wheel on an index. The result is cached permanently, so it is read only once."""
    from gpuresolve.net.archives import open_wheel
    from gpuresolve.net.local import is_local

    recipe = zlib.crc32(repr(find_recipe(link.filename.partition("-")[0])).encode())
    key = f"measurement {__version__} {recipe} {deep} {link.cache_key}"
    if cached := client.cache.get(key):
        return Measurement.from_json(cached.body)
    with open_wheel(client, link) as wheel:
        measurement = measure_wheel(wheel, link.filename, deep)
    if not is_local(link.url):
        client.cache.put(key, json.dumps(measurement.to_dict()).encode())
    return measurement


def measure_installed(
    site_packages: Path, name: str, version: Version, scan: bool = False
) -> Measurement:
    """Measure a package by its headers. With `scan`, read what they lack from its main library."""
    inspector = WheelInspector(InstalledFiles(site_packages), canonicalize_name(name), version)
    inspector.read_headers()
    if scan and inspector.facts.sass is None:
        inspector.scan()
    elif scan and inspector.facts.ptx is None:
        inspector.sample_ptx()
    return inspector.to_measurement()


class InstalledFiles:
    def __init__(self, root: Path) -> None:
        self._root = root

    def find(self, pattern: str) -> list[str]:
        found = (path for path in self._root.glob(pattern) if path.is_file())
        return sorted(path.relative_to(self._root).as_posix() for path in found)

    def read(self, name: str) -> bytes:
        """Return the file's first chunk, which is enough for any build header."""
        return next(self.iter_chunks(name), b"")

    def iter_chunks(self, name: str) -> Generator[bytes]:
        try:
            with (self._root / name).open("rb") as file:
                while chunk := file.read(_CHUNK_SIZE):
                    yield chunk
        except OSError as error:
            raise self.make_error(f"{name}: {error.strerror}") from None

    def make_error(self, cause: str) -> InputError:
        return InputError(f"cannot read {self._root}: {cause}")
