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

from gpuresolve.catalog.records import FileSet, compact_json, file_lines, to_line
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


def sheet_path(folder: Path, kind: str, project: str) -> Path:
    return folder / kind / f"{project}.jsonl"


def sheet_text(lines: Iterable[str], **manifest: object) -> str:
    body = "".join(f"{line}\n" for line in lines)
    stated = {"format": FORMAT, **{key: value for key, value in manifest.items() if value}}
    return f"{compact_json({**stated, 'checksum': _checksum(stated, body)})}\n{body}"


def read_sheet(path: Path) -> JsonlTable:
    """A sheet that came with the program, and is trusted as its code is."""
    if not path.exists():
        return EMPTY
    head, *lines = path.read_text(encoding="utf-8").splitlines()
    return JsonlTable(json.loads(head), lines)


def read_checked_sheet(path: Path) -> JsonlTable:
    """A sheet of the cache. One that is unreadable, damaged or in another format is empty."""
    try:
        head, _, body = path.read_text(encoding="utf-8").partition("\n")
        manifest = json.loads(head)
    except (OSError, ValueError, RecursionError):
        return EMPTY
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        return EMPTY
    stated = {key: value for key, value in manifest.items() if key != "checksum"}
    whole = manifest.get("checksum") == _checksum(stated, body)
    return JsonlTable(manifest, body.splitlines()) if whole else EMPTY


def _checksum(manifest: Mapping[str, object], body: str) -> str:
    return f"{zlib.crc32(body.encode(), zlib.crc32(compact_json(manifest).encode())):08x}"


class ProjectRecords(NamedTuple):
    builds: Sequence[Candidate]
    files: Mapping[FileSet, Sequence[File]]
    dates: Mapping[str, date]
    """When each source was last read."""


def write_project_records(
    folder: Path, project: str, holdings: ProjectRecords, over: Path | None = None
) -> None:
    """Write a project whole or, as a cache `over` a catalog, what differs. Raises OSError."""
    builds = sorted(holdings.builds, key=lambda build: (FileSet.of(build), build.variant))
    lines = {FILES: file_lines(holdings.files), BUILDS: [to_line(build) for build in builds]}
    dates = {source: day.isoformat() for source, day in sorted(holdings.dates.items())}
    contents: dict[Path, str | bytes] = {}
    # Files go first: if the process dies between the renames, no build lacks its files.
    for kind in (FILES, BUILDS):
        path = sheet_path(folder, kind, project)
        path.parent.mkdir(parents=True, exist_ok=True)
        stated = dates if kind == BUILDS else None
        if over is None:
            contents[path] = sheet_text(lines[kind], sources=stated)
        else:
            base = read_sheet(sheet_path(over, kind, project))
            contents[path] = _difference(lines[kind], base, stated)
    write_atomically(contents)


def _difference(lines: Sequence[str], base: JsonlTable, dates: Mapping[str, str] | None) -> str:
    kept, old = set(lines), set(base.lines)
    return sheet_text(
        (line for line in lines if line not in old),
        sources=dates,
        base=base.checksum,
        hides=[number for number, line in enumerate(base.lines) if line not in kept],
    )
