"""Adapter for NVIDIA's wheels, which finds each one's toolkit from the metapackage's pins."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from threading import Lock

from packaging.version import Version

from gpuresolve.catalog.facts import set_fact
from gpuresolve.model.candidate import Candidate, Evidence, Grade, Provision
from gpuresolve.model.versions import parse_pep508, to_minor
from gpuresolve.net.client import HttpClient
from gpuresolve.net.metadata import fetch_wheel_metadata
from gpuresolve.net.simple_api import fetch_project_links
from gpuresolve.refresh.requirements import (
    evaluate_requirements,
    is_listed_in,
    parse_requirement_name,
)
from gpuresolve.refresh.settings import get_cuda_extras
from gpuresolve.refresh.wheels import METADATA, SampleWheel

_METAPACKAGE = "cuda-toolkit"
_PACKAGE_NAME = Evidence(Grade.INFERRED, "the CUDA major in the package's name")
_FETCH_LOCK = Lock()


def describe_wheel(wheel: SampleWheel) -> Iterator[Candidate]:
    draft = wheel.draft
    extras = get_cuda_extras(draft)
    requires = evaluate_requirements(wheel.requirements, draft, extras)
    build = set_fact(replace(draft, extras=extras), "requires", METADATA, requires=requires)
    if is_listed_in(draft.name, "cudnn_packages"):
        build = set_fact(build, "cudnn", METADATA, cudnn=Version(draft.version.base_version))
    if draft.name == _METAPACKAGE:
        build = replace(build, libraries=Provision.PACKAGES)
    if found := _find_toolkit(wheel):
        cuda, evidence = found
        yield set_fact(build, "cuda", evidence, cuda=cuda, variant=f"cu{cuda.major}")


def _find_toolkit(wheel: SampleWheel) -> tuple[Version, Evidence] | None:
    """Return the CUDA toolkit that the wheel belongs to, and the evidence for it."""
    name, version = wheel.draft.name, wheel.draft.version
    if name == _METAPACKAGE:
        return to_minor(version), METADATA
    with _FETCH_LOCK:
        toolkits = _fetch_toolkit_pins(wheel.client).get(name, {})
    if nearest := max((pin for pin in toolkits if pin <= version), default=None):
        cuda = toolkits[nearest]
        if nearest == version:
            return cuda, Evidence(Grade.DOCUMENTED, f"{_METAPACKAGE} {cuda} pins it")
        return cuda, Evidence(Grade.INFERRED, f"{_METAPACKAGE} {cuda} pins {nearest}")
    major = re.search(r"-cu([0-9]+)$", name)
    return (Version(f"{major[1]}.0"), _PACKAGE_NAME) if major else None


@cache
def _fetch_toolkit_pins(client: HttpClient) -> dict[str, dict[Version, Version]]:
    """Return, by package and version, the first toolkit that pins that version."""
    found: dict[str, dict[Version, Version]] = {}
    for link in fetch_project_links(client, client.indexes[0], _METAPACKAGE) or ():
        if not link.is_wheel or link.yanked:
            continue
        metadata = fetch_wheel_metadata(client, link)
        cuda = to_minor(Version(metadata["version"]))
        for text in {line.partition(";")[0] for line in metadata.get("requires_dist", ())}:
            for clause in parse_pep508(text).specifier:
                if clause.operator in ("==", ">="):
                    pins = found.setdefault(parse_requirement_name(text), {})
                    pin = Version(clause.version.removesuffix(".*"))
                    pins[pin] = min(cuda, pins.get(pin, cuda))
    return found
