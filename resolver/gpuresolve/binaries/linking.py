"""Find the libraries that a package links and does not carry, from its binaries' DT_NEEDED."""

import json
import mmap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from posixpath import basename
from typing import TYPE_CHECKING

from gpuresolve.binaries.layout import list_needed
from gpuresolve.binaries.members import is_library

if TYPE_CHECKING:
    from gpuresolve.model.files import Link
    from gpuresolve.net.client import HttpClient

ExternalLibraries = dict[str, bool]
"""By soname: whether the package's largest extension module leads to it, and not only a plugin."""

_INFLATED_PER_STORED_BYTE = 16


def read_installed(site: Path, members: Sequence[str]) -> ExternalLibraries:
    """Return what an installed package's libraries link. Only their tables are read."""

    def read(member: str) -> list[str]:
        try:
            with (
                (site / member).open("rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
            ):
                return list_needed(data)
        except (OSError, ValueError):
            return []

    files = (site / member for member in members)
    sizes = {m: f.stat().st_size for m, f in zip(members, files, strict=True) if f.is_file()}
    return _find_external(sizes, read)


def read_wheel(client: "HttpClient", link: "Link", max_bytes: int) -> ExternalLibraries | None:
    """Return what a wheel's libraries link, or None if reading them would cost over `max_bytes`.

    Each is read whole: a repaired library has its table at the end of a deflated stream.
    """
    from gpuresolve.net.archives import open_wheel
    from gpuresolve.net.limits import SizeLimit
    from gpuresolve.net.links import is_local

    key = f"needed-1 {max_bytes} {link.sha256 or link.cache_key}"
    if cached := client.cache.get(key):
        known: ExternalLibraries | None = json.loads(cached.body)
        return known
    with open_wheel(client, link, SizeLimit("reading what a wheel links", max_bytes)) as wheel:

        def read(member: str) -> list[str]:
            data = bytearray()
            for chunk in wheel.iter_chunks(member):
                data += chunk
                if len(data) > max_bytes * _INFLATED_PER_STORED_BYTE:
                    raise wheel.make_error(f"{member} inflates too far")
            return list_needed(bytes(data))

        sizes = {member: wheel.get_size(member) for member in wheel.find("*") if is_library(member)}
        found = _find_external(sizes, read) if sum(sizes.values()) <= max_bytes else None
    if not is_local(link.url):
        client.cache.put(key, json.dumps(found).encode())
    return found


def _find_external(sizes: Mapping[str, int], read: Callable[[str], list[str]]) -> ExternalLibraries:
    needed = {basename(member): read(member) for member in sizes}
    modules = [member for member in sizes if not basename(member).startswith("lib")]
    reached = [basename(max(modules or sizes, key=sizes.__getitem__))] if sizes else []
    for name in reached:
        reached += (other for other in needed.get(name, ()) if other not in reached)
    linked = sorted({name for names in needed.values() for name in names} - needed.keys())
    return {name: name in reached for name in linked}
