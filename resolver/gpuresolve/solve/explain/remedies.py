"""The smallest changes that turn a refusal into a plan, each proved by solving again."""

from collections.abc import Callable, Iterator
from itertools import chain, islice

from gpuresolve.model.issue import Remedy
from gpuresolve.model.request import Installer
from gpuresolve.model.target import Host
from gpuresolve.solve.explain import relaxations
from gpuresolve.solve.explain.grouping import split
from gpuresolve.solve.explain.trial import Relaxation
from gpuresolve.text import join_truncated

_MOST_SINGLE_CHANGES = 4
_SMALLEST_FIRST = (
    relaxations.fewer_choices,
    relaxations.other_variant,
    relaxations.other_python,
    relaxations.other_release,
    relaxations.other_driver,
    relaxations.newer_glibc,
    relaxations.other_platform,
    relaxations.other_route,
    relaxations.separate_environments,
)


def remedies(refused: Relaxation) -> tuple[Remedy, ...]:
    singles = (trial for change in _SMALLEST_FIRST for trial in change(refused))
    found = list(islice(singles, _MOST_SINGLE_CHANGES)) or list(_several_changes(refused))
    target = refused.target
    if len(target.hosts) > 1 or (len(target.gpus) > 1 and not found):
        found += _splits(refused)
    last = chain(_without_conda(refused), relaxations.without_gpu(refused))
    found = found or list(islice(last, 1))
    return tuple(trial.remedy() for trial in found) or (_last_resort(refused),)


def remedies_for_other_vendors(refused: Relaxation) -> tuple[Remedy, ...]:
    """Return a plan for the NVIDIA GPUs alone and one for the CPU, where these exist."""
    hosts = [host for host in refused.target.hosts if host.supported_gpus]
    found = []
    if hosts and (alone := refused.on_part(hosts)).works():
        found.append(alone.after(f"make a plan for {join_truncated(map(_name_of, hosts))} alone"))
    found += islice(relaxations.without_gpu(refused), 1)
    own = Remedy("install a build for that GPU as its maker says")
    return (*(trial.remedy() for trial in found), own)


def _last_resort(refused: Relaxation) -> Remedy:
    """Where the frameworks alone have a plan, neither compiling nor hardware is the answer."""
    solver = refused.solver
    if solver.packages and refused._replace(solver=solver._replace(packages=None)).works():
        return Remedy("drop or replace the packages that are at fault")
    return Remedy("build it from source, or use other hardware")


def _several_changes(refused: Relaxation) -> Iterator[Relaxation]:
    """Give up all but the GPUs and the releases, then put back, piece by piece, what can stay."""
    request, runtime = refused.request, refused.target.runtime
    free = refused.asking(**relaxations.NO_CHOICES).running(python=None, glibc=None).on_any_driver()
    if free == refused:
        return
    starts = chain(
        [free] if free.works() else (),
        relaxations.other_variant(free),
        relaxations.other_release(free),
    )
    if (trial := next(starts, None)) is None:
        return
    choices = {field: getattr(request, field) for field in relaxations.NO_CHOICES}
    pieces: tuple[
        tuple[Callable[[Relaxation], Relaxation], Callable[[Relaxation], Iterator[Relaxation]]], ...
    ] = (
        (lambda each: each.on(refused.target.hosts), relaxations.other_driver),
        (lambda each: each.running(glibc=runtime.glibc), relaxations.newer_glibc),
        (lambda each: each.running(python=runtime.python), relaxations.other_python),
        (lambda each: each.asking(**choices), relaxations.fewer_choices),
    )
    for restore, change in pieces:
        restored = restore(trial)
        if (trial := restored if restored.works() else next(change(restored), None)) is None:
            return
    yield trial


def _without_conda(refused: Relaxation) -> Iterator[Relaxation]:
    """The release that runs may need a toolkit that no conda channel has."""
    request = refused.request
    if request.installer is Installer.CONDA and not (refused.solver.packages or request.channel):
        by_pip = refused.asking(installer=Installer.PIP).after("do without conda")
        yield from relaxations.other_release(by_pip)
        yield from _several_changes(by_pip)


def _splits(refused: Relaxation) -> Iterator[Relaxation]:
    """One trial for each part of a split into targets that each have a plan."""
    served, unserved = split(refused.target, lambda hosts: refused.on(hosts).works())
    names = [join_truncated(map(_name_of, part)) for part in served]
    lost = [f"none runs on {join_truncated(map(_name_of, unserved))}"] if unserved else []
    for name, part in zip(names, served, strict=True):
        others = [f"another for {other}" for other in names if other is not name]
        yield refused.on_part(part).after("; ".join([f"make one plan for {name}", *others, *lost]))


def _name_of(host: Host) -> str:
    return host.label or join_truncated(dict.fromkeys(gpu.name for gpu in host.supported_gpus))
