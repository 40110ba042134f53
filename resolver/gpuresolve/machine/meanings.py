"""Narrow a truncated GPU name to the models that the reporting driver supports."""

from gpuresolve.catalog.nvidia import branch_of, capabilities
from gpuresolve.model.target import Gpu
from gpuresolve.model.versions import Driver

# NVIDIA's lists lag behind real support, so a GPU's first driver only excludes much older branches.
_BRANCH_TOLERANCE = 30


def narrowed(gpu: Gpu, driver: Driver) -> Gpu:
    """Drop the models that the driver cannot run: `GeForce ...` under 525 is not a Kepler."""
    possible = tuple(model for model in gpu.meanings if _is_supported(model, branch_of(driver)))
    if len(possible) == 1:
        return possible[0]._replace(name=gpu.name)
    return gpu._replace(meanings=possible or gpu.meanings)


def _is_supported(gpu: Gpu, branch: int) -> bool:
    support = capabilities().get(gpu.capability) if gpu.capability else None
    if support is None:
        return True
    first = support.first_driver.branch if support.first_driver else 0
    return first - _BRANCH_TOLERANCE <= branch <= (support.last_branch or branch)
