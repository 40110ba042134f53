"""Refresh the catalog from the indexes, or show how old and how complete it is."""

import argparse
import sys
from collections.abc import Collection, Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from gpuresolve.catalog.bundled import find_project
from gpuresolve.catalog.store import Catalog, Coverage, compute_coverage
from gpuresolve.cli.console import Colour, print_labelled, warn
from gpuresolve.cli.network_options import add_network_options, client_from
from gpuresolve.errors import ExternalError, InputError
from gpuresolve.refresh.settings import list_refreshable_projects, load_refresh_settings
from gpuresolve.text import align_columns, join_words, json_text, suggest_close_matches

if TYPE_CHECKING:
    from gpuresolve.refresh.listings import SourceFailure
    from gpuresolve.refresh.updater import RefreshResult

EXAMPLES = """\
  gpuresolve index status
  gpuresolve index update torch torchvision
  gpuresolve index update --source pypi --source conda-forge
"""

_NAMED_RELEASES = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    update = _add_action(actions, "update", "add what is new at the sources to your cache")
    update.add_argument("--source", metavar="NAME", action="append", help="ask only this source")
    update.add_argument("--skip-source", metavar="NAME", action="append", help="leave a source out")
    update.add_argument(
        "--measure", action="store_true", help="also open known wheels that were never read"
    )
    update.add_argument(
        "--into", metavar="FOLDER", type=Path, help="refresh this whole catalog, not the cache"
    )
    update.add_argument(
        "--as-of", metavar="YYYY-MM-DD", help="the date of recorded pages (default: today)"
    )
    add_network_options(update)
    status = _add_action(actions, "status", "show each source's age and coverage")
    status.add_argument("--json", action="store_true", help="print a JSON document")


def run(options: argparse.Namespace) -> int:
    return _update(options) if options.action == "update" else _status(options)


def _add_action(
    actions: "argparse._SubParsersAction[argparse.ArgumentParser]", name: str, summary: str
) -> argparse.ArgumentParser:
    parser = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    parser.add_argument("packages", metavar="PACKAGE", nargs="*", help="default: all")
    return parser


def _update(options: argparse.Namespace) -> int:
    from gpuresolve.refresh.updater import CatalogDestination, CatalogUpdater, RefreshScope

    projects = _projects(options.packages, list_refreshable_projects())
    scope = RefreshScope(
        projects, _sources(options, projects), _day(options.as_of), options.measure
    )
    destination = (
        CatalogDestination(options.into) if options.into else CatalogDestination.from_cache()
    )
    with client_from(options).open_http() as client:
        refresh = CatalogUpdater(
            client, destination, _show_progress if sys.stderr.isatty() else None
        )
        try:
            for change in refresh.run(scope):
                _report(change)
        except KeyboardInterrupt:
            raise ExternalError(
                "the update was interrupted; each package is as it was, or wholly updated",
                hint="run it again: wheels that were read are not read twice",
            ) from None
        finally:
            _report_failures(refresh.failures)
    if failed := dict.fromkeys(failure.source for failure in refresh.failures):
        raise ExternalError(
            f"{join_words(failed)} could not be read in full; "
            "all else is updated and nothing is lost",
            hint="--skip-source leaves out a source that cannot be reached from here",
        )
    return 0


def _projects(names: Sequence[str], known: Sequence[str]) -> Sequence[str]:
    chosen = []
    for name in names:
        project = find_project(name)
        chosen.append(_one_of(project.name if project else name, known, "package"))
    return list(dict.fromkeys(chosen)) or known


def _sources(options: argparse.Namespace, projects: Iterable[str]) -> set[str]:
    def of(projects: Iterable[str]) -> set[str]:
        return {
            feed.label for project in projects for feed in load_refresh_settings(project).sources
        }

    known = of(list_refreshable_projects())
    only = {_one_of(name, known, "source") for name in options.source or ()}
    skipped = {_one_of(name, known, "source") for name in options.skip_source or ()}
    return (only or of(projects)) - skipped


def _one_of(name: str, known: Collection[str], kind: str) -> str:
    if name not in known:
        hint = suggest_close_matches(name, known) or f"it has {join_words(sorted(known))}"
        raise InputError(f"the catalog has no {kind} {name!r}", hint)
    return name


def _day(text: str | None) -> date:
    try:
        day = date.today() if text is None else date.fromisoformat(text)
    except ValueError:
        raise InputError(f"{text!r} is not a date", hint="write it like 2026-05-19") from None
    if day > date.today():
        raise InputError(f"--as-of {text} lies in the future")
    return day


def _show_progress(doing: str, done: int, total: int) -> None:
    """One line that overwrites itself, and is wiped at the end."""
    line = f"{doing}: {done} of {total}"
    print(f"{' ' * len(line) if done == total else line}\r", end="", file=sys.stderr, flush=True)


def _report(change: "RefreshResult") -> None:
    for contradiction in change.contradictions:
        print_labelled("note", contradiction)
    for source in change.absent_from:
        warn(f"{source} lists nothing of {change.project}; what was known of it is kept")
    counts = {"added": len(change.added), "changed": change.changed, "yanked": change.removed}
    news = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    releases = sorted({build.version for build in change.added}, reverse=True)
    named = f" (new in {join_words(releases)})" if 0 < len(releases) <= _NAMED_RELEASES else ""
    read = f"; wheels read: {change.wheels_read}" if change.wheels_read else ""
    summary = news or ("nothing new" if change.queried_sources else "no source asked")
    print(f"{change.project}: {change.total} builds, {summary}{named}{read}")


def _report_failures(failures: Sequence["SourceFailure"]) -> None:
    """A source's first fault stands for its others, which mostly have the same cause."""
    by_source: dict[str, list[ExternalError]] = {}
    for source, error in failures:
        by_source.setdefault(source, []).append(error)
    for source, (first, *others) in by_source.items():
        more = f" (and {len(others)} more)" if others else ""
        print_labelled("error", f"{source}: {first}{more}", Colour.RED)
        if first.hint:
            print_labelled("hint", first.hint)


def _status(options: argparse.Namespace) -> int:
    catalog = Catalog.default()
    rows = list(
        compute_coverage(catalog, _projects(options.packages, catalog.list_stored_projects()))
    )
    if options.json:
        sys.stdout.write(json_text({"sources": [_document(row) for row in rows]}))
        return 0
    table = [
        ("package", "source", "read", "builds", "releases", "architectures"),
        *map(_cells, rows),
    ]
    print(*align_columns(table), sep="\n")
    return 0


def _cells(row: Coverage) -> tuple[str, ...]:
    days = "day" if row.age_days == 1 else "days"
    return (
        row.project,
        row.source,
        f"{row.read_on} ({row.age_days} {days} ago)" if row.read_on else "from documents",
        str(row.builds),
        f"{row.oldest} to {row.newest}",
        ", ".join(f"{count} {grade}" for grade, count in row.archs.most_common()),
    )


def _document(row: Coverage) -> dict[str, object]:
    return {
        "package": row.project,
        "source": row.source,
        "read_on": row.read_on.isoformat() if row.read_on else None,
        "age_days": row.age_days,
        "builds": row.builds,
        "oldest": str(row.oldest),
        "newest": str(row.newest),
        "architectures": dict(row.archs),
    }
