"""Refresh the catalog from the indexes, or show how old and how complete it is."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from gpuresolve.api.catalog import list_coverage, update_catalog
from gpuresolve.catalog.store import Catalog, Coverage
from gpuresolve.cli.console import Colour, print_labelled, warn
from gpuresolve.cli.network_options import add_network_options, make_client
from gpuresolve.errors import ExternalError
from gpuresolve.text import align_columns, join_words, json_text

if TYPE_CHECKING:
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
    return _update(options) if options.action == "update" else _print_status(options)


def _add_action(
    actions: "argparse._SubParsersAction[argparse.ArgumentParser]", name: str, summary: str
) -> argparse.ArgumentParser:
    parser = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    parser.add_argument("packages", metavar="PACKAGE", nargs="*", help="default: all")
    return parser


def _update(options: argparse.Namespace) -> int:
    try:
        update_catalog(
            make_client(options),
            options.packages,
            sources=options.source or (),
            skip_sources=options.skip_source or (),
            measure=options.measure,
            into=options.into,
            as_of=options.as_of,
            on_result=_print_result,
            on_error=_print_error,
        )
    except KeyboardInterrupt:
        raise ExternalError(
            "the update was interrupted; each package is as it was, or wholly updated",
            hint="run it again: wheels that were read are not read twice",
        ) from None
    return 0


def _print_result(result: "RefreshResult") -> None:
    for contradiction in result.contradictions:
        print_labelled("note", contradiction)
    for source in result.absent_from:
        warn(f"{source} lists nothing of {result.project}; what was known of it is kept")
    counts = {"added": len(result.added), "changed": result.changed, "yanked": result.removed}
    news = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    releases = sorted({build.version for build in result.added}, reverse=True)
    named = f" (new in {join_words(releases)})" if 0 < len(releases) <= _NAMED_RELEASES else ""
    read = f"; wheels read: {result.wheels_read}" if result.wheels_read else ""
    summary = news or ("nothing new" if result.queried_sources else "no source asked")
    print(f"{result.project}: {result.total} builds, {summary}{named}{read}")


def _print_error(message: str, hint: str | None) -> None:
    print_labelled("error", message, Colour.RED)
    if hint:
        print_labelled("hint", hint)


def _print_status(options: argparse.Namespace) -> int:
    rows = list_coverage(Catalog.default(), options.packages)
    if options.json:
        sys.stdout.write(json_text({"sources": [_dump_coverage(row) for row in rows]}))
    else:
        heading = ("package", "source", "read", "builds", "releases", "architectures")
        print(*align_columns([heading, *map(_format_cells, rows)]), sep="\n")
    return 0


def _format_cells(row: Coverage) -> tuple[str, ...]:
    days = "day" if row.age_days == 1 else "days"
    return (
        row.project,
        row.source,
        f"{row.read_on} ({row.age_days} {days} ago)" if row.read_on else "from documents",
        str(row.builds),
        f"{row.oldest} to {row.newest}",
        ", ".join(f"{count} {grade}" for grade, count in row.archs.most_common()),
    )


def _dump_coverage(row: Coverage) -> dict[str, object]:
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
