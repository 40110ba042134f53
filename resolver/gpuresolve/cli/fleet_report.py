"""Print a fleet's groups for a person."""

from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from gpuresolve.api.fleet import FleetGroup, FleetReport
from gpuresolve.api.request_solver import list_asked_for
from gpuresolve.emit.header import select_warnings
from gpuresolve.emit.report.explanation import format_refusal, format_remedy
from gpuresolve.emit.templating import shell_join
from gpuresolve.machine.clusters.hostlist import name_nodes
from gpuresolve.machine.clusters.reports import MAPPING_HINT
from gpuresolve.machine.clusters.selectors import Selector
from gpuresolve.machine.fleet import Fleet, Member, count_gpus, list_names
from gpuresolve.model.plan import Plan, Refusal
from gpuresolve.text import align_columns, join_truncated, to_one_line

_NODES_WIDTH = 28
_MOST_REFUSED_ROWS = 10
_MOST_REFUSALS = 2
_MOST_ROWS_OF_GROUP = 6
_MOST_WARNINGS = 6
_MOST_UNKNOWN = 6
"""With these, a refusal for hundreds of nodes fits on a screen."""


def print_fleet(report: FleetReport) -> None:
    refused = [group for group in report.groups if group.is_refused]
    served = [group for group in report.groups if not group.is_refused]
    rows = [row for group in served for row in _list_rows(report, group)]
    lost = _sort_by_gpus([member for group in refused for member in group.members])
    rows += (("-", *describe_members(each), "none", "") for each in lost[:_MOST_REFUSED_ROWS])
    if rest := lost[_MOST_REFUSED_ROWS:]:
        rows.append(("-", _name_rest(rest), "others", "", "none", ""))
    head = ("GROUP", "NODES", "GPUS", "DRIVER", "PLAN", "SELECTOR")
    columns = [column for column in zip(head, *rows, strict=True) if any(column[1:])]
    parts = (
        align_columns(list(zip(*columns, strict=True))),
        list(_list_warnings(served)),
        list(_list_refusals(refused)),
        list(list_unknown(report.fleet)),
    )
    print("\n\n".join("\n".join(map(to_one_line, part)) for part in parts if part))


def describe_members(members: Sequence[Member]) -> tuple[str, str, str]:
    """Return their names, their GPUs and their drivers. A question mark follows a guess."""
    machines = [member.machine for member in members]
    guessed = {gpu for machine in machines for _, gpu in machine.nodes.guesses}
    gpus = (
        f"{count:,} x {gpu.description}{'?' * (gpu in guessed)}"
        for gpu, count in count_gpus(machines).items()
    )
    hosts = [member.host for member in members]
    known = [*map(str, sorted({host.driver for host in hosts if host.driver}))]
    known += sorted({host.other_driver for host in hosts if host.other_driver})
    drivers = [" to ".join(dict.fromkeys(known[:1] + known[-1:]))]
    drivers += ["unknown"] * any(not (host.driver or host.other_driver) for host in hosts)
    names = name_nodes(list_names(machines), _NODES_WIDTH)
    return names, ", ".join(gpus) or "none", ", ".join(filter(None, drivers))


def list_unknown(fleet: Fleet) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for machine, reason in fleet.unknown:
        by_reason.setdefault(reason, []).extend(machine.names)
    reasons = list(by_reason.items())
    for reason, names in reasons[:_MOST_UNKNOWN]:
        yield f"unknown: {name_nodes(names)}: {reason}"
    if rest := [name for _, names in reasons[_MOST_UNKNOWN:] for name in names]:
        yield f"unknown: {name_nodes(rest)}; --json tells why"
    if any(each.machine.nodes.types for each in fleet.unknown):
        yield f"  {MAPPING_HINT}"


def _sort_by_gpus(members: Sequence[Member]) -> list[list[Member]]:
    alike: dict[object, list[Member]] = {}
    for member in members:
        alike.setdefault(frozenset(member.target.gpus), []).append(member)
    return list(alike.values())


def _name_rest(kinds: Sequence[Sequence[Member]]) -> str:
    return name_nodes(list_names(member.machine for each in kinds for member in each), _NODES_WIDTH)


def _list_rows(report: FleetReport, group: FleetGroup) -> Iterator[tuple[str, ...]]:
    """Yield a row for each set of GPUs and its selectors. The first has the name and the plan."""
    by_selector: dict[str, list[Member]] = {}
    for member in group.members:
        found = " or ".join(map(_format_selector, report.list_selectors(group, member)))
        is_mixed_up = member.machine.nodes.labels is not None
        by_selector.setdefault(found or "no label tells them apart" * is_mixed_up, []).append(
            member
        )
    name, plan = (
        group.name,
        _describe_plan(group.outcome) if isinstance(group.outcome, Plan) else "",
    )
    rows = [
        (each, text) for text, members in by_selector.items() for each in _sort_by_gpus(members)
    ]
    rows.sort(key=lambda row: [gpu.description for gpu in row[0][0].target.gpus])
    platform = group.platform
    is_usual = all(g.platform is platform for g in report.groups if not g.is_refused)
    for alike, selector in rows[:_MOST_ROWS_OF_GROUP]:
        names, gpus, drivers = describe_members(alike)
        yield name, names, gpus if is_usual else f"{gpus}, {platform}", drivers, plan, selector
        name = plan = ""
    if rest := [alike for alike, _ in rows[_MOST_ROWS_OF_GROUP:]]:
        yield "", _name_rest(rest), "others", "", "", "--json has theirs"


def _format_selector(selector: Selector) -> str:
    if selector.labels:
        return ",".join(f"{key}={value}" for key, value in selector.labels)
    options = {"gres": selector.gres, "exclude": selector.exclude}
    return shell_join(f"--{name}={value}" for name, value in options.items() if value)


def _describe_plan(plan: Plan) -> str:
    """Return the packages that were named, and those that came with them after these."""
    named = {canonicalize_name(requirement.name) for requirement in plan.request.requirements}
    chosen = sorted(list_asked_for(plan), key=lambda p: named.isdisjoint((p.name, p.project)))
    packages = join_truncated(map(plan.show, chosen), 2) or "no GPU package"
    return packages + (f", cuda-compat {plan.forward_compat}" if plan.forward_compat else "")


def _list_warnings(groups: Sequence[FleetGroup]) -> Iterator[str]:
    names: dict[str, list[str]] = {}
    for name, _, plan in groups:
        for warning in select_warnings(plan, None) if isinstance(plan, Plan) else ():
            names.setdefault(f"{warning.message} [{warning.code}]", []).append(name)
    lines = [f"{', '.join(own)}: {words}" for words, own in names.items()]
    yield from lines[:_MOST_WARNINGS]
    if rest := len(lines[_MOST_WARNINGS:]):
        yield f"--json has the other {rest} warning{'s' * (rest > 1)}"


def _list_refusals(groups: Sequence[FleetGroup]) -> Iterator[str]:
    for group in groups[:_MOST_REFUSALS]:
        assert isinstance(group.outcome, Refusal)
        first, *reasons = format_refusal(group.outcome)
        yield f"{name_nodes(list_names(group.machines))}: {first}"
        yield from reasons[:1]
        first_remedy, others = group.outcome.remedies[:1], group.outcome.remedies[1:]
        by_compat = [r for r in others if r.changed and r.changed[0].forward_compat]
        yield from (f"  hint: {next(format_remedy(r))}" for r in (*first_remedy, *by_compat[:1]))
    if rest := len(groups[_MOST_REFUSALS:]):
        yield f"--json has the reasons and remedies for the other {rest}"
