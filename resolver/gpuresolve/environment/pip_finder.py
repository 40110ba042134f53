"""Find the builds that one `pip install` could take for a package."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from packaging.requirements import Requirement

from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.specs import get_local_tag, is_exact, replace_specifier
from gpuresolve.environment.packages import Environment, Package
from gpuresolve.environment.wheels import (
    IndexPage,
    VisibleIndexes,
    classify_indexes,
    filter_installable,
    find_implied_wheels,
    find_wheels,
    identify_wheel,
    is_library,
    narrow_to_hashes,
    split_url_path,
)
from gpuresolve.manifests.parsed import InputKind, InstallStep, ParsedRequirement, group_by_name
from gpuresolve.model.candidate import Candidate, Grade, Provision, Source
from gpuresolve.model.origin import Origin
from gpuresolve.model.target import Platform, Vendor
from gpuresolve.model.versions import parse_pep508
from gpuresolve.text import join_words


class PackageRequest(NamedTuple):
    """Everything that one install step says about one package."""

    name: str
    entries: Sequence[ParsedRequirement]
    constraints: Sequence[Requirement] = ()

    @property
    def requirements(self) -> list[Requirement]:
        return [*(entry.requirement for entry in self.entries), *self.constraints]

    @property
    def origin(self) -> Origin | None:
        origin = self.entries[0].origin
        return origin if origin.path else None

    @property
    def url(self) -> str | None:
        return next((r.url for r in self.requirements if r.url), None)

    @property
    def is_pinned(self) -> bool:
        return any(map(is_exact, self.requirements))

    def __str__(self) -> str:
        texts = (
            f"{r.name} @ {split_url_path(r.url)[-1]}"
            if r.url
            else replace_specifier(r, str(r.specifier))
            for r in self.requirements
        )
        return join_words(dict.fromkeys(f"`{text}`" for text in texts))


class PipFinder:
    """Looks in the catalog as pip would look in the indexes that a step names."""

    def __init__(self, step: InstallStep, environment: Environment, variant_index: str) -> None:
        self.step, self.environment, self._variant_index = step, environment, variant_index
        self._catalog, self._platform = environment.catalog, environment.runtime.platform
        entries: dict[str, list[ParsedRequirement]] = {}
        for entry in step.manifest.apply_overrides(step.manifest.requirements):
            if environment.is_applicable(entry.requirement):
                entries.setdefault(environment.get_key(entry.requirement.name), []).append(entry)
        self._constraints: dict[str, list[Requirement]] = {}
        for limit, *_ in (*step.manifest.constraints, *step.manifest.overrides):
            if environment.is_applicable(limit):
                self._constraints.setdefault(environment.get_key(limit.name), []).append(limit)
        self.overridden = group_by_name(step.manifest.overrides).keys()
        self.requests = {
            n: PackageRequest(n, own, self.list_constraints(n)) for n, own in entries.items()
        }
        """What the step asks for by name."""

    def list_constraints(self, name: str) -> list[Requirement]:
        return self._constraints.get(name, [])

    def get_request(
        self, name: str, required: Iterable[Requirement] = (), origin: Origin | None = None
    ) -> PackageRequest:
        """Return the step's request for a package, with what other packages require of it."""
        entry = ParsedRequirement(parse_pep508(name), origin or Origin("", 0))
        own = self.requests.get(name) or PackageRequest(name, [entry], self.list_constraints(name))
        return own._replace(constraints=[*own.constraints, *required])

    def list_requires(self, build: Candidate) -> list[Requirement]:
        """Return a build's requirements, with those that the catalog's record leaves implicit."""
        texts, framework = [*build.requires], self._catalog.projects.get_family(build.project)
        texts += [] if framework == build.project else [framework]
        is_unread = build.libraries is Provision.PACKAGES and not any(map(is_library, texts))
        if (
            is_unread
            and build.cuda
            and build.cudnn
            and build.cudnn.release[3:]
            and not build.channel
        ):
            # Without this pin, another framework's range would seem to bring the newest cuDNN.
            texts.append(f"nvidia-cudnn-cu{build.cuda.major}=={build.cudnn}")
        return list(filter(self.environment.is_applicable, map(parse_pep508, texts)))

    def list_steering_requires(self, build: Candidate) -> list[Requirement]:
        """Return the requirements that the resolver must meet. Of inferred ones, only the GPU's.

        One on another framework, as TensorFlow once had on JAX, says nothing about the GPU.
        """
        known, get_family = build.evidence.get("requires"), self._catalog.projects.get_family
        is_certain = not (build.channel or (known and known.grade is Grade.INFERRED))

        def steers(name: str) -> bool:
            if name in self.overridden:
                return False
            if self.environment.is_framework(name):
                return get_family(name) == get_family(build.project)
            return is_certain or is_library(name)

        return [r for r in self.list_requires(build) if steers(r.name)]

    def find_candidates(self, request: PackageRequest) -> list[Candidate]:
        """Return the builds in the installer's order, beginning with an installed one that stays.

        If none has a file for the Python, return those that the rules will refuse for that.
        """
        environment, installed = self.environment, self.find_installed(request)
        if (installed and not installed.build) or self.find_withdrawn(request):
            return []
        wheels, runtime = self._find_wheels(request), environment.runtime
        likely = runtime._replace(python=environment.likely_python)
        pythons = set(environment.pythons)
        allowed = [b for b in wheels if not (pythons and b.pythons) or pythons & set(b.pythons)]
        usable = filter_installable(wheels, likely) if likely.python else []
        found = usable or filter_installable(allowed, runtime) or wheels
        return [installed.build, *found] if installed and installed.build else found

    def find_withdrawn(self, request: PackageRequest) -> str | None:
        """Return the last release, if pip would take it and it only stops the install."""
        last = load_table("installers")["withdrawn"].get(request.name, {}).get("version")
        is_taken = last and all(last in r.specifier for r in request.requirements)
        return (
            last if is_taken and not (request.url or self.environment.get(request.name)) else None
        )

    def find_installed(self, request: PackageRequest) -> Package | None:
        """Return the package that an earlier step installed, if it satisfies the request."""
        package = self.environment.get(request.name)
        if not package or self.step.upgrade or self.step.kind is InputKind.LOCK or request.url:
            return None
        if package.version is None:
            return None if request.is_pinned else package
        fits = all(r.specifier.contains(package.version, True) for r in request.requirements)
        return package if fits else None

    def _find_wheels(self, request: PackageRequest) -> list[Candidate]:
        platform, catalog, step = self._platform, self._catalog, self.step
        hashes = {digest for entry in request.entries for digest in entry.hashes}
        if request.url:
            return list(filter(None, [identify_wheel(request.url, hashes, platform, catalog)]))
        if step.kind is InputKind.LOCK and len(request.entries) > 1:
            # A lock lists the builds that its extras choose between. Take the one for the GPU.
            forks = (self._find_wheels(request._replace(entries=[e])) for e in request.entries)
            vendors = self.environment.target.vendors or [Vendor.NVIDIA]
            builds = chain.from_iterable(forks)
            return sorted(builds, key=lambda b: (b.vendor not in vendors, not b.gpu))
        requirements, indexes = request.requirements, self.get_indexes(request)
        if found := (hashes and self._find_by_hash(request, hashes)) or self._find_by_tag(request):
            return found
        is_plain_listing = step.kind is InputKind.LISTING and indexes == VisibleIndexes()
        if self.environment.is_from_specs or is_plain_listing:
            return find_implied_wheels(requirements, platform, catalog)
        prereleases = step.manifest.has_option("--pre")
        found = find_wheels(requirements, indexes, platform, catalog, prereleases=prereleases)
        if step.first_index:
            named = (Source.VARIANT_INDEX, Source.VENDOR_INDEX)
            found = [build for build in found if build.source in named] or found
        if not found and indexes.others and any(map(get_local_tag, requirements)):
            # Only AMD's index has a build with such a tag, so the unknown one mirrors it.
            implied = find_implied_wheels(requirements, platform, catalog)
            found = [build for build in implied if build.source is Source.VENDOR_INDEX]
        # `pip freeze` names no index, and neither do many files whose README does.
        if not (found or indexes.pages or step.is_whole_command) and indexes.pypi:
            return find_implied_wheels(requirements, platform, catalog)
        return found

    def _find_by_tag(self, request: PackageRequest) -> list[Candidate]:
        """Return a companion's wheels on the unnamed index that its framework's local tag needs."""
        step, framework = self.step, self._catalog.projects.get_family(request.name)
        if step.kind is not InputKind.REQUEST or step.is_whole_command or request.name == framework:
            return []
        named = (entry.requirement for entry in step.manifest.requirements)
        tags = (get_local_tag(r) for r in named if self.environment.get_key(r.name) == framework)
        tag, untagged = next(tags, None), load_table("installers")["variant_index"]["left_untagged"]
        is_open = request.name in untagged or not request.is_pinned
        if not (tag and is_open) or self.get_indexes(request) != VisibleIndexes():
            return []
        indexes = VisibleIndexes(pages=(IndexPage(tag),))
        return find_wheels(request.requirements, indexes, self._platform, self._catalog)

    def _find_by_hash(self, request: PackageRequest, hashes: set[str]) -> list[Candidate]:
        """Return the wheels for this platform, or else for another, which the rules will refuse."""
        catalog, indexes = self._catalog, self.get_indexes(request)
        for platform in dict.fromkeys([self._platform, *Platform]):
            wheels = find_wheels(request.requirements, None, platform, catalog)
            if found := list(filter(None, (narrow_to_hashes(b, hashes, catalog) for b in wheels))):
                return found
            listed = (catalog.list_files(build) for build in wheels if indexes.serves(build))
            if not all(files and all(file.sha256 for file in files) for files in listed):
                break  # One of the hashes may belong to a file whose hash the catalog lacks.
        return []

    def get_indexes(self, request: PackageRequest) -> VisibleIndexes:
        manifest, environment = self.step.manifest, self.environment
        sources = (
            entry
            for entry in manifest.sources
            if environment.get_key(entry.requirement.name) == request.name
            and environment.is_applicable(entry.requirement)
        )
        if url := next((e.index_url for e in (*request.entries, *sources) if e.index_url), None):
            return classify_indexes(url, (), (), self._variant_index)
        index = manifest.index_url and manifest.index_url.value
        return classify_indexes(
            "" if manifest.has_option("--no-index") else index,
            [url.value for url in manifest.extra_index_urls],
            [url.value for url in manifest.find_links],
            self._variant_index,
        )
