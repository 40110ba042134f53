"""Single changes to a refused request or to its target. Each yields only trials that work."""

from collections.abc import Iterator, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpuresolve.catalog.bundled import find_project
from gpuresolve.catalog.specs import is_version, matches_release, strip_local_versions
from gpuresolve.compat.targets import normalize_target
from gpuresolve.model.candidate import Candidate, Source
from gpuresolve.model.plan import Release
from gpuresolve.model.request import Installer
from gpuresolve.model.target import DriverOS, Host, Platform
from gpuresolve.model.versions import Driver
from gpuresolve.solve.explain.trial import Relaxation
from gpuresolve.solve.nodes import Kind
from gpuresolve.solve.packages import name_and_extra
from gpuresolve.solve.search import Search
from gpuresolve.text import join_truncated, join_words
from gpuresolve.vendors.nvidia import rules, tables

NO_CHOICES = {"toolkit": None, "variant": None, "strict_driver": False, "channel": None}


def fewer_choices(trial: Relaxation) -> Iterator[Relaxation]:
    made = [field for field in NO_CHOICES if getattr(trial.request, field)]
    for fields in [[field] for field in made] + ([made] if len(made) > 1 else []):
        relaxed = trial.asking(**{field: NO_CHOICES[field] for field in fields})
        if (search := relaxed.search()).values:
            options = join_words(
                f"--{field.replace('_', '-').replace('toolkit', 'cuda')}" for field in fields
            )
            yield relaxed.after(f"drop {options}, which gives {join_words(search.builds)}")
            return


def other_variant(trial: Relaxation) -> Iterator[Relaxation]:
    public = {
        each: str(strip_local_versions(each.specifier))
        for each in trial.request.requirements
        if "+" in str(each.specifier) or "===" in str(each.specifier)
    }
    relaxed = trial.respecified(public)
    if public and (search := relaxed.search()).values:
        yield relaxed.after(f"use another build of the release, {join_words(search.builds)}")


def other_python(trial: Relaxation) -> Iterator[Relaxation]:
    if trial.target.runtime.python and (search := trial.running(python=None).search()).values:
        yield trial.running(python=search.python).after(f"use Python {search.python}")


def other_release(trial: Relaxation) -> Iterator[Relaxation]:
    """The nearest newer and the nearest older release of one project, else of all at once."""
    pinned = [each for each in trial.request.requirements if each.specifier]
    tried: list[Requirement] = []
    for suspects in _suspects(trial, pinned):
        tried += suspects
        if singly := [changed for each in suspects for changed in _nearest_releases(trial, [each])]:
            yield from singly
            return
    yield from _nearest_releases(trial, tried) if len(tried) > 1 else ()


def other_driver(trial: Relaxation) -> Iterator[Relaxation]:
    hosts = trial.target.hosts
    known = [host.driver for host in hosts if host.driver and rules.follows_driver_tables(host)]
    if not any(host.driver or host.l4t for host in hosts) or not trial.on_any_driver().works():
        return
    if not known:
        yield trial.on_any_driver().after("upgrade JetPack to a release with a newer CUDA")
        return
    gpus = normalize_target(trial.target).gpus
    floors = set(map(rules.find_first_branch, gpus)) | {
        rules.find_driver_floor(cuda, system, fully=fully)
        for cuda in tables.list_toolkits()
        for system in {host.driver_os for host in hosts}
        for fully in (False, True)
    }
    upgrades = sorted(floor for floor in floors if floor and floor > min(known))
    lasts = sorted(set(filter(None, map(rules.find_last_branch, gpus))), reverse=True)
    for changed in (
        *(_with_driver(trial, floor, upgrade=True) for floor in upgrades),
        *(_with_driver(trial, Driver.parse(str(last)), upgrade=False) for last in lasts),
    ):
        if changed.works():
            yield changed
            return


def newer_glibc(trial: Relaxation) -> Iterator[Relaxation]:
    if trial.target.runtime.glibc and (search := trial.running(glibc=None).search()).values:
        needed = max((build.glibc for build in search.builds if build.glibc), default=None)
        if needed and (changed := trial.running(glibc=needed)).works():
            yield changed.after(f"use a system with glibc {needed}, or a container (--emit docker)")


def other_platform(trial: Relaxation) -> Iterator[Relaxation]:
    platform = trial.target.runtime.platform
    changed = trial.running(platform=Platform.LINUX_64)
    if platform is Platform.WIN_64 and changed.works():
        wsl = (host._replace(driver_os=DriverOS.WINDOWS) for host in trial.target.hosts)
        yield changed.on(wsl).after("use WSL2, where the Linux build runs")
    elif platform.is_mac and changed.works():
        yield changed.after("plan for Linux")


