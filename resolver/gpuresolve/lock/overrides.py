"""uv's `override-dependencies`, applied to what packages require."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpuresolve.manifests.entries import Entry, with_marker


def apply_overrides(
    requirements: Iterable[Requirement], overrides: Mapping[str, Sequence[Entry]]
) -> Iterator[Requirement]:
    """Yield the requirements with their overrides in place.

    As in uv, an override holds whatever the marker that it replaces, but only for the same extra.
    """
    for requirement in requirements:
        if not (entries := overrides.get(canonicalize_name(requirement.name))):
            yield requirement
            continue
        extras = " or ".join(re.findall(r'extra == "[^"]*"', str(requirement.marker)))
        marker = Marker(extras) if extras else None
        yield from (with_marker(entry, marker).requirement for entry in entries)
