"""The locations where a package's files are looked for, and their order."""

from collections.abc import Mapping
from typing import NamedTuple

from gpuresolve.index_config import join_url
from gpuresolve.model.files import IndexLocation, LocationKind


def get_page_url(location: IndexLocation, name: str) -> str:
    """Return the URL of the page that lists a package's files."""
    return join_url(location.url, name) if location.is_index else location.url


class SearchScope(NamedTuple):
    main: IndexLocation
    """The main index, whether or not it is searched."""
    searched: tuple[IndexLocation, ...]
    """In order: of two that have one release, the first serves it."""
    explicit_sources: Mapping[str, IndexLocation]
    """The packages that have one location of their own."""
    tiers: Mapping[IndexLocation, int]
    """A lower tier's releases come first. A location without one is searched beside each."""
    first_index: bool
    """A package comes only from the first tier that has it."""

    def get_locations(self, name: str) -> tuple[IndexLocation, ...]:
        return (self.explicit_sources[name],) if name in self.explicit_sources else self.searched

    def get_tier(self, location: IndexLocation) -> int:
        return self.tiers.get(location, 0)

    def is_unlike_pip(self, name: str) -> bool:
        """Return whether pip, which merges all locations, could take the package from another."""
        if name in self.explicit_sources:
            return self.explicit_sources[name].kind is not LocationKind.URL
        return any(self.tiers.values())
