"""The catalog's unit of storage: a manifest line, then a record a line.

A project has a sheet in `builds/` and one in `files/`. Each carries its own manifest, so one
rename replaces a sheet together with all that is said about it.
"""

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from gpuresolve.catalog.records import FileSet, dump_compact_json, format_file_lines, to_line
from gpuresolve.files import write_atomically
from gpuresolve.model.candidate import Candidate, File

FORMAT = 1
BUILDS, FILES = "builds", "files"


class JsonlTable(NamedTuple):
    manifest: Mapping[str, Any]
    lines: list[str]

    @property
    def checksum(self) -> str | None:
        return self.manifest.get("checksum")


EMPTY = JsonlTable({}, [])


def get_table_path(folder: Path, kind: str, project: str) -> Path:
    return folder / kind / f"{project}.jsonl"


def format_jsonl(lines: Iterable[str], **manifest: object) -> str:
    """Return the text of a file with these records, below a manifest with their checksum."""
    body = "".join(f"{line}\n" for line in lines)
    stated = {"format": FORMAT, **{key: value for key, value in manifest.items() if value}}
    return f"{dump_compact_json({**stated, 'checksum': _compute_checksum(stated, body)})}\n{body}"


def read_jsonl(path: Path) -> JsonlTable:
    """Return a file that came with the program. It is trusted as the code is, so not checked."""
    if not path.exists():
        return EMPTY
    head, *lines = path.read_text(encoding="utf-8").splitlines()
    return JsonlTable(json.loads(head), lines)


def read_checked_jsonl(path: Path) -> JsonlTable:
    """Return a file of the cache, or `EMPTY` if it is unreadable, damaged or of another format."""
    try:
        head, _, body = path.read_text(encoding="utf-8").partition("\n")
        manifest = json.loads(head)
    except (OSError, ValueError, RecursionError):
        return EMPTY
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        return EMPTY
    stated = {key: value for key, value in manifest.items() if key != "checksum"}
    whole = manifest.get("checksum") == _compute_checksum(stated, body)
    return JsonlTable(manifest, body.splitlines()) if whole else EMPTY


def _compute_checksum(manifest: Mapping[str, object], body: str) -> str:
    return f"{zlib.crc32(body.encode(), zlib.crc32(dump_compact_json(manifest).encode())):08x}"


class ProjectRecords(NamedTuple):
    builds: Sequence[Candidate]
    files: Mapping[FileSet, Sequence[File]]
    dates: Mapping[str, date]
    """When each source was last read."""


def write_project_records(
    folder: Path, project: str, records: ProjectRecords, over: Path | None = None
) -> None:
    """Write a project's records or, for a cache `over` a catalog, what differs. Raise OSError."""
    builds = sorted(records.builds, key=lambda build: (FileSet.of(build), build.variant))
    lines = {FILES: format_file_lines(records.files), BUILDS: [to_line(build) for build in builds]}
    dates = {source: day.isoformat() for source, day in sorted(records.dates.items())}
    contents: dict[Path, str | bytes] = {}
    # Files go first: if the process dies between the renames, no build lacks its files.
    for kind in (FILES, BUILDS):
        path = get_table_path(folder, kind, project)
        path.parent.mkdir(parents=True, exist_ok=True)
        stated = dates if kind == BUILDS else None
        if over is None:
            contents[path] = format_jsonl(lines[kind], sources=stated)
        else:
            base = read_jsonl(get_table_path(over, kind, project))
            kept, old = set(lines[kind]), set(base.lines)
            added = (line for line in lines[kind] if line not in old)
            hides = [number for number, line in enumerate(base.lines) if line not in kept]
            contents[path] = format_jsonl(added, sources=stated, base=base.checksum, hides=hides)
    write_atomically(contents)
