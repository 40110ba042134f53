"""What an output needs besides the plan."""

from pathlib import Path
from typing import NamedTuple

from gpuresolve.catalog.store import Catalog
from gpuresolve.index_config import IndexConfig


class RenderOptions(NamedTuple):
    catalog: Catalog
    index_config: IndexConfig
    base_image: str | None = None
    devel: bool = False
    """Add an nvcc that matches the plan's CUDA."""
    file_name: str | None = None
    """What the output will be saved as, for its install command."""
    lock_file: str | None = None
    """A lock for a Dockerfile to install from."""
    command: str | None = None
    """The command that regenerates the output, where that is not the plan's own."""
    root: Path | None = None
    """The folder of the project that has this output. A lock names its files by relative paths."""
    merge_into: Path | None = None
    """The pyproject.toml that uv's settings go into."""
