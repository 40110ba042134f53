"""Choose a base image and write a Dockerfile, with the largest and most stable layers first."""

import re
from collections.abc import Iterator

from gpuresolve.catalog import images
from gpuresolve.catalog.python import build_marker_environment
from gpuresolve.emit.conda.environment import (
    build_conda_environment,
    format_channels,
    list_build_tools,
)
from gpuresolve.emit.docker.base_image import BaseImage, choose_base_image
from gpuresolve.emit.header import format_header
from gpuresolve.emit.loading import LIBRARY_PATH, build_library_path, is_for_compiling
from gpuresolve.emit.options import RenderOptions
from gpuresolve.emit.pip.requirements import PinLine, PinLines, collect_pins
from gpuresolve.emit.templating import fill, quote_for_docker, shell_address, shell_join
from gpuresolve.model.plan import Plan
from gpuresolve.model.request import Installer
from gpuresolve.redaction import VARIABLE

_IMAGE_PREFIX, _CONDA_PREFIX = "/usr/local", "/opt/env"


def render_dockerfile(plan: Plan, options: RenderOptions) -> str:
    base = choose_base_image(plan, options)
    conda = None
    if not base.has_python:
        conda = build_conda_environment(plan, options, with_cuda=not base.has_cuda)
    gpus = " --gpus all" if plan.cuda else ""
    named = options.file_name not in (None, "Dockerfile")
    secrets = _list_secrets(plan)
    words = ["docker", "build", *(["-f", str(options.file_name)] * named)]
    words += (word for name in secrets for word in ("--secret", f"id={name},env={name}"))
    build = shell_join([*words, "-t", "app", "."])
    usage = [*filter(None, [base.note]), f"Build and run: {build} && docker run{gpus} -it app"]
    return fill(
        "Dockerfile",
        header=format_header(plan, "docker", options, usage),
        base=base,
        micromamba_image=images.get_micromamba_image().reference,
        conda=conda,
        channels=conda and " ".join(map(shell_address, format_channels(conda, options))),
        secrets=secrets,
        no_deps=plan.additions.no_deps,
        variables=[
            *((name, quote_for_docker(value)) for name, value in plan.additions.variables.items()),
            *_list_variables(plan, options, base),
        ],
        layers=_split_layers(collect_pins(plan, options)),
        pip_lock=options.lock_file if plan.request.installer is Installer.PIP else None,
        conda_lock=options.lock_file if plan.request.installer is Installer.CONDA else None,
        uses_gpu=bool(plan.cuda),
    )


def _list_secrets(plan: Plan) -> list[str]:
    """Return the variables in the user's addresses. An ARG would keep their values in the image."""
    additions = plan.additions
    urls = (*(url for _, url in additions.options), *additions.urls.values())
    text = " ".join((*urls, *additions.requirements, *additions.channels, *additions.conda_specs))
    return sorted(set(re.findall(VARIABLE, text)))


def _list_variables(
    plan: Plan, options: RenderOptions, base: BaseImage
) -> Iterator[tuple[str, str]]:
    """Yield the variables that activating the environment would set, since no image does so."""
    prefix = _IMAGE_PREFIX if base.has_python else _CONDA_PREFIX
    if path := build_library_path(plan, options.catalog, prefix, holds_cuda=not base.has_cuda):
        yield LIBRARY_PATH, f"{path}${{{LIBRARY_PATH}:+:${LIBRARY_PATH}}}"
    if is_for_compiling(plan, options) and plan.cuda and not base.has_cuda:
        yield "CUDA_HOME", prefix
    if is_for_compiling(plan, options) and (not base.has_cuda or any(list_build_tools(plan))):
        markers = build_marker_environment(plan.environment.platform, plan.python)
        tools = f"{prefix}/bin/{markers['platform_machine']}-conda-linux-gnu"
        yield from (("CC", f"{tools}-gcc"), ("CXX", f"{tools}-g++"))
        yield "NVCC_PREPEND_FLAGS", f"-ccbin={tools}-g++"


def _split_layers(lines: PinLines) -> list[PinLines]:
    """Return the frameworks, then the rest with pins that keep pip from replacing the first."""
    layers = [lines._replace(others=[])] if lines.frameworks else []
    if lines.others:
        installed = [PinLine(pin.once_installed or pin.requirement) for pin in lines.frameworks]
        layers.append(lines._replace(frameworks=installed))
    return layers
