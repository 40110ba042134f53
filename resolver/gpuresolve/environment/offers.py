"""The wheels that an installer could take for one package, or why there are none."""

from collections.abc import Sequence
from typing import NamedTuple

from packaging.ranges import VersionRange
from packaging.requirements import Requirement
from packaging.version import Version

from gpuresolve.catalog.bundled import family_of, project_name
from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.facts import is_variant, parse_cuda_variant
from gpuresolve.catalog.specs import get_local_tag, is_exact, matches_release, replace_specifier
from gpuresolve.catalog.store import Catalog, describe_gap
from gpuresolve.environment.contents import Environment, Package, key_of
from gpuresolve.environment.indexes import (
    Page,
    VisibleIndexes,
    is_left_untagged,
    is_on_variant_index,
    places_at,
)
from gpuresolve.environment.wheels import (
    builds_at,
    file_name,
    has_known_hashes,
    installable,
    is_same_wheel,
    wheels_meant,
    wheels_offered,
    with_hashes,
)
from gpuresolve.manifests.parsed import InputKind, InstallStep, ParsedRequirement
from gpuresolve.model.candidate import Candidate, Provision, Source, make_cuda_code
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.origin import Origin
from gpuresolve.model.target import Platform
from gpuresolve.redaction import redact_url
from gpuresolve.text import join_truncated, join_words


class Want(NamedTuple):
    """Everything that one step says of one package."""

    name: str
    entries: Sequence[ParsedRequirement]
    limits: Sequence[Requirement] = ()
    implied: bool = False
    """Only a companion asks for it."""

    @property
    def requirements(self) -> list[Requirement]:
        return [*(entry.requirement for entry in self.entries), *self.limits]

    @property
    def origin(self) -> Origin | None:
        origin = self.entries[0].origin
        return origin if origin.path else None

    def __str__(self) -> str:
        return join_words(dict.fromkeys(f"`{_brief(each)}`" for each in self.requirements))


def _brief(requirement: Requirement) -> str:
    if requirement.url:
        return f"{requirement.name} @ {file_name(requirement.url)}"
    return str(replace_specifier(requirement, str(requirement.specifier)))


