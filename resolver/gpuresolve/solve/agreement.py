"""What a build needs of the machine, and what it must agree on with every other build."""

from collections.abc import Iterator
from contextlib import suppress

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from gpuresolve.catalog.bundled import BUNDLED, projects
from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.store import Catalog
from gpuresolve.compat.rules import suits_variant
from gpuresolve.model.candidate import Candidate, Provision
from gpuresolve.model.issue import CheckResult, Code
from gpuresolve.model.request import Installer
from gpuresolve.model.versions import parse_pep508, parse_specifier
from gpuresolve.solve.nodes import Kind, Need, Node
from gpuresolve.vendors.nvidia import conda
from gpuresolve.vendors.nvidia.system import accepts_cudnn, accepts_toolkit, is_flexible

MACHINE = (Kind.GPUS, Kind.DRIVER, Kind.GLIBC)
_NODE_OF_CODE = {Code.DRIVER_TOO_OLD: Kind.DRIVER, Code.GLIBC: Kind.GLIBC}


def machine_needs(verdict: CheckResult, origin: object) -> Iterator[Need]:
    """The machine's facts have one value each, which the rules have already judged."""
    at_fault = {_NODE_OF_CODE.get(reason.code, Kind.GPUS) for reason in verdict.errors}
    for kind in MACHINE:
        yield Need(Node(kind), verdict, origin, (lambda _: False) if kind in at_fault else bool)


def shared_needs(build: Candidate) -> Iterator[Need]:
    """One environment has one Python, one CUDA major and one cuDNN."""
    if build.pythons:
        words = f"Python {', '.join(build.pythons)}"
        yield Need(Node(Kind.PYTHON), words, build, build.pythons.__contains__, None, build.pythons)
    if build.cuda:
        major = build.cuda.major
        yield Need(Node(Kind.CUDA), f"CUDA {major}", build, major.__eq__, offers=[major])
    if build.cuda and (build.libraries is Provision.SYSTEM or build.channel):
        taken = build.cuda_range if is_flexible(build) else None
        yield toolkit_need(taken or f"=={build.cuda}", build)
    if build.cudnn_range:
        yield _cudnn_need(build.cudnn_range, build)
    elif build.cudnn:
        # One source says 8.0.5 where another says 8.0.5.39.
        yield _cudnn_need(f"=={'.'.join(map(str, build.cudnn.release[:3]))}.*", build)


def conda_ranges(build: Candidate) -> Iterator[Requirement]:
    """Yield a conda build's ranges for the packages that a wheel beside it could replace."""
    for spec in build.conda_depends:
        if spec.partition(" ")[0] in load_table("conda")["shared_with_pip"]["packages"]:
            with suppress(InvalidRequirement):  # conda's syntax is wider than pip's.
                yield parse_pep508(spec)


def toolkit_need(specifier: str, origin: object) -> Need:
    """Return a limit on the one toolkit that the system, or a conda environment, holds."""
    words, versions = f"CUDA {specifier.removeprefix('==')}", parse_specifier(specifier).to_range()
    return Need(Node(Kind.OPEN, "the system's CUDA"), words, origin, versions=versions)


def leader_need(build: Candidate) -> Need:
    """A framework offers itself to its companions, and is always decided before them."""
    leader = projects()[build.project].built_against
    if leader is None:
        node = Node(Kind.LEADER, build.project)
        return Need(node, build, build, lambda value: value is build, offers=[build])
    words = f"{leader} {build.variant}" + (f" from {build.channel}" if build.channel else "")
    return Need(
        Node(Kind.LEADER, leader), words, build, lambda value: suits_variant(build, value, BUNDLED)
    )


def system_needs(build: Candidate, route: Installer, catalog: Catalog) -> Iterator[Need]:
    """The toolkit and the cuDNN that a build does not bring. A conda plan must install them."""
    by_conda, on_system = route is Installer.CONDA, build.libraries is Provision.SYSTEM
    supplied = build.cudnn_range and (on_system or build.channel)
    where = " from a known conda channel" * by_conda

    def is_toolkit(cuda: Version) -> bool:
        return accepts_toolkit(build, cuda) and (
            not (by_conda and on_system) or conda.can_conda_supply(catalog, build, cuda)
        )

    def is_cudnn(supply: Candidate) -> bool:
        return accepts_cudnn(build, supply.version) and (not by_conda or bool(supply.channel))

    if build.cuda and (on_system or supplied):
        words = f"CUDA {build.cuda_range or build.cuda}{where}"
        yield Need(Node(Kind.TOOLKIT), words, build, is_toolkit)
    if build.cuda and supplied:
        words = f"cuDNN {build.cudnn_range} for CUDA {build.cuda}{where}"
        yield Need(Node(Kind.CUDNN_SUPPLY), words, build, is_cudnn)


def supply_needs(supply: Candidate) -> Iterator[Need]:
    """Within a major, a newer cuDNN can stand in for an older one that a wheel carries."""
    yield _cudnn_need(f">={supply.version.major},<={supply.version}", supply)
    served = parse_specifier(supply.cuda_range or "")
    yield Need(Node(Kind.TOOLKIT), f"CUDA {supply.cuda_range}", supply, served.contains)


def _cudnn_need(specifier: str, origin: Candidate) -> Need:
    words = f"cuDNN {specifier.removeprefix('==').removesuffix('.*')}"
    return Need(Node(Kind.CUDNN), words, origin, versions=parse_specifier(specifier).to_range())
