"""Inspect a package's files as its recipe directs: first the headers, then the libraries."""

from collections.abc import Generator, Iterable
from contextlib import closing
from posixpath import basename
from typing import Protocol

from packaging.metadata import RawMetadata
from packaging.version import Version

from gpuresolve.binaries.dependencies import from_library_names, named_cuda, pinned_cudnn
from gpuresolve.binaries.fatbins import MOST_HEADERS, Kernels, TooManyHeadersError
from gpuresolve.binaries.headers import NO_GPU_CODE, Facts, read_header
from gpuresolve.binaries.measurement import Measurement
from gpuresolve.binaries.recipes import is_library, is_vendored, recipe_for
from gpuresolve.binaries.scan import (
    TRACE_SHARE,
    Scan,
    dominant_targets,
    holders,
    main_targets,
    scan_library,
)
from gpuresolve.errors import GpuResolveError
from gpuresolve.model.versions import Arch
from gpuresolve.text import decode

# A library's first fatbins may lack some of its SASS, but they have all of its PTX.
_PTX_SAMPLE_SIZE = 50
_NOTABLE_SHARE = 0.1


class PackageFiles(Protocol):
    """The files of a wheel or of an installed package."""

    def find(self, pattern: str) -> list[str]: ...

    def read(self, name: str) -> bytes: ...

    def chunks(self, name: str) -> Generator[bytes]: ...

    def refuse(self, cause: str, /) -> GpuResolveError: ...


class Examination:
    """Collects facts about one package. Each step fills in what earlier steps left unknown."""

    def __init__(self, files: PackageFiles, name: str, version: Version) -> None:
        self.facts = Facts()
        self._files, self._name, self._version = files, name, version
        self._recipe = recipe_for(name)
        self._how = "no build header states the architectures"
        self._notes: list[str] = []
        self._scans: dict[tuple[str, int | None], Scan] = {}

    def result(self) -> Measurement:
        return Measurement(self._name, self._version, *self.facts, self._how, tuple(self._notes))

    def read_headers(self) -> None:
        for header in self._recipe.headers:
            for member in self._find(header["path"])[:1]:
                stated = read_header(decode(self._files.read(member)), header)
                if self.facts.sass is None and stated.sass is not None:
                    self._how = f"build header {basename(member)}"
                self.facts = self.facts.completed_by(stated)
            # A CPU build may ship the other headers all the same, filled with defaults.
            if self.facts == NO_GPU_CODE:
                return

    def sample_ptx(self) -> None:
        """Read PTX targets from the start of the main library, for headers that list only SASS."""
        if found := self._scan_main_library(_PTX_SAMPLE_SIZE):
            member, scan = found
            self.facts = self.facts._replace(ptx=main_targets(scan.deciding).ptx)
            self._how += f", and the first fatbins of {basename(member)} for PTX"

    def scan(self, all_members: Iterable[str] | None = None) -> None:
        """Scan the recipe's library, or else the one in `all_members` with the most fatbins."""
        found = self._scan_main_library()
        if not found and all_members is not None:
            own = (name for name in all_members if is_library(name) and not is_vendored(name))
            if not (found := self._scan_best(own, None)):
                self._record_no_gpu_code()
        if found:
            self._record_scan(*found)

    def read_library_names(self, names: Iterable[str]) -> None:
        self.facts = self.facts.completed_by(from_library_names(names))

    def read_metadata(self, metadata: RawMetadata, filename: str) -> None:
        """Read the wheel's name and pins. A pinned cuDNN overrides the build's, as it is loaded."""
        facts = self.facts.completed_by(Facts(cuda=named_cuda(self._name, self._version)))
        if facts.cuda and str(facts.cuda) != str(self.facts.cuda):
            self._notes.append(f"CUDA {facts.cuda} is what the wheel's name says")
        self.facts = facts._replace(cudnn=pinned_cudnn(metadata, filename) or facts.cudnn)

    def _record_scan(self, member: str, scan: Scan) -> None:
        """Record the scan's targets, which override a header's, and the libraries it links."""
        main = main_targets(scan.deciding)
        stated = self.facts
        if stated.sass is not None and (
            stated.sass != main.sass or stated.ptx not in (None, main.ptx)
        ):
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
        self.facts = self.facts.completed_by(NO_GPU_CODE)
        self._how = "scan of the wheel's own libraries"
        self.read_library_names(name for scan in self._scans.values() for name in scan.linked)

    def _scan_main_library(self, limit: int | None = None) -> tuple[str, Scan] | None:
        """Return the first library of the recipe that has GPU code, and its scan."""
        scans = (self._scan_best(self._find(pattern), limit) for pattern in self._recipe.libraries)
        return next(filter(None, scans), None)

    def _scan_best(self, names: Iterable[str], limit: int | None) -> tuple[str, Scan] | None:
        """Return the member with the most fatbins, and its scan."""
        scans = [(member, self._scan(member, limit)) for member in names]
        with_code = [pair for pair in scans if pair[1].deciding]
        return max(with_code, key=lambda pair: pair[1].deciding.total(), default=None)

    def _scan(self, member: str, limit: int | None = None) -> Scan:
        if (member, limit) not in self._scans:
            try:
                with closing(self._files.chunks(member)) as chunks:
                    self._scans[member, limit] = scan_library(chunks, limit)
            except TooManyHeadersError:
                cause = f"{member} has more fatbin headers than the limit of {MOST_HEADERS:,}"
                raise self._files.refuse(cause) from None
        return self._scans[member, limit]

    def _find(self, pattern: str) -> list[str]:
        # Some old wheels keep their packages under `.data/purelib` or `.data/platlib`.
        return self._files.find(pattern) or self._files.find(f"*.data/p*lib/{pattern}")


def _describe_outliers(main: Kernels, scan: Scan) -> list[str]:
    """Return notes on significant differences between a library and its main targets."""
    notes, total, embedded_count = [], scan.deciding.total(), scan.elsewhere.total()
    if not dominant_targets(scan.deciding):
        notes.append(f"no set of targets dominates, so each in {TRACE_SHARE:.0%} of fatbins counts")
    sass_counts = sorted(holders(scan.deciding, "sass").items())
    if partial := ", ".join(
        f"{arch} in {count:,}" for arch, count in sass_counts if arch not in main.sass
    ):
        notes.append(f"not counted, as only some of {total:,} fatbins have it: {partial}")
    embedded = main_targets(scan.elsewhere)
    if embedded != main and embedded_count >= total * _NOTABLE_SHARE:
        targets = _format_targets(*embedded)
        notes.append(f"{embedded_count:,} more fatbins, embedded as data, mostly have {targets}")
    return notes


def _format_targets(sass: tuple[Arch, ...], ptx: tuple[Arch, ...] | None) -> str:
    text = f"SASS {' '.join(map(str, sass)) or 'none'}"
    return text if ptx is None else f"{text} and PTX {' '.join(map(str, ptx)) or 'none'}"
