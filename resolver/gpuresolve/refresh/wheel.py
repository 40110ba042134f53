"""Turn a wheel's metadata and measurement into the facts of a build."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from gpuresolve.binaries.measure import measure_link
from gpuresolve.binaries.measurement import Measurement
from gpuresolve.catalog.facts import with_fact
from gpuresolve.catalog.projects import find_project
from gpuresolve.catalog.variants import variant_of, with_variant
from gpuresolve.errors import ExternalError
from gpuresolve.model.build import CPU, NEUTRAL, Build, Evidence, Grade, Libraries, Source
from gpuresolve.model.versions import minor_of
from gpuresolve.net.client import Client
from gpuresolve.net.links import Link
from gpuresolve.net.listings import project_files
from gpuresolve.net.metadata import wheel_metadata
from gpuresolve.refresh.requirements import decided, is_among, name_of
from gpuresolve.refresh.settings import Feed, Settings
from gpuresolve.refresh.wheel_sets import file_of, typical, wheel_sets, with_files

METADATA = Evidence(Grade.MEASURED, "METADATA")


@dataclass(frozen=True)
class Wheel:
    """The wheel that is read on behalf of its set. Its contents are fetched on first use."""

    draft: Build
    """A partial build from the set's file names: Pythons, glibc and perhaps the variant."""
    link: Link
    client: Client

    @cached_property
    def requirements(self) -> list[Requirement]:
        """The requirements as written, with their markers."""
        texts = wheel_metadata(self.client, self.link).get("requires_dist", ())
        try:
            return [Requirement(text) for text in texts]
        except InvalidRequirement as error:
            cause = str(error).partition("\n")[0]
            raise ExternalError(f"{self.link.filename} has a bad requirement: {cause}") from None

    @cached_property
    def measurement(self) -> Measurement:
        return measure_link(self.client, self.link)

    def with_requires(self, build: Build, extras: Sequence[str] = ()) -> Build:
        """Return the build with this wheel's requirements, and the CUDA libraries they imply."""
        requires = set(decided(self.requirements, build, extras))
        for text in sorted(requires):
            requirement = Requirement(text)
            if is_among(text, "metapackages") and (wheel := self.find(requirement)):
                requires.update(decided(wheel.requirements, build, sorted(requirement.extras)))
        build = with_fact(build, "requires", METADATA, requires=tuple(sorted(requires)))
        if any(is_among(text, "cuda_packages") for text in requires):
            build = replace(build, libraries=Libraries.PACKAGES)
        return with_required_cudnn(build)

    def with_measured(self, build: Build) -> Build:
        """Return the build with the variant, architectures and cuDNN measured in this wheel."""
        measured = self.measurement
        evidence = Evidence(Grade.MEASURED, measured.how)
        if measured.cuda and len(measured.cuda.release) > 1:
            build = with_variant(build, variant_of(minor_of(measured.cuda)), evidence)
        if measured.sass or measured.ptx:
            build = with_archs(build, measured)
        if measured.cudnn and len(measured.cudnn.release) > 1 and "cudnn" not in build.evidence:
            build = with_fact(build, "cudnn", evidence, cudnn=measured.cudnn)
        return build

    def find(self, requirement: Requirement) -> "Wheel | None":
        """Return the index's newest wheel that satisfies a requirement on this platform."""
        config = Feed(Source.PYPI, name_of(str(requirement)), "", requirement.specifier)
        settings = Settings(self.draft.project)
        links = project_files(self.client, self.client.indexes[0], config.package) or ()
        sets = wheel_sets(settings, config, (link for link in links if not link.yanked))
        for wheel_set in reversed(sets):
            if wheel_set.draft.platform is self.draft.platform:
                draft = with_files(wheel_set.draft, [*map(file_of, wheel_set.links)], settings)
                return replace(self, draft=draft, link=typical(wheel_set.links))
        return None


def describe(wheel: Wheel) -> Iterable[Build]:
    """Return the builds for a set of wheels. An adapter may override this."""
    build = wheel.with_requires(wheel.draft)
    if build.variant == NEUTRAL:
        return [build]
    build = wheel.with_measured(build)
    if build.cuda is None and "archs" in build.evidence:
        raise ExternalError(f"{wheel.link.filename} has GPU code, but does not say for which CUDA")
    measured, project = wheel.measurement, find_project(build.project)
    # An extension without kernels is still built for its variant; a framework is not.
    is_extension = project and project.leader
    if (measured.cuda, measured.sass, measured.ptx) == (None, (), ()) and not is_extension:
        return [with_variant(build, CPU, METADATA)]
    return [build]


def with_archs(build: Build, measured: Measurement, source: str | None = None) -> Build:
    evidence = Evidence(Grade.MEASURED, source or measured.how)
    return with_fact(build, "archs", evidence, sass=measured.sass, ptx=measured.ptx or ())


def with_required_cudnn(build: Build) -> Build:
    """Return the build with the cuDNN version or range that its requirements specify."""
    for text in build.requires:
        if is_among(text, "cudnn_packages") and (specifier := Requirement(text).specifier):
            for clause in specifier:
                if clause.operator == "==" and "*" not in clause.version:
                    return with_fact(build, "cudnn", METADATA, cudnn=Version(clause.version))
            return with_fact(build, "cudnn", METADATA, cudnn_range=str(specifier))
    return build
