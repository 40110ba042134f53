"""Check that a host or an image has the programs and libraries that the packages need."""

from collections.abc import Callable, Iterator, Sequence

from gpuresolve.binaries.linking import read_installed
from gpuresolve.catalog import system
from gpuresolve.environment.packages import Environment, ImageSystem, IssueLog, Package
from gpuresolve.environment.prefix import Distribution
from gpuresolve.machine.system import LocalSystem
from gpuresolve.model.issue import Code, Issue, Remedy
from gpuresolve.model.system import SystemRequirement, Use, keep_strictest
from gpuresolve.text import join_truncated

Gap = tuple[Package, list[SystemRequirement]]


def find_gaps(environment: Environment, has: Callable[[SystemRequirement], bool]) -> Iterator[Gap]:
    """Yield what each package lacks, in groups that one finding can tell of."""
    for package in environment.packages.values() if environment.runtime.platform.is_linux else ():
        needed = keep_strictest(_list_requirements(package, environment))
        lacking = (requirement for requirement in needed if not has(requirement))
        yield from ((package, group) for group in system.group_by_need(lacking))


def check_host(environment: Environment, host: LocalSystem, is_target: bool, log: IssueLog) -> None:
    """Check this machine. Where the target is another, what this one lacks is only a warning."""
    in_conda = {package.name for package in environment.packages.values() if package.is_conda}

    def has(requirement: SystemRequirement) -> bool:
        return system.get_provider(requirement.name).conda in in_conda or host.has(requirement)

    for package, group in find_gaps(environment, has):
        issue = _make_issue(group, "this machine")
        if is_target and group[0].use is Use.RUN:
            log.fail(package.origin, issue)
        elif group[0].use in (Use.RUN, Use.JIT):
            log.warn(package.origin, issue)


def check_image(environment: Environment, image: ImageSystem, log: IssueLog) -> None:
    def has(requirement: SystemRequirement) -> bool:
        is_waived = requirement.waived_by in image.variables
        return is_waived or system.get_provider(requirement.name).debian[0] in image.packages

    for package, group in find_gaps(environment, has):
        if group[0].use is Use.RUN and image.unknown:
            words = f"; whether {join_truncated(image.unknown)} brings that is unknown"
            log.skip_part(package.origin, package.name, system.describe_need(group) + words)
        elif group[0].use is Use.RUN:
            log.fail(package.origin, _make_issue(group, "the image"))
        elif group[0].use is Use.JIT and not image.unknown:
            log.warn(package.origin, _make_issue(group, "the image"))


def _list_requirements(package: Package, environment: Environment) -> Iterator[SystemRequirement]:
    if package.build:
        # Only its code for the GPU is compiled when it runs.
        if environment.wants_gpu:
            yield from system.list_for_build(package.build, environment.catalog)
    elif not package.is_conda:
        installed = Distribution.of(package)
        is_pure = bool(installed and installed.is_pure)
        yield from system.list_for_package(package.name, package.version, is_pure=is_pure)
        if installed and not (is_pure or system.is_listed(package.name)):
            linked = read_installed(installed.folder.parent, installed.list_libraries())
            yield from system.list_for_links(package.name, linked)


def _make_issue(group: Sequence[SystemRequirement], where: str) -> Issue:
    code = Code.OTHER if all(r.is_library for r in group) else Code.BUILD_TOOLCHAIN
    remedies = [Remedy(f"apt-get install {' '.join(system.list_debian_packages(group))}")]
    if group[0].waived_by:
        remedies.append(Remedy(f"set {group[0].waived_by}=1"))
    message = f"{system.describe_need(group)}, which {where} lacks"
    return Issue(code, message, (), tuple(remedies), facts={"system": group})
