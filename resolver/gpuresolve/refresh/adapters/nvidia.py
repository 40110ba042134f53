"""Adapter for NVIDIA's wheels, which finds each one's toolkit from the metapackage's pins."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from threading import Lock

from packaging.version import Version

from gpuresolve.catalog.facts import with_fact
from gpuresolve.model.build import Build, Evidence, Grade, Libraries
from gpuresolve.model.versions import as_requirement, minor_of
from gpuresolve.net.client import Client
from gpuresolve.net.listings import project_files
from gpuresolve.net.metadata import wheel_metadata
from gpuresolve.refresh.extras import extras_of
from gpuresolve.refresh.requirements import decided, is_among, name_of
from gpuresolve.refresh.wheel import METADATA, Wheel

_METAPACKAGE = "cuda-toolkit"
_PACKAGE_NAME = Evidence(Grade.INFERRED, "the CUDA major in the package's name")
_FETCH_LOCK = Lock()


def describe_wheel(wheel: Wheel) -> Iterator[Build]:
    draft = wheel.draft
    extras = extras_of(draft)
    requires = decided(wheel.requirements, draft, extras)
    build = with_fact(replace(draft, extras=extras), "requires", METADATA, requires=requires)
    if is_among(draft.name, "cudnn_packages"):
        build = with_fact(build, "cudnn", METADATA, cudnn=Version(draft.version.base_version))
    if draft.name == _METAPACKAGE:
        build = replace(build, libraries=Libraries.PACKAGES)
    if found := _find_toolkit(wheel):
        cuda, evidence = found
        yield with_fact(build, "cuda", evidence, cuda=cuda, variant=f"cu{cuda.major}")


def _find_toolkit(wheel: Wheel) -> tuple[Version, Evidence] | None:
    """Return the CUDA toolkit that the wheel belongs to, and the evidence for it."""
    name, version = wheel.draft.name, wheel.draft.version
    if name == _METAPACKAGE:
        return minor_of(version), METADATA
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
def _fetch_toolkit_pins(client: Client) -> dict[str, dict[Version, Version]]:
    """Return, by package and version, the first toolkit that pins that version."""
    found: dict[str, dict[Version, Version]] = {}
    for link in project_files(client, client.indexes[0], _METAPACKAGE) or ():
        if not link.is_wheel or link.yanked:
            continue
        metadata = wheel_metadata(client, link)
        cuda = minor_of(Version(metadata["version"]))
        for text in {line.partition(";")[0] for line in metadata.get("requires_dist", ())}:
            for clause in as_requirement(text).specifier:
                if clause.operator in ("==", ">="):
                    pins = found.setdefault(name_of(text), {})
                    pin = Version(clause.version.removesuffix(".*"))
                    pins[pin] = min(cuda, pins.get(pin, cuda))
    return found
