"""Measure the GPU code of a local wheel, a wheel on an index, or an installed package.

The package's recipe in `measuring.toml` says which build headers and libraries to read.
"""

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from posixpath import basename
from typing import TYPE_CHECKING, NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve import __version__
from gpuresolve.binaries.members import (
    InstalledFiles,
    PackageFiles,
    choose_deciding,
    describe_libraries,
    list_own_libraries,
    scan_member,
)
from gpuresolve.binaries.other_vendors import (
    add_other_vendors,
    find_flaw,
    find_other_recipe,
    measure_by_recipe,
)
from gpuresolve.binaries.remembered import recall_or_measure
from gpuresolve.binaries.scan import (
    MIN_SHARE,
    LibraryScan,
    count_by_arch,
    find_dominant_targets,
    find_main_targets,
)
from gpuresolve.catalog.data import load_table
from gpuresolve.model.measurement import MeasuredLibrary, Measurement
from gpuresolve.model.versions import Arch
from gpuresolve.text import decode
from gpuresolve.vendors.nvidia.fatbins import FatbinTargets
from gpuresolve.vendors.nvidia.headers import (
    NO_GPU_CODE,
    CudaFacts,
    find_pinned_cudnn,
    parse_cuda_from_name,
    parse_library_names,
    read_header,
)

if TYPE_CHECKING:
    from packaging.metadata import RawMetadata

    from gpuresolve.model.files import Link
    from gpuresolve.net.archives import ZipArchive
    from gpuresolve.net.client import HttpClient


# A library's first fatbins may lack some of its SASS, but they have all of its PTX.
_PTX_SAMPLE_SIZE = 50
_NOTABLE_SHARE = 0.1
_DECIDING_SHARE = 0.05


class Recipe(NamedTuple):
    """The files to read in a package. The comment atop `measuring.toml` describes the fields."""

    headers: tuple[dict[str, str], ...] = ()
    libraries: tuple[str, ...] = ()
    linking: tuple[str, ...] = ()


def find_recipe(package: str) -> Recipe:
    name = canonicalize_name(package)
    for entry in load_table("measuring")["recipes"]:
        if any(fnmatchcase(name, pattern) for pattern in entry["packages"]):
            return Recipe(*(tuple(entry.get(field, ())) for field in Recipe._fields))
    return Recipe()


