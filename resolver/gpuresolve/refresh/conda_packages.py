"""Group a conda channel's packages into builds, with the best build string for each Python."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version
from rattler import MatchSpec, RepoDataRecord
from rattler.exceptions import InvalidMatchSpecError

from gpuresolve.catalog.facts import replace_variant, set_fact
from gpuresolve.catalog.projects import Project
from gpuresolve.model.candidate import (
    CPU,
    NEUTRAL,
    Candidate,
    Evidence,
    File,
    Grade,
    Provision,
    Source,
)
from gpuresolve.model.target import Platform
from gpuresolve.model.versions import sort_pythons
from gpuresolve.refresh.settings import RefreshSettings, SourceConfig, get_shared_setting

NO_PYTHON = ""
"""The key of `Candidate.conda_builds` for a package that needs no Python."""

REPODATA = Evidence(Grade.DOCUMENTED, "repodata")
_BUILD_STRING = Evidence(Grade.DOCUMENTED, "build string")


class CondaPackageFile(NamedTuple):
    """One package file of a conda channel."""

    filename: str
    platform: Platform
    version: str
    build: str
    depends: tuple[str, ...] | None = None
    """None if only the file name is known."""
    sha256: str | None = None
    timestamp: float = 0

    @classmethod
    def from_record(cls, record: RepoDataRecord, platform: Platform) -> "CondaPackageFile":
        return cls(
            record.file_name,
            platform,
            str(record.version),
            str(record.build),
            tuple(record.depends),
            record.sha256.hex() if record.sha256 else None,
            record.timestamp.timestamp() if record.timestamp else 0,
        )

    @property
    def python(self) -> str:
        abi = next((spec for spec in self.depends or () if spec.startswith("python_abi ")), "")
        match = re.search(r"_cp([23])([0-9]{1,2}t?)", abi)
        match = match or re.search(r"py([23])\.?([0-9]{1,2})", self.build)
        return f"{match[1]}.{match[2]}" if match else NO_PYTHON

    @property
    def file(self) -> File:
        return File(self.filename, (self.python,) if self.python else (), self.sha256)

    @property
    def preference(self) -> tuple[int, bool, float, str]:
        """The sort key among packages of one build. Higher is better."""
        is_described = self.depends is not None
        return parse_build_number(self.build), is_described, self.timestamp, self.filename

    def get_required_range(self, names: Iterable[str]) -> SpecifierSet | None:
        """Return the PEP 440 range that it requires of `names`, or None if it needs none."""
        wanted = set(names)
        specs = [spec for spec in self.depends or () if spec.split(" ")[0] in wanted]
        return SpecifierSet(",".join(map(_to_pep440, specs))) if specs else None


def parse_build_number(build: str) -> int:
    numbers = re.findall(r"(?:^|_)([0-9]{1,6})(?=_|$)", build)
    return int(numbers[-1]) if numbers else 0


def find_lower_bound(specifier: SpecifierSet | None) -> Version | None:
    """Return the lower bound of a range, if it has one."""
    floors = (clause.version for clause in specifier or () if clause.operator in (">=", "=="))
    return max((Version(floor.removesuffix(".*")) for floor in floors), default=None)


def make_conda_draft(
    settings: RefreshSettings, config: SourceConfig, package: CondaPackageFile
) -> Candidate | None:
    """Return a partial build from a package's name, or None if the catalog excludes it."""
    try:
        version = Version(package.version)
    except InvalidVersion:
        return None
    is_pypy = any("pypy" in word for word in (package.build, *(package.depends or ())))
    lacks_python = package.python == NO_PYTHON and not settings.any_python
    is_included = config.is_included(version, package.platform)
    if version.local or is_pypy or lacks_python or not is_included:
        return None
    draft = Candidate(
        project=settings.project,
        name=config.package,
        version=version,
        variant=CPU,
        platform=package.platform,
        source=Source.CONDA,
        location=config.location,
        evidence={"listing": Evidence(Grade.DOCUMENTED, config.label)},
    )
    match = re.search(r"cu(?:da)?(?:([0-9]{1,2})\.([0-9])|([0-9]{2,3})(?![0-9]))", package.build)
    variant = "cu" + "".join(match.groups("")) if match else CPU
    return replace_variant(draft, NEUTRAL if config.is_neutral(version) else variant, _BUILD_STRING)


