"""Extract a log's known error messages, and its facts about the machine and the build."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from packaging.version import Version

from gpuresolve.catalog.breaks import list_known_errors
from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.gpus import find_gpu, identify
from gpuresolve.diagnose.log import LogLine, LogMatch, LogScanner
from gpuresolve.diagnose.signatures import Signature, load_fact_patterns, load_signatures
from gpuresolve.diagnose.surroundings import is_notice, is_warning
from gpuresolve.machine.info import MachineInfo
from gpuresolve.machine.parser import parse_machine_info
from gpuresolve.machine.selection import select_gpus
from gpuresolve.model.target import Gpu, Platform, Vendor
from gpuresolve.model.versions import Arch, Driver, parse_arch, parse_version
from gpuresolve.vendors.nvidia.tables import find_driver_reporting

_MACHINE = "machine"
_CUDA = "cuda"
_MAX_REPORTS = 4
_NEAR_LINES = 3
_UNITS = {"bytes": 1, "kib": 2**10, "mib": 2**20, "mb": 2**20, "gib": 2**30}


class LoggedArchs(NamedTuple):
    sass: tuple[Arch, ...]
    ptx: tuple[Arch, ...]


class LogFacts:
    """The messages and facts in a log. A property is None if the log does not state it."""

    def __init__(self, chunks: Iterable[str], given: str = "") -> None:
        """Scan the log. `given` lists installed packages, whose names may show their CUDA."""
        matches = _get_scanner().scan(chunks)
        # A name such as `mxnet-cu101` counts only if the log states no CUDA version.
        matches[_CUDA] = matches.get(_CUDA) or _get_scanner().scan([given]).get(_CUDA, [])
        self.messages = _drop_overridden(_select_messages(matches))
        self.breaks = [(e, matches[e.pattern]) for e in list_known_errors() if e.pattern in matches]
        """The known breaks whose errors it has, each with its matches."""
        self._hits = [
            match._replace(groups={**fact_pattern.states, **match.groups})
            for name, fact_pattern in load_fact_patterns().items()
            for match in matches.get(name, ())
        ] + [match for found in self.messages.values() for match in found]
        self.vendor = self._find_vendor()
        """AMD or Intel, if the log shows that one's software."""
        if self.vendor:
            for name in load_table("signatures/other_vendors")["only_without_vendor"]:
                self.messages.pop(name, None)
        self.machine = _parse_machine_reports(matches.get(_MACHINE, ()))

    def get_values(self, fact: str) -> list[str]:
        """Return a fact's distinct values, in the order of the patterns and then of the log."""
        return list(dict.fromkeys(match.groups[fact] for match in self._find_matches(fact)))

    def get_lines(self, *facts: str) -> list[LogLine]:
        """Return the first line that states each fact."""
        return [match.line for fact in facts for match in self._find_matches(fact)[:1]]

    def mentions(self, site: str) -> bool:
        """Return whether a traceback runs through that site-packages folder."""
        return any(site in match.line.text for match in self._find_matches("site"))

    @property
    def gpus(self) -> tuple[Gpu, ...]:
        """One GPU per compute capability, under the first name that the log gives it."""
        stated = [_parse_gpu(match.groups) for match in self._hits]
        found: dict[Arch | None, Gpu] = {}
        for gpu in (*(self.machine.gpus or ()), *stated):
            if gpu and gpu.vendor is Vendor.NVIDIA and (gpu.capability or gpu.alternatives):
                known = found.get(gpu.capability)
                if known is None or known.name == str(known.capability):
                    found[gpu.capability] = gpu
        return tuple(gpu for gpu in found.values() if gpu.capability or len(found) == 1)

    @property
    def other_gpus(self) -> tuple[Gpu, ...]:
        """The GPUs of the log's vendor: those of a report on the machine, else of a message."""
        named = map(find_gpu, (*self.get_values("chip"), *self.get_values("card")))
        listed = select_gpus(self.machine) or filter(None, named)
        # With no vendor's line, a card of AMD's or Intel's counts unless NVIDIA's is there too.
        is_alone = not (self.vendor or self.gpus or self.driver)
        own = (g for g in listed if g.chip and (is_alone or g.vendor is self.vendor))
        return tuple({gpu.chip: gpu for gpu in own}.values())

    @property
    def imported(self) -> list[str]:
        """The packages that its tracebacks run through, outermost first."""
        names = (name.lower().replace("_", "-") for name in self.get_values("imported"))
        return list(dict.fromkeys(names))

    @property
    def toolkit(self) -> Version | None:
        """The CUDA of the system's compiler."""
        return next(self._parse_cuda_versions("toolkit"), self.machine.toolkit)

    @property
    def vendors_lines(self) -> set[int]:
        """The numbers of the lines that AMD's or Intel's software wrote."""
        return {match.line.number for match in self._find_matches("vendor")}

    @property
    def driver(self) -> Driver | None:
        """The driver. If only its CUDA version is logged, that determines its branch."""
        cudas = filter(None, (self.machine.driver_cuda, *self._parse_cuda_versions("driver_cuda")))
        numbers = (text for text in self.get_values("driver") if not text.startswith("0"))
        stated = (
            self.machine.driver,
            *map(Driver.parse, numbers),
            *map(find_driver_reporting, cudas),
        )
        return next(filter(None, stated), None)

    @property
    def cuda(self) -> Version | None:
        """The build's CUDA version, perhaps only a major. None if the log has several majors."""
        found = list(self._parse_cuda_versions("cuda"))
        if len({version.major for version in found}) != 1:
            return None
        return max(found, key=lambda version: len(version.release))

    @property
    def cuda_at_most(self) -> Version | None:
        return min(self._parse_cuda_versions("cuda_at_most"), default=None)

    @property
    def cudnn(self) -> Version | None:
        return next(map(_parse_cudnn_version, self.get_values("cudnn")), None)

    @property
    def archs(self) -> LoggedArchs | None:
        text = next(iter(self.get_values("archs")), "").lower()
        sass = re.findall(r"(?:sm_|\b)(\d{1,2}\.?\d[af]?)\b", text)
        ptx = re.findall(r"compute_(\d{2,3}[af]?)\b", text)
        return (
            LoggedArchs(tuple(map(parse_arch, sass)), tuple(map(parse_arch, ptx))) if sass else None
        )

    def get_capability(self, fact: str) -> Arch | None:
        return next(filter(None, map(parse_capability, self.get_values(fact))), None)

    @property
    def platform(self) -> Platform | None:
        stated = next(map(Platform, self.get_values("platform")), None)
        return self.machine.platform if self.machine.cpu else stated or self.machine.platform

    @property
    def python(self) -> str | None:
        dotted = (re.sub(r"^3(?=\d)", "3.", text.lower()) for text in self.get_values("python"))
        return self.machine.python or next(dotted, None)

    @property
    def packages(self) -> list[str]:
        """The logged packages as pins. The last wins, as installers log removals first."""
        last = {
            match.groups["package"].lower(): match.groups["version"]
            for match in self._find_matches("package")
        }
        return [f"{name}=={version}" for name, version in last.items()]

    @property
    def free_bytes(self) -> float | None:
        amount = rf"(\d+\.?\d*) ?({'|'.join(_UNITS)})"
        found = (re.fullmatch(amount, text.lower()) for text in self.get_values("free"))
        return min((float(size[1]) * _UNITS[size[2]] for size in found if size), default=None)

    def _find_vendor(self) -> Vendor | None:
        """Return the vendor of an error, else of any other line."""
        of_errors = (load_signatures()[name].vendor for name in self.messages)
        return next(filter(None, (*of_errors, *map(Vendor, self.get_values("vendor")))), None)

    def _find_matches(self, fact: str) -> list[LogMatch]:
        return [match for match in self._hits if fact in match.groups]

    def _parse_cuda_versions(self, fact: str) -> Iterator[Version]:
        return map(_parse_cuda_version, self.get_values(fact))


