"""Adapter for MindSpore. From 2.0, one wheel runs on the CPU and has a plugin for each CUDA."""

from collections.abc import Iterator

from packaging.version import Version

from gpuresolve.catalog.facts import format_variant, replace_fields, replace_variant
from gpuresolve.model.candidate import Candidate, Evidence, Grade, Provision
from gpuresolve.net.archives import open_wheel
from gpuresolve.refresh.adapters.system_cuda import apply_project_facts, make_system_build
from gpuresolve.refresh.wheels import SampleWheel, add_archs

_PLUGIN = "mindspore/lib/plugin/libmindspore_gpu.so."
_PLUGIN_NAME = Evidence(Grade.MEASURED, "the names of its plugins")


def describe_wheel(wheel: SampleWheel) -> Iterator[Candidate]:
    plain = apply_project_facts(wheel.add_requires(wheel.draft))
    if plain.name.endswith("-gpu"):
        # It links NVRTC by the toolkit's minor release, so no other release works.
        yield replace_fields(make_system_build(wheel, plain), cuda_range=None)
        return
    yield plain
    with open_wheel(wheel.client, wheel.link) as archive:
        toolkits = [Version(name.removeprefix(_PLUGIN)) for name in archive.find(f"{_PLUGIN}*")]
    for cuda in toolkits:
        build = replace_variant(plain, format_variant(cuda), _PLUGIN_NAME)
        # Each major has a library of kernels, and only the newest is measured.
        if cuda.major == max(toolkits).major:
            build = add_archs(build, wheel.measurement)
        yield replace_fields(build, libraries=Provision.SYSTEM)