class Offers:
    def __init__(
        self, step: InstallStep, contents: Environment, catalog: Catalog, variant_index: str
    ) -> None:
        self._step, self._contents, self._catalog = step, contents, catalog
        self._variant_index = variant_index

    def of(self, want: Want) -> list[Candidate]:
        """In the installer's order. Where there are none, the contents are told why."""
        there = self._contents.get(want.name)
        if there and self._stays(there, want) and not there.build:
            return []
        if there is None and self._is_withdrawn(want):
            return []
        offered = self._offered(want)
        runtime = self._contents.runtime
        likely = runtime._replace(python=self._contents.likely_python)
        admitted = [each for each in offered if self._has_admitted_python(each)]
        usable = installable(offered, likely) if likely.python else []
        found = usable or installable(admitted, runtime) or offered
        if there and there.build and self._stays(there, want):
            return [there.build, *found]
        if not found:
            self._explain_absence(want)
        return found

    def how(self, want: Want, build: Candidate) -> str:
        if self._step.kind is not InputKind.REQUEST:
            return f"{want} is listed".replace("===", "==")
        where = {Source.PYPI: " from PyPI"}.get(build.source, "")
        asker = "its companion" if want.implied else want
        return f"for {asker}, the installer takes {build}{where}"

    def remark_on(self, want: Want, build: Candidate) -> None:
        """Say what makes this choice less than certain."""
        contents, places = self._contents, self._places(want)
        python = contents.likely_python
        if python and not contents.runtime.python and build.pythons and python not in build.pythons:
            words = f"{build} has no file for the Python {python} in use, only for"
            contents.warn(
                want.origin, Issue(Code.PYTHON_ABI, f"{words} {join_words(build.pythons)}")
            )
        if contents.is_bare or self._step.kind is not InputKind.REQUEST or self._url(want):
            return
        if not places.offers(build):
            words = f"no index that has {build} is named here, so the command must add one"
            contents.warn(want.origin, Issue(Code.NO_SUCH_BUILD, words))
        elif (unknown := self._unknown_places(want)) and not self._is_settled(want):
            words = f"{join_truncated(unknown)} may offer another build of {want.name} than {build}"
            contents.warn(want.origin, Issue(Code.UNVERIFIED_BUILD, words))

    def _is_withdrawn(self, want: Want) -> bool:
        last = load_table("installers")["withdrawn"].get(want.name, {}).get("version")
        if not last or not all(last in e.specifier and not e.url for e in want.requirements):
            return False
        words = f"for {want}, pip takes {last}, which only says that the package was removed"
        about = Requirement(project_name(want.name))
        self._contents.fail(want.origin, Issue(Code.NO_SUCH_BUILD, words), about)
        return True

    def _stays(self, there: Package, want: Want) -> bool:
        if self._step.upgrade or self._step.kind is InputKind.LOCK or self._url(want):
            return False
        if there.version is None:
            return not any(map(is_exact, want.requirements))
        return all(e.specifier.contains(there.version, prereleases=True) for e in want.requirements)

    def _has_admitted_python(self, build: Candidate) -> bool:
        admitted = self._contents.pythons
        return not (admitted and build.pythons) or not set(admitted).isdisjoint(build.pythons)

    def _offered(self, want: Want) -> list[Candidate]:
        runtime, catalog, step = self._contents.runtime, self._catalog, self._step
        hashes = {digest for entry in want.entries for digest in entry.hashes}
        if url := self._url(want):
            return self._at(url, hashes, want)
        if step.kind is InputKind.LOCK and len(want.entries) > 1:
            # A lock lists the builds that its extras choose between: judge the one for a GPU.
            forks = [self._offered(want._replace(entries=[entry])) for entry in want.entries]
            return sorted((b for fork in forks for b in fork), key=lambda build: not build.cuda)
        wanted, places = want.requirements, self._places(want)
        if hashes and (found := self._with_hashes(want, hashes)):
            return found
        if found := self._beside_tagged_leader(want):
            return found
        if self._contents.is_bare or (
            step.kind is InputKind.LISTING and places == VisibleIndexes()
        ):
            return wheels_meant(wanted, runtime, catalog)
        pre = step.manifest.has_option("--pre")
        found = list(wheels_offered(wanted, places, runtime, catalog, prereleases=pre))
        if step.first_index and any(build.source is Source.VARIANT_INDEX for build in found):
            return [build for build in found if build.source is Source.VARIANT_INDEX]
        # `pip freeze` names no index, and neither do many files whose README does.
        may_be_added = not (places.pages or step.is_whole_command) and places.pypi
        return found or (wheels_meant(wanted, runtime, catalog) if may_be_added else [])

    def _beside_tagged_leader(self, want: Want) -> list[Candidate]:
        """No index is named, but the one that the framework's tag needs serves companions too."""
        step, wanted, leader = self._step, want.requirements, family_of(want.name)
        if (
            step.kind is not InputKind.REQUEST
            or step.is_whole_command
            or self._places(want) != VisibleIndexes()
        ):
            return []
        own = (each.requirement for each in step.manifest.requirements)
        tag = next((get_local_tag(each) for each in own if key_of(each.name) == leader), None)
        is_open = is_left_untagged(want.name) or not any(map(is_exact, wanted))
        if not (tag and is_open) or want.name == leader:
            return []
        offered = wheels_offered(
            wanted, VisibleIndexes(pages=(Page(tag),)), self._contents.runtime, self._catalog
        )
        return list(offered)

    def _with_hashes(self, want: Want, hashes: set[str]) -> list[Candidate]:
        """Those for this platform; else those for another, which the rules then refuse."""
        runtime, catalog, wanted = self._contents.runtime, self._catalog, want.requirements
        for platform in dict.fromkeys([runtime.platform, *Platform]):
            offered = list(
                wheels_offered(wanted, None, runtime._replace(platform=platform), catalog)
            )
            if found := [each for b in offered if (each := with_hashes(b, hashes, catalog))]:
                return found
            places = self._places(want)
            if not all(has_known_hashes(b, catalog) for b in offered if places.offers(b)):
                break  # One of the hashes may be that of a file whose own is unknown.
        return []

    def _at(self, url: str, hashes: set[str], want: Want) -> list[Candidate]:
        platform = self._contents.runtime.platform
        found = builds_at(url, hashes, project_name(want.name), platform, self._catalog)
        plain = [build for build in found if not build.extras] or found
        is_one = all(
            build.variant == plain[0].variant or is_same_wheel(build, plain[0], self._catalog)
            for build in plain
        )
        return plain[:1] if is_one else []

    def _url(self, want: Want) -> str | None:
        return next((each.url for each in want.requirements if each.url), None)

    def _places(self, want: Want) -> VisibleIndexes:
        manifest = self._step.manifest
        sources = (each for each in manifest.sources if key_of(each.requirement.name) == want.name)
        entries = (*want.entries, *(e for e in sources if self._contents.applies(e.requirement)))
        if tied := next((entry.index_url for entry in entries if entry.index_url), None):
            return places_at(tied, variant_index=self._variant_index)
        index = manifest.index_url and manifest.index_url.value
        return places_at(
            "" if manifest.has_option("--no-index") else index,
            [each.value for each in manifest.extra_index_urls],
            [each.value for each in manifest.find_links],
            variant_index=self._variant_index,
        )

    def _unknown_places(self, want: Want) -> list[str]:
        places = self._places(want)
        indexed = is_on_variant_index(want.name)
        return [*places.others, *(places.uncatalogued if indexed else ())]

    def _is_settled(self, want: Want) -> bool:
        wanted = want.requirements
        return any(
            get_local_tag(e) or e.extras or "===" in str(e.specifier) for e in wanted
        ) or any(entry.hashes for entry in want.entries)

    def _variant_asked(self, want: Want) -> str | None:
        """Return the one variant of PyTorch's index that a tag or an index's address names."""
        tags = set(map(get_local_tag, want.requirements)) - {None}
        named = tags or {page.folder for page in self._places(want).pages}
        variant = named.pop() if len(named) == 1 else None
        is_on_index = variant and is_variant(variant) and not self._contents.runtime.platform.is_mac
        return variant if is_on_index else None

    def _explain_absence(self, want: Want) -> None:
        contents, wanted = self._contents, want.requirements
        project, platform = project_name(want.name), contents.runtime.platform
        contents.add(Package(want.name, VersionRange.full(), f"{want} is asked for", want.origin))
        releases = {
            version
            for each in Platform
            for version in self._catalog.list_releases(project, each)
            if all(matches_release(requirement, version) for requirement in wanted)
        }
        tag = next(filter(None, map(get_local_tag, wanted)), None)
        builds = [
            b
            for v in sorted(releases)[-1:]
            for b in self._catalog.list_builds(project, platform, v)
        ]
        variant = self._variant_asked(want)
        gap = variant and releases and describe_gap(self._catalog, project, max(releases))
        if url := self._url(want):
            words = f"the catalog cannot tell which build {redact_url(url)} is"
            advice = "`gpuresolve inspect` reads the wheel"
        elif not releases or (tag and not is_variant(tag)):
            words = f"the catalog has no build that meets {want}"
            advice = "`gpuresolve index update` adds new releases"
        elif unknown := self._unknown_places(want):
            words = f"what {join_truncated(unknown)} offers for {want} is unknown"
            advice = "check the environment once it is installed"
        elif (
            builds and want.name == project and project not in _wheel_names(project, self._catalog)
        ):
            words, advice = f"{want} has no wheel", "what it runs on depends on how it is built"
        elif variant and gap and _is_current(variant, project, max(releases), self._catalog):
            words, advice = f"no build that meets {want} is known on {platform}", gap
            assumed = _assumed_build(want.name, max(releases), variant, platform)
            contents.add(Package.of(assumed, f"{want} is asked for", want.origin))
        else:
            kinds = join_words(dict.fromkeys(_kind_of(b) for b in builds if b.is_wheel))
            evidence: tuple[str, ...] = (
                (f"{project} {builds[0].version} comes as {kinds}",) if builds else ()
            )
            words = f"the installer finds no wheel for {want} on {platform}"
            if gap:
                words, evidence = f"no wheel for {want} is known on {platform}", (*evidence, gap)
            about = replace_specifier(wanted[0], ",".join(str(each.specifier) for each in wanted))
            contents.fail(want.origin, Issue(Code.NO_SUCH_BUILD, words, evidence), about)
            return
        contents.warn(want.origin, Issue(Code.UNVERIFIED_BUILD, f"{words}; {advice}"))


