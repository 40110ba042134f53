"""Read the `[[extras]]` settings, which name the extras that install a project's CUDA libraries."""

from collections.abc import Iterator

from gpuresolve.catalog.paths import curated
from gpuresolve.model.build import Build
from gpuresolve.model.versions import as_specifier
from gpuresolve.refresh.settings import Row


def extras_rows(build: Build) -> Iterator[Row]:
    """Yield the `[[extras]]` rows that apply to the build's release and platform."""
    for row in curated(f"refresh/{build.project}").get("extras", ()):
        is_in_range = as_specifier(row.get("releases", "")).contains(build.version)
        if is_in_range and build.platform in row.get("platforms", [build.platform]):
            yield row


def extras_of(build: Build) -> tuple[str, ...]:
    """Return the extras that install the build's CUDA libraries, from the first matching row."""
    return next((tuple(row["extras"]) for row in extras_rows(build)), ())
