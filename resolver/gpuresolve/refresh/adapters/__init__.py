"""Hooks for projects whose builds cannot be described by settings alone.

A module here defines any of the functions in `Adapter`, and settings name it as `adapter`.
"""

from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import NamedTuple

from gpuresolve.model.build import Build
from gpuresolve.refresh import conda_sets
from gpuresolve.refresh.conda_sets import Package
from gpuresolve.refresh.settings import Settings
from gpuresolve.refresh.wheel import Wheel, describe


class Adapter(NamedTuple):
    describe_wheel: Callable[[Wheel], Iterable[Build]] = describe
    """Return the builds, perhaps none, for a set of wheels."""
    draft_package: Callable[[Build, Package], Build | None] = lambda draft, _: draft
    """Return a conda package's draft with its variant corrected, or None to skip the package."""
    describe_packages: Callable[[Build, Sequence[Package]], Build] = conda_sets.describe
    """Return the build for the conda packages that share a draft."""


def adapter_of(settings: Settings) -> Adapter:
    """Return the project's adapter, with the defaults for the hooks that it does not define."""
    if settings.adapter is None:
        return Adapter()
    defined = vars(import_module(f"{__name__}.{settings.adapter}"))
    return Adapter(**{name: defined[name] for name in Adapter._fields if name in defined})
