"""Read a wheel's METADATA, by as few requests and as little parsing as will do."""

import hashlib
import re
import struct
import zlib
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

from packaging.utils import canonicalize_name

from gpuresolve.index_config import append_to_path
from gpuresolve.model.files import Link
from gpuresolve.net import limits
from gpuresolve.net.archives import ZipArchive, open_file
from gpuresolve.net.client import FetchedDocument, HttpClient
from gpuresolve.net.errors import FetchError, StatusError
from gpuresolve.net.links import is_local
from gpuresolve.net.remote_file import RemoteFile
from gpuresolve.text import decode

if TYPE_CHECKING:
    from packaging.metadata import RawMetadata

_SUFFIX = ".dist-info/METADATA"
_USED_FIELD = re.compile(
    r"(?im)^(?:name|version|summary|requires-dist|requires-python|provides-extra):.*(?:\n[ \t].*)*"
)
_REPEATED_FIELDS = ("requires_dist", "provides_extra")
_END_RECORD = struct.Struct("<12xII")
"""The directory's size and offset."""
_DIRECTORY_ENTRY = struct.Struct("<16xII4xH12xI")
"""A member's CRC, compressed size, name length and offset."""
_LOCAL_HEADER = struct.Struct("<26xHH")
"""The lengths of the name and of the extra field, which come before a member's data."""
_USUAL_EXTRA_BYTES = 128


class _Headers(NamedTuple):
    """The fields of METADATA that are ever read. Its description and the rest are slow to parse."""

    text: str
    fields: "RawMetadata"


def fetch_wheel_metadata(client: HttpClient, link: Link) -> "RawMetadata":
    """Return a wheel's requirements, extras and Pythons, and always its `name` and `version`.

    It comes from the index's `.metadata` file (PEP 658), or else from the wheel by range requests,
    and is cached permanently.
    """
    key = f"metadata {link.cache_key}"
    if cached := client.cache.get(key):
        return _parse_fields(cached.body.decode())
    headers = _fetch_metadata_file(client, link) if link.has_metadata else None
    if headers is None:
        with open_file(client, link) as file:
            headers = (
                _read_directly(file, link.filename) if isinstance(file, RemoteFile) else None
            ) or _extract(ZipArchive(file, partial(FetchError, link.url)), link.filename)
    if not is_local(link.url):
        client.cache.put(key, headers.text.encode())
    return headers.fields


def read_archive_metadata(archive: ZipArchive, filename: str) -> "RawMetadata":
    return _extract(archive, filename).fields


def _fetch_metadata_file(client: HttpClient, link: Link) -> _Headers | None:
    """Return the PEP 658 metadata, or None if it is bad or missing, as on a wheel-only mirror."""

    def parse(document: FetchedDocument) -> _Headers | None:
        if link.metadata_sha256 not in (None, hashlib.sha256(document.body).hexdigest()):
            return None
        return _parse_headers(document.body)

    url = append_to_path(link.url, ".metadata")
    try:
        return client.fetch(url, parse, limit=limits.TEXT_MEMBER, keep=False)
    except StatusError:
        return None


def _read_directly(file: RemoteFile, filename: str) -> _Headers | None:
    """Return METADATA if it is an ordinary deflated member, found by a search of the directory.

    zipfile would parse each of up to 20,000 entries, which costs more than all else in a search
    through a large package's releases. The member's CRC tells whether this read it rightly.
    """
    entry = _find_entry(file.tail, filename) or _find_entry(_read_directory(file), filename)
    if entry is None:
        return None
    crc, size, name_length, offset = entry
    file.seek(offset)
    member = file.read(_LOCAL_HEADER.size + name_length + _USUAL_EXTRA_BYTES + size)
    try:
        deflated = member[_LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack_from(member)) :]
        data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(
            deflated, limits.TEXT_MEMBER.max_bytes
        )
    except (struct.error, zlib.error):
        return None
    return _parse_headers(data) if zlib.crc32(data) == crc else None


def _read_directory(file: RemoteFile) -> bytes:
    record = file.tail[file.tail.rfind(b"PK\5\6") :].ljust(_END_RECORD.size, b"\xff")
    size, offset = _END_RECORD.unpack_from(record)
    file.seek(offset)
    return file.read(size) if size <= limits.ZIP_DIRECTORY.max_bytes else b""


def _find_entry(directory: bytes, filename: str) -> tuple[int, ...] | None:
    end = directory.rfind(_SUFFIX.encode()) + len(_SUFFIX)
    start = directory.rfind(b"PK\1\2", 0, max(end - _DIRECTORY_ENTRY.size, 0))
    if start < 0:
        return None
    _, size, name_length, _ = entry = _DIRECTORY_ENTRY.unpack_from(directory, start)
    name = directory[start + _DIRECTORY_ENTRY.size : end]
    is_own = len(name) == name_length and _is_own(name.decode(errors="replace"), filename)
    return entry if is_own and size <= limits.TEXT_MEMBER.max_bytes else None


def _extract(archive: ZipArchive, filename: str) -> _Headers:
    names = [name for name in archive.find(f"*{_SUFFIX}") if name.count("/") == 1]
    if not names:
        raise archive.make_error(f"it is not a wheel (it has no {_SUFFIX})")
    own = next((name for name in names if _is_own(name, filename)), names[0])
    if not (headers := _parse_headers(archive.read(own))):
        raise archive.make_error("its METADATA gives no name and version")
    return headers


def _is_own(member: str, filename: str) -> bool:
    """Return whether a METADATA is the wheel's own, not that of a package which it bundles."""
    projects = {canonicalize_name(name.partition("-")[0]) for name in (member, filename)}
    return member.count("/") == 1 and len(projects) == 1


def _parse_headers(data: bytes) -> _Headers | None:
    text = "\n".join(_USED_FIELD.findall(decode(data).partition("\n\n")[0]))
    fields = _parse_fields(text)
    return _Headers(text, fields) if fields.get("name") and fields.get("version") else None


def _parse_fields(text: str) -> "RawMetadata":
    """Return the used fields as packaging's `parse_email` would, which is slow to load and run."""
    found: dict[str, list[str]] = {}
    for field in _USED_FIELD.findall(text):
        name, _, value = field.partition(":")
        found.setdefault(name.lower().replace("-", "_"), []).append(value.lstrip(" \t"))
    once = {name: values[0] for name, values in found.items() if len(values) == 1}
    return cast("RawMetadata", once | {n: found[n] for n in _REPEATED_FIELDS if n in found})
