"""What every lock says of itself: its format, its target and the driver that it needs."""

import os
from pathlib import Path

from gpuresolve.emit.header import format_header, format_target
from gpuresolve.emit.settings import RenderOptions
from gpuresolve.errors import OutputError
from gpuresolve.finder.listing import glibc_needed
from gpuresolve.finder.results import Solved
from gpuresolve.model.candidate import Source
from gpuresolve.model.plan import Plan
from gpuresolve.net.local import is_local, url_to_path
from gpuresolve.redaction import redact_url

LOCK_FORMAT = 1


def lock_header(solved: Solved, form: str, settings: RenderOptions, *install: str) -> list[str]:
    facts = lock_facts(solved)
    glibc = f", glibc {facts['glibc-floor']} or newer" if "glibc-floor" in facts else ""
    usage = [f"Target: {facts['target']}{glibc}", f"Lock format: {LOCK_FORMAT}", *install]
    return format_header(solved.plan, form, settings, usage)


def lock_facts(solved: Solved) -> dict[str, str]:
    """For programs, in the place that a format has for a tool's own data."""
    plan = solved.plan
    # A conda lock names only the best wheel. Of the others' wheels, an installer takes any.
    named = (package.offer.files[: 1 if solved.conda else None] for package in solved.packages)
    floors = [min(filter(None, map(glibc_needed, files)), default=None) for files in named]
    facts = {
        "format": LOCK_FORMAT,
        "target": format_target(plan.target),
        "python": plan.python,
        "glibc-floor": max(filter(None, [*floors, *(b.glibc for b in plan.builds)]), default=None),
        "cuda": plan.cuda,
        "driver-floor": plan.driver_floor,
        "driver-recommended": plan.driver_recommended,
    }
    return {key: str(value) for key, value in facts.items() if value}


def check_prebuilt(plan: Plan) -> None:
    for build in plan.builds:
        if build.source is Source.SOURCE:
            raise OutputError(
                f"{build} must be compiled, so no lock of wheels can install it",
                hint="use `--emit recipe`, with `--emit conda-lock` to build in",
            )


def relative_path(url: str, folder: Path | None) -> str | None:
    """A file of the project as seen from its lock, which must hold wherever it is checked out."""
    if folder is None or not (is_local(url) and url_to_path(url).is_relative_to(Path.cwd())):
        return None
    return "./" + Path(os.path.relpath(url_to_path(url), folder.resolve())).as_posix()


def address_in(url: str, folder: Path | None) -> str:
    return relative_path(url, folder) or redact_url(url)
