"""Adapter for CuPy: a package per CUDA, and from 14 an extra that requires a toolkit range."""

from collections.abc import Iterator
from dataclasses import replace

from gpuresolve.catalog.facts import with_fact
from gpuresolve.catalog.variants import cuda_of
from gpuresolve.model.build import Build, Evidence, Grade, Libraries
from gpuresolve.refresh.adapters.system_cuda import documented
from gpuresolve.refresh.extras import extras_of
from gpuresolve.refresh.requirements import decided
from gpuresolve.refresh.wheel import METADATA, Wheel, with_archs

_PACKAGE_NAME = Evidence(Grade.DOCUMENTED, "package name")


def describe_wheel(wheel: Wheel) -> Iterator[Build]:
    variant = wheel.draft.name.replace("cupy-cuda", "cu")
    cuda = cuda_of(variant.replace("x", "0"))
    assert cuda is not None
    cuda_range = f">={cuda},<{cuda.major + 1}" if variant.endswith("x") else None
    build = with_fact(wheel.draft, "cuda", _PACKAGE_NAME, cuda=cuda, cuda_range=cuda_range)
    measurement = wheel.measurement
    if measurement.sass or measurement.ptx:
        build = with_archs(build, measurement)
    extras = extras_of(build)
    # The metapackage is not expanded, because the solver chooses its release.
    requires = decided(wheel.requirements, build, extras)
    libraries = Libraries.PACKAGES if extras else Libraries.SYSTEM
    build = replace(build, variant=variant, extras=extras, libraries=libraries)
    yield documented(with_fact(build, "requires", METADATA, requires=requires))
