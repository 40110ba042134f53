"""How a GPU package is compiled from its source archive."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from packaging.requirements import Requirement

from gpuresolve.model.candidate import Candidate, Evidence

KernelRows = Sequence[Mapping[str, str]]
"""A table's account of the kernels that a release has, by the toolkit that compiles it."""


class BuildRecipe(NamedTuple):
    """The rows of `compiling.toml` for one release."""

    evidence: Evidence
    requires: tuple[str, ...] = ()
    """What its build needs installed beside the framework."""
    gpu_variables: Mapping[str, str] = MappingProxyType({})
    """With a field such as `{torch}` for each spelling of the architectures."""
    needs_gpu: bool = False
    kernels: KernelRows = ()
    """Given where its build fixes the architectures itself."""
    python: str = ""
    """A specifier of the Pythons on which its build runs."""
    fault: str | None = None
    """Why it cannot be compiled."""


class Compilation(NamedTuple):
    """A package that a plan compiles, in a step of its own."""

    package: Candidate
    recipe: BuildRecipe
    requires: tuple[Requirement, ...]
    """What it states that it needs once it is installed."""
    tools: tuple[Candidate, ...]
    """What must be installed before its build."""
    limits: tuple[str, ...] = ()
    """The constraints that the framework's build puts on those tools."""
    variables: Mapping[str, str] = MappingProxyType({})

    @property
    def is_isolated(self) -> bool:
        """Whether pip may build it apart, since it is compiled against no framework."""
        return self.package.built_against is None
