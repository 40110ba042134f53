"""Show which releases and variants of a package run on a GPU."""

import argparse
import sys

from gpuresolve.api.listing import MAX_RELEASES
from gpuresolve.catalog.specs import parse_spec
from gpuresolve.catalog.store import describe_gap
from gpuresolve.cli.choice_options import add_choice_options, choices_from
from gpuresolve.cli.network_options import add_network_options, client_from
from gpuresolve.cli.target_options import add_target_options, target_from
from gpuresolve.emit.header import format_target
from gpuresolve.emit.report.documents import survey_document
from gpuresolve.emit.report.table import format_releases, table_lines
from gpuresolve.model.candidate import CPU
from gpuresolve.text import json_text

EXAMPLES = """\
  gpuresolve list torch --gpu "GTX 1080 Ti"
  gpuresolve list "torch>=2.5" --gpu A100 --driver 535 --installer conda
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", metavar="PACKAGE", help="a name, with or without versions")
    parser.add_argument("--json", action="store_true", help="every build, with its reasons")
    add_target_options(parser)
    add_choice_options(parser)
    add_network_options(parser)


def run(options: argparse.Namespace) -> int:
    requirement = parse_spec(options.package)
    target = target_from(options, need_gpu=not (options.cpu or options.variant == CPU))
    with client_from(options) as client:
        rows = client.list_candidates(requirement, target, **choices_from(options))
    if options.json:
        sys.stdout.write(json_text(survey_document(target, rows)))
        return 0
    if client.catalog.projects.find(requirement.name):
        lines = list(table_lines(rows)) or ["The catalog has no such GPU build."]
        newest = max((row.candidate for row in rows), key=lambda b: b.version, default=None)
        if newest and (gap := describe_gap(client.catalog, newest.project, newest.version)):
            lines.append(f"{'-':7} none in the catalog; {gap}")
    else:
        limit = f"At most {MAX_RELEASES} releases, each judged by its own requirements alone."
        lines = [*format_releases(rows), "", limit] if rows else ["No release matches."]
    print(f"{requirement} on {format_target(target)}", "", *lines, sep="\n")
    return 0
