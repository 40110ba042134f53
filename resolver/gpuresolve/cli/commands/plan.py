"""Pick the driver, CUDA, cuDNN, Python and framework build that run on a GPU.

other commands (each has its own --help):
  detect      show this machine's GPUs, driver and CUDA
  list        show which builds of a package run
  check       judge an environment, a requirements file or a Dockerfile
  diagnose    find the cause of an error in a log
  lock        write a project's lock files
  inspect     read a wheel's CUDA, cuDNN and architectures
  index       update the catalog, or show its age
  completion  print a completion script for a shell
"""

import argparse
import sys
from pathlib import Path

from gpuresolve import __version__, emit
from gpuresolve.catalog.bundled import find_project, require_project
from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.specs import is_exact, parse_spec
from gpuresolve.catalog.store import Catalog
from gpuresolve.cli.choice_options import add_choice_options, request_from
from gpuresolve.cli.console import json_text, print_labelled, warn
from gpuresolve.cli.network_options import add_network_options, addresses_from
from gpuresolve.cli.output_file import check_name, check_not_an_input, write_output
from gpuresolve.cli.target_options import add_target_options, target_from
from gpuresolve.emit import formats
from gpuresolve.emit.header import warnings_for
from gpuresolve.errors import InputError
from gpuresolve.model.issue import Code
from gpuresolve.model.plan import Plan, Refusal
from gpuresolve.model.request import Request
from gpuresolve.model.target import Target
from gpuresolve.solve import solve

EXAMPLES = """\
  gpuresolve --framework torch                            for this machine
  gpuresolve --framework torch==1.7.1 --emit conda        as an environment.yml
  gpuresolve --framework torch --framework torchvision --gpu "RTX 3090" --driver 535 --emit pip
  gpuresolve --framework torch --machine nvidia-smi.txt --emit docker -o Dockerfile
  gpuresolve -r requirements.txt --gpu A100 --python 3.12 --emit pip-lock -o requirements.lock
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --framework SPEC [options]\n       %(prog)s COMMAND [options]"
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    parser.add_argument(
        "--framework",
        metavar="SPEC",
        action="append",
        default=[],
        help="what to install, such as torch==2.5.1; repeat it for several, most important first",
    )
    parser.add_argument(
        "-r",
        "--requirement",
        metavar="FILE",
        action="append",
        default=[],
        help="all that a requirements.txt, pyproject.toml or environment.yml lists",
    )
    parser.add_argument(
        "--refresh", action="store_true", help="ask the index even for pages read minutes ago"
    )
    output = parser.add_argument_group("output")
    output.add_argument(
        "--emit", choices=[*emit.FORMATS, "json", *formats.FORMATS], help="default: a summary"
    )
    output.add_argument("-o", "--output", metavar="FILE", type=Path, help="write it to a file")
    output.add_argument("--explain", action="store_true", help="say why nearby builds lost")
    output.add_argument("--base-image", metavar="IMAGE", help="the Dockerfile's base")
    output.add_argument(
        "--devel", action="store_true", help="add a matching nvcc to a conda file or Dockerfile"
    )
    add_target_options(parser)
    add_choice_options(parser)
    add_network_options(parser)


def run(options: argparse.Namespace) -> int:
    request = _request(options)
    catalog = Catalog.default()
    output = None if options.output == Path("-") else options.output
    if output:
        check_name(output, options.emit)
        check_not_an_input(output, options.machine)
    settings = emit.RenderOptions(
        catalog,
        addresses_from(options),
        base_image=options.base_image,
        devel=options.devel,
        file_name=output and output.name,
    )
    outcome, text = _answer(options, request, settings)
    if isinstance(outcome, Refusal):
        return _refuse(outcome, options)
    text = text or _text(outcome, options.emit, settings)
    _remark_on(outcome, options, catalog)
    if output:
        write_output(output, text, options.emit)
    else:
        sys.stdout.write(text)
    return 0


def _request(options: argparse.Namespace) -> Request:
    if not (options.framework or options.requirement):
        raise InputError(
            "nothing to plan for", hint="try `gpuresolve --framework torch`, or `gpuresolve --help`"
        )
    if options.base_image is not None and options.emit != "docker":
        raise InputError("--base-image needs --emit docker")
    if options.devel and options.emit not in ("conda", "conda-lock", "docker"):
        raise InputError(
            "--devel needs --emit conda, conda-lock or docker",
            hint="pip installs no whole nvcc; `--emit recipe` says which one to get",
        )
    requirements = [parse_spec(spec) for spec in options.framework]
    for requirement in requirements:
        if not (find_project(requirement.name) or _is_welcome(requirement.name, options)):
            require_project(requirement)
    return request_from(options, requirements, formats.ROUTES.get(options.emit))


def _is_welcome(name: str, options: argparse.Namespace) -> bool:
    """Beside a file any package may be named, to replace its line. Alone, it may be a typo."""
    from gpuresolve.catalog.bundled import find_extension

    return bool(options.requirement or find_extension(name))


def _answer(
    options: argparse.Namespace, request: Request, settings: emit.RenderOptions
) -> tuple[Plan | Refusal, str | None]:
    only_catalog = all(find_project(each.name) for each in request.requirements)
    if only_catalog and not options.requirement and options.emit not in formats.FORMATS:
        return solve(request, _target(options, request), settings.catalog), None
    from gpuresolve.cli.whole_sets import answer

    route_is_given = bool(options.installer) or options.emit in formats.ROUTES
    return answer(options, request, settings, lambda each: _target(options, each), route_is_given)


def _target(options: argparse.Namespace, request: Request) -> Target:
    target = target_from(options, need_gpu=not request.cpu)
    if options.emit != "docker":
        return target
    from gpuresolve.emit.docker.base_image import in_container

    return in_container(target, keep_glibc=options.glibc is not None)


def _text(plan: Plan, form: str | None, settings: emit.RenderOptions) -> str:
    if form == "json":
        from gpuresolve.emit.report.documents import outcome_document

        return json_text(outcome_document(plan))
    return emit.render(plan, form or "summary", settings)


def _refuse(refusal: Refusal, options: argparse.Namespace) -> int:
    """An existing output file is left as it is, so JSON goes to standard output."""
    from gpuresolve.cli.refusals import print_refusal
    from gpuresolve.emit.report.documents import outcome_document

    print_refusal(refusal, in_full=options.explain)
    if options.emit == "json":
        sys.stdout.write(json_text(outcome_document(refusal)))
    return 1


def _remark_on(plan: Plan, options: argparse.Namespace, catalog: Catalog) -> None:
    if options.explain:
        from gpuresolve.emit.report.explanation import explanation_lines

        print_labelled("explain", "\n".join(explanation_lines(plan)))
    # A file's header has the warnings too, but a file on its way to disk is not being read.
    if options.output or (options.emit not in (None, "json") and not sys.stdout.isatty()):
        for issue in warnings_for(plan, options.emit):
            warn(f"{issue.message} [{issue.code}]")
    pinned = [find_project(each.name) for each in plan.request.requirements if is_exact(each)]
    for build in plan.builds:
        age = None if find_project(build.project) in pinned else catalog.get_age_days(build.project)
        if age and age > load_table("policy")["stale_after_days"]:
            warn(
                f"the catalog's listings of {build.project} are {age} days old; "
                f"`gpuresolve index update` adds newer releases [{Code.STALE_CATALOG}]"
            )
