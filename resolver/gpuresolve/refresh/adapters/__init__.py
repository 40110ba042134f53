"""Hooks for projects whose builds cannot be described by settings alone.

A module here defines any of the functions in `Adapter`, and settings name it as `adapter`.
"""

from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import NamedTuple

from gpuresolve.catalog.projects import Project
from gpuresolve.model.candidate import Candidate
from gpuresolve.refresh.conda_packages import CondaPackageFile, make_conda_build
from gpuresolve.refresh.settings import RefreshSettings
from gpuresolve.refresh.wheels import SampleWheel, make_wheel_builds

_DraftPackage = Callable[[Candidate, CondaPackageFile], Candidate | None]
_DescribePackages = Callable[[Candidate, Sequence[CondaPackageFile], Project | None], Candidate]


class Adapter(NamedTuple):
    describe_wheel: Callable[[SampleWheel], Iterable[Candidate]] = make_wheel_builds
    """Return the builds, perhaps none, for a set of wheels."""
    draft_package: _DraftPackage = lambda draft, _: draft
    """Return a conda package's draft with its variant corrected, or None to skip the package."""
    describe_packages: _DescribePackages = make_conda_build
    """Return the build for the conda packages that share a draft, given their framework."""


def load_adapter(settings: RefreshSettings) -> Adapter:
    """Return the project's adapter, with the defaults for the hooks that it does not define."""
    if settings.adapter is None:
        return Adapter()
    defined = vars(import_module(f"{__name__}.{settings.adapter}"))
    return Adapter(**{name: defined[name] for name in Adapter._fields if name in defined})
