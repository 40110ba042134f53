"""What the user asks for."""

from enum import StrEnum
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version


class Installer(StrEnum):
    PIP = "pip"
    CONDA = "conda"


class Request(NamedTuple):
    """Requirements in order of priority, and the choices that narrow their builds."""

    requirements: tuple[Requirement, ...]
    installer: Installer = Installer.PIP
    toolkit: Version | None = None
    variant: str | None = None
    cpu: bool = False
    strict_driver: bool = False
    channel: str | None = None
    constraints: tuple[Requirement, ...] = ()
    """Limits on packages that something else requires, as with pip's `-c`."""
    files: tuple[str, ...] = ()
    """The files that `from_files` were read from, for a command line that repeats the request."""
    from_files: frozenset[Requirement] = frozenset()

    @property
    def route(self) -> Installer:
        """The installer, under its released name."""
        return self.installer
