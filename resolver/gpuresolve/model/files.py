"""The files that an index lists, what they say of themselves, and where they were found."""

from collections.abc import Sequence
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple


class Link(NamedTuple):
    """A validated link to a file: no field holds a line break, and `filename` is not a path."""

    filename: str
    url: str
    """Absolute, without a fragment or a login. Pass it through `redact_url` before showing it."""
    sha256: str | None = None
    requires_python: str | None = None
    yanked: bool = False
    has_metadata: bool = False
    """Whether the index serves the file's METADATA separately (PEP 658)."""
    metadata_sha256: str | None = None
    upload_time: datetime | None = None

    @property
    def is_wheel(self) -> bool:
        return self.filename.endswith(".whl")

    @property
    def cache_key(self) -> str:
        """The key for data read from the file. It never expires: published files do not change."""
        return f"{self.url.partition('?')[0] if self.sha256 else self.url} {self.sha256}"


class Metadata(NamedTuple):
    """What a wheel or a source archive says of itself."""

    name: str | None
    version: str | None
    requires_python: str | None
    requires: list[str]
    is_static: bool = True
    """False where they are what the publisher's build found, which another's need not."""
    extras: Sequence[str] = ()
    """Those that a wheel declares, even if they need nothing."""
    build_requires: Sequence[str] = ()
    setup_script: str = ""
    """A source archive's setup.py, which is only ever read."""
    is_complete: bool = True
    """False where only a build would tell all that it requires."""


class LocationKind(Enum):
    """What kind of address a location is."""

    MAIN_INDEX = auto()
    INDEX = auto()
    """A further index, or a folder of PyTorch's."""
    PAGE = auto()
    """A page or folder of links."""
    URL = auto()
    WHEEL_SOURCE = auto()
    """A page of a package's makers, or of a third party that builds its wheels."""


class IndexLocation(NamedTuple):
    """An index, a page of links or a single file."""

    kind: LocationKind
    url: str
    """May hold credentials."""

    @property
    def is_index(self) -> bool:
        return self.kind in (LocationKind.MAIN_INDEX, LocationKind.INDEX)
