"""Fill in the facts that no file of a build states: from documentation, or by inference.

Inference copies a fact from another build of the same or a nearby release, called the donor. Only
measured or documented facts are copied, so the order of the builds does not matter.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from packaging.requirements import Requirement

from gpuresolve.catalog.facts import FIELDS, get_fact_values, get_grade, get_rank, set_fact
from gpuresolve.catalog.records import from_record
from gpuresolve.model.candidate import Candidate, Evidence, File, Grade, Provision
from gpuresolve.model.versions import parse_arch, parse_specifier, parse_version
from gpuresolve.refresh.requirements import parse_requirement_name
from gpuresolve.refresh.settings import Row

# The keys by which a row selects builds. Each is the plural of a field of `Candidate`.
_SELECTORS = ("names", "variants", "platforms", "sources", "locations")
_PARSERS: Mapping[str, Callable[[Any], Any]] = {
    "requires": tuple,
    "conda_depends": tuple,
    "glibc": parse_version,
    "cuda": parse_version,
    "cuda_range": str,
    "cudnn": parse_version,
    "cudnn_range": str,
    "sass": lambda archs: tuple(map(parse_arch, archs)),
    "ptx": lambda archs: tuple(map(parse_arch, archs)),
}
FACT_KEYS = {*_SELECTORS, *_PARSERS, "releases", "libraries", "pins", "grade", "cite"}


def parse_declared_build(project: str, row: Row) -> tuple[Candidate, list[File]]:
    """Return the build that a `[[builds]]` row describes, and its files."""
    facts = ["listing", *_parse_facts(row)]
    build = from_record(project, {"name": project, **row})
    evidence = {**dict.fromkeys(facts, _parse_evidence(row)), **build.evidence}
    files = [
        File(file["name"], tuple(file.get("pythons", ())), file.get("sha256"), file.get("url"))
        for file in row.get("files", ())
    ]
    return replace(build, evidence=evidence), files


def apply_documented_facts(build: Candidate, rows: Sequence[Row]) -> Candidate:
    """Return the build with each documented fact, unless it has better evidence for it."""
    for row in _select_rows(build, rows):
        if "libraries" in row and build.cuda and build.libraries is not Provision.PACKAGES:
            build = replace(build, libraries=Provision(row["libraries"]))
        evidence = _parse_evidence(row)
        for fact, values in _parse_facts(row).items():
            if _can_override(build, fact, evidence, values):
                build = set_fact(build, fact, evidence, **values)
    return build


def apply_documented_pins(build: Candidate, rows: Sequence[Row]) -> Candidate:
    """Return the build with documented pins in place of unbounded or missing requirements."""
    for row in _select_rows(build, [row for row in rows if "pins" in row]):
        for pin in row["pins"]:
            name = parse_requirement_name(pin)
            existing = [text for text in build.requires if parse_requirement_name(text) == name]
            if not any(map(_is_bounded, existing)):
                requires = tuple(sorted(set(build.requires) - set(existing) | {pin}))
                # A pin alone does not make the rest of the requirements known.
                evidence = build.evidence.get("requires", Evidence(Grade.INFERRED, row["cite"]))
                build = set_fact(build, "requires", evidence, requires=requires)
    return build


def find_contradictions(build: Candidate, rows: Sequence[Row]) -> Iterator[str]:
    """Yield a message for each measured fact that differs from the documented one."""
    stated = {
        fact: (values, row["cite"])
        for row in _select_rows(build, rows)
        if _parse_evidence(row).grade is Grade.DOCUMENTED
        for fact, values in _parse_facts(row).items()
    }
    for fact, (values, cite) in stated.items():
        if get_grade(build, fact) is not Grade.MEASURED:
            continue
        for name, measured in get_fact_values(build, fact).items():
            if name in values and measured is not None and not _is_same(measured, values[name]):
                yield (
                    f"{build} for {build.platform}: {name} measured as {_format(measured)}, "
                    f"where {cite} has {_format(values[name])}"
                )


def _select_rows(build: Candidate, rows: Sequence[Row]) -> Iterator[Row]:
    version = str(build.version)
    for row in rows:
        fits = (getattr(build, key[:-1]) in row[key] for key in _SELECTORS if key in row)
        if _is_in_range(row.get("releases", ""), version) and all(fits):
            yield row


@cache
def _is_in_range(releases: str, version: str) -> bool:
    return parse_specifier(releases).contains(version)


def _parse_evidence(row: Row) -> Evidence:
    return Evidence(Grade(row.get("grade", Grade.DOCUMENTED)), row["cite"])


def _parse_facts(row: Row) -> dict[str, dict[str, Any]]:
    found = {
        fact: {name: _PARSERS[name](row[name]) for name in fields if name in row}
        for fact, fields in FIELDS.items()
    }
    return {fact: values for fact, values in found.items() if values}


def _can_override(
    build: Candidate, fact: str, evidence: Evidence, values: Mapping[str, Any]
) -> bool:
    if fact == "glibc" and build.glibc is not None:
        # Tags understate glibc: wheels tagged manylinux1 were built on far newer systems.
        return bool(values["glibc"] > build.glibc)
    return evidence.grade.rank <= get_rank(build, fact)


def _is_bounded(requirement: str) -> bool:
    operators = {clause.operator for clause in Requirement(requirement).specifier}
    return bool(operators & {"==", "~="} or (operators & {">", ">="} and operators & {"<", "<="}))


def _is_same(measured: object, documented: object) -> bool:
    """Return whether the values are equal, or one is a prefix of the other (7.6, 7.6.5)."""
    pairs = zip(_format(measured).split("."), _format(documented).split("."), strict=False)
    is_prefix = not isinstance(measured, tuple) and all(one == other for one, other in pairs)
    return measured == documented or is_prefix


def _format(value: object) -> str:
    return (" ".join(map(str, value)) or "none") if isinstance(value, tuple) else str(value)
