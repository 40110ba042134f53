"""Choose a base image and write a Dockerfile, with the largest and most stable layers first."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from packaging.version import Version

from gpuresolve.catalog import images
from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.python import build_marker_environment
from gpuresolve.compat.targets import normalize_target
from gpuresolve.emit.conda.environment import (
    build_conda_environment,
    format_channels,
    list_build_tools,
)
from gpuresolve.emit.header import format_header
from gpuresolve.emit.loading import (
    LIBRARY_PATH,
    build_library_path,
    expects_system_cuda,
    is_for_compiling,
    uses_compiler,
)
from gpuresolve.emit.options import RenderOptions
from gpuresolve.emit.pip.requirements import PinLines, collect_pins, split_into_steps
from gpuresolve.emit.templating import fill, quote_for_docker, shell_join, shell_quote_url
from gpuresolve.errors import InputError, OutputError
from gpuresolve.model.plan import Plan
from gpuresolve.model.request import Installer
from gpuresolve.redaction import VARIABLE
from gpuresolve.vendors.nvidia.rules import check_cudnn, check_driver_for_toolkit, find_driver_floor
from gpuresolve.vendors.nvidia.system import accepts_cudnn

_IMAGE_PREFIX, _CONDA_PREFIX = "/usr/local", "/opt/env"
_IMAGE_REFERENCE = r"[A-Za-z0-9][\w.:/@-]{0,400}"


class BaseImage(NamedTuple):
    """An image, and what it is known to hold."""

    reference: str
    has_python: bool = False
    has_cuda: bool = False
    note: str | None = None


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
        channels=conda and " ".join(map(shell_quote_url, format_channels(conda, options))),
        secrets=secrets,
        no_deps=plan.additions.no_deps,
        variables=[
            *((name, quote_for_docker(value)) for name, value in plan.additions.variables.items()),
            *_list_variables(plan, options, base),
        ],
        layers=_split_layers(plan, options),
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
    if path := build_library_path(plan, prefix, holds_cuda=not base.has_cuda):
        yield LIBRARY_PATH, f"{path}${{{LIBRARY_PATH}:+:${LIBRARY_PATH}}}"
    if is_for_compiling(plan, options) and plan.cuda and not base.has_cuda:
        yield "CUDA_HOME", prefix
        own = f"{prefix}/{load_table('conda')['compiler']['targets'][plan.environment.platform]}"
        yield from (("CPATH", f"{own}/include"), ("LIBRARY_PATH", f"{own}/lib:{own}/lib/stubs"))
    if is_for_compiling(plan, options) and (not base.has_cuda or any(list_build_tools(plan))):
        markers = build_marker_environment(plan.environment.platform, plan.python)
        tools = f"{prefix}/bin/{markers['platform_machine']}-conda-linux-gnu"
        yield from (("CC", f"{tools}-gcc"), ("CXX", f"{tools}-g++"))
        yield "NVCC_PREPEND_FLAGS", f"-ccbin={tools}-g++"


def _split_layers(plan: Plan, options: RenderOptions) -> list[PinLines]:
    """Return the frameworks, then the rest with pins that keep pip from replacing the first.

    Of a plan that a lock installs, only the steps that must come before that.
    """
    *before, lines = split_into_steps(collect_pins(plan, options), plan)
    if before or options.lock_file:
        return before if options.lock_file else [*before, lines]
    layers = [lines._replace(others=[])] if lines.frameworks else []
    if lines.others:
        layers.append(lines.as_installed())
    return layers


def choose_base_image(plan: Plan, options: RenderOptions) -> BaseImage:
    if not plan.environment.platform.is_linux:
        raise OutputError("a Dockerfile needs a plan for Linux", hint="add `--platform linux-64`")
    if options.base_image:
        if not re.fullmatch(_IMAGE_REFERENCE, options.base_image, re.ASCII):
            raise InputError(f"{options.base_image!r} is not an image's name")
        return BaseImage(options.base_image)
    devel = is_for_compiling(plan, options) or uses_compiler(plan, options.catalog)
    needs_cuda = devel or expects_system_cuda(plan)
    if plan.request.installer is Installer.PIP:
        cuda = plan.cuda and (plan.toolkit or plan.cuda)
        if needs_cuda and cuda and (base := _find_cuda_image(plan, cuda, devel)):
            return base
        image = images.find_python_image(plan.python)
        if image and not needs_cuda and _has_enough_glibc(image, plan):
            return BaseImage(image.reference, has_python=True)
    return BaseImage(images.get_debian_image().reference)


def _find_cuda_image(plan: Plan, cuda: Version, devel: bool) -> BaseImage | None:
    """Return NVIDIA's image if it fits. Its start-up check ignores minor-version compatibility."""
    image = images.find_cuda_image(cuda, cudnn=plan.cudnn_supply is not None, devel=devel)
    target = normalize_target(plan.target)
    if image is None or not _has_enough_glibc(image, plan):
        return None
    if any(any(check_driver_for_toolkit(cuda, h, strict=True)) for h in target.hosts):
        return None
    if plan.cudnn_supply and not (
        image.cudnn
        and all(accepts_cudnn(build, image.cudnn) for build in plan.builds)
        and not any(any(check_cudnn(image.cudnn, cuda, gpu)) for gpu in target.gpus)
    ):
        return None
    floor = find_driver_floor(cuda, target.hosts[0].driver_os, fully=True)
    holding = f" and holds cuDNN {image.cudnn}" if plan.cudnn_supply else ""
    note = f"The base image needs driver {floor}{holding}"
    return BaseImage(image.reference, has_cuda=True, note=note)


def _has_enough_glibc(image: images.Image, plan: Plan) -> bool:
    floors = [build.glibc for build in (*plan.builds, *plan.libraries) if build.glibc]
    return all(image.glibc is not None and image.glibc >= floor for floor in floors)
