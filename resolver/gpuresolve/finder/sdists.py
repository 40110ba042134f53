"""Read a source archive's requirements, without running any of it."""

import lzma
import re
import tarfile
import tomllib
import zlib
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from packaging.metadata import parse_email

from gpuresolve.model.files import Link, Metadata
from gpuresolve.net import limits
from gpuresolve.net.archives import ZipArchive
from gpuresolve.net.errors import FetchError
from gpuresolve.text import decode

_METADATA_FILES = (
    r"[^/]+/(PKG-INFO|pyproject\.toml|setup\.py|setup\.cfg|(?i:require[\w./-]{0,60}\.(?:txt|in))"
    r"|(?:[^/]+/)?[^/]+\.egg-info/(?:PKG-INFO|requires\.txt))"
)


def read_sdist_metadata(file: BinaryIO, link: Link) -> Metadata:
    members = dict(_read_members(file, link))
    fields = parse_email(members.get("PKG-INFO", ""))[0]
    project, system = _parse_tables(members.get("pyproject.toml", ""), "project", "build-system")
    tools = system.get("requires")
    name, version = fields.get("name", project.get("name")), project.get("version")
    known = Metadata(
        name if isinstance(name, str) else None,
        fields.get("version", version if isinstance(version, str) else None),
        fields.get("requires_python"),
        fields.get("requires_dist", []),
        build_requires=list(map(str, tools)) if isinstance(tools, list) else (),
        setup_script=members.get("setup.py", ""),
    )
    dynamic = [field.lower() for field in fields.get("dynamic", ())]
    # Only from metadata 2.2 on does PKG-INFO promise to hold for every build (PEP 643).
    promises = fields.get("metadata_version", "1.0") not in ("1.0", "1.1", "1.2", "2.0", "2.1")
    if promises and "requires-dist" not in dynamic:
        return known
    if (declared := _list_declared(project)) is not None:
        return known._replace(requires=declared)
    if (recorded := known.requires or _list_recorded(members)) is not None:
        return known._replace(requires=recorded, is_static=False)
    return _add_setup_script(known._replace(is_static=False), members)


def _add_setup_script(known: Metadata, members: Mapping[str, str]) -> Metadata:
    """Return the metadata of an archive that recorded none, as far as reading its setup.py goes."""
    from gpuresolve.manifests.setup_script import parse_setup

    if (script := parse_setup(members.get)) is None:
        return known._replace(is_complete=False)
    optional = (
        _add_markers(line.value, f"extra == '{extra}'")
        for extra, lines in script.extras.items()
        for line in lines
    )
    return known._replace(
        name=known.name or script.name,
        version=known.version or script.version,
        requires=[*(line.value for line in script.requires), *optional],
        is_complete=script.is_complete,
    )


def _read_members(file: BinaryIO, link: Link) -> Iterator[tuple[str, str]]:
    """Yield the few files that matter, by their paths below the archive's one folder."""
    if link.filename.endswith(".zip"):
        zipped = ZipArchive(file, lambda cause: FetchError(link.url, cause))
        for name in zipped.find("*"):
            if match := re.fullmatch(_METADATA_FILES, name):
                yield match[1], decode(zipped.read(name))
        return
    try:
        with tarfile.open(fileobj=file, mode="r|*") as archive:
            for count, member in enumerate(archive):
                if (
                    count > limits.ZIP_MEMBERS
                    or member.offset + member.size > limits.DOWNLOAD.max_bytes
                ):
                    raise FetchError(link.url, f"unpacked, it exceeds {limits.DOWNLOAD}")
                match = re.fullmatch(_METADATA_FILES, member.name.removeprefix("./"))
                is_text = member.isfile() and member.size <= limits.TEXT_MEMBER.max_bytes
                if match and is_text and (stream := archive.extractfile(member)):
                    yield match[1], decode(stream.read())
    except (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError):
        raise FetchError(link.url, "it is not a source archive, or is cut short") from None


def _parse_tables(text: str, *names: str) -> list[Mapping[str, object]]:
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError):
        document = {}
    return [table if isinstance(table := document.get(name), dict) else {} for name in names]


def _list_declared(project: Mapping[str, object]) -> list[str] | None:
    dynamic = project.get("dynamic", [])
    needed, extras = project.get("dependencies", []), project.get("optional-dependencies", {})
    if not (isinstance(dynamic, list) and isinstance(needed, list) and isinstance(extras, dict)):
        return None
    if not project or "dependencies" in dynamic or "optional-dependencies" in dynamic:
        return None
    optional = [
        _add_markers(str(line), f"extra == '{extra}'")
        for extra, lines in extras.items()
        if isinstance(lines, list)
        for line in lines
    ]
    return [*map(str, needed), *optional]


def _list_recorded(members: Mapping[str, str]) -> list[str] | None:
    """Return what setuptools left in an .egg-info folder. No requires.txt there means none."""
    folders = sorted((name.rpartition("/")[0] for name in members if ".egg-info/" in name), key=len)
    if not folders:
        return None
    requires, conditions = [], []
    for line in map(str.strip, members.get(f"{folders[0]}/requires.txt", "").split("\n")):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            conditions = [*([f"extra == '{extra}'"] if extra else []), *filter(None, [marker])]
        elif line and not line.startswith("#"):
            requires.append(_add_markers(line, *conditions))
    return requires


def _add_markers(requirement: str, *conditions: str) -> str:
    requirement, _, marker = requirement.partition(";")
    every = " and ".join(f"({marker})" for marker in (marker, *conditions) if marker.strip())
    return f"{requirement} ; {every}" if every else requirement
