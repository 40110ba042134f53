"""Pick the driver, CUDA, cuDNN, Python and framework build that run on a GPU."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "GpuResolveError",
    "InputError",
    "NoPlanError",
    "Plan",
    "Route",
    "Target",
    "describe_target",
    "render",
    "resolve",
]

if TYPE_CHECKING:
    from gpuresolve.api import NoPlanError, Route, describe_target, render, resolve
    from gpuresolve.errors import GpuResolveError, InputError
    from gpuresolve.model.plan import Plan
    from gpuresolve.model.target import Target
else:
    # Every command imports this package, and most need little of it.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'gpuresolve' has no attribute {name!r}")
        return getattr(import_module("gpuresolve.api"), name)
