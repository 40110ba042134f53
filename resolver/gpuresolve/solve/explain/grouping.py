"""Dividing machines that have no plan in common into groups that each have one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gpuresolve.model.target import Host, Target
from gpuresolve.vendors.nvidia import tables


class Split(NamedTuple):
    served: list[list[Host]]
    unserved: list[Host]


def split(target: Target, has_plan: Callable[[Sequence[Host]], bool]) -> Split:
    """Each kind of machine joins the first group that still has a plan with it."""
    hosts = list(target.hosts)
    if len(hosts) == 1:
        # Several `--gpu` options may well mean several machines.
        hosts = [hosts[0]._replace(gpus=(gpu,), label="") for gpu in target.gpus]
    kinds: dict[object, list[Host]] = {}
    for host in hosts:
        branch = host.driver and tables.get_branch(host.driver)
        kinds.setdefault(
            (frozenset(host.supported_gpus), branch, host.driver_os, host.l4t), []
        ).append(host)
    groups: list[tuple[list[Host], list[Host]]] = []
    unserved: list[Host] = []
    for alike in kinds.values():
        weakest = min(alike, key=lambda host: host.driver.parts if host.driver else ())
        if not has_plan([weakest]):
            unserved += alike
            continue
        group = next((each for each in groups if has_plan([*each[0], weakest])), None)
        if group is None:
            groups.append(group := ([], []))
        group[0].append(weakest)
        group[1].extend(alike)
    return Split([members for _, members in groups], unserved)
