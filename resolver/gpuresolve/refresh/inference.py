"""Infer a build's unknown facts from other builds of the same or a nearby release.

Only measured or documented facts are copied, never inferred ones, so the order of the builds
does not matter. A build that a fact is copied from is called a donor.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from packaging.version import Version

from gpuresolve.catalog.facts import get_fact_values, get_grade, set_fact
from gpuresolve.catalog.projects import Projects
from gpuresolve.catalog.records import FileSet
from gpuresolve.model.candidate import Candidate, Evidence, File, Grade, Provision, Source
from gpuresolve.model.target import Platform
from gpuresolve.refresh.requirements import is_listed_in, parse_requirement_name
from gpuresolve.refresh.settings import get_shared_setting


def share_measurements(
    builds: Sequence[Candidate], files: Mapping[FileSet, Sequence[File]]
) -> list[Candidate]:
    """Return the builds, with measurements shared among those whose files have equal hashes."""
    hashes = {
        build: {file.sha256 for file in files.get(FileSet.of(build), ())} - {None}
        for build in builds
    }
    by_hash: defaultdict[object, list[Candidate]] = defaultdict(list)
    for build in builds:
        for digest in hashes[build]:
            by_hash[digest, build.variant].append(build)

    def share(build: Candidate) -> Candidate:
        same = {donor for digest in hashes[build] for donor in by_hash[digest, build.variant]}
        for donor in sorted(same, key=FileSet.of):
            for fact, evidence in donor.evidence.items():
                if evidence.grade is Grade.MEASURED and get_grade(build, fact) != Grade.MEASURED:
                    build = set_fact(build, fact, evidence, **get_fact_values(donor, fact))
        return build

    return [share(build) for build in builds]


def infer_facts(
    builds: Sequence[Candidate], facts: Iterable[str], projects: Projects
) -> list[Candidate]:
    """Return the builds, with each of `facts` inferred where it is unknown."""
    rules: dict[str, Callable[[Candidate, Sequence[Candidate]], Candidate]] = {
        "archs": _infer_archs,
        "cudnn": _infer_cudnn,
        "requires": partial(_infer_requires, projects=projects),
    }
    result = list(builds)
    for fact in facts:
        donors: defaultdict[str | None, list[Candidate]] = defaultdict(list)
        for build in sorted(builds, key=FileSet.of):
            if get_grade(build, fact) in (Grade.MEASURED, Grade.DOCUMENTED):
                donors[_get_builder(build)].append(build)
        result = [rules[fact](build, donors[_get_builder(build)]) for build in result]
    return result


def _infer_archs(build: Candidate, donors: Sequence[Candidate]) -> Candidate:
    if build.cuda is None or get_grade(build, "archs") is Grade.MEASURED:
        return build
    same_variant = [donor for donor in donors if donor.variant == build.variant]
    same_platform = [donor for donor in same_variant if donor.platform == build.platform]
    series = [donor for donor in same_platform if _is_wheel(donor) == _is_wheel(build)]
    for donor in series:
        if donor.version == build.version and get_grade(donor, "archs") is Grade.MEASURED:
            # The same variant comes from the same build script, so this overrides documentation.
            agrees = get_fact_values(donor, "archs") == get_fact_values(build, "archs")
            is_confirmed = agrees and get_grade(build, "archs") is Grade.DOCUMENTED
            return build if is_confirmed else _copy_fact(build, "archs", [donor])
    if build.sass is not None:
        return build
    same_release = [donor for donor in same_variant if donor.version == build.version]
    sources = (
        [donor for donor in same_release if donor.platform == build.platform][:1]
        or _find_adjacent(build, series)
        or [donor for donor in same_release if _is_x86(donor) and _is_x86(build)][:1]
    )
    if not sources:
        return build
    sass = set.intersection(*(set(source.sass or ()) for source in sources))
    # PTX comes and goes between releases, so one neighbour alone is not enough evidence.
    is_bracketed = len(sources) > 1 or sources[0].version == build.version
    ptx = set.intersection(*(set(source.ptx) for source in sources)) if is_bracketed else set()
    return _copy_fact(build, "archs", sources, sass=tuple(sorted(sass)), ptx=tuple(sorted(ptx)))


def _infer_cudnn(build: Candidate, donors: Sequence[Candidate]) -> Candidate:
    if build.cuda is None or "cudnn" in build.evidence:
        return build
    major = build.cuda.major
    candidates = [donor for donor in donors if donor.variant == build.variant] or [
        donor for donor in donors if donor.cuda and donor.cuda.major == major
    ]
    donor = _find_nearest(build, candidates)
    return _copy_fact(build, "cudnn", [donor]) if donor else build


def _infer_requires(build: Candidate, donors: Sequence[Candidate], projects: Projects) -> Candidate:
    if "requires" in build.evidence:
        return build
    if _is_wheel(build):
        candidates = [donor for donor in donors if _is_wheel(donor)]
    else:
        candidates = [
            donor
            for donor in donors
            if (donor.name, donor.platform, donor.channel)
            == (build.name, build.platform, build.channel)
            and (donor.cuda is None) == (build.cuda is None)
        ]
    donor = _find_nearest(build, candidates)
    if donor is None:
        return build
    requires = tuple(text for text in donor.requires if _holds_for(text, donor, build, projects))
    depends = tuple(_adapt_conda_spec(spec, donor, build) for spec in donor.conda_depends)
    return _copy_fact(build, "requires", [donor], requires=requires, conda_depends=depends)


def _holds_for(requirement: str, donor: Candidate, build: Candidate, projects: Projects) -> bool:
    """Return whether a donor's requirement also holds for the build."""
    is_same_release = donor.version == build.version
    if is_listed_in(requirement, "cuda_packages"):
        is_same_variant = (donor.variant, donor.platform) == (build.variant, build.platform)
        return is_same_release and is_same_variant and build.libraries is Provision.PACKAGES
    if is_listed_in(requirement, "gpu_packages"):
        return is_same_release and donor.platform == build.platform and build.cuda is not None
    return is_same_release or projects.find(parse_requirement_name(requirement)) is None


