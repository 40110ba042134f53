"""Which build an installed package is. What its own files say beats the catalog."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import Tag, parse_tag
from packaging.version import Version

from gpuresolve.binaries.inspector import Measurement, measure_installed
from gpuresolve.catalog.bundled import project_name
from gpuresolve.catalog.facts import format_variant, parse_cuda_variant, set_fact
from gpuresolve.catalog.store import Catalog
from gpuresolve.catalog.tags import get_glibc_floor, get_platforms
from gpuresolve.environment.wheels import wheels_of, with_hashes
from gpuresolve.machine.local import read_text_or_empty
from gpuresolve.model.candidate import (
    CPU,
    NEUTRAL,
    Candidate,
    Evidence,
    Grade,
    Source,
    make_cuda_code,
)
from gpuresolve.model.target import PythonEnvironment
from gpuresolve.refresh.requirements import evaluate_requirements


class Distribution(NamedTuple):
    name: str
    version: Version
    folder: Path
    """Its `.dist-info`."""

    @property
    def is_from_pip(self) -> bool:
        return read_text_or_empty(self.folder / "INSTALLER").strip() in ("pip", "uv")

    @property
    def tags(self) -> set[Tag]:
        stated = re.findall(
            r"(?m)^Tag: *([\w.]+-[\w.]+-[\w.]+)", read_text_or_empty(self.folder / "WHEEL")
        )
        return {tag for text in stated for tag in parse_tag(text)}

    def requirements(self) -> Iterator[Requirement]:
        head = read_text_or_empty(self.folder / "METADATA").partition("\n\n")[0]
        for text in re.findall(r"(?m)^Requires-Dist: *(.{1,1000})$", head):
            with suppress(InvalidRequirement, RecursionError):
                yield Requirement(text)

    def requirement_on(self, name: str) -> str:
        """The specifier in its metadata, if it holds everywhere."""
        own = (each for each in self.requirements() if each.name == name and not each.marker)
        return ",".join(filter(None, (str(each.specifier) for each in own)))

    def measured(self, *, scan: bool = False) -> Measurement:
        return measure_installed(self.folder.parent, self.name, self.version, scan)


def installed_build(
    distribution: Distribution, runtime: PythonEnvironment, catalog: Catalog
) -> Candidate | None:
    platforms = get_platforms(distribution.tags) or [runtime.platform]
    platform = runtime.platform if runtime.platform in platforms else platforms[0]
    project, version = project_name(distribution.name), distribution.version
    listed = [
        build
        for build in wheels_of(project, platform, Version(version.public), catalog)
        if build.name == distribution.name
    ]
    twin = _twin(distribution, listed, catalog)
    if twin is None and (variant := _variant(distribution.measured(scan=True))):
        twin = Candidate(
            project=project,
            name=distribution.name,
            version=Version(version.public),
            local=version.local,
            variant=variant,
            platform=platform,
            source=Source.URL,
            gpu=make_cuda_code(parse_cuda_variant(variant)),
            glibc=get_glibc_floor(distribution.tags),
        )
        twin = replace(twin, requires=evaluate_requirements(distribution.requirements(), twin))
    # It is installed, so it has a file for this Python.
    return twin and replace(as_measured(twin, distribution), pythons=())


def _variant(measured: Measurement) -> str | None:
    if measured.cuda and len(measured.cuda.release) > 1:
        return format_variant(measured.cuda)
    if measured.sass == () and not measured.ptx:
        # Another vendor's build has no CUDA either, and says so in its local version.
        return CPU if measured.version.local in (None, CPU) else None
    return measured.version.local if parse_cuda_variant(measured.version.local or "") else None


def _twin(
    distribution: Distribution, listed: list[Candidate], catalog: Catalog
) -> Candidate | None:
    """The catalog's build with this hash; else with its local version and its headers' CUDA."""
    hashes = re.findall(
        r"sha256\W{1,4}(\w{64})", read_text_or_empty(distribution.folder / "direct_url.json")
    )
    digests = [f"sha256:{digest}" for digest in hashes]
    same_file = [build for build in listed if digests and with_hashes(build, digests, catalog)]
    alike = same_file or [each for each in listed if each.local == distribution.version.local]
    if variant := _variant(distribution.measured()):
        alike = [
            build
            for build in (*alike, *(() if distribution.version.local else listed))
            if build.variant in (variant, NEUTRAL)
            or (build.cuda and build.cuda == parse_cuda_variant(variant))
        ]
    plain_first = sorted(
        alike, key=lambda b: (b.variant != CPU and bool(b.extras), b.source is not Source.PYPI)
    )
    return next(iter(plain_first), None)


def as_measured(build: Candidate, distribution: Distribution) -> Candidate:
    """With the architectures that its headers state; failing all else, those of its library."""
    if not build.cuda:
        return build
    measured = distribution.measured(scan=build.sass is None and build.source is Source.URL)
    if not measured.sass and not measured.ptx:
        return build
    ptx = build.ptx if measured.ptx is None else measured.ptx
    evidence = Evidence(Grade.MEASURED, measured.how)
    build = set_fact(build, "archs", evidence, sass=measured.sass, ptx=ptx)
    return replace(build, evidence={k: v for k, v in build.evidence.items() if k != "listing"})
