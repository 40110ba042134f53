"""Adapter for MindSpore. From 2.0, one wheel runs on the CPU and has a plugin for each CUDA."""

from collections.abc import Iterator
from dataclasses import replace

from packaging.version import Version

from gpuresolve.catalog.variants import variant_of, with_variant
from gpuresolve.model.build import Build, Evidence, Grade, Libraries
from gpuresolve.net.archives import open_wheel
from gpuresolve.refresh.adapters.system_cuda import documented, on_system
from gpuresolve.refresh.wheel import Wheel, with_archs

_PLUGIN = "mindspore/lib/plugin/libmindspore_gpu.so."
_PLUGIN_NAME = Evidence(Grade.MEASURED, "the names of its plugins")


def describe_wheel(wheel: Wheel) -> Iterator[Build]:
    plain = documented(wheel.with_requires(wheel.draft))
    if plain.name.endswith("-gpu"):
        # It links NVRTC by the toolkit's minor release, so no other release works.
        yield replace(on_system(wheel, plain), cuda_range=None)
        return
    yield plain
    with open_wheel(wheel.client, wheel.link) as archive:
        toolkits = [Version(name.removeprefix(_PLUGIN)) for name in archive.find(f"{_PLUGIN}*")]
    for cuda in toolkits:
        build = with_variant(plain, variant_of(cuda), _PLUGIN_NAME)
        # Each major has a library of kernels, and only the newest is measured.
        if cuda.major == max(toolkits).major:
            build = with_archs(build, wheel.measurement)
        yield replace(build, libraries=Libraries.SYSTEM)
