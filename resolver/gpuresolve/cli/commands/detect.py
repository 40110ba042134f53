"""Show this machine's GPUs, driver and CUDA, or what saved output says of another's."""

import argparse
from collections import Counter
from collections.abc import Iterator

from gpuresolve.cli.console import warn
from gpuresolve.cli.target_options import add_machine_option
from gpuresolve.machine.describe import detect_machine
from gpuresolve.machine.document import dump_document
from gpuresolve.machine.info import MachineInfo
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
    info = detect_machine(options.machine, warn)
    if options.json:
        print(json_text(dump_document(info)), end="")
    else:
        for label, value in _list_rows(info):
            print(f"{label:<14}{value or 'unknown'}")
    return 0


def _list_rows(info: MachineInfo) -> Iterator[tuple[str, object]]:
    if not info.gpus:
        yield "GPU", None if info.gpus is None else "none found"
    for gpu, count in Counter(info.gpus or ()).items():
        times = f"{count} x " if count > 1 else ""
        yield "GPU", f"{times}{gpu.name} ({_describe_gpu(gpu, info)})"
    supported = f"supports CUDA up to {info.driver_cuda}"
    if info.driver and info.driver_cuda:
        yield "Driver", f"{info.driver} ({supported})"
    else:
        yield "Driver", supported if info.driver_cuda else info.driver
    wsl = " (WSL, with Windows' driver)" if info.wsl else ""
    yield "Platform", info.platform and f"{info.platform}{wsl}"
    if info.l4t:
        yield "Jetson Linux", info.l4t
    if info.platform is None or info.platform.is_linux:
        yield "glibc", info.glibc
    yield "Python", info.python
    yield "CUDA toolkit", info.toolkit
    yield "cuDNN", info.cudnn


def _describe_gpu(gpu: Gpu, info: MachineInfo) -> str:
    if gpu.vendor is not Vendor.NVIDIA:
        if gpu.integrated:
            return "integrated, not used"
        target = dict(info.gfx_targets).get(gpu.name)
        return f"{target}, not checked" if target else "not checked"
    if gpu.alternatives:
        could_be = join_words((model.capability for model in gpu.alternatives), "or")
        return f"compute capability unknown: the name fits {could_be}"
    return f"compute capability {gpu.capability or 'unknown'}"
