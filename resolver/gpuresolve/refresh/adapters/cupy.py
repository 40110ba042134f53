"""Adapter for CuPy: a package per CUDA, and from 14 an extra that requires a toolkit range."""

from collections.abc import Iterator
from dataclasses import replace

from gpuresolve.catalog.facts import parse_cuda_variant, set_fact
from gpuresolve.model.candidate import Candidate, Evidence, Grade, Provision
from gpuresolve.refresh.adapters.system_cuda import apply_project_facts
from gpuresolve.refresh.requirements import evaluate_requirements
from gpuresolve.refresh.settings import get_cuda_extras
from gpuresolve.refresh.wheels import METADATA, SampleWheel, add_archs

_PACKAGE_NAME = Evidence(Grade.DOCUMENTED, "package name")


def describe_wheel(wheel: SampleWheel) -> Iterator[Candidate]:
    variant = wheel.draft.name.replace("cupy-cuda", "cu")
    cuda = parse_cuda_variant(variant.replace("x", "0"))
    assert cuda is not None
    cuda_range = f">={cuda},<{cuda.major + 1}" if variant.endswith("x") else None
    build = set_fact(wheel.draft, "cuda", _PACKAGE_NAME, cuda=cuda, cuda_range=cuda_range)
    measurement = wheel.measurement
    if measurement.sass or measurement.ptx:
        build = add_archs(build, measurement)
    extras = get_cuda_extras(build)
    # The metapackage is not expanded, because the solver chooses its release.
    requires = evaluate_requirements(wheel.requirements, build, extras)
    libraries = Provision.PACKAGES if extras else Provision.SYSTEM
    build = replace(build, variant=variant, extras=extras, libraries=libraries)
    yield apply_project_facts(set_fact(build, "requires", METADATA, requires=requires))
