"""One installation or package listing, in the same form for every kind of file."""

from enum import Enum, auto
from typing import NamedTuple

from gpuresolve.manifests.entries import Manifest


class Form(Enum):
    REQUEST = auto()
    """The installer chooses versions, and adds what they require."""
    LISTING = auto()
    """What is installed, or the part of it that someone pasted."""
    LOCK = auto()
    """All that will be installed."""


class Step(NamedTuple):
    """One run of an installer, or one list of installed packages."""

    manifest: Manifest
    form: Form = Form.REQUEST
    platforms: tuple[str, ...] = ()
    """The platforms that the file is limited to, if it states any."""
    upgrade: bool = False
    """Whether to install afresh even if an installed package satisfies a requirement."""
    is_whole_command: bool = False
    """Whether this is the full command line, so that no further index can be added to it."""
    first_index: bool = False
    """Whether each package comes only from the first index that has it, as in uv."""
    sees_driver: bool = True
    """Whether conda detects a driver. It does not during an image build."""
    removes: tuple[str, ...] = ()
    python: str | None = None
    """The interpreter that the command names."""