class WheelInspector:
    """Collects facts about one package. Each step fills in what earlier steps left unknown."""

    def __init__(self, files: PackageFiles, name: str, version: Version) -> None:
        self.facts = CudaFacts()
        self._files, self._name, self._version = files, name, version
        self._recipe = find_recipe(name)
        self._how = "no build header states the architectures"
        self._notes: list[str] = []
        self._libraries: tuple[MeasuredLibrary, ...] | None = None
        self._scans: dict[tuple[str, int | None], LibraryScan] = {}

    def to_measurement(self) -> Measurement:
        how, notes = self._how, tuple(self._notes)
        return Measurement(self._name, self._version, *self.facts, how, notes, self._libraries)

    def get_whole_scans(self) -> dict[str, LibraryScan]:
        return {name: scan for (name, limit), scan in self._scans.items() if limit is None}

    def read_headers(self) -> None:
        for header in self._recipe.headers:
            for member in self._find(header["path"])[:1]:
                stated = read_header(decode(self._files.read(member)), header)
                if self.facts.sass is None and stated.sass is not None:
                    self._how = f"build header {basename(member)}"
                self.facts = self.facts.merge(stated)
            # A CPU build may ship the other headers all the same, filled with defaults.
            if self.facts == NO_GPU_CODE:
                return

    def sample_ptx(self) -> None:
        """Read PTX targets from the start of the main library, for headers that list only SASS."""
        if found := self._scan_main_library(_PTX_SAMPLE_SIZE):
            member, scan = found
            self.facts = self.facts._replace(ptx=find_main_targets(scan.main_counts).ptx)
            self._how += f", and the first fatbins of {basename(member)} for PTX"

    def scan(self, all_members: Sequence[str] | None = None) -> None:
        """Scan the recipe's library, or else all the package's own among `all_members`."""
        found = self._scan_main_library()
        if not found and all_members is not None:
            own = {name: self._scan(name) for name in list_own_libraries(all_members)}
            counts = {name: scan.main_counts.total() for name, scan in own.items()}
            if deciding := choose_deciding(_find_targets(own), counts, _DECIDING_SHARE):
                found = deciding, own[deciding]
            else:
                self._record_no_gpu_code()
        if found:
            self._record_scan(*found)
        if all_members is not None:
            scans = self.get_whole_scans()
            deciding = found[0] if found else None
            self._libraries = describe_libraries(scans, _find_targets(scans), deciding, all_members)

    def read_library_names(self, names: Iterable[str]) -> None:
        self.facts = self.facts.merge(parse_library_names(names))

    def read_metadata(self, metadata: "RawMetadata", filename: str) -> None:
        """Read the wheel's name and pins. A pinned cuDNN overrides the build's, as it is loaded."""
        facts = self.facts.merge(CudaFacts(cuda=parse_cuda_from_name(self._name, self._version)))
        if facts.cuda and str(facts.cuda) != str(self.facts.cuda):
            self._notes.append(f"CUDA {facts.cuda} is what the wheel's name says")
        self.facts = facts._replace(cudnn=find_pinned_cudnn(metadata, filename) or facts.cudnn)

    def _record_scan(self, member: str, scan: LibraryScan) -> None:
        """Record the scan's targets, which override a header's, and the libraries it links."""
        main = find_main_targets(scan.main_counts)
        stated = self.facts
        agrees = stated.sass == main.sass and stated.ptx in (None, main.ptx)
        if stated.sass is not None and not agrees:
            targets = _format_targets(stated.sass, stated.ptx)
            self._notes.append(f"the {self._how} says otherwise: {targets}")
        self.facts = stated._replace(sass=main.sass, ptx=main.ptx)
        self._how = f"scan of {basename(member)}"
        self._notes += _describe_outliers(main, scan)
        others = [name for pattern in self._recipe.linking for name in self._find(pattern)]
        for name in (member, *others):
            self.read_library_names(self._scan(name).linked)

    def _record_no_gpu_code(self) -> None:
        if self.facts.sass or self.facts.ptx:
            self._notes.append("the scan found no fatbin to confirm the header")
            return
        self.facts = self.facts.merge(NO_GPU_CODE)
        self._how = "scan of the wheel's own libraries"
        self.read_library_names(name for scan in self._scans.values() for name in scan.linked)

    def _scan_main_library(self, limit: int | None = None) -> tuple[str, LibraryScan] | None:
        """Return the first library of the recipe that has GPU code, and its scan."""
        scans = (self._scan_best(self._find(pattern), limit) for pattern in self._recipe.libraries)
        return next(filter(None, scans), None)

    def _scan_best(self, names: Iterable[str], limit: int | None) -> tuple[str, LibraryScan] | None:
        """Return the member with the most fatbins, and its scan."""
        scans = [(member, self._scan(member, limit)) for member in names]
        with_code = [pair for pair in scans if pair[1].main_counts]
        return max(with_code, key=lambda pair: pair[1].main_counts.total(), default=None)

    def _scan(self, member: str, limit: int | None = None) -> LibraryScan:
        if (member, limit) not in self._scans:
            chunks = self._files.iter_chunks(member)
            self._scans[member, limit] = scan_member(self._files, member, chunks, limit)
        return self._scans[member, limit]

    def _find(self, pattern: str) -> list[str]:
        # Some old wheels keep their packages under `.data/purelib` or `.data/platlib`.
        return self._files.find(pattern) or self._files.find(f"*.data/p*lib/{pattern}")


def _find_targets(scans: Mapping[str, LibraryScan]) -> dict[str, FatbinTargets]:
    return {name: find_main_targets(scan.main_counts) for name, scan in scans.items()}


