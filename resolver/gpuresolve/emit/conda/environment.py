"""The channels and match specs of a plan's conda environment."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from packaging.version import Version

from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.store import Catalog
from gpuresolve.emit.conda.cuda import BASE_CHANNEL, CondaPackage, build_tools, cuda_supplies
from gpuresolve.emit.header import format_header
from gpuresolve.emit.loading import LIBRARY_PATH, library_path
from gpuresolve.emit.options import RenderOptions
from gpuresolve.emit.pip.requirements import PinLines, collect_pins
from gpuresolve.emit.templating import fill, shell_line
from gpuresolve.errors import OutputError
from gpuresolve.index_config import get_channel_name
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.plan import Plan
from gpuresolve.model.target import Platform
from gpuresolve.model.versions import parse_pep508, strip_abi_flags

# The loader takes $ORIGIN for the folder of the program that it starts. A file cannot know where
# its environment will lie, and this way the system's own programs keep the system's libraries.
_OWN_PREFIX = "$ORIGIN/.."


class Spec(NamedTuple):
    text: str
    reason: str | None = None


class CondaEnvironment(NamedTuple):
    name: str
    channels: list[str]
    """By name, in order; `Addresses.channel` says where each is."""
    specs: list[Spec]
    pins: PinLines
    override_cuda: Version | None
    """For CONDA_OVERRIDE_CUDA: conda-forge's CUDA builds install only where conda sees a driver."""
    variables: dict[str, str]
    """What activating it must set."""


def build_conda_environment(
    plan: Plan, settings: RenderOptions, *, with_cuda: bool = True
) -> CondaEnvironment:
    """Without `with_cuda`, something else supplies the toolkit, its compiler and cuDNN."""
    builds = [build for build in plan.builds if build.channel]
    cuda = list(cuda_supplies(plan, settings)) if with_cuda else []
    limited = {parse_pep508(each.requirement).name for each in plan.constraints if each.conda}
    supplies = [*cuda, *(tool for tool in build_tools(plan) if tool.spec not in limited)]
    lines = collect_pins(plan, settings, in_conda_file=True)
    channels = _merge_channels(
        _channels(builds, supplies, settings.catalog), plan.additions.channels
    )
    specs = [
        *_python(plan.python),
        *(Spec(f"{each.name}={each.version}={each.conda_builds[plan.python]}") for each in builds),
        *_toolkit_of(builds, channels),
        *(Spec(supply.spec) for supply in supplies),
        *(Spec(each.requirement, each.reason) for each in plan.constraints if each.conda),
        *map(Spec, plan.additions.conda_specs),
        *([Spec("pip")] if lines.every else []),
    ]
    needs_driver = cuda or any(build.channel == BASE_CHANNEL for build in builds)
    path = library_path(plan, settings.catalog, _OWN_PREFIX, holds_cuda=with_cuda)
    first = plan.builds[0] if plan.builds else None
    variables = dict(plan.additions.variables)
    if path:
        variables[LIBRARY_PATH] = ":".join(filter(None, [path, variables.get(LIBRARY_PATH)]))
    return CondaEnvironment(
        plan.additions.name or (f"{first.project}-{first.variant}" if first else "gpuresolve"),
        channels,
        list(dict.fromkeys(specs)),
        lines,
        plan.cuda if needs_driver else None,
        variables,
    )


def _python(python: str) -> Iterator[Spec]:
    yield Spec(f"python={strip_abi_flags(python)}")
    if python.endswith("t"):
        yield Spec("python-freethreading")


def _channels(
    builds: Sequence[Candidate], supplies: Sequence[CondaPackage], catalog: Catalog
) -> list[str]:
    """A build's own channel comes first: else a strict solve takes another's CPU build."""
    own = [name for name in catalog.policy.channels if any(b.channel == name for b in builds)]
    extra = [
        row["channel"]
        for row in load_table("conda")["needs_channel"]
        if any(spec.startswith(row["depends"]) for build in builds for spec in build.conda_depends)
    ]
    named = [*own, *extra, *(supply.channel for supply in supplies)]
    return [*dict.fromkeys(name for name in named if name != BASE_CHANNEL), BASE_CHANNEL]


def _merge_channels(planned: Sequence[str], own: Sequence[str]) -> list[str]:
    """Return both lists as one, in which a user's private channel keeps its priority."""

    def is_private(channel: str) -> bool:
        rivals = load_table("conda")["rivals"]["channels"]
        return channel != BASE_CHANNEL and get_channel_name(channel) not in rivals

    leading = takewhile(is_private, own)
    before_base = filter(is_private, takewhile(BASE_CHANNEL.__ne__, own))
    return list(dict.fromkeys([*leading, *planned[:-1], *before_base, BASE_CHANNEL, *own]))


def _toolkit_of(builds: Sequence[Candidate], channels: Sequence[str]) -> Iterator[Spec]:
    """Name the toolkit that a conda build depends on, so that the file shows its CUDA."""
    table = load_table("conda")["toolkit"]
    for build in builds:
        for spec in build.conda_depends:
            name = spec.split()[0]
            if build.cuda and name in table["packages"]:
                shadowed = "defaults" in channels and str(build.cuda) in table["not_in_defaults"]
                yield Spec(f"{f'{BASE_CHANNEL}::' if shadowed else ''}{name}={build.cuda}")


def render_environment(plan: Plan, settings: RenderOptions) -> str:
    if plan.additions.no_deps:
        raise OutputError(
            "an override needs pip's --no-deps, which an environment.yml cannot hold",
            hint="use `--emit conda-lock`",
        )
    conda = build_conda_environment(plan, settings)
    create = ["conda", "env", "create", "--file", settings.file_name or "environment.yml"]
    channels = [settings.addresses.format_channel(name) for name in conda.channels]
    return fill(
        "environment.yml",
        header=format_header(
            plan, "conda", settings, [f"Install: {conda_command(plan, conda, shell_line(create))}"]
        ),
        conda=conda,
        sets_library_path=conda.variables != plan.additions.variables,
        channels=channels if "defaults" in conda.channels else [*channels, "nodefaults"],
    )


def conda_command(plan: Plan, conda: CondaEnvironment, command: str) -> str:
    """A conda command that works where conda sees no driver too, as on a login node."""
    if not conda.override_cuda:
        return command
    setting = f"CONDA_OVERRIDE_CUDA={conda.override_cuda}"
    on_windows = plan.target.runtime.platform is Platform.WIN_64
    return (f'set "{setting}" && ' if on_windows else f"{setting} ") + command


def channel_arguments(conda: CondaEnvironment, settings: RenderOptions) -> list[str]:
    channels = map(settings.addresses.format_channel, conda.channels)
    return ["--override-channels", *(word for each in channels for word in ("-c", each))]
