"""The options that narrow which builds count."""

import argparse
import re
from collections.abc import Sequence

from packaging.requirements import Requirement
from packaging.version import Version

from gpuresolve.catalog.data import load_table
from gpuresolve.errors import InputError
from gpuresolve.model.candidate import CPU
from gpuresolve.model.request import Installer, Request
from gpuresolve.model.versions import parse_minor
from gpuresolve.vendors.nvidia import tables


def add_choice_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("choice")
    kind = group.add_mutually_exclusive_group()
    kind.add_argument("--cuda", metavar="X.Y", help="only builds for this CUDA")
    kind.add_argument("--variant", metavar="NAME", help="only this variant, such as cu118")
    kind.add_argument("--cpu", action="store_true", help="a build without GPU support")
    group.add_argument(
        "--strict-driver", action="store_true", help="do not rely on minor-version compatibility"
    )
    group.add_argument(
        "--installer",
        choices=[route.value for route in Installer],
        help="default: pip, or the format's",
    )
    group.add_argument(
        "--channel",
        choices=load_table("policy")["channels"],
        help="only this conda channel's builds",
    )


def request_from(
    options: argparse.Namespace,
    requirements: Sequence[Requirement],
    implied: Installer | None = None,
) -> Request:
    """`implied` is the route that the output's format needs."""
    if options.variant and not re.fullmatch(r"[\w.-]{1,40}", options.variant, re.ASCII):
        raise InputError(f"{options.variant!r} is not a variant", hint="write it like cu118 or cpu")
    asked = Installer(options.installer) if options.installer else None
    routes = {asked, implied, Installer.CONDA if options.channel else None} - {None}
    if len(routes) > 1:
        raise InputError(
            "the options ask for both pip and conda",
            hint="--installer, --channel (conda) and the format of --emit must agree",
        )
    variant = options.variant and options.variant.lower()
    return Request(
        tuple(requirements),
        next(filter(None, routes), Installer.PIP),
        toolkit=_toolkit(options.cuda) if options.cuda is not None else None,
        variant=variant,
        cpu=options.cpu or variant == CPU,
        strict_driver=options.strict_driver,
        channel=options.channel,
    )


def _toolkit(text: str) -> Version:
    cuda = parse_minor(text, "CUDA", "11.8")
    if cuda not in tables.list_toolkits() and (branch := tables.find_driver_reporting(cuda)):
        raise InputError(
            f"no toolkit is CUDA {cuda}: that is nvidia-smi's figure for a driver",
            hint=f"give --driver {branch} instead",
        )
    return cuda
