"""Write the command line that repeats a request for the same target, on any machine."""

from collections.abc import Iterable, Iterator
from itertools import chain

from gpuresolve.catalog.gpus import format_gpu_option
from gpuresolve.model.issue import Remedy
from gpuresolve.model.request import Request
from gpuresolve.model.target import DriverOS, Host, Platform, Target
from gpuresolve.vendors.nvidia.rules import check_driver_for_gpus


def format_arguments(request: Request, target: Target) -> tuple[str, ...]:
    """Return every option but `--emit`, with each detected value spelled out."""
    environment = target.runtime
    before = [("--framework", r) for r in request.requirements if r not in request.from_files]
    after = {
        "--platform": environment.platform,
        "--glibc": environment.glibc,
        "--python": environment.python,
        "--cuda": request.toolkit,
        "--variant": request.variant,
        "--channel": request.channel,
    }
    return (
        *_flatten([*before, *(("-r", file) for file in request.files)]),
        *_format_hosts(target),
        *_flatten(after.items()),
        *["--cpu"] * request.cpu,
        *["--strict-driver"] * request.strict_driver,
        *("--installer", request.installer.value),
    )


def _flatten(options: Iterable[tuple[str, object]]) -> list[str]:
    return [word for option, value in options if value for word in (option, str(value))]


def _format_hosts(target: Target) -> Iterator[str]:
    first, platform = target.hosts[0], target.runtime.platform
    # No option states a release of Jetson Linux.
    if len(target.hosts) == 1 and not (first.l4t and first.options and not first.driver):
        yield from _format_host(first, platform)
        return
    by_host = (host.options or tuple(_format_host(host, platform)) for host in target.hosts)
    yield from chain.from_iterable(dict.fromkeys(by_host))
    # `--driver` would have set every machine's.
    drivers = {host.driver for host in target.hosts}
    if len(drivers) == 1 and None not in drivers and not first.driver_seen:
        yield from ("--driver", str(drivers.pop()))


def _format_host(host: Host, platform: Platform) -> Iterator[str]:
    for option in dict.fromkeys(map(format_gpu_option, host.supported_gpus)) or ["none"]:
        yield from ("--gpu", option)
    if host.driver:
        yield from ("--driver", str(host.driver))
        known = tuple(gpu for gpu in host.gpus if gpu.capability)
        unseen = host._replace(gpus=known, driver_seen=False)
        if host.driver_seen and any(check_driver_for_gpus(unseen)):
            yield "--driver-seen"
    if host.driver_os is DriverOS.WINDOWS and platform.is_linux:
        yield "--wsl"


def spell_out(remedies: Iterable[Remedy]) -> tuple[Remedy, ...]:
    """Return the solver's remedies, each with the command line that gives its plan."""
    return tuple(
        r._replace(args=format_arguments(*r.changed)) if r.changed else r for r in remedies
    )
