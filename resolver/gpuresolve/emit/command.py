"""The command line that repeats a request on a target, on any machine."""

from collections.abc import Iterable, Iterator
from itertools import chain

from gpuresolve.catalog.gpus import format_gpu_option
from gpuresolve.model.issue import Remedy
from gpuresolve.model.request import Request
from gpuresolve.model.target import DriverOS, Host, Platform, Target
from gpuresolve.vendors.nvidia.rules import check_driver_for_gpus


def format_arguments(request: Request, target: Target) -> tuple[str, ...]:
    """Everything but `--emit`, with each detected value spelled out."""
    return (*_request_arguments(request), *_target_arguments(target), *_choices(request))


def _request_arguments(request: Request) -> Iterator[str]:
    for requirement in request.requirements:
        if requirement not in request.from_files:
            yield from ("--framework", str(requirement))
    for file in request.files:
        yield from ("-r", file)


def _target_arguments(target: Target) -> Iterator[str]:
    runtime = target.runtime
    first = target.hosts[0]
    # No option states a release of Jetson Linux.
    if len(target.hosts) == 1 and not (first.l4t and first.options and not first.driver):
        yield from _host_arguments(first, runtime.platform)
    else:
        each = (
            host.options or (*_host_arguments(host, runtime.platform),) for host in target.hosts
        )
        yield from chain.from_iterable(dict.fromkeys(each))
        # `--driver` would have set every machine's.
        drivers = {host.driver for host in target.hosts}
        if len(drivers) == 1 and None not in drivers and not first.driver_seen:
            yield from ("--driver", str(drivers.pop()))
    yield from ("--platform", runtime.platform.value)
    if runtime.glibc:
        yield from ("--glibc", str(runtime.glibc))
    if runtime.python:
        yield from ("--python", runtime.python)


def _host_arguments(host: Host, platform: Platform) -> Iterator[str]:
    for option in dict.fromkeys(map(format_gpu_option, host.supported_gpus)) or ["none"]:
        yield from ("--gpu", option)
    if host.driver:
        yield from ("--driver", str(host.driver))
        settled = tuple(gpu for gpu in host.gpus if gpu.capability)
        if host.driver_seen and any(
            check_driver_for_gpus(host._replace(gpus=settled, driver_seen=False))
        ):
            yield "--driver-seen"
    if host.driver_os is DriverOS.WINDOWS and platform.is_linux:
        yield "--wsl"


def _choices(request: Request) -> Iterator[str]:
    for option, value in (
        ("--cuda", request.toolkit),
        ("--variant", request.variant),
        ("--channel", request.channel),
    ):
        if value:
            yield from (option, str(value))
    if request.cpu:
        yield "--cpu"
    if request.strict_driver:
        yield "--strict-driver"
    yield from ("--installer", request.installer.value)


def spell_out(remedies: Iterable[Remedy]) -> tuple[Remedy, ...]:
    """Return the solver's remedies, each with the command line that gives its plan."""
    return tuple(
        r._replace(args=format_arguments(*r.changed)) if r.changed else r for r in remedies
    )
