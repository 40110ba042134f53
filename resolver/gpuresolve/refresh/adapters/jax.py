"""Adapter for JAX, whose GPU code comes from an extra: a plugin, or earlier a CUDA jaxlib."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.requirements import Requirement

from gpuresolve.catalog.facts import with_fact
from gpuresolve.model.build import CPU, Build, Evidence, Grade, Libraries, Source
from gpuresolve.refresh.adapters.system_cuda import with_cudnn_floor
from gpuresolve.refresh.extras import extras_rows
from gpuresolve.refresh.requirements import decided, name_of
from gpuresolve.refresh.settings import Row
from gpuresolve.refresh.wheel import METADATA, Wheel, with_archs, with_required_cudnn

_VENDOR_JAXLIB = Evidence(Grade.INFERRED, "jax's requirement on the vendor's jaxlib")


def describe_wheel(wheel: Wheel) -> Iterator[Build]:
    for row in extras_rows(wheel.draft):
        yield from _describe_extras(wheel, row)


def _describe_extras(wheel: Wheel, row: Row) -> Iterator[Build]:
    """Yield the row's build, unless the index lacks a compiled dependency for this platform."""
    build = replace(wheel.draft, variant=row["variant"], extras=tuple(row["extras"]))
    if "find_links" in row:
        # The vendor's page is not read, so the files of its jaxlib are known only by name.
        build = replace(build, source=Source.FIND_LINKS, location=row["find_links"])
        pythons = tuple(python for python in build.pythons if python in row["pythons"])
        build = with_fact(build, "listing", _VENDOR_JAXLIB, pythons=pythons)
        yield _add_requires(build, decided(wheel.requirements, build, build.extras))
        return
    dependencies = []
    for text in decided(wheel.requirements, build, build.extras):
        if name_of(text).startswith("jax"):
            if (dependency := wheel.find(Requirement(text))) is None:
                return
            dependencies.append((dependency, Requirement(text).extras))
            build = _restrict_to(build, dependency.draft)
    requires = [*decided(wheel.requirements, build, build.extras)]
    for dependency, extras in dependencies:
        requires += decided(dependency.requirements, build, sorted(extras))
        if dependency.draft.name.endswith("-plugin"):
            measurement = dependency.measurement
            source = f"{measurement.how} in {measurement.name} {measurement.version}"
            build = with_archs(build, measurement, source)
    if dependencies and build.pythons:
        yield _add_requires(build, requires)


def _restrict_to(build: Build, dependency: Build) -> Build:
    """Return the build restricted to the Pythons and glibc that a dependency supports."""
    pythons = tuple(python for python in build.pythons if python in dependency.pythons)
    build = replace(build, pythons=pythons)
    if dependency.glibc and (build.glibc is None or dependency.glibc > build.glibc):
        return with_fact(build, "glibc", dependency.evidence["glibc"], glibc=dependency.glibc)
    return build


def _add_requires(build: Build, requires: Sequence[str]) -> Build:
    build = with_fact(build, "requires", METADATA, requires=tuple(sorted(set(requires))))
    if build.variant == CPU:
        return build
    if not any(name_of(text).startswith("nvidia-") for text in requires):
        return replace(build, libraries=Libraries.SYSTEM)
    return with_cudnn_floor(with_required_cudnn(replace(build, libraries=Libraries.PACKAGES)))
