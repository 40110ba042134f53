"""From a solved graph to a plan: its versions, driver floor, constraints and warnings."""

from collections.abc import Iterator, Sequence

from packaging.version import Version

from gpuresolve.catalog.bundled import find_known_issues, projects, role_of
from gpuresolve.catalog.projects import Role
from gpuresolve.catalog.python import evaluate_marker
from gpuresolve.compat.issues import PackageIssue
from gpuresolve.model.candidate import Candidate, Provision
from gpuresolve.model.issue import CheckResult, Code, Issue
from gpuresolve.model.plan import Constraint, Plan
from gpuresolve.model.request import Installer
from gpuresolve.model.target import DriverOS, Host, Target, Vendor
from gpuresolve.model.versions import Driver, parse_pep508, parse_version
from gpuresolve.solve.assumed_pins import assumed_libraries
from gpuresolve.solve.explain.rejections import outranked, rejections
from gpuresolve.solve.nodes import Kind
from gpuresolve.solve.search import Search
from gpuresolve.solve.supplies import Pinned, newest_fails, ranged_libraries
from gpuresolve.text import join_words
from gpuresolve.vendors.nvidia import rules, tables
from gpuresolve.vendors.nvidia.issues import NvidiaIssue
from gpuresolve.vendors.nvidia.rules import check_system_toolkit
from gpuresolve.vendors.nvidia.system import describe_system_cuda, is_flexible

# What a companion would only repeat of its framework.
_SHARED_WITH_LEADER = (NvidiaIssue.MINOR_VERSION_COMPAT, NvidiaIssue.TOOLKIT_PREDATES_GPU)


def plan_from(search: Search, target: Target) -> Plan:
    """`target` is the user's own; the search's has been settled and shortened."""
    builds = search.builds
    libraries = [each for each in search.chosen(Kind.LIBRARY) if isinstance(each, Candidate)]
    libraries += _assumed_and_needed(search)
    supply = next(iter(search.chosen(Kind.CUDNN_SUPPLY)), None)
    toolkits = [build.cuda for build in builds if build.cuda and role_of(build) is Role.FRAMEWORK]
    system = search.chosen(Kind.TOOLKIT)
    cuda = _runtime(builds, libraries, system) or max(toolkits, default=None)
    loaded = [library.cuda for library in libraries if library.cuda and toolkits]
    floor, recommended = _drivers(search, [*toolkits, *system, *loaded])
    plan = Plan(
        request=search.shelf.request,
        target=target,
        python=search.python,
        builds=tuple(builds),
        libraries=tuple(sorted(libraries, key=lambda library: library.name)),
        releases=tuple(sorted(set(search.chosen(Kind.PACKAGE)))),
        cuda=cuda,
        toolkit=next(iter(system), None),
        cudnn=_cudnn([supply] if supply else [*builds, *libraries]),
        cudnn_supply=supply,
        driver_floor=floor,
        driver_recommended=recommended,
        driver_last_branch=floor and _last_branch(search.shelf.target, floor),
        constraints=_each_once(_constraints(builds, search.python)),
        rejected=tuple(rejections(search)),
        outranked=tuple(outranked(search)),
    )
    return plan._replace(warnings=tuple(dict.fromkeys(_warnings(plan, search))))


def _assumed_and_needed(search: Search) -> Iterator[Candidate]:
    """Yield the assumed pins without which another build's range would end at one that fails."""
    shelf, chosen = search.shelf, search.chosen(Kind.LIBRARY)
    pins = {each.requirement for each in chosen if isinstance(each, Pinned)}
    ranged = {each.name for build in search.builds for each in ranged_libraries(build)}
    for build in search.builds if ranged else ():
        for library in assumed_libraries(shelf, build):
            is_chosen = parse_pep508(f"{library.name}=={library.version}") in pins
            if is_chosen and library.name in ranged and newest_fails(shelf, library):
                yield library


def _runtime(
    builds: Sequence[Candidate], libraries: Sequence[Candidate], system: Sequence[Version]
) -> Version | None:
    """The toolkit whose libraries get loaded. A flexible build's own is not among them."""
    fixed = [each for each in builds if role_of(each) is Role.FRAMEWORK and not is_flexible(each)]
    runtimes = [each for each in libraries if projects()[each.project].is_runtime]
    return max([*system, *(each.cuda for each in (*fixed, *runtimes) if each.cuda)], default=None)


def _cudnn(builds: Sequence[Candidate]) -> Version | None:
    """To three places, as cuDNN reports itself."""
    for build in builds:
        if build.cudnn and not build.cudnn_range:
            return parse_version(".".join(map(str, build.cudnn.release[:3])))
    return None


def _drivers(search: Search, toolkits: Sequence[Version]) -> tuple[Driver | None, Driver | None]:
    shelf = search.shelf
    hosts = [host for host in shelf.target.hosts if rules.follows_driver_tables(host)]
    if not toolkits or not hosts:
        return None, None
    system, gpus = hosts[0].driver_os, [gpu for host in hosts for gpu in host.supported_gpus]
    fully = [
        build.cuda
        for build in search.builds
        if build.cuda and shelf.verdict(build).has_warning(Code.JIT_COMPILED)
    ]
    strict = shelf.request.strict_driver
    floor = rules.find_newest_driver(
        [
            *(
                rules.find_driver_floor(cuda, system, fully=strict or cuda in fully)
                for cuda in toolkits
            ),
            *map(rules.find_first_branch, gpus),
        ]
    )
    full = [rules.find_driver_floor(cuda, system, fully=True) for cuda in toolkits]
    return floor, rules.find_newest_driver([floor, *full, *map(rules.find_first_driver, gpus)])


