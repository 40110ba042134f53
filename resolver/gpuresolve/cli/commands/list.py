"""Show which releases and variants of a package run on a GPU."""

import argparse
import sys

from gpuresolve.api.listing import MAX_RELEASES
from gpuresolve.catalog.specs import parse_spec
from gpuresolve.catalog.store import describe_gap
from gpuresolve.cli.choice_options import add_choice_options, get_choices
from gpuresolve.cli.network_options import add_network_options, make_client
from gpuresolve.cli.target_options import add_target_options, make_target
from gpuresolve.emit.header import format_target
from gpuresolve.emit.report.documents import dump_candidates
from gpuresolve.emit.report.explanation import format_builds, format_releases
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
    target = make_target(options, need_gpu=not (options.cpu or options.variant == CPU))
    with make_client(options) as client:
        rows = client.list_candidates(requirement, target, **get_choices(options))
    if options.json:
        sys.stdout.write(json_text(dump_candidates(target, rows)))
        return 0
    if client.catalog.projects.find(requirement.name):
        lines = list(format_builds(rows)) or ["The catalog has no such GPU build."]
        newest = max((row.candidate for row in rows), key=lambda b: b.version, default=None)
        if newest and (gap := describe_gap(client.catalog, newest.project, newest.version)):
            lines.append(f"{'-':7} none in the catalog; {gap}")
    else:
        limit = f"At most {MAX_RELEASES} releases, each judged by its own requirements alone."
        lines = [*format_releases(rows), "", limit] if rows else ["No release matches."]
    print(f"{requirement} on {format_target(target)}", "", *lines, sep="\n")
    return 0