@cache
def _get_scanner() -> LogScanner:
    patterns = {
        name: row.patterns
        for table in (load_fact_patterns(), load_signatures())
        for name, row in table.items()
    }
    patterns |= {known.pattern: [known.pattern] for known in list_known_errors()}
    return LogScanner(patterns, opening=_MACHINE)


def _select_messages(matches: Mapping[str, list[LogMatch]]) -> dict[str, list[LogMatch]]:
    """Return each signature's matches. HIP copies CUDA's words, so a vendor's own take the line."""
    matched = [signature for name, signature in load_signatures().items() if name in matches]
    taken = {match.line for each in matched if each.vendor for match in matches[each.name]}
    selected = {
        each.name: [
            match._replace(groups={**match.groups, "vendor": each.vendor}) if each.vendor else match
            for match in matches[each.name]
            if (each.vendor or match.line not in taken) and _counts(each, match)
        ]
        for each in matched
    }
    return {name: found for name, found in selected.items() if found}


def _counts(signature: Signature, match: LogMatch) -> bool:
    if signature.unless and re.search(signature.unless, match.line.text, re.IGNORECASE):
        return False
    return not (signature.vague and is_notice(match))


def _drop_overridden(messages: Mapping[str, list[LogMatch]]) -> dict[str, list[LogMatch]]:
    """Return the messages without the matches that a more exact one beside them explains."""
    kept = dict(messages)
    for name, matches in messages.items():
        signature = load_signatures()[name]
        explaining = [own for own in matches if not (signature.vague and is_warning(own))]
        for other in signature.overrides:
            kept[other] = [
                match
                for match in kept.get(other, ())
                if all(abs(match.line.number - own.line.number) > _NEAR_LINES for own in explaining)
            ]
    return {name: found for name, found in kept.items() if found}


def _parse_machine_reports(report_starts: Sequence[LogMatch]) -> MachineInfo:
    reports = (match.following.decode(errors="ignore") for match in report_starts[:_MAX_REPORTS])
    return parse_machine_info("\n".join(reports)) or MachineInfo()


def _parse_gpu(groups: Mapping[str, str]) -> Gpu | None:
    if capability := parse_capability(groups.get("capability", "")):
        return identify(groups.get("gpu", str(capability)), capability)
    return find_gpu(groups["gpu"]) if "gpu" in groups else None


def parse_capability(text: str) -> Arch | None:
    """Parse `8.6`, `sm_86` or `8 minor: 6`."""
    gpu = find_gpu("sm_" + re.sub(r"\D", "", text)) if text else None
    return gpu.capability if gpu else None


def _parse_cuda_version(text: str) -> Version:
    """Parse `11.8`, CUDA_VERSION's `11080`, a tag's `118` or `92`, or a bare major."""
    if "." in text:
        return parse_version(text)
    number = int(text)
    if number >= 1000:
        return parse_version(f"{number // 1000}.{number % 1000 // 10}")
    return parse_version(f"{number // 10}.{number % 10}" if number >= 50 else text)


def _parse_cudnn_version(text: str) -> Version:
    """Parse `8.9`, or CUDNN_VERSION's `8907` and, from cuDNN 9 on, `91002`."""
    if "." in text:
        return parse_version(text)
    major, rest = divmod(int(text), 10 ** (len(text) - 1))
    return parse_version(f"{major}.{rest // 100}")
