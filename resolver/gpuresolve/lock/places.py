"""The places where a package's files are looked for."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from gpuresolve.addresses import below


class Via(Enum):
    MAIN_INDEX = auto()
    INDEX = auto()
    """A further index, or a folder of PyTorch's."""
    PAGE = auto()
    """A page or folder of links."""
    URL = auto()


class Place(NamedTuple):
    via: Via
    url: str
    """May hold credentials."""

    def page_of(self, name: str) -> str:
        return below(self.url, name) if self.via in (Via.MAIN_INDEX, Via.INDEX) else self.url


class Places(NamedTuple):
    main: Place
    """The main index, whether or not it is searched."""
    searched: tuple[Place, ...]
    """In order: of two that have one release, the first serves it."""
    tied: Mapping[str, Place]
    """The packages that have one place of their own."""
    tiers: Mapping[Place, int]
    """A lower tier's releases come first. A place without one is searched beside each."""
    first_index: bool
    """A package comes only from the first tier that has it."""

    def of(self, name: str) -> tuple[Place, ...]:
        return (self.tied[name],) if name in self.tied else self.searched

    def tier_of(self, place: Place) -> int:
        return self.tiers.get(place, 0)

    def is_unlike_pip(self, name: str) -> bool:
        """Whether pip, which merges all places, could take the package from another."""
        if name in self.tied:
            return self.tied[name].via is not Via.URL
        return any(self.tiers.values())
