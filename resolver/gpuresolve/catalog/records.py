"""Read and write the catalog's JSON Lines files: a manifest line, then one record a line.

A project has a file in `builds/` and one in `files/`. Each carries its own manifest, so one rename
replaces the records together with their checksum and dates.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from packaging.version import Version

from gpuresolve.model.candidate import (
    Candidate,
    Evidence,
    File,
    Grade,
    Provision,
    Source,
    make_cuda_code,
)
from gpuresolve.model.target import Platform
from gpuresolve.model.versions import parse_version

# Every line opens alike, so that a run can skip the JSON of releases that it never looks at.
LINE_HEAD = re.compile(r'\{"version":"([^"]+)","platform":"([^"]+)"')


def dump_compact_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def to_line(build: Candidate) -> str:
    record: dict[str, Any] = {
        "version": str(build.version),
        "platform": build.platform,
        "variant": build.variant,
        "source": build.source,
        "location": build.location,
        "name": build.name,
        "local": build.local,
        "extras": build.extras,
        "pythons": build.pythons,
        "glibc": build.glibc and str(build.glibc),
        "libraries": build.libraries,
        "cuda": build.cuda and str(build.cuda),
        "cuda_range": build.cuda_range,
        "cudnn": build.cudnn and str(build.cudnn),
        "cudnn_range": build.cudnn_range,
        "sass": build.sass and [str(arch) for arch in build.sass],
        "ptx": [str(arch) for arch in build.ptx],
        "requires": build.requires,
        "conda_builds": dict(build.conda_builds),
        "conda_depends": build.conda_depends,
        "evidence": dict(sorted(build.evidence.items())),
    }
    # An empty `sass` means that there is no machine code; a missing one, that it is unknown.
    kept = [key for key, value in record.items() if value or (key == "sass" and value is not None)]
    return dump_compact_json({key: record[key] for key in kept})


def from_line(project: str, line: str) -> Candidate:
    return from_record(project, json.loads(line))


def from_record(project: str, record: Mapping[str, Any]) -> Candidate:
    versions = {
        key: parse_version(record[key]) for key in ("glibc", "cuda", "cudnn") if key in record
    }
    return Candidate(
        project=project,
        name=record["name"],
        version=parse_version(record["version"]),
        variant=record["variant"],
        platform=Platform(record["platform"]),
        source=Source(record["source"]),
        location=record.get("location", ""),
        local=record.get("local"),
        extras=tuple(record.get("extras", ())),
        pythons=tuple(record.get("pythons", ())),
        glibc=versions.get("glibc"),
        requires=tuple(record.get("requires", ())),
        conda_builds=record.get("conda_builds", {}),
        conda_depends=tuple(record.get("conda_depends", ())),
        libraries=Provision(record.get("libraries", Provision.BUNDLED)),
        gpu=make_cuda_code(
            versions.get("cuda"),
            record.get("cuda_range"),
            versions.get("cudnn"),
            record.get("cudnn_range"),
            record.get("sass"),
            record.get("ptx", ()),
        ),
        evidence={
            fact: Evidence(Grade(grade), source)
            for fact, (grade, source) in record.get("evidence", {}).items()
        },
    )


class FileSet(NamedTuple):
    """The key of the files that differ only by Python, which builds with other extras share."""

    version: Version
    platform: Platform
    source: Source
    location: str
    name: str
    tag: str
    """The wheels' local version; the variant where file names do not carry one."""

    @classmethod
    def of(cls, build: Candidate) -> "FileSet":
        by_variant = build.source in (Source.CONDA, Source.URL)
        tag = build.variant if by_variant else build.local or ""
        return cls(build.version, build.platform, build.source, build.location, build.name, tag)

    @property
    def head(self) -> str:
        """The prefix of its lines, by which they can be found without parsing any."""
        return dump_compact_json([str(self.version), *self[1:]])[:-1] + ","


def format_file_lines(files: Mapping[FileSet, Iterable[File]]) -> list[str]:
    return [
        key.head + dump_compact_json(_to_row(file))[1:]
        for key in sorted(files)
        for file in sorted(files[key], key=lambda file: file.name)
    ]


def read_files(lines: Iterable[str]) -> dict[FileSet, Sequence[File]]:
    """Parse lines of `files/`. Those for the same file are merged as by `merge_files`."""
    found: dict[FileSet, list[File]] = {}
    for line in lines:
        version, platform, source, location, name, tag, *row = json.loads(line)
        key = FileSet(
            parse_version(version), Platform(platform), Source(source), location, name, tag
        )
        found.setdefault(key, []).append(File(row[0], tuple(row[1].split()), *row[2:]))
    return {key: tuple(merge_files((), files).values()) for key, files in found.items()}


def _to_row(file: File) -> list[str | None]:
    return [file.name, " ".join(file.pythons), file.sha256, *([file.url] if file.url else [])]


def merge_files(known: Iterable[File], listed: Iterable[File]) -> Mapping[str, File]:
    """Return the files by name. A listed file without a hash does not replace a known one."""
    files = {file.name: file for file in known}
    for file in listed:
        if file.sha256 or file.name not in files:
            files[file.name] = file
    return files
