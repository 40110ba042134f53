"""NVIDIA's part in a solve: the order of builds, and the CUDA and cuDNN that they must share."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.catalog.store import Catalog
from gpuresolve.catalog.variants import RUNTIMES
from gpuresolve.model.candidate import CPU, Candidate, Provision, Source
from gpuresolve.model.graph import BaseRequirement, Identifier, Kind, Value, require_range
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.plan import Plan
from gpuresolve.model.request import Installer
from gpuresolve.model.target import Platform
from gpuresolve.model.versions import parse_pep508, parse_specifier, to_minor
from gpuresolve.text import join_words
from gpuresolve.vendors.base import Planner, RankKey, SolveContext
from gpuresolve.vendors.nvidia import conda, libraries, tables
from gpuresolve.vendors.nvidia.issues import NvidiaIssue
from gpuresolve.vendors.nvidia.plans import complete_cuda_plan
from gpuresolve.vendors.nvidia.sonames import can_coexist, has_same_paths, keeps_to_minor
from gpuresolve.vendors.nvidia.system import accepts_cudnn, accepts_toolkit, is_flexible

TOOLKIT = Identifier(Kind.SYSTEM_LIBRARY, "CUDA")
CUDNN = Identifier(Kind.SYSTEM_LIBRARY, "cuDNN")


@dataclass(eq=False, repr=False, kw_only=True)
class ToolkitRequirement(BaseRequirement):
    """A build's, or a cuDNN's, requirement on the system's toolkit."""

    from_conda: Catalog | None = None
    """Given where a conda channel must have the toolkit."""

    def is_satisfied_by(self, value: Value) -> bool:
        parent = self.parent
        assert isinstance(value, Candidate)
        assert isinstance(parent, Candidate)
        if parent.cuda is None:
            return value.version in parse_specifier(parent.cuda_range or "")
        return accepts_toolkit(parent, value.version) and (
            not self.from_conda or conda.can_conda_supply(self.from_conda, parent, value.version)
        )


@dataclass(eq=False, repr=False, kw_only=True)
class CudnnRequirement(BaseRequirement):
    from_conda: bool

    def is_satisfied_by(self, value: Value) -> bool:
        assert isinstance(value, Candidate)
        assert isinstance(self.parent, Candidate)
        is_available = bool(value.channel) or not self.from_conda
        return is_available and accepts_cudnn(self.parent, value.version)


