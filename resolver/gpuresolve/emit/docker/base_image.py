"""Choosing a Dockerfile's base image."""

import re
from typing import NamedTuple

from packaging.version import Version

from gpuresolve.catalog import images
from gpuresolve.compat.targets import normalize_target
from gpuresolve.emit.conda.cuda import compiles
from gpuresolve.emit.loading import compiles_when_run, expects_system_cuda
from gpuresolve.emit.options import RenderOptions
from gpuresolve.errors import InputError, OutputError
from gpuresolve.model.plan import Plan
from gpuresolve.model.request import Installer
from gpuresolve.model.target import Platform, Target
from gpuresolve.vendors.nvidia.rules import check_cudnn, check_driver_for_toolkit, find_driver_floor
from gpuresolve.vendors.nvidia.system import accepts_cudnn

_IMAGE_REFERENCE = r"[A-Za-z0-9][\w.:/@-]{0,400}"


class BaseImage(NamedTuple):
    """An image, and what it is known to hold."""

    reference: str
    has_python: bool = False
    has_cuda: bool = False
    note: str | None = None


def in_container(target: Target, *, keep_glibc: bool = False) -> Target:
    """Inside an image it is Linux with the image's glibc, whatever the host."""
    runtime = target.runtime
    on_arm = runtime.platform in (Platform.LINUX_AARCH64, Platform.OSX_ARM64)
    return target._replace(
        runtime=runtime._replace(
            platform=Platform.LINUX_AARCH64 if on_arm else Platform.LINUX_64,
            glibc=runtime.glibc if keep_glibc else images.get_debian_image().glibc,
            active_python=None,
        )
    )


def choose_base(plan: Plan, settings: RenderOptions) -> BaseImage:
    if not plan.target.runtime.platform.is_linux:
        raise OutputError("a Dockerfile needs a plan for Linux", hint="add `--platform linux-64`")
    if settings.base_image:
        if not re.fullmatch(_IMAGE_REFERENCE, settings.base_image, re.ASCII):
            raise InputError(f"{settings.base_image!r} is not an image's name")
        return BaseImage(settings.base_image)
    devel = compiles(plan, settings) or compiles_when_run(plan, settings.catalog)
    needs_cuda = devel or expects_system_cuda(plan)
    if plan.request.installer is Installer.PIP:
        if (
            needs_cuda
            and plan.cuda
            and (base := _cuda_base(plan, plan.toolkit or plan.cuda, devel))
        ):
            return base
        image = images.find_python_image(plan.python)
        if image and not needs_cuda and _glibc_suffices(image, plan):
            return BaseImage(image.reference, has_python=True)
    return BaseImage(images.get_debian_image().reference)


def _cuda_base(plan: Plan, cuda: Version, devel: bool) -> BaseImage | None:
    """NVIDIA's image checks the driver at start-up, and knows no minor-version compatibility."""
    image = images.find_cuda_image(cuda, cudnn=plan.cudnn_supply is not None, devel=devel)
    target = normalize_target(plan.target)
    if image is None or not _glibc_suffices(image, plan):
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
    return BaseImage(
        image.reference, has_cuda=True, note=f"The base image needs driver {floor}{holding}"
    )


def _glibc_suffices(image: images.Image, plan: Plan) -> bool:
    floors = [build.glibc for build in (*plan.builds, *plan.libraries) if build.glibc]
    return all(image.glibc is not None and image.glibc >= floor for floor in floors)