def _is_current(variant: str, project: str, version: Version, catalog: Catalog) -> bool:
    """Return whether this release or the one before it still has the variant's CUDA major."""
    cuda, platform = parse_cuda_variant(variant), Platform.LINUX_64
    releases = [each for each in catalog.list_releases(project, platform) if each <= version][:2]
    builds = (build for each in releases for build in catalog.list_builds(project, platform, each))
    return cuda is None or any(b.is_wheel and b.cuda and b.cuda.major <= cuda.major for b in builds)


def _assumed_build(name: str, version: Version, variant: str, platform: Platform) -> Candidate:
    """Return what a variant's name tells of a build, so that its CUDA is still judged."""
    return Candidate(
        project=project_name(name),
        name=name,
        version=version,
        variant=variant,
        platform=platform,
        source=Source.VARIANT_INDEX,
        location=variant,
        local=variant,
        libraries=Provision.BUNDLED,
        gpu=make_cuda_code(parse_cuda_variant(variant)),
    )


def _wheel_names(project: str, catalog: Catalog) -> set[str]:
    builds = catalog.list_platform_builds(project, Platform.LINUX_64)
    return {build.name for build in builds if build.is_wheel}


def _kind_of(build: Candidate) -> str:
    name = "" if build.name == build.project else f"{build.name} "
    kind = f"+{build.local}" if build.local else f"{name}{build.variant}"
    return f"{kind} (PyPI)" if build.source is Source.PYPI else kind