def _describe_outliers(main: FatbinTargets, scan: LibraryScan) -> list[str]:
    """Return notes on significant differences between a library and its main targets."""
    notes, total, embedded_count = [], scan.main_counts.total(), scan.embedded.total()
    if not find_dominant_targets(scan.main_counts):
        notes.append(f"no set of targets dominates, so each in {MIN_SHARE:.0%} of fatbins counts")
    sass_counts = sorted(count_by_arch(scan.main_counts, "sass").items())
    rare = (f"{arch} in {count:,}" for arch, count in sass_counts if arch not in main.sass)
    if partial := ", ".join(rare):
        notes.append(f"not counted, as only some of {total:,} fatbins have it: {partial}")
    embedded = find_main_targets(scan.embedded)
    if embedded != main and embedded_count >= total * _NOTABLE_SHARE:
        targets = _format_targets(*embedded)
        notes.append(f"{embedded_count:,} more fatbins, embedded as data, mostly have {targets}")
    return notes


def _format_targets(sass: tuple[Arch, ...], ptx: tuple[Arch, ...] | None) -> str:
    text = f"SASS {' '.join(map(str, sass)) or 'none'}"
    return text if ptx is None else f"{text} and PTX {' '.join(map(str, ptx)) or 'none'}"


def measure_wheel(wheel: "ZipArchive", filename: str, deep: bool = False) -> Measurement:
    """Measure a wheel by its headers. Scan it too if they list no architectures, or if `deep`."""
    from gpuresolve.net.metadata import read_archive_metadata

    metadata = read_archive_metadata(wheel, filename)
    try:
        name, version = metadata["name"].strip(), Version(metadata["version"])
    except ValueError:
        name = ""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", name):
        raise wheel.make_error("its METADATA has an invalid name or version")
    name, members = canonicalize_name(name), wheel.find("*")
    inspector = WheelInspector(wheel, name, version)
    inspector.read_headers()
    may_skip = not (deep or inspector.facts.sass or inspector.facts.cuda)
    if may_skip and (found := measure_by_recipe(wheel, name, version, members)):
        return found
    if deep or inspector.facts.sass is None:
        inspector.scan(members)
    elif inspector.facts.ptx is None:
        inspector.sample_ptx()
    inspector.read_library_names(wheel.find("*cud*"))
    if inspector.facts.sass or inspector.facts.ptx:
        inspector.read_metadata(metadata, filename)
    elif filename.endswith("-any.whl"):
        # What it links serves an optional library, since the wheel installs on any system.
        inspector.facts = NO_GPU_CODE
    found, scans = inspector.to_measurement(), inspector.get_whole_scans()
    if not (found.sass or found.ptx) and (flaw := find_flaw(scans)):
        raise wheel.make_error(flaw)
    # A header that states CUDA's architectures has spared the scan, and says all.
    return found if found.sass and not scans else add_other_vendors(found, wheel, members, scans)


def measure_link(client: "HttpClient", link: "Link", deep: bool = False) -> Measurement:
    """Measure a wheel on an index. The result is cached permanently, so it is read only once."""
    from gpuresolve.net.archives import open_wheel

    def measure() -> Measurement:
        with open_wheel(client, link) as wheel:
            return measure_wheel(wheel, link.filename, deep)

    name = canonicalize_name(link.filename.partition("-")[0])
    recipe, other = (
        zlib.crc32(repr(find(name)).encode()) for find in (find_recipe, find_other_recipe)
    )
    first_key = f"measurement {__version__} {recipe} {deep} {link.cache_key}"
    older_keys = f"{first_key} 2", first_key
    return recall_or_measure(client, link, f"{first_key} 3 {other}", older_keys, measure)


def measure_installed(
    site_packages: Path, name: str, version: Version, scan: bool = False
) -> Measurement:
    """Measure a package by its headers. With `scan`, read what they lack from its main library."""
    files, name = InstalledFiles(site_packages), canonicalize_name(name)
    inspector = WheelInspector(files, name, version)
    inspector.read_headers()
    is_cuda = inspector.facts.sass or inspector.facts.cuda
    if scan and not is_cuda and (found := measure_by_recipe(files, name, version, None)):
        return found
    if scan and inspector.facts.sass is None:
        inspector.scan()
    elif scan and inspector.facts.ptx is None:
        inspector.sample_ptx()
    return inspector.to_measurement()
