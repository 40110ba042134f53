"""Show which releases and variants of a package run on a GPU."""

import argparse
import sys

from gpuresolve.catalog.specs import parse_spec
from gpuresolve.catalog.status import describe_gap
from gpuresolve.catalog.store import Catalog
from gpuresolve.cli.choice_options import add_choice_options, request_from
from gpuresolve.cli.console import json_text
from gpuresolve.cli.target_options import add_target_options, target_from
from gpuresolve.emit.header import format_target
from gpuresolve.emit.report.documents import survey_document
from gpuresolve.emit.report.table import table_lines
from gpuresolve.solve.survey import list_candidates

EXAMPLES = """\
  gpuresolve list torch --gpu "GTX 1080 Ti"
  gpuresolve list "torch>=2.5" --gpu A100 --driver 535 --installer conda
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", metavar="PACKAGE", help="a name, with or without versions")
    parser.add_argument("--json", action="store_true", help="every build, with its reasons")
    add_target_options(parser)
    add_choice_options(parser)


def run(options: argparse.Namespace) -> int:
    requirement = parse_spec(options.package)
    request = request_from(options, [requirement])
    target = target_from(options, need_gpu=not request.cpu)
    catalog = Catalog.default()
    standings = list(list_candidates(requirement, request, target, catalog))
    if options.json:
        sys.stdout.write(json_text(survey_document(target, standings)))
        return 0
    lines = list(table_lines(standings)) or ["The catalog has no such GPU build."]
    newest = max((each.build for each in standings), key=lambda b: b.version, default=None)
    if newest and (gap := describe_gap(catalog, newest.project, newest.version)):
        lines.append(f"{'-':7} none in the catalog; {gap}")
    print(f"{requirement} on {format_target(target)}", "", *lines, sep="\n")
    return 0
