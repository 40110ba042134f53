"""What an output needs besides the plan."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from gpuresolve.catalog.store import Catalog
from gpuresolve.index_config import IndexConfig


class Additions(NamedTuple):
    """What the user's own requirement files add to a plan."""

    options: tuple[tuple[str, str], ...] = ()
    """For pip: `("--extra-index-url", URL)`."""
    urls: Mapping[str, str] = MappingProxyType({})
    """The ordinary packages that must be pinned by their files."""
    requirements: tuple[str, ...] = ()
    no_deps: bool = False
    """They are complete, and do not meet each other's requirements."""
    oldest_python: str | None = None
    conda_specs: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    name: str | None = None
    variables: Mapping[str, str] = MappingProxyType({})
    """The conda environment's own."""


class RenderOptions(NamedTuple):
    catalog: Catalog
    addresses: IndexConfig
    base_image: str | None = None
    devel: bool = False
    """Add an nvcc that matches the plan's CUDA."""
    file_name: str | None = None
    """What the output will be saved as, for its install command."""
    lock_file: str | None = None
    """A lock for a Dockerfile to install from."""
    command: str | None = None
    """The command that regenerates the output, where that is not the plan's own."""
    added: Additions = Additions()
