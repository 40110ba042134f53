"""Load machines from `--machine` files, which may list many hosts, and from instance types."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from gpuresolve.errors import InputError
from gpuresolve.files import read_text
from gpuresolve.machine.hosts import split_by_host
from gpuresolve.machine.reading import AARCH64, X86_64, Reading, System, merge
from gpuresolve.model.codes import Code, Remark
from gpuresolve.text import one_line


class Machine(NamedTuple):
    """A machine's facts, with the label and command-line options that its `Host` keeps."""

    reading: Reading
    label: str = ""
    options: tuple[str, ...] = ()


def from_instance(name: str) -> Machine:
    from gpuresolve.catalog.instances import find_instance

    instance = find_instance(name)
    info = Reading(instance.gpus, system=System.LINUX, cpu=AARCH64 if instance.arm else X86_64)
    return Machine(info, name.strip(), ("--instance", name.strip()))


def from_files(paths: Sequence[str]) -> list[Machine]:
    """Return the machines in the files, merging adjacent files that describe the same one."""
    machines: list[Machine] = []
    may_join = False
    for path in dict.fromkeys(paths):
        found = _load_file(path)
        if may_join and len(found) == 1 and _can_merge(machines[-1].reading, found[0].reading):
            earlier, machine = machines.pop(), found.pop()
            found.append(
                Machine(
                    merge([earlier.reading, machine.reading]),
                    (earlier if machine.reading.gpus is None else machine).label,
                    earlier.options + machine.options,
                )
            )
        machines += found
        may_join = len(found) == 1
    return machines


def _load_file(path: str) -> list[Machine]:
    label = "standard input" if path == "-" else one_line(path)
    text = read_text(path)
    try:
        found = _read_hosts(text) or [("", info) for info in _read_machines(text)]
    except InputError as error:
        raise InputError(f"{label}: {error}", error.hint) from error
    if not found:
        raise InputError(
            f"{label} is {'not output that gpuresolve recognises' if text.strip() else 'empty'}",
            hint="give the output of `gpuresolve detect --json`, `nvidia-smi`, `lspci -nn`"
            " or `python -m torch.utils.collect_env`",
        )
    return [
        Machine(
            info,
            label if len(found) == 1 else f"{host or f'machine {number}'} in {label}",
            ("--machine", path),
        )
        for number, (host, info) in enumerate(found, start=1)
    ]


def _read_hosts(text: str) -> list[tuple[str, Reading]]:
    """Return (host, machine) pairs if the lines start with host names, else an empty list."""
    by_host, others = split_by_host(
        text,
        lambda host_text: any(info.gpus or info.problems for info in _read_machines(host_text)),
    )
    unlabelled = [info for info in _read_machines(others) if info.gpus] if by_host else []
    # The other lines may hold the command, and so the names of a CSV's columns.
    commands = (line for line in others.split("\n") if "--query-gpu" in line)
    head = "" if unlabelled else "\n".join(commands)
    found = {host: _read_machines(f"{head}\n{host_text}") for host, host_text in by_host.items()}
    if not any(info.gpus is not None for infos in found.values() for info in infos):
        return []
    unrecognised = [Reading(problems=(Remark(Code.OTHER, "its output is not recognised"),))]
    return [
        *((host, info) for host, infos in found.items() for info in infos or unrecognised),
        *(("", info) for info in unlabelled),
    ]


def _read_machines(text: str) -> list[Reading]:
    """Return a machine for each JSON document, and one for the rest of the text."""
    from gpuresolve.machine.document import read_documents
    from gpuresolve.machine.recognise import read_machine

    infos, rest = read_documents(text)
    if (other := read_machine(rest)) is None:
        return infos
    if len(infos) == 1 and not other.problems and _can_merge(infos[0], other):
        return [merge([*infos, other])]
    return [*infos, other]


def _can_merge(first: Reading, second: Reading) -> bool:
    """Return whether at most one of the two lists GPUs, and neither contradicts the other."""
    if first.gpus is not None and second.gpus is not None:
        return False
    if (first.problems and second.driver_seen) or (second.problems and first.driver_seen):
        return False
    facts = attrgetter("driver", "system", "cpu", "toolkit", "cudnn", "glibc")
    pairs = zip(facts(first), facts(second), strict=True)
    return all(None in pair or pair[0] == pair[1] for pair in pairs)
