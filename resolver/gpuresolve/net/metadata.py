"""Read a wheel's METADATA."""

import hashlib

from packaging.metadata import RawMetadata, parse_email
from packaging.utils import canonicalize_name

from gpuresolve.addresses import with_ending
from gpuresolve.net import limits
from gpuresolve.net.archives import Archive, open_wheel
from gpuresolve.net.client import Client, Document
from gpuresolve.net.faults import StatusError
from gpuresolve.net.folders import is_local
from gpuresolve.net.links import Link
from gpuresolve.text import decode


def wheel_metadata(client: Client, link: Link) -> RawMetadata:
    """Return a wheel's raw metadata, which always includes `name` and `version`.

    It comes from the index's `.metadata` file (PEP 658), or else from the wheel by range requests,
    and is cached permanently.
    """
    key = f"metadata {link.cache_key}"
    if cached := client.cache.get(key):
        return parse_email(cached.body.decode())[0]
    fields = _fetch_metadata_file(client, link) if link.has_metadata else None
    if fields is None:
        with open_wheel(client, link) as archive:
            fields = _extract_metadata(archive, link.filename)
    if not is_local(link.url):
        client.cache.put(key, fields.encode())
    return parse_email(fields)[0]


def archive_metadata(archive: Archive, filename: str) -> RawMetadata:
    return parse_email(_extract_metadata(archive, filename))[0]


def _fetch_metadata_file(client: Client, link: Link) -> str | None:
    """Return the PEP 658 metadata, or None if it is bad or missing, as on a wheel-only mirror."""

    def parse(document: Document) -> str | None:
        if link.metadata_sha256 not in (None, hashlib.sha256(document.body).hexdigest()):
            return None
        return _strip_description(document.body)

    url = with_ending(link.url, ".metadata")
    try:
        return client.fetch(url, parse, limit=limits.TEXT_MEMBER, keep=False)
    except StatusError:
        return None


def _extract_metadata(archive: Archive, filename: str) -> str:
    names = [name for name in archive.find("*.dist-info/METADATA") if name.count("/") == 1]
    project = canonicalize_name(filename.partition("-")[0])
    matching = [name for name in names if canonicalize_name(name.partition("-")[0]) == project]
    if not names:
        raise archive.refuse("it is not a wheel (it has no .dist-info/METADATA)")
    if not (fields := _strip_description(archive.read((matching or names)[0]))):
        raise archive.refuse("its METADATA gives no name and version")
    return fields


def _strip_description(data: bytes) -> str | None:
    """Return METADATA without its description, the bulk of it, or None if it is not METADATA."""
    fields = decode(data).partition("\n\n")[0]
    parsed = parse_email(fields)[0]
    return fields if parsed.get("name") and parsed.get("version") else None
