"""GPU packages above the frameworks: their measured wheels, and the facts that no binary shows."""

import json
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from packaging.version import Version

from gpuresolve.catalog.records import dump_compact_json
from gpuresolve.model.candidate import Evidence, Grade
from gpuresolve.model.files import Link
from gpuresolve.model.measurement import Measurement
from gpuresolve.model.versions import allows_version

WHEELS = "wheels"
"""The catalog's folder of measurements."""
_DIGITS_OF_A_HASH = 10
_OTHER_VENDORS = ("gfx", "gfx_without_blas", "hip", "rocm", "sycl")


class PackageFacts(NamedTuple):
    """The rows of `packages.toml` for one release, of which the later ones take precedence."""

    is_read: bool = True
    """Whether its wheel can tell anything."""
    cuda_is_version: bool = False
    oldest: str | None = None
    newest: str | None = None
    """The capabilities that it runs on, where its kernels do not show them."""
    needs: Sequence[str] = ()
    """Libraries that its binaries do not name."""
    fallback: str | None = None
    """What it does where its GPU code cannot run, if what requires it works all the same."""
    is_optional: bool = False
    """It skips those of its libraries that do not load."""
    has_cpu_releases: bool = False
    """Its releases without GPU code do its main job."""
    default_library: str | None = None
    default_on: Sequence[int] = ()
    """A glob of a further library, and the GPU majors on which it is used unasked."""
    loads_nearest: bool = False
    """Lacking a library for its framework's CUDA, it loads another of that major."""
    built_against: str | None = None
    framework_releases: Mapping[str, str] = {}
    """By its own releases, those of that framework."""
    module: str | None = None
    """What it installs that other packages do too, so that an environment can hold only one."""
    evidence: Evidence | None = None


def merge_facts(rows: Iterable[Mapping[str, Any]], version: Version) -> PackageFacts:
    fields: dict[str, Any] = {}
    for row in rows:
        if allows_version(row.get("versions", ""), version):
            fields |= {key: value for key, value in row.items() if key in PackageFacts._fields}
            fields["evidence"] = Evidence(Grade(row["grade"]), row["source"])
    return PackageFacts(**fields)


def select_rows(table: Mapping[str, Any], name: str) -> list[Mapping[str, Any]]:
    return [row for row in table["facts"] if any(fnmatchcase(name, g) for g in row["names"])]


def get_platform_tag(filename: str) -> str:
    return filename.removesuffix(".whl").rpartition("-")[2]


class MeasuredWheels(NamedTuple):
    """A release's wheels that differ only by Python. One was read, and stands for them all."""

    tag: str
    hashes: Sequence[str]
    """The first digits of each one's SHA-256."""
    measurement: Measurement

    @classmethod
    def of(cls, links: Sequence[Link], measurement: Measurement) -> "MeasuredWheels":
        hashes = sorted(link.sha256[:_DIGITS_OF_A_HASH] for link in links if link.sha256)
        return cls(get_platform_tag(links[0].filename), hashes, measurement)

    def includes(self, link: Link) -> bool:
        """Return whether it is one of them. Another index may have another file of that name."""
        if link.sha256 and self.hashes:
            return link.sha256[:_DIGITS_OF_A_HASH] in self.hashes
        return get_platform_tag(link.filename) == self.tag

    def to_line(self) -> str:
        fields = self.measurement.to_dict()
        libraries = [library.to_dict() for library in self.measurement.libraries or ()]
        fields["libraries"] = [{k: v for k, v in found.items() if v} for found in libraries]
        head = {"version": fields["version"], "platform": self.tag, "sha256": self.hashes}
        unused = {"cudnn", "notes", *(key for key in _OTHER_VENDORS if not fields[key])}
        kept = {key: value for key, value in fields.items() if key not in unused}
        return dump_compact_json(head | kept)

    @classmethod
    def from_line(cls, line: str) -> "MeasuredWheels":
        record = json.loads(line)
        return cls(record["platform"], record["sha256"], Measurement.from_dict(record))
