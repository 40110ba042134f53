"""The target as a container sees it."""

from gpuresolve.catalog import images
from gpuresolve.model.target import Platform, Target


def in_container(target: Target, *, keep_glibc: bool = False) -> Target:
    """Return the target as a container sees it: Linux with the image's glibc, on any host."""
    on_arm = target.runtime.platform in (Platform.LINUX_AARCH64, Platform.OSX_ARM64)
    platform = Platform.LINUX_AARCH64 if on_arm else Platform.LINUX_64
    glibc = target.runtime.glibc if keep_glibc else images.get_debian_image().glibc
    environment = target.runtime._replace(platform=platform, glibc=glibc, active_python=None)
    return target._replace(runtime=environment)