def make_conda_build(
    draft: Candidate, packages: Sequence[CondaPackageFile], framework: Project | None
) -> Candidate:
    """Return the build for one variant's packages. An adapter may override this.

    It has the best package for each Python, all for the same release of `framework`.
    """
    ranked = sorted(packages, key=lambda package: package.preference, reverse=True)
    described = [package for package in ranked if package.depends is not None]
    requires = _get_requirement(described[0], framework) if described else ()
    best: dict[str, CondaPackageFile] = {}
    for package in ranked:
        if package.depends is None or _get_requirement(package, framework) == requires:
            best.setdefault(package.python, package)
    build = add_build_strings(draft, {python: package.build for python, package in best.items()})
    chosen = list(best.values())
    if draft.cuda:
        build = replace(build, libraries=Provision.PACKAGES)
        if match := re.search(r"cudnn([0-9]+\.[0-9.]*[0-9])", chosen[0].build):
            build = set_fact(build, "cudnn", _BUILD_STRING, cudnn=Version(match[1]))
    described = [package for package in chosen if package.depends is not None]
    return _add_depends(replace(build, requires=requires), described) if described else build


def add_build_strings(build: Candidate, strings: dict[str, str]) -> Candidate:
    pythons = sort_pythons(set(strings) - {NO_PYTHON})
    ordered = {python: strings[python] for python in pythons} or strings
    return replace(build, pythons=pythons, conda_builds=ordered)


def _add_depends(build: Candidate, packages: Sequence[CondaPackageFile]) -> Candidate:
    shared = set.intersection(*(set(package.depends or ()) for package in packages))
    depends = [spec for spec in shared if not re.match(r"python(_abi)?( |$)", spec)]
    build = set_fact(build, "requires", REPODATA, conda_depends=tuple(sorted(depends)))
    glibcs = (package.get_required_range(["__glibc"]) for package in packages)
    if floors := list(filter(None, map(find_lower_bound, glibcs))):
        build = set_fact(build, "glibc", REPODATA, glibc=max(floors))
    if build.cuda is None:
        return build
    toolkits = packages[0].get_required_range(get_shared_setting("conda_toolkits"))
    if toolkits and f"{build.cuda.major}.{build.cuda.minor + 1}" in toolkits:
        build = set_fact(build, "cuda", REPODATA, cuda_range=str(toolkits))
    if cudnns := packages[0].get_required_range(get_shared_setting("conda_cudnns")):
        floor = find_lower_bound(cudnns)
        build = set_fact(build, "cudnn", REPODATA, cudnn=floor, cudnn_range=str(cudnns))
    return build


def _get_requirement(package: CondaPackageFile, framework: Project | None) -> tuple[str, ...]:
    """Return the package's requirement on the framework that it is built against, if any."""
    names = (framework.name, *framework.aliases) if framework else ()
    specifier = package.get_required_range(names)
    return () if specifier is None else (f"{names[0]}{specifier}",)


def _to_pep440(spec: str) -> str:
    """Convert a match spec's versions to PEP 440, which has no "or": keep the last alternative."""
    try:
        versions = (MatchSpec(spec).version or "*").rpartition("|")[2]
        clauses = [
            # conda's `<12.0a0` keeps out pre-releases of 12.0, as PEP 440's `<12.0` does.
            re.sub(r"\.?a0$", "", clause if clause[0] in "<>=!~" else f"=={clause}")
            for clause in versions.split(",")
            if clause != "*"
        ]
        return str(SpecifierSet(",".join(clauses)))
    except (InvalidMatchSpecError, InvalidSpecifier):
        return ""
