"""Machines from files and from instance types."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from gpuresolve.errors import InputError
from gpuresolve.files import read_text
from gpuresolve.machine.reading import AARCH64, X86_64, Reading, System, merge
from gpuresolve.model.codes import Code, Remark
from gpuresolve.text import one_line


class Machine(NamedTuple):
    """A reading, with the name and the options that `Host` keeps."""

    reading: Reading
    label: str = ""
    options: tuple[str, ...] = ()


def from_instance(name: str) -> Machine:
    from gpuresolve.catalog.instances import find_instance

    instance = find_instance(name)
    reading = Reading(instance.gpus, system=System.LINUX, cpu=AARCH64 if instance.arm else X86_64)
    return Machine(reading, name.strip(), ("--instance", name.strip()))


def from_files(paths: Sequence[str]) -> list[Machine]:
    """The machines of each file. Neighbours that hold one each, and complete it, are one."""
    machines: list[Machine] = []
    may_join = False
    for path in dict.fromkeys(paths):
        found = _from_file(path)
        if may_join and len(found) == 1 and _are_one(machines[-1].reading, found[0].reading):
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


def _from_file(path: str) -> list[Machine]:
    label = "standard input" if path == "-" else one_line(path)
    text = read_text(path)
    try:
        found = _read_hosts(text) or [("", each) for each in _read_machines(text)]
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
            reading,
            label if len(found) == 1 else f"{host or f'machine {number}'} in {label}",
            ("--machine", path),
        )
        for number, (host, reading) in enumerate(found, start=1)
    ]


def _read_hosts(text: str) -> list[tuple[str, Reading]]:
    """Return each machine of a text whose lines begin with their hosts; of any other, none."""
    from gpuresolve.machine.hosts import split_by_host

    by_host, others = split_by_host(
        text, lambda own: any(each.gpus or each.problems for each in _read_machines(own))
    )
    unlabelled = [each for each in _read_machines(others) if each.gpus] if by_host else []
    # The other lines may hold the command, and so the names of a CSV's columns.
    head = "" if unlabelled else "\n".join(e for e in others.split("\n") if "--query-gpu" in e)
    found = {host: _read_machines(f"{head}\n{own}") for host, own in by_host.items()}
    if not any(reading.gpus is not None for each in found.values() for reading in each):
        return []
    silent = [Reading(problems=(Remark(Code.OTHER, "its output is not recognised"),))]
    return [
        *((host, reading) for host, each in found.items() for reading in each or silent),
        *(("", reading) for reading in unlabelled),
    ]


def _read_machines(text: str) -> list[Reading]:
    """Return a reading for each JSON document, and one for whatever else the text tells."""
    from gpuresolve.machine.document import read_documents
    from gpuresolve.machine.recognise import read_machine

    readings, rest = read_documents(text)
    if (other := read_machine(rest)) is None:
        return readings
    if len(readings) == 1 and not other.problems and _are_one(readings[0], other):
        return [merge([*readings, other])]
    return [*readings, other]


def _are_one(first: Reading, second: Reading) -> bool:
    """Whether at most one lists GPUs, and neither contradicts the other."""
    if first.gpus is not None and second.gpus is not None:
        return False
    if (first.problems and second.driver_seen) or (second.problems and first.driver_seen):
        return False
    facts = attrgetter("driver", "system", "cpu", "toolkit", "cudnn", "glibc")
    pairs = zip(facts(first), facts(second), strict=True)
    return all(None in pair or pair[0] == pair[1] for pair in pairs)
