"""Work out the date of a project, and warn of a plan whose packages are years apart."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from gpuresolve.catalog.specs import is_exact, strip_local_versions
from gpuresolve.errors import ExternalError, InputError
from gpuresolve.finder.index import IndexFinder
from gpuresolve.git import find_last_change
from gpuresolve.inputs.request import Inputs
from gpuresolve.model.cutoff import Cutoff
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.plan import Plan
from gpuresolve.model.versions import parse_pep508
from gpuresolve.text import join_truncated

_YEARS_APART = 3


def find_cutoff_in_git(files: Sequence[str]) -> Cutoff | None:
    """Return the day of the last commit that changed one of the files.

    A document counts only if it is all there is: a project gets a new README years after it ran.
    """
    from gpuresolve.repository.layout import is_document

    paths = [Path(file) for file in files]
    lists = [path for path in paths if not is_document(path)]
    last = max(filter(None, map(find_last_change, lists or paths)), default=None)
    return Cutoff.after(last.date(), "the last commit to its dependency files") if last else None


def find_cutoff_in_pins(inputs: Inputs, finder: IndexFinder) -> Cutoff:
    """Return the first day on which all the pins and floors could be met."""
    request = inputs.request
    locked = (parse_pep508(f"{n}=={v.public}") for n, v in request.preferences.versions.items())
    stated = [r for r in (*request.requirements, *request.constraints, *locked) if r.specifier]
    for name in {finder.catalog.projects.normalize(r.name) for r in stated} - {"python"}:
        finder.source.client.prefetch(finder.source.get_listings, name)
    times = {
        r: time for r in stated if r.name != "python" and (time := _find_first_time(r, finder))
    }
    if not any(clause.operator in ("==", "===", "~=") for r in times for clause in r.specifier):
        raise InputError(
            "the project's date cannot be told: git does not track its dependency files, and they "
            "pin no release that the index dates",
            hint="name the day, as in --exclude-newer 2023-04-15",
        )
    newest = max(times, key=times.__getitem__)
    return Cutoff.after(times[newest].date(), f"its newest pin, {newest.name}{newest.specifier}")


def _find_first_time(requirement: Requirement, finder: IndexFinder) -> datetime | None:
    name = finder.catalog.projects.normalize(requirement.name)
    specifier = strip_local_versions(requirement.specifier)
    if name in finder.catalog.projects:
        releases: Sequence[Version] = finder.catalog.list_releases(name, finder.source.platform)
    else:
        versions = finder.get_versions(name)
        releases = list(versions.iter_newest_first(versions.match(specifier)))
    first = min(specifier.filter(releases), default=None)
    return finder.source.get_upload_time(name, first) if first else None


def list_date_warnings(plan: Plan, finder: IndexFinder) -> Iterator[Issue]:
    """Yield what is later than the plan's date or has none; without one, whether it needs one."""
    if not (cutoff := plan.request.exclude_newer):
        with suppress(ExternalError):
            yield from _warn_of_years_apart(plan, finder)
        return
    moved = {change.name for change in plan.request.changes}
    # The vendor's libraries come with a framework, and would fill the line.
    chosen = [
        c
        for c in (*plan.builds, *plan.releases)
        if c.project not in moved and not finder.catalog.projects.is_library(c.name)
    ]
    if late := [f"{c.name} {c.version}" for c in chosen if finder.is_late(c.project, c.version)]:
        yield Issue(Code.OTHER, f"later than {cutoff}, as they must be: {join_truncated(late, 6)}")
    located = (c for c in plan.releases if (c.found_at and c.found_at.is_index) or c.wheel_source)
    if undated := [c for c in located if not finder.source.get_upload_time(c.name, c.release)]:
        words = f"no upload time is listed for {join_truncated(undated)}"
        yield Issue(Code.OTHER, f"{words}, which may be later than {cutoff}")


def _warn_of_years_apart(plan: Plan, finder: IndexFinder) -> Iterator[Issue]:
    request, projects = plan.request, finder.catalog.projects
    asked = {projects.normalize(r.name): r for r in request.from_files}
    free = [c for c in plan.releases if c.name in asked and not is_exact(asked[c.name])]
    uploads = {c: time for c in free or plan.releases if (time := c.files[0].upload_time)}
    original = request.revival.original if request.revival else request
    pins = [r for r in original.from_files if any(c.operator[:2] == "==" for c in r.specifier)]
    if not (uploads and any(projects.find_framework(r.name) for r in pins)):
        return
    pinned = max(filter(None, (_find_first_time(r, finder) for r in pins)), default=None)
    newest = max(uploads, key=uploads.__getitem__)
    if pinned and uploads[newest] - pinned > timedelta(365 * _YEARS_APART):
        yield Issue(
            Code.DEPENDENCY_BREAK,
            f"the newest pin is of {pinned.year}, but what is not pinned is as new as {newest}; "
            "--revive takes the releases of the project's time",
        )
