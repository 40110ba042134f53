"""An environment.yml."""

from gpuresolve.emit.conda_specs import Environment, environment
from gpuresolve.emit.header import header
from gpuresolve.emit.settings import Settings
from gpuresolve.emit.templating import fill, shell_line
from gpuresolve.errors import OutputError
from gpuresolve.model.plan import Plan
from gpuresolve.model.target import Platform


def render(plan: Plan, settings: Settings) -> str:
    if settings.added.no_deps:
        raise OutputError(
            "an override needs pip's --no-deps, which an environment.yml cannot hold",
            hint="use `--emit conda-lock`",
        )
    conda = environment(plan, settings)
    create = ["conda", "env", "create", "--file", settings.file_name or "environment.yml"]
    channels = [settings.addresses.channel(name) for name in conda.channels]
    return fill(
        "environment.yml",
        header=header(
            plan, "conda", settings, [f"Install: {conda_command(plan, conda, shell_line(create))}"]
        ),
        conda=conda,
        sets_library_path=conda.variables != settings.added.variables,
        channels=channels if "defaults" in conda.channels else [*channels, "nodefaults"],
    )


def conda_command(plan: Plan, conda: Environment, command: str) -> str:
    """A conda command that works where conda sees no driver too, as on a login node."""
    if not conda.override_cuda:
        return command
    setting = f"CONDA_OVERRIDE_CUDA={conda.override_cuda}"
    on_windows = plan.target.runtime.platform is Platform.WIN_64
    return (f'set "{setting}" && ' if on_windows else f"{setting} ") + command


def channel_arguments(conda: Environment, settings: Settings) -> list[str]:
    channels = map(settings.addresses.channel, conda.channels)
    return ["--override-channels", *(word for each in channels for word in ("-c", each))]
