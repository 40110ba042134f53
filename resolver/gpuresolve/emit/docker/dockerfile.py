"""A Dockerfile. Its layers go from the largest and most stable to the smallest."""

import re
from collections.abc import Iterator

from gpuresolve.catalog import images
from gpuresolve.catalog.python import build_marker_environment
from gpuresolve.emit.conda.cuda import build_tools, compiles
from gpuresolve.emit.conda.environment import build_conda_environment, channel_arguments
from gpuresolve.emit.docker.base_image import BaseImage, choose_base
from gpuresolve.emit.header import format_header
from gpuresolve.emit.loading import LIBRARY_PATH, library_path
from gpuresolve.emit.options import RenderOptions
from gpuresolve.emit.pip.requirements import PinLine, PinLines, collect_pins
from gpuresolve.emit.templating import docker_word, fill, shell_address, shell_line
from gpuresolve.model.plan import Plan
from gpuresolve.model.request import Installer
from gpuresolve.redaction import VARIABLE

_IMAGE_PREFIX, _CONDA_PREFIX = "/usr/local", "/opt/env"


def render_dockerfile(plan: Plan, settings: RenderOptions) -> str:
    base = choose_base(plan, settings)
    conda = (
        None
        if base.has_python
        else build_conda_environment(plan, settings, with_cuda=not base.has_cuda)
    )
    gpus = " --gpus all" if plan.cuda else ""
    named = settings.file_name not in (None, "Dockerfile")
    secrets = _secrets(plan)
    words = ["docker", "build", *(["-f", str(settings.file_name)] * named)]
    words += (word for name in secrets for word in ("--secret", f"id={name},env={name}"))
    build = shell_line([*words, "-t", "app", "."])
    usage = [
        *filter(None, [base.note]),
        f"Build and run: {build} && docker run{gpus} -it app",
    ]
    return fill(
        "Dockerfile",
        header=format_header(plan, "docker", settings, usage),
        base=base,
        micromamba_image=images.get_micromamba_image().reference,
        conda=conda,
        channels=conda and " ".join(map(shell_address, channel_arguments(conda, settings))),
        secrets=secrets,
        no_deps=plan.additions.no_deps,
        variables=[
            *((name, docker_word(value)) for name, value in plan.additions.variables.items()),
            *_variables(plan, settings, base),
        ],
        layers=_pip_layers(collect_pins(plan, settings)),
        pip_lock=settings.lock_file if plan.request.installer is Installer.PIP else None,
        conda_lock=settings.lock_file if plan.request.installer is Installer.CONDA else None,
        uses_gpu=bool(plan.cuda),
    )


def _secrets(plan: Plan) -> list[str]:
    """Return the variables in the user's addresses. An ARG would keep their values in the image."""
    added = plan.additions
    addresses = (*(url for _, url in added.options), *added.urls.values(), *added.requirements)
    text = " ".join((*addresses, *added.channels, *added.conda_specs))
    return sorted(set(re.findall(VARIABLE, text)))


def _variables(plan: Plan, settings: RenderOptions, base: BaseImage) -> Iterator[tuple[str, str]]:
    """No image activates its environment, so what that would set is set here."""
    prefix = _IMAGE_PREFIX if base.has_python else _CONDA_PREFIX
    if path := library_path(plan, settings.catalog, prefix, holds_cuda=not base.has_cuda):
        yield LIBRARY_PATH, f"{path}${{{LIBRARY_PATH}:+:${LIBRARY_PATH}}}"
    if compiles(plan, settings) and plan.cuda and not base.has_cuda:
        yield "CUDA_HOME", prefix
    if compiles(plan, settings) and (not base.has_cuda or any(build_tools(plan))):
        machine = build_marker_environment(plan.target.runtime.platform, plan.python)[
            "platform_machine"
        ]
        tools = f"{prefix}/bin/{machine}-conda-linux-gnu"
        yield from (("CC", f"{tools}-gcc"), ("CXX", f"{tools}-g++"))
        yield "NVCC_PREPEND_FLAGS", f"-ccbin={tools}-g++"


def _pip_layers(lines: PinLines) -> list[PinLines]:
    """The frameworks, then the rest, beside pins that keep pip from replacing the first."""
    layers = [lines._replace(others=[])] if lines.frameworks else []
    if lines.others:
        kept = [PinLine(pin.once_installed or pin.requirement) for pin in lines.frameworks]
        layers.append(lines._replace(frameworks=kept))
    return layers