def _last_branch(target: Target, floor: Driver) -> int | None:
    """None too where no one driver serves all the GPUs, which a warning says."""
    last = min(filter(None, map(rules.find_last_branch, target.gpus)), default=None)
    return last if last and last >= tables.get_branch(floor) else None


def _constraints(builds: Sequence[Candidate], python: str) -> Iterator[Constraint]:
    for build in builds:
        for trap in find_known_issues(build):
            if trap.constraint and evaluate_marker(
                parse_pep508(trap.constraint).marker, build.platform, python
            ):
                yield Constraint(
                    trap.constraint.partition(";")[0].strip(),
                    f"{build.name} {build.version}: {trap.reason}",
                    conda=build.channel is not None,
                )


def _each_once(constraints: Iterator[Constraint]) -> tuple[Constraint, ...]:
    """The first reason will do, and an old pip refuses a requirement that it is given twice."""
    first: dict[tuple[str, bool], Constraint] = {}
    for each in constraints:
        first.setdefault((each.requirement, each.conda), each)
    return tuple(first.values())


def _warnings(plan: Plan, search: Search) -> Iterator[Issue]:
    shelf = search.shelf
    yield from _hardware_warnings(plan, shelf.target)
    for build in plan.builds:
        leads = role_of(build) is Role.FRAMEWORK
        for warning in _briefly(shelf.verdict(build)):
            borrows = is_flexible(build) and build.cuda != plan.cuda
            is_moot = borrows and warning.kind is NvidiaIssue.TOOLKIT_PREDATES_GPU
            if not is_moot and (leads or warning.kind not in _SHARED_WITH_LEADER):
                yield warning.with_prefix(build)
    if plan.cuda and all(build.cuda != plan.cuda for build in plan.builds):
        for warning in _briefly(check_system_toolkit(plan.cuda, shelf.target)):
            yield Issue(warning.code, warning.message)
    if plan.cudnn_supply:
        for warning in _briefly(shelf.verdict(plan.cudnn_supply)):
            if warning.kind is PackageIssue.KNOWN_BUG:
                yield warning.with_prefix(f"cuDNN {plan.cudnn_supply.version}")
    if plan.request.installer is Installer.PIP and plan.toolkit:
        needy = [build for build in plan.builds if build.libraries is Provision.SYSTEM]
        cudnn = plan.cudnn if plan.cudnn_supply else None
        yield describe_system_cuda(needy, plan.toolkit, cudnn, plan.target)


def _briefly(verdict: CheckResult) -> list[Issue]:
    """One warning of a kind for each GPU, however many machines share it."""
    first: dict[object, Issue] = {}
    for warning in verdict.warnings:
        key = warning.kind, warning.facts.get("gpu"), warning.facts.get("reason")
        first.setdefault(key, warning)
    return list(first.values())


def _hardware_warnings(plan: Plan, settled: Target) -> Iterator[Issue]:
    if not settled.gpus and (plan.cuda or plan.target.runtime.platform.is_mac):
        yield Issue(Code.NO_GPU_DETECTED, _no_gpu(plan))
    if plan.cuda and not all(map(rules.follows_driver_tables, settled.hosts)):
        words = f"a Jetson needs a JetPack release with CUDA {plan.cuda}; its driver is not checked"
        yield Issue(Code.DRIVER_ADVISORY, words)
    for host in settled.hosts:
        yield from _driver_warnings(plan, host)


def _driver_warnings(plan: Plan, host: Host) -> Iterator[Issue]:
    floor, recommended = plan.driver_floor, plan.driver_recommended
    if not (floor and recommended):
        return
    is_wsl = host.driver_os is DriverOS.WINDOWS and plan.target.runtime.platform.is_linux
    if is_wsl and (host.driver or floor).branch < (first := tables.get_first_wsl_branch()):
        yield Issue(
            Code.DRIVER_ADVISORY,
            f"Linux programs on Windows (WSL2, Docker) need driver {first} or newer to reach the "
            "GPU; before it, only some drivers could",
        )
    for gpu in () if host.driver else host.supported_gpus:
        last = rules.find_last_branch(gpu)
        if last and tables.get_branch(floor) > last:
            yield Issue(
                Code.DRIVER_ADVISORY,
                f"drivers for {gpu.name} end at {last}, so it cannot share a machine with a "
                f"GPU that needs {floor}",
            )
        elif last and tables.get_branch(recommended) > last:
            yield Issue(
                Code.MINOR_VERSION_COMPAT,
                f"drivers for {gpu.name} end at {last}, so it runs CUDA {plan.cuda} only by "
                "minor-version compatibility; code compiled to PTX at run time will fail",
            )


def _no_gpu(plan: Plan) -> str:
    others = [gpu for host in plan.target.hosts for gpu in host.gpus]
    unchecked = dict.fromkeys(gpu.name for gpu in others if gpu.vendor is not Vendor.NVIDIA)
    words = "no NVIDIA GPU was found or described"
    if unchecked:
        words += f" ({join_words(unchecked)}: only NVIDIA's GPUs are used)"
    if not plan.cuda:
        return f"{words}, so this is the macOS build; `--gpu NAME` plans for another machine"
    covered = [
        f"{build} has kernels for {' '.join(map(str, build.sass))} ({_generations(build)})"
        for build in plan.builds
        if build.sass and role_of(build) is Role.FRAMEWORK
    ]
    return "; ".join([words, *covered, "`--gpu NAME` checks yours"])


def _generations(build: Candidate) -> str:
    known = tables.load_capabilities()
    names = [known[arch].generation for arch in sorted(build.sass or ()) if arch in known]
    return " to ".join(dict.fromkeys(names[:1] + names[-1:]))