def _adapt_conda_spec(spec: str, donor: Candidate, build: Candidate) -> str:
    """Return a donor's conda dependency, adjusted to the build's CUDA and release."""
    name, _, constraint = spec.partition(" ")
    if build.cuda and name in get_shared_setting("conda_toolkits"):
        return f"{name} >={build.cuda},<{build.cuda.major}.{build.cuda.minor + 1}"
    is_pin = re.fullmatch(r"[0-9.]+", constraint)
    return name if is_pin and donor.version != build.version else spec


def _copy_fact(
    build: Candidate, fact: str, donors: Sequence[Candidate], **values: object
) -> Candidate:
    names = " and ".join(f"{donor} {donor.platform}" for donor in donors)
    evidence = Evidence(Grade.INFERRED, f"as {names}")
    return set_fact(build, fact, evidence, **(values or get_fact_values(donors[0], fact)))


def _find_adjacent(build: Candidate, series: Sequence[Candidate]) -> list[Candidate]:
    """Return the closest earlier and later releases among the sorted donors."""
    before = [donor for donor in series if donor.version < build.version]
    after = [donor for donor in series if donor.version > build.version]
    return [*before[-1:], *after[:1]]


def _find_nearest(build: Candidate, donors: Sequence[Candidate]) -> Candidate | None:
    """Return the donor of the nearest release that is most like the build."""
    return min(
        [donor for donor in donors if donor.version == build.version] or donors,
        key=lambda donor: (
            abs(_to_number(donor.version) - _to_number(build.version)),
            donor.platform != build.platform,
            donor.variant != build.variant,
            donor.platform is not Platform.LINUX_64,
            _is_wheel(donor) != _is_wheel(build),
            donor.source is not Source.PYPI,
        ),
        default=None,
    )


def _to_number(version: Version) -> int:
    return version.major * 10_000 + version.minor * 100 + version.micro


def _get_builder(build: Candidate) -> str | None:
    """Return the build's channel if it compiles its own builds, unlike the publisher's."""
    return build.channel if build.channel in get_shared_setting("own_builders") else None


def _is_wheel(build: Candidate) -> bool:
    return build.source is not Source.CONDA


def _is_x86(build: Candidate) -> bool:
    return build.platform in (Platform.LINUX_64, Platform.WIN_64)