class NvidiaPlanner(Planner):
    def __init__(self, context: SolveContext) -> None:
        super().__init__(context)
        self._get_default_cuda = cache(self._find_default_cuda)

    def allows(self, build: Candidate) -> bool:
        cuda = self.context.request.toolkit
        return build.vendor not in RUNTIMES and (cuda is None or accepts_toolkit(build, cuda))

    def rank(self, build: Candidate) -> Iterator[RankKey]:
        target, channels = self.context.target, self.context.catalog.policy.channels
        result = self.context.check(build)
        is_compat = result.has_warning(Code.MINOR_VERSION_COMPAT)
        default = self._get_default_cuda(build.project, build.version)
        is_default = any(host.driver for host in target.hosts) or build.cuda == default
        newest_major = 0 if target.gpus else max((a.major for a in build.sass or ()), default=0)
        major, minor = (build.cuda.major, build.cuda.minor) if build.cuda else (0, 0)
        yield RankKey(
            build.variant != CPU and not (build.cudnn or build.cudnn_range), "it has no cuDNN"
        )
        yield RankKey(result.has_warning(Code.JIT_COMPILED), "it reaches the GPU only through PTX")
        yield RankKey(result.has_warning(Code.TOOLKIT_PREDATES_GPU), "its toolkit predates the GPU")
        place = [*channels, build.channel].index(build.channel)
        yield RankKey(place, "its source comes later in the order of channels")
        yield RankKey(result.has_warning(Code.KNOWN_BUG), "it has a known bug")
        yield RankKey(build.libraries is Provision.SYSTEM, "it needs CUDA installed on the system")
        yield RankKey(not self._can_conda_install(build), "no conda channel has its toolkit")
        yield RankKey(-newest_major, "it has no kernels for the newest GPUs")
        yield RankKey(is_compat, "the driver runs it only by minor-version compatibility")
        yield RankKey(result.has_warning(Code.FORWARD_COMPAT), "it needs cuda-compat")
        jetpacks = filter(None, (tables.get_l4t_cuda(host.l4t) for host in target.hosts))
        is_later = any(build.cuda and build.cuda > cuda for cuda in jetpacks)
        yield RankKey(is_later, "its toolkit is later than JetPack's")
        yield RankKey(not is_default, "it is not the release's default variant")
        # Minor-version compatibility is surest over the shortest distance.
        toolkit = (major, minor) if is_compat else (-major, -minor)
        yield RankKey(toolkit, "its toolkit suits the driver less well")

    def _find_default_cuda(self, project: str, version: Version) -> Version | None:
        """Return the CUDA of the release's build for Linux on PyPI."""
        on_linux = self.context.catalog.list_builds(project, Platform.LINUX_64, version)
        return max((b.cuda for b in on_linux if b.source is Source.PYPI and b.cuda), default=None)

    def make_shared_requirements(self, build: Candidate) -> Iterator[BaseRequirement]:
        """Yield its limits on the one CUDA major, system toolkit and cuDNN of an environment."""
        yield from self.make_toolkit_requirements(build)
        if build.cuda and not (build.name != build.project and can_coexist(build.project)):
            major = build.cuda.major
            yield require_range("CUDA", f"=={major}.*", build, f"CUDA {major}")
        if build.cuda and (build.libraries is Provision.SYSTEM or build.channel):
            accepted = build.cuda_range if is_flexible(build) else None
            yield _limit_toolkit(accepted or f"=={build.cuda}", build)
        if build.cudnn_range:
            yield _limit_cudnn(build.cudnn_range, build)
        elif build.cudnn:
            # One source says 8.0.5 where another says 8.0.5.39.
            yield _limit_cudnn(f"=={'.'.join(map(str, build.cudnn.release[:3]))}.*", build)

    def make_system_requirements(self, build: Candidate) -> Iterator[BaseRequirement]:
        by_conda = self.context.request.installer is Installer.CONDA
        on_system = build.libraries is Provision.SYSTEM
        lacks_cudnn = build.cudnn_range and (on_system or build.channel)
        where = " from a known conda channel" * by_conda
        if build.cuda and (on_system or lacks_cudnn):
            words = f"CUDA {build.cuda_range or build.cuda}{where}"
            catalog = self.context.catalog if by_conda and on_system else None
            yield ToolkitRequirement(
                TOOLKIT, build, words, code=Code.LIBRARY_MISSING, from_conda=catalog
            )
        if build.cuda and lacks_cudnn:
            words = f"cuDNN {build.cudnn_range} for CUDA {build.cuda}{where}"
            yield CudnnRequirement(
                CUDNN, build, words, code=Code.LIBRARY_MISMATCH, from_conda=by_conda
            )

    def make_library_dependencies(self, library: Candidate) -> Iterator[BaseRequirement]:
        if library.project != conda.CUDNN:
            yield _limit_toolkit(f"=={library.version}", library)
            return
        # Within a major, a newer cuDNN can stand in for an older one that a wheel carries.
        yield _limit_cudnn(f">={library.version.major},<={library.version}", library)
        words = f"CUDA {library.cuda_range}"
        yield ToolkitRequirement(TOOLKIT, library, words, code=Code.LIBRARY_MISSING)

    def list_implied_requirements(self, build: Candidate, is_read: bool) -> list[Requirement]:
        # Only a framework that is later than the date can get a library that is too old.
        floors = libraries.list_linker_floor(build) if self.context.request.revival else ()
        if is_read:
            # The catalog adds the libraries that come through a plugin, for this build's toolkit.
            ranged = libraries.list_ranged_requirements(build, self.context.catalog)
            return [*ranged, *floors]
        assumed = libraries.list_assumed_libraries(build, self.context)
        return [*(parse_pep508(f"{each.name}=={each.version}") for each in assumed), *floors]

    def list_added_libraries(
        self, package: Candidate, stated: Sequence[Requirement]
    ) -> list[Requirement]:
        return libraries.list_added_wheels(package, stated, self.context.catalog)

    def make_path_requirements(
        self, library: Requirement, parent: Candidate | None
    ) -> Iterator[BaseRequirement]:
        name = canonicalize_name(library.name)
        project, _, major = name.rpartition("-cu")
        if major.isdigit() and has_same_paths(project):
            words = f"{name} (which shares its files with those for other CUDA majors)"
            yield require_range(f"{project}'s files", f"=={major}", parent, words)

    def make_toolkit_requirements(self, wheel: Candidate) -> Iterator[BaseRequirement]:
        if keeps_to_minor(wheel.name):
            minor = to_minor(wheel.version)
            words = f"CUDA {minor}'s compiler and runtime"
            yield require_range("the compiler's CUDA", f"=={minor}", wheel, words)

    def check_choice(self, package: Candidate) -> Iterator[Issue]:
        wanted = self.context.request.toolkit
        if wanted and package.cuda and package.cuda.major > wanted.major:
            yield NvidiaIssue.OTHER_TOOLKIT(cuda=package.cuda, wanted=wanted)

    def find_libraries(
        self, identifier: Identifier, requirements: Sequence[BaseRequirement]
    ) -> Iterable[Candidate]:
        parents = (requirement.parent for requirement in requirements)
        users = [p for p in parents if isinstance(p, Candidate) and p.cuda and p.cuda.release[1:]]
        if identifier == TOOLKIT:
            return libraries.find_toolkits(users, self.context)
        if identifier == CUDNN:
            return libraries.find_system_cudnns(max(b.cuda for b in users if b.cuda), self.context)
        return libraries.find_wheels(identifier.name, requirements, users, self.context)

    def is_shared(self, name: str) -> bool:
        return conda.CUDNN in name

    def explain_conflict(self, requirements: Sequence[BaseRequirement]) -> Issue | None:
        identifier, cuda = requirements[0].identifier, self.context.request.toolkit
        if identifier == TOOLKIT and cuda and cuda not in tables.list_toolkits():
            return Issue(Code.NO_SUCH_BUILD, f"no toolkit is known as CUDA {cuda}")
        if identifier.kind is not Kind.LIBRARY:
            return None
        wheels = list(
            libraries.find_catalog_wheels(identifier.name, requirements, None, self.context)
        )
        if not wheels or not all(self.context.check(wheel).errors for wheel in wheels):
            return None
        oldest = wheels[-1]
        return (
            self.context.check(oldest)
            .errors[0]
            .with_prefix(f"needs {oldest.name} {oldest.version} or later")
        )

    def explain_absence(self, builds: Sequence[Candidate]) -> str | None:
        cuda, others = self.context.request.toolkit, sorted({b.cuda for b in builds if b.cuda})
        if cuda is None or not others or any(map(self.allows, builds)):
            return None
        message = f"no build is known for CUDA {cuda}, only for {join_words(others)}"
        if branch := tables.find_driver_reporting(cuda):
            message += f"; if that is nvidia-smi's figure, give --driver {branch} instead"
        return message

    def complete_plan(
        self, plan: Plan, libraries: Sequence[Candidate], system: Sequence[Candidate]
    ) -> Plan:
        return complete_cuda_plan(plan, libraries, system, self.context)

    def _can_conda_install(self, build: Candidate) -> bool:
        """Return whether conda has what a build needs of the system, so a file can install it."""
        if build.libraries is not Provision.SYSTEM or build.cuda is None or build.cuda_range:
            return True
        needed = conda.COMPILER if build.source is Source.SOURCE else conda.LIBRARIES
        return bool(
            conda.find_conda_package(self.context.catalog, needed, build.platform, build.cuda)
        )


def _limit_toolkit(specifier: str, parent: Candidate) -> BaseRequirement:
    words = f"CUDA {specifier.removeprefix('==')}"
    return require_range("the system's CUDA", specifier, parent, words)


def _limit_cudnn(specifier: str, parent: Candidate) -> BaseRequirement:
    words = f"cuDNN {specifier.removeprefix('==').removesuffix('.*')}"
    return require_range("cuDNN", specifier, parent, words, Code.LIBRARY_MISMATCH)
