"""From a description of machines, as options or a project's settings give it, to a Target."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from packaging.version import Version

from gpuresolve.catalog.gpus import needs_arm, parse_gpu
from gpuresolve.catalog.nvidia import driver_reporting
from gpuresolve.errors import InputError
from gpuresolve.machine.meanings import narrowed
from gpuresolve.machine.reading import AARCH64, Reading, System
from gpuresolve.machine.sources import Machine, from_files, from_instance
from gpuresolve.machine.this_system import default_platform
from gpuresolve.machine.values import parse_platform, parse_python
from gpuresolve.model.target import DriverOS, Gpu, Host, Platform, Runtime, Target, Vendor
from gpuresolve.model.versions import Driver, parse_minor
from gpuresolve.text import listed

NO_GPU = "none"


class Description(NamedTuple):
    """The TARGET options, as typed. With no GPU, file or instance it means this machine."""

    gpus: Sequence[str] = ()
    machines: Sequence[str] = ()
    instances: Sequence[str] = ()
    driver: str | None = None
    driver_seen: bool = False
    platform: str | None = None
    wsl: bool = False
    python: str | None = None
    glibc: str | None = None

    @property
    def is_local(self) -> bool:
        return not (self.gpus or self.machines or self.instances)


def describe(
    description: Description, warn: Callable[[str], None] = lambda _: None, need_gpu: bool = True
) -> Target:
    """The target, with what the description states laid over what was detected or read.

    With `need_gpu`, a file that should name a machine's GPUs and does not is an error.
    """
    driver = None if description.driver is None else Driver.parse(description.driver)
    python = None if description.python is None else parse_python(description.python)
    glibc = None if description.glibc is None else parse_minor(description.glibc, "glibc", "2.28")
    machines = _machines(description)
    for machine in machines:
        _report(machine, warn, need_gpu, alone=len(machines) == 1)
    platform = _platform(description, machines)
    alike = [each.reading for each in machines if each.reading.platform in (platform, None)]
    pythons = {reading.python for reading in alike if reading.python}
    return Target(
        tuple(_host(machine, description, driver, platform) for machine in machines),
        Runtime(
            platform,
            (glibc or _oldest_glibc(alike)) if platform.is_linux else None,
            python,
            pythons.pop() if len(pythons) == 1 else None,
        ),
    )


def _machines(description: Description) -> list[Machine]:
    if description.is_local:
        from gpuresolve.machine.local import detect

        return [Machine(detect())]
    machines = from_files(description.machines)
    if description.gpus:
        gpus = _typed_gpus(description.gpus)
        options = tuple(word for name in description.gpus for word in ("--gpu", name))
        label = listed(gpu.name for gpu in gpus) if description.instances else ""
        machines = [
            _with_gpus(machine, gpus, options)
            for machine in machines or [Machine(Reading(), label)]
        ]
    return machines + [from_instance(name) for name in description.instances]


def _typed_gpus(names: Sequence[str]) -> tuple[Gpu, ...]:
    real = [name for name in names if name.strip().lower() != NO_GPU]
    if real and len(real) < len(names):
        raise InputError(f"--gpu {NO_GPU} contradicts --gpu {real[0]}")
    return tuple(map(parse_gpu, real))


def _with_gpus(machine: Machine, gpus: tuple[Gpu, ...], options: tuple[str, ...]) -> Machine:
    reading = machine.reading._replace(gpus=gpus, driver_seen=False)
    if reading.cpu is None and any(map(needs_arm, gpus)):
        reading = reading._replace(system=System.LINUX, cpu=AARCH64)
    return Machine(reading, machine.label, machine.options + options)


def _report(machine: Machine, warn: Callable[[str], None], need_gpu: bool, alone: bool) -> None:
    reading = machine.reading
    prefix = f"{machine.label}: " if machine.label else ""
    if reading.gpus is None and need_gpu:
        message = f"{machine.label} names no GPU"
        hint = "add --gpu NAME, or another --machine with its output of `nvidia-smi` or `lspci -nn`"
        if reading.problems or not alone:
            raise InputError(
                "; ".join([message, *(problem.message for problem in reading.problems)]), hint=hint
            )
        warn(f"{message}; {hint}")
    for problem in reading.problems:
        warn(prefix + problem.message)
    if cards := _other_cards(reading):
        warn(prefix + not_checked(cards))


def _other_cards(reading: Reading) -> tuple[Gpu, ...]:
    """Return the GPUs of other vendors. Integrated graphics count as no GPU."""
    others = (gpu for gpu in reading.gpus or () if gpu.vendor is not Vendor.NVIDIA)
    return tuple(gpu for gpu in others if not gpu.integrated)


def not_checked(gpus: Sequence[Gpu]) -> str:
    names = list(dict.fromkeys(gpu.name for gpu in gpus))
    verb = "is" if len(names) == 1 else "are"
    return f"{listed(names)} {verb} not checked yet: only NVIDIA's GPUs are"


def _platform(description: Description, machines: Sequence[Machine]) -> Platform:
    if description.platform is not None:
        platform = parse_platform(description.platform)
        if description.wsl and not platform.is_linux:
            raise InputError(f"--wsl needs a Linux platform, not {platform}")
        return platform
    stated = {_stated_platform(each, description.wsl): each.label for each in reversed(machines)}
    found = {platform: label for platform, label in stated.items() if platform}
    if len(found) > 1:
        each = listed(f"{label} is {platform}" for platform, label in sorted(found.items()))
        raise InputError(
            f"one plan cannot serve several platforms: {each}",
            hint="make a plan for each, or choose one with --platform",
        )
    if found:
        return next(iter(found))
    return Platform.LINUX_64 if description.wsl else default_platform()


def _stated_platform(machine: Machine, wsl: bool) -> Platform | None:
    reading = machine.reading._replace(system=System.LINUX) if wsl else machine.reading
    if reading.system and not reading.platform:
        raise InputError(
            f"{machine.label or 'this machine'} runs {reading.system} on {reading.cpu},"
            " for which the catalog has no builds",
            hint="to plan for another machine, give --platform",
        )
    return reading.platform


def _oldest_glibc(readings: Sequence[Reading]) -> Version | None:
    return min((reading.glibc for reading in readings if reading.glibc), default=None)


def _host(
    machine: Machine, description: Description, given: Driver | None, platform: Platform
) -> Host:
    reading = machine.reading
    windows = (
        description.wsl or platform is Platform.WIN_64 or reading.driver_os is DriverOS.WINDOWS
    )
    # deviceQuery gives only the CUDA that the driver supports, which fixes its branch.
    implied = reading.driver_cuda and not reading.driver and driver_reporting(reading.driver_cuda)
    driver = given or reading.driver or implied or None
    if description.driver_seen and driver is None:
        raise InputError("--driver-seen needs a driver", hint="add --driver VERSION")
    seen = description.driver_seen or (reading.driver_seen and given is None)
    gpus = reading.gpus or ()
    # Found beside an NVIDIA GPU, another vendor's is nearly always the one that drives the screen.
    is_meant = "--gpu" in machine.options or all(gpu.vendor is not Vendor.NVIDIA for gpu in gpus)
    return Host(
        tuple(narrowed(gpu, driver) for gpu in gpus) if seen and driver else gpus,
        driver,
        DriverOS.WINDOWS if windows else DriverOS.LINUX,
        seen and driver is not None,
        reading.toolkit,
        reading.cudnn,
        machine.label,
        machine.options,
        _other_cards(reading) if is_meant else (),
        reading.l4t,
    )
