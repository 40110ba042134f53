"""Show this machine's GPUs, driver and CUDA, or what saved output says of another's."""

import argparse
from collections import Counter
from collections.abc import Iterator

from gpuresolve.cli.console import warn
from gpuresolve.cli.target_options import add_machine_option
from gpuresolve.errors import InputError
from gpuresolve.machine.describe import format_unchecked_gpus, load_machine_files
from gpuresolve.machine.document import dump_document
from gpuresolve.machine.info import MachineInfo
from gpuresolve.machine.local import detect
from gpuresolve.model.target import Gpu, Vendor
from gpuresolve.text import join_words, json_text

EXAMPLES = """\
  gpuresolve detect
  gpuresolve detect --json > node1.json
  ssh node1 nvidia-smi | gpuresolve detect --machine -
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_machine_option(parser)
    parser.add_argument("--json", action="store_true", help="print JSON that --machine reads back")


def run(options: argparse.Namespace) -> int:
    reading = _one_machine(options.machine) if options.machine else detect(thorough=True)
    for problem in reading.problems:
        warn(problem.message)
    if others := [
        gpu for gpu in reading.gpus or () if gpu.vendor is not Vendor.NVIDIA and not gpu.integrated
    ]:
        warn(format_unchecked_gpus(others))
    if options.json:
        print(json_text(dump_document(reading)), end="")
    else:
        for label, value in _rows(reading):
            print(f"{label:<14}{value or 'unknown'}")
    return 0


def _one_machine(paths: list[str]) -> MachineInfo:
    machines = load_machine_files(paths)
    if len(machines) > 1:
        raise InputError(
            f"{join_words(machine.label for machine in machines[:2])} describe different machines",
            hint="detect shows one machine at a time",
        )
    return machines[0].info


def _rows(reading: MachineInfo) -> Iterator[tuple[str, object]]:
    if not reading.gpus:
        yield "GPU", None if reading.gpus is None else "none found"
    for gpu, count in Counter(reading.gpus or ()).items():
        times = f"{count} x " if count > 1 else ""
        yield "GPU", f"{times}{gpu.name} ({_about(gpu, reading)})"
    supported = f"supports CUDA up to {reading.driver_cuda}"
    if reading.driver and reading.driver_cuda:
        yield "Driver", f"{reading.driver} ({supported})"
    else:
        yield "Driver", supported if reading.driver_cuda else reading.driver
    wsl = " (WSL, with Windows' driver)" if reading.wsl else ""
    yield "Platform", reading.platform and f"{reading.platform}{wsl}"
    if reading.l4t:
        yield "Jetson Linux", reading.l4t
    if reading.platform is None or reading.platform.is_linux:
        yield "glibc", reading.glibc
    yield "Python", reading.python
    yield "CUDA toolkit", reading.toolkit
    yield "cuDNN", reading.cudnn


def _about(gpu: Gpu, reading: MachineInfo) -> str:
    if gpu.vendor is not Vendor.NVIDIA:
        if gpu.integrated:
            return "integrated, not used"
        target = dict(reading.gfx_targets).get(gpu.name)
        return f"{target}, not checked" if target else "not checked"
    if gpu.meanings:
        could_be = join_words((meaning.capability for meaning in gpu.meanings), "or")
        return f"compute capability unknown: the name fits {could_be}"
    return f"compute capability {gpu.capability or 'unknown'}"