def other_route(trial: Relaxation) -> Iterator[Relaxation]:
    if trial.solver.packages or trial.request.channel:
        return
    route = Installer.CONDA if trial.request.installer is Installer.PIP else Installer.PIP
    changed = trial.asking(installer=route)
    if (search := changed.search()).values:
        advice = f"install with conda, which has {join_words(search.builds)}"
        if route is Installer.PIP:
            form = "recipe" if any(b.source is Source.SOURCE for b in search.builds) else "pip"
            advice = f"use {join_words(search.builds)} without conda (--emit {form})"
            for cuda in search.chosen(Kind.TOOLKIT):
                advice += f", with CUDA {cuda} from NVIDIA's installer"
        yield changed.after(advice)


def separate_environments(trial: Relaxation) -> Iterator[Relaxation]:
    wanted = trial.request.requirements
    for dropped in reversed(wanted) if len(wanted) > 1 else ():
        project = find_project(dropped.name)
        if project is None or project.built_against:
            continue
        rest = tuple(each for each in wanted if each is not dropped)
        families = {p.built_against or p.name for each in rest if (p := find_project(each.name))}
        if project.name in families:
            continue  # It would come back with its companion.
        changed = trial.asking(requirements=rest)
        if changed.works() and trial.asking(requirements=(dropped,)).works():
            yield changed.after(
                f"give {dropped.name} an environment of its own",
                expressible=dropped not in trial.request.from_files,
            )
            return


def without_gpu(trial: Relaxation) -> Iterator[Relaxation]:
    changed = trial.asking(cpu=True, toolkit=None, variant=None).after("do without the GPU")
    yield from [changed] if changed.works() else other_release(changed)


def _nearest_releases(trial: Relaxation, group: Sequence[Requirement]) -> Iterator[Relaxation]:
    first, freed = group[0], dict.fromkeys(group, "")
    project = find_project(first.name)
    if project is None:
        yield from _other_versions(trial, group)
        return
    releases = trial.solver.catalog.list_releases(project.name, trial.target.runtime.platform)
    asked = [version for version in releases if matches_release(first, version)]
    named = [clause.version.removesuffix(".*") for clause in strip_local_versions(first.specifier)]
    edges = [*map(str, asked)] or sorted(filter(is_version, named)) or ["0"]
    for bound, oldest_first in ((f">{edges[0]}", project.name), (f"<{edges[-1]}", None)):
        search = trial.respecified({**freed, first: bound}).search(oldest_first)
        if search.values:
            chosen = {each: _build_for(each, search) for each in group}
            pins = {each: f"=={build.version}" if build else "" for each, build in chosen.items()}
            yield trial.respecified(pins).after(
                f"use {join_words(filter(None, chosen.values()))}", expressible=all(chosen.values())
            )


def _other_versions(trial: Relaxation, group: Sequence[Requirement]) -> Iterator[Relaxation]:
    """Beside a requirement file, `--framework` can replace the line of any package."""
    search = trial.respecified(dict.fromkeys(group, "")).search()
    if not search.values:
        return
    solved = {release.name: release for release in search.chosen(Kind.PACKAGE)}
    chosen = {
        each: solved.get(canonicalize_name(each.name)) or _build_for(each, search) for each in group
    }
    pins = {each: f"=={found.version}" if found else "" for each, found in chosen.items()}
    words = join_words(found or f"any {each.name}" for each, found in chosen.items())
    yield trial.respecified(pins).after(f"use {words}", expressible=bool(trial.request.files))


def _suspects(trial: Relaxation, pinned: Sequence[Requirement]) -> list[list[Requirement]]:
    """The frameworks and the packages fought over; then the packages that fight. No others."""
    ordinary = [each for each in pinned if not find_project(each.name)]
    conflicts = trial.search().conflicts if ordinary else []
    wanted = {name_and_extra(each.needs[0].node)[0] for each in conflicts}
    origins = (need.origin for each in conflicts for need in each.needs)
    wanting = {canonicalize_name(o.name) for o in origins if isinstance(o, Release | Requirement)}
    return [
        [each for each in pinned if each not in ordinary or canonicalize_name(each.name) in wanted],
        [each for each in ordinary if canonicalize_name(each.name) in wanting - wanted],
    ]


def _build_for(requirement: Requirement, search: Search) -> Candidate | None:
    project = find_project(requirement.name)
    return next((each for each in search.builds if project and each.project == project.name), None)


def _with_driver(trial: Relaxation, wanted: Driver, *, upgrade: bool) -> Relaxation:
    def must_change(host: Host) -> bool:
        if host.driver is None:
            return False
        if upgrade:
            return not tables.meets_floor(host.driver, wanted)
        return tables.get_branch(host.driver) > wanted.branch

    hosts = trial.target.hosts
    labels = [host.label for host in hosts if must_change(host)]
    where = f" on {join_truncated(labels)}" if len(hosts) > 1 else ""
    advice = "upgrade the driver{} to {} or newer" if upgrade else "take the driver{} back to {}"
    return trial.on(
        host._replace(driver=wanted, driver_seen=False) if must_change(host) else host
        for host in hosts
    ).after(advice.format(where, wanted), expressible=len(labels) == len(hosts))
