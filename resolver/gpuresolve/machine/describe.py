"""Build a Target from options: GPU names, instance types, `--machine` files or detection."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gpuresolve.catalog.gpus import needs_arm, parse_gpu
from gpuresolve.errors import InputError
from gpuresolve.machine import local, this_system
from gpuresolve.machine.info import (
    AARCH64,
    Machine,
    MachineInfo,
    OperatingSystem,
    parse_platform,
    parse_python,
)
from gpuresolve.machine.sources import load_instance, load_machine_files
from gpuresolve.model.target import DriverOS, Gpu, Host, Platform, PythonEnvironment, Target, Vendor
from gpuresolve.model.versions import Driver, parse_minor
from gpuresolve.text import join_words
from gpuresolve.vendors.nvidia.tables import find_driver_reporting, get_branch, load_capabilities

NO_GPU = "none"

# NVIDIA's lists lag behind real support, so a GPU's first driver only excludes much older branches.
_BRANCH_TOLERANCE = 30


class TargetOptions(NamedTuple):
    """The unparsed TARGET options. With no GPU, file or instance they mean the local machine."""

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


def build_target(
    options: TargetOptions, warn: Callable[[str], None] = lambda _: None, need_gpu: bool = True
) -> Target:
    """Return the target. Explicit options override what was detected or read from files.

    With `need_gpu`, raise InputError if a file that should list a machine's GPUs does not.
    """
    driver = None if options.driver is None else Driver.parse(options.driver)
    python = None if options.python is None else parse_python(options.python)
    glibc = None if options.glibc is None else parse_minor(options.glibc, "glibc", "2.28")
    machines = _load_machines(options)
    for machine in machines:
        _report(machine, warn, need_gpu, alone=len(machines) == 1)
    platform = _choose_platform(options, machines)
    infos = [machine.info for machine in machines]
    same_platform = [info for info in infos if info.platform in (platform, None)]
    pythons = {info.python for info in same_platform if info.python}
    active = pythons.pop() if len(pythons) == 1 else None
    glibc = glibc or min((info.glibc for info in same_platform if info.glibc), default=None)
    hosts = tuple(_build_host(machine, options, driver, platform) for machine in machines)
    runtime = PythonEnvironment(platform, glibc if platform.is_linux else None, python, active)
    return Target(hosts, runtime)


def _load_machines(options: TargetOptions) -> list[Machine]:
    if options.is_local:
        return [Machine(local.detect())]
    machines = load_machine_files(options.machines)
    if options.gpus:
        gpus = _parse_gpus(options.gpus)
        args = tuple(word for name in options.gpus for word in ("--gpu", name))
        label = join_words(gpu.name for gpu in gpus) if options.instances else ""
        machines = machines or [Machine(MachineInfo(), label)]
        machines = [_replace_gpus(machine, gpus, args) for machine in machines]
    return machines + [load_instance(name) for name in options.instances]


def _parse_gpus(names: Sequence[str]) -> tuple[Gpu, ...]:
    real = [name for name in names if name.strip().lower() != NO_GPU]
    if real and len(real) < len(names):
        raise InputError(f"--gpu {NO_GPU} contradicts --gpu {real[0]}")
    return tuple(map(parse_gpu, real))


def _replace_gpus(machine: Machine, gpus: tuple[Gpu, ...], args: tuple[str, ...]) -> Machine:
    info = machine.info._replace(gpus=gpus, driver_seen=False)
    if info.cpu is None and any(map(needs_arm, gpus)):
        info = info._replace(system=OperatingSystem.LINUX, cpu=AARCH64)
    return Machine(info, machine.label, machine.options + args)


def _report(machine: Machine, warn: Callable[[str], None], need_gpu: bool, alone: bool) -> None:
    info = machine.info
    prefix = f"{machine.label}: " if machine.label else ""
    if info.gpus is None and need_gpu:
        message = f"{machine.label} names no GPU"
        hint = "add --gpu NAME, or another --machine with its output of `nvidia-smi` or `lspci -nn`"
        if info.problems or not alone:
            reasons = (problem.message for problem in info.problems)
            raise InputError("; ".join([message, *reasons]), hint)
        warn(f"{message}; {hint}")
    for problem in info.problems:
        warn(prefix + problem.message)
    if cards := _get_other_vendor_gpus(info):
        warn(prefix + format_unchecked_gpus(cards))


def _get_other_vendor_gpus(info: MachineInfo) -> tuple[Gpu, ...]:
    """Return the GPUs of other vendors. Integrated graphics count as no GPU."""
    others = (gpu for gpu in info.gpus or () if gpu.vendor is not Vendor.NVIDIA)
    return tuple(gpu for gpu in others if not gpu.integrated)


def format_unchecked_gpus(gpus: Sequence[Gpu]) -> str:
    names = list(dict.fromkeys(gpu.name for gpu in gpus))
    verb = "is" if len(names) == 1 else "are"
    return f"{join_words(names)} {verb} not checked yet: only NVIDIA's GPUs are"


def _choose_platform(options: TargetOptions, machines: Sequence[Machine]) -> Platform:
    if options.platform is not None:
        platform = parse_platform(options.platform)
        if options.wsl and not platform.is_linux:
            raise InputError(f"--wsl needs a Linux platform, not {platform}")
        return platform
    stated = {_get_platform(machine, options.wsl): machine.label for machine in reversed(machines)}
    found = {platform: label for platform, label in stated.items() if platform}
    if len(found) > 1:
        platforms = join_words(f"{found[platform]} is {platform}" for platform in sorted(found))
        raise InputError(
            f"one plan cannot serve several platforms: {platforms}",
            hint="make a plan for each, or choose one with --platform",
        )
    if found:
        return next(iter(found))
    return Platform.LINUX_64 if options.wsl else this_system.get_default_platform()


def _get_platform(machine: Machine, wsl: bool) -> Platform | None:
    info = machine.info._replace(system=OperatingSystem.LINUX) if wsl else machine.info
    if info.system and not info.platform:
        raise InputError(
            f"{machine.label or 'this machine'} runs {info.system} on {info.cpu},"
            " for which the catalog has no builds",
            hint="to plan for another machine, give --platform",
        )
    return info.platform


def _build_host(
    machine: Machine, options: TargetOptions, given_driver: Driver | None, platform: Platform
) -> Host:
    info = machine.info
    windows = options.wsl or platform is Platform.WIN_64 or info.driver_os is DriverOS.WINDOWS
    # deviceQuery gives only the CUDA that the driver supports, which fixes its branch.
    implied = info.driver_cuda and not info.driver and find_driver_reporting(info.driver_cuda)
    driver = given_driver or info.driver or implied or None
    if options.driver_seen and driver is None:
        raise InputError("--driver-seen needs a driver", hint="add --driver VERSION")
    seen = options.driver_seen or (info.driver_seen and given_driver is None)
    gpus = info.gpus or ()
    # Found beside an NVIDIA GPU, another vendor's is nearly always the one that drives the screen.
    has_nvidia = any(gpu.vendor is Vendor.NVIDIA for gpu in gpus)
    return Host(
        tuple(narrow_by_driver(gpu, driver) for gpu in gpus) if seen and driver else gpus,
        driver,
        DriverOS.WINDOWS if windows else DriverOS.LINUX,
        seen and driver is not None,
        info.toolkit,
        info.cudnn,
        machine.label,
        machine.options,
        _get_other_vendor_gpus(info) if "--gpu" in machine.options or not has_nvidia else (),
        info.l4t,
    )


def narrow_by_driver(gpu: Gpu, driver: Driver) -> Gpu:
    """Drop the models that the driver cannot run: `GeForce ...` under 525 is not a Kepler."""
    possible = tuple(model for model in gpu.meanings if _is_supported(model, get_branch(driver)))
    if len(possible) == 1:
        return possible[0]._replace(name=gpu.name)
    return gpu._replace(meanings=possible or gpu.meanings)


def _is_supported(gpu: Gpu, branch: int) -> bool:
    support = load_capabilities().get(gpu.capability) if gpu.capability else None
    if support is None:
        return True
    first = support.first_driver.branch if support.first_driver else 0
    return first - _BRANCH_TOLERANCE <= branch <= (support.last_branch or branch)
