"""What every lock says of itself: its format, its target and the driver that it needs."""

import os
from pathlib import Path

from gpuresolve.emit.header import header
from gpuresolve.emit.settings import Settings
from gpuresolve.emit.summary import describe_target
from gpuresolve.errors import OutputError
from gpuresolve.lock.offers import glibc_needed
from gpuresolve.lock.results import Solved
from gpuresolve.model.build import Source
from gpuresolve.model.plan import Plan
from gpuresolve.net.folders import is_local, local_path
from gpuresolve.redaction import without_credentials

LOCK_FORMAT = 1


def lock_header(solved: Solved, form: str, settings: Settings, *install: str) -> list[str]:
    facts = lock_facts(solved)
    glibc = f", glibc {facts['glibc-floor']} or newer" if "glibc-floor" in facts else ""
    usage = [f"Target: {facts['target']}{glibc}", f"Lock format: {LOCK_FORMAT}", *install]
    return header(solved.plan, form, settings, usage)


def lock_facts(solved: Solved) -> dict[str, str]:
    """For programs, in the place that a format has for a tool's own data."""
    plan = solved.plan
    # A conda lock names only the best wheel. Of the others' wheels, an installer takes any.
    named = (package.offer.files[: 1 if solved.conda else None] for package in solved.packages)
    floors = [min(filter(None, map(glibc_needed, files)), default=None) for files in named]
    facts = {
        "format": LOCK_FORMAT,
        "target": describe_target(plan.target),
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
    if folder is None or not (is_local(url) and local_path(url).is_relative_to(Path.cwd())):
        return None
    return "./" + Path(os.path.relpath(local_path(url), folder.resolve())).as_posix()


def address_in(url: str, folder: Path | None) -> str:
    return relative_path(url, folder) or without_credentials(url)
