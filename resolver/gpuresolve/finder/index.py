"""The finder that asks package indexes for all that the catalog does not hold."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from itertools import takewhile
from types import MappingProxyType

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.python import is_required, list_marker_extras, list_pythons
from gpuresolve.catalog.recipes import find_documented_bond, read_setup_script
from gpuresolve.catalog.specs import is_exact, list_varying_bounds, use_own_bounds
from gpuresolve.compat.packages import infer_for_runtime
from gpuresolve.compat.rules import can_load_with
from gpuresolve.finder.binaries import BinaryReader
from gpuresolve.finder.finder import PackageFinder
from gpuresolve.finder.listing import list_wheel_pythons
from gpuresolve.finder.old_requirements import is_unreadable, parse_stated
from gpuresolve.finder.prebuilt import PrebuiltFinder
from gpuresolve.finder.prefetch import Prefetcher
from gpuresolve.finder.scope import get_page_url
from gpuresolve.finder.source import IndexSource
from gpuresolve.model.candidate import Candidate, Source
from gpuresolve.model.files import IndexLocation, Link, LocationKind
from gpuresolve.model.gpu import BuiltAgainst
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.measurement import Measurement
from gpuresolve.model.target import Platform, PythonEnvironment
from gpuresolve.model.version_index import VersionIndex
from gpuresolve.model.versions import allows_python, parse_pep508
from gpuresolve.redaction import redact_url
from gpuresolve.vendors import describe_package


class IndexFinder(PackageFinder):
    """With `locking`, the catalog's builds are read from their own wheels too."""

    has_index = True

    def __init__(
        self,
        source: IndexSource,
        overrides: Mapping[str, Sequence[Requirement]] = MappingProxyType({}),
        *,
        locking: bool = False,
        prereleases: bool = False,
    ) -> None:
        super().__init__(source.catalog)
        self.source, self.overrides, self._client = source, overrides, source.client
        self.prebuilt: PrebuiltFinder = PrebuiltFinder(source)
        self.pinned: Collection[str] = ()
        """The packages that the user pins, whose yanked releases meet others' requirements too."""
        self.only: Collection[str] | None = None
        """If given, every other package stays a range."""
        self.defers_to_home = True
        """The packages of a build's own index stay ranges, since that is not yet known."""
        self.tried: dict[tuple[Candidate, PythonEnvironment], Issue | None] = {}
        """In order, each with the fault of its files that ruled it out, if any."""
        self._locking, self._prereleases = locking, prereleases
        self._prefetcher = Prefetcher(self, source)
        self._binaries = BinaryReader(source.client, source.catalog)
        self._described: dict[tuple[Candidate, bool], Candidate] = {}
        self._requires_python: defaultdict[str, dict[Version, str | None]] = defaultdict(dict)
        """What ruled releases out once they were read. An index need not list it."""
        self._compiled_against: dict[Candidate, BuiltAgainst] = {}
        """The framework of each source archive whose build is seen to need one."""
        self.get_stated_requirements = cache(self._read_requirements)
        self._get_requirements = cache(self._override_requirements)
        self._select_requirements = cache(super().select_requirements)

    def lists_releases(self, name: str) -> bool:
        return (self.only is None or name in self.only) and not self.is_deferred(name)

    def is_deferred(self, name: str) -> bool:
        return self.defers_to_home and self.source.is_at_home(name)

    def get_versions(self, name: str) -> VersionIndex:
        return self.source.get_versions(name)

    def is_listed(self, requirement: Requirement) -> bool:
        name = canonicalize_name(requirement.name)
        is_known = self.catalog.projects.find_framework(name) or not self.lists_releases(name)
        return bool(is_known or self.source.get_listings(name))

    def is_for_other_platforms(self, name: str) -> bool:
        links = [link for _, files in self.source.iter_releases(name) for link in files]
        has_own = list_wheel_pythons(links, self.source.platform)
        return bool(links) and not has_own and all(link.is_wheel for link in links)

    def reads_wheel(self, build: Candidate) -> bool:
        # The catalog holds only some of a metapackage's extras, and any package may ask for others.
        is_meta = build.name in load_table("refresh")["metapackages"]
        return build.is_wheel and (
            self._locking or (is_meta and bool(self.source.get_listings(build.name)))
        )

    def find_candidates(
        self, name: str, requirements: Sequence[Requirement], environment: PythonEnvironment
    ) -> Iterator[Candidate]:
        """Yield the matches. Pre-releases need naming, or nothing else; yanked ones a pin."""
        versions, specifiers = self.get_versions(name), [r.specifier for r in requirements]
        mask, found = versions.match(*specifiers), False
        preferred = name in self.preferred and mask & versions.get_bit(self.preferred[name])
        for candidate in self._iter_best_first(name, preferred, environment) if preferred else ():
            found = True
            yield candidate
        prereleases, yanked = [], []
        for candidate in self._iter_best_first(name, mask & ~preferred, environment):
            if candidate.files[0].yanked:
                yanked.append(candidate)
            elif candidate.version.is_prerelease and not self._prereleases:
                prereleases.append(candidate)
            else:
                found = True
                yield candidate
        if not found or name in self.pinned or any(s.prereleases for s in specifiers):
            yield from prereleases
        if name in self.pinned or (not found and any(map(is_exact, requirements))):
            yield from yanked

    def is_late(self, name: str, version: Version) -> bool:
        return self.source.is_late(name, version)

    def has_newest(self, requirement: Requirement, environment: PythonEnvironment) -> bool:
        name = canonicalize_name(requirement.name)
        if not all(row.is_by_release for row in self.prebuilt.list_rows(name)):
            return True  # The index does not tell which release is the newest.
        best = next(self.find_candidates(name, [requirement], environment), None)
        if best is None or best.other_wheel:
            return False
        newer = self._iter_newer(name, [requirement], best.version)
        return name in self.preferred or all(
            version.is_prerelease or links[0].yanked for version, links in newer
        )

    def find_other_pythons(
        self,
        name: str,
        requirements: Sequence[Requirement],
        environment: PythonEnvironment,
        above: Version | None = None,
    ) -> set[str]:
        if not self.lists_releases(name):
            return set()
        here, found = self.source.get_candidates(name, environment), set()
        prereleases = all(requirement.specifier.prereleases for requirement in requirements)
        refused = self._requires_python[name]
        ready = here.known_wheels & ~sum(map(here.versions.get_bit, refused))
        for version, links in self._iter_newer(name, requirements, above, without=ready):
            if version.is_prerelease and not prereleases:
                continue
            stated, own = refused.get(version), here.get(version)
            if own and own.is_wheel and not stated:
                continue
            pythons = list_wheel_pythons(links, environment.platform)
            archive = next((link for link in links if not (link.is_wheel or link.yanked)), None)
            if archive and (stated or not own):
                pythons.update(
                    p for p in list_pythons() if allows_python(archive.requires_python, p)
                )
            pythons = {python for python in pythons if allows_python(stated, python)}
            found |= set() if environment.python in pythons else pythons
        return found

    def explain_absence(self, requirement: Requirement, environment: PythonEnvironment) -> Issue:
        return self.source.explain_absence(requirement, environment)

    def find_fault(self, candidate: Candidate, environment: PythonEnvironment) -> Issue | None:
        fault = None
        if not candidate.is_from_catalog:
            if not ((candidate, environment) in self.tried or candidate.wheel_source):
                self._prefetcher.fetch_older(candidate, environment)
            fault = self._find_metadata_fault(candidate, environment)
        elif self.reads_wheel(candidate) and not self.source.find_build(candidate, environment):
            last = self.source.list_build_locations(candidate, environment)[-1]
            page = redact_url(get_page_url(last, candidate.name))
            fault = Issue(
                Code.NO_SUCH_BUILD, f"{page} lists no wheel of it for Python {environment.python}"
            )
        self.tried[candidate, environment] = fault
        return fault

    def get_requirements(
        self, candidate: Candidate, environment: PythonEnvironment
    ) -> Sequence[Requirement]:
        if candidate.channel:
            return super().get_requirements(candidate, environment)
        return self._get_requirements(candidate, environment)

    def select_requirements(
        self, candidate: Candidate, environment: PythonEnvironment, extras: Sequence[str]
    ) -> list[Requirement]:
        return list(self._select_requirements(candidate, environment, tuple(extras)))

    def describe(self, package: Candidate, environment: PythonEnvironment) -> Candidate:
        measured, framework = self._binaries.get(package), self._compiled_against.get(package)
        if (key := (package, bool(measured or framework))) in self._described:
            return self._described[key]
        if framework:
            package = replace(package, built_against=framework)
        if twin := self._find_measured_twin(package):
            described = describe_package(package, twin, (), self.catalog)
            described = infer_for_runtime(described, package.runtime)
        else:
            # Only a wheel with such libraries is worth a request for its requirements.
            is_bound = measured and measured.has_bond
            stated = self.select_requirements(package, environment, [""]) if is_bound else ()
            described = describe_package(package, measured, stated, self.catalog)
        return self._described.setdefault(key, described)

    def _find_measured_twin(self, wheel: Candidate) -> Measurement | None:
        """Return the catalog's reading of PyPI's wheel, for one that differs only in toolkit."""
        row = self.prebuilt.find_row(wheel)
        if not (row and row.is_like_published and wheel.platform is Platform.LINUX_64):
            return None
        found = self.catalog.list_measured_wheels(wheel.name, wheel.release)
        return next((wheels.measurement for wheels in found if wheels.measurement.libraries), None)

    def is_unread(self, package: Candidate) -> bool:
        return self._binaries.is_unread(package) and not self._find_measured_twin(package)

    def list_build_requirements(self, package: Candidate) -> list[Requirement]:
        return _parse_valid(self._client.get_metadata(package.metadata_file).build_requires)

    def has_all_requirements(self, package: Candidate) -> bool:
        return package.is_wheel or self._client.get_metadata(package.metadata_file).is_complete

    def explain_unread(self, package: Candidate) -> str | None:
        measured = self._binaries.get(package)
        return measured.how if measured and measured.is_unknown else None

    def read_wheels(self, packages: Iterable[Candidate]) -> list[Measurement]:
        return self._binaries.read(filter(self.is_unread, packages))

    def find_archive(self, wheel: Candidate, environment: PythonEnvironment) -> Candidate | None:
        return self.source.find_archive(wheel, environment)

    def find_variant_wheel(
        self, package: Candidate, framework: Candidate, environment: PythonEnvironment
    ) -> Candidate | None:
        extension = self.catalog.find_extension(package.name)
        is_by_url = package.found_at and package.found_at.kind is LocationKind.URL
        if not (extension and extension.on_variant_index and framework.runtime) or is_by_url:
            return None
        if package.replaces_wheel:
            return None  # That wheel has been tried as a candidate of its own.
        return self.source.find_variant_wheel(package, framework.variant, environment)

    def locate(
        self, candidate: Candidate, framework: Candidate | None, environment: PythonEnvironment
    ) -> Candidate:
        if candidate.is_from_catalog:
            return (
                self.reads_wheel(candidate) and self.source.find_build(candidate, environment)
            ) or candidate
        if candidate.wheel_source or not (
            framework and candidate.built_against and candidate.found_at
        ):
            return candidate
        # The main index's wheel is the one for the main index's framework, where it loads.
        is_published = (
            candidate.found_at.kind is LocationKind.MAIN_INDEX and not candidate.version.local
        )
        if (
            is_published
            and framework.source is Source.PYPI
            and candidate.is_wheel
            and can_load_with(candidate.built_against, framework)
        ):
            return candidate
        return self.find_variant_wheel(candidate, framework, environment) or candidate

    def prefetch(self, requirements: Iterable[Requirement], environment: PythonEnvironment) -> None:
        self._prefetcher.fetch_likeliest(requirements, environment)

    def prefetch_build(self, build: Candidate, environment: PythonEnvironment) -> None:
        self._prefetcher.fetch_build(build, environment)

    def _iter_best_first(
        self, name: str, mask: int, environment: PythonEnvironment
    ) -> Iterator[Candidate]:
        return self.source.get_candidates(name, environment).iter_best_first(mask)

    def _iter_newer(
        self,
        name: str,
        requirements: Sequence[Requirement],
        above: Version | None,
        without: int = 0,
    ) -> Iterator[tuple[Version, list[Link]]]:
        specifiers = (requirement.specifier for requirement in requirements)
        releases = self.source.iter_releases(name, *specifiers, without=without)
        return takewhile(lambda release: above is None or release[0] > above, releases)

    def _read_requirements(
        self, candidate: Candidate, environment: PythonEnvironment
    ) -> list[Requirement]:
        """Return its valid requirements, before any override."""
        if (located := self.locate(candidate, None, environment)).files:
            return self._read_valid(located)
        texts = candidate.requires
        may_vary = candidate.source is Source.PYPI and list_varying_bounds(candidate.name)
        if may_vary and (wheel := self.source.find_build(candidate, environment)):
            texts = use_own_bounds(candidate.name, texts, self._read_valid(wheel))
        return list(map(parse_pep508, texts))

    def _read_valid(self, located: Candidate) -> list[Requirement]:
        return _parse_valid(self._client.get_metadata(located.metadata_file).requires)

    def _override_requirements(
        self, candidate: Candidate, environment: PythonEnvironment
    ) -> list[Requirement]:
        """Return its requirements with the overrides in place.

        As in uv, an override holds whatever the marker that it replaces, but for the same extra.
        """
        requirements: list[Requirement] = []
        for stated in self.get_stated_requirements(candidate, environment):
            if overrides := self.overrides.get(canonicalize_name(stated.name)):
                extras = " or ".join(f'extra == "{extra}"' for extra in list_marker_extras(stated))
                requirements += (_add_marker(override, extras) for override in overrides)
            else:
                requirements.append(stated)
        if candidate.is_from_catalog and not self.reads_wheel(candidate):
            # These only limit other packages here: an index that lacks one blocks no plan.
            own = ("", *candidate.extras)
            needed = (r for r in requirements if is_required(r.marker, environment, own))
            self.prefetch(needed, environment)
            return list(filter(self.is_listed, requirements))
        return requirements

    def _find_metadata_fault(
        self, package: Candidate, environment: PythonEnvironment
    ) -> Issue | None:
        metadata = self._client.get_metadata(package.metadata_file)
        table, built = self.catalog.compiling, None
        if metadata.setup_script:
            tools = self.list_build_requirements(package)
            built = read_setup_script(
                table, package.built_against, metadata.setup_script, tools, package
            )
        elif package.other_wheel and package.built_against:  # Only that wheel has been read.
            built = find_documented_bond(table, package)
        if built:
            self._compiled_against[package] = built
        if not allows_python(metadata.requires_python, str(environment.python)):
            self._requires_python[package.name][package.version] = metadata.requires_python
            return Issue(Code.PYTHON_ABI, f"needs Python {metadata.requires_python}")
        is_whole = len(self.get_stated_requirements(package, environment)) == len(metadata.requires)
        if not is_whole and any(is_unreadable(text, environment) for text in metadata.requires):
            return Issue(Code.OTHER, "has a requirement that no installer can read")
        for requirement in self.select_requirements(package, environment, [""]):
            named, url = (
                self.source.scope.get_locations(canonicalize_name(requirement.name)),
                requirement.url,
            )
            if url and named != (IndexLocation(LocationKind.URL, url),):
                return Issue(
                    Code.OTHER,
                    f"needs {requirement.name} @ {redact_url(url)}, which must be asked for too",
                )
        return None


def _parse_valid(texts: Iterable[str]) -> list[Requirement]:
    return [requirement for requirement, _ in map(parse_stated, texts) if requirement]


def _add_marker(requirement: Requirement, marker: str) -> Requirement:
    marked = copy(requirement)
    if marker:
        marked.marker = (
            requirement.marker & Marker(marker) if requirement.marker else Marker(marker)
        )
    return marked
