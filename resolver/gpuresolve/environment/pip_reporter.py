"""Record the build that one `pip install` takes for a package, or say why there is none."""

from collections.abc import Sequence

from packaging.ranges import VersionRange
from packaging.requirements import Requirement
from packaging.version import Version

from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.facts import is_variant, parse_cuda_variant
from gpuresolve.catalog.specs import get_local_tag, matches_release, replace_specifier
from gpuresolve.catalog.store import Catalog, describe_gap
from gpuresolve.catalog.variants import find_other_vendor
from gpuresolve.environment.packages import Package
from gpuresolve.environment.pip_finder import PackageRequest, PipFinder
from gpuresolve.environment.wheels import VisibleIndexes, parse_wheel_version, split_url_path
from gpuresolve.manifests.parsed import InputKind
from gpuresolve.model.candidate import Candidate, Source
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.target import Platform, Vendor
from gpuresolve.redaction import redact_url
from gpuresolve.text import join_truncated, join_words
from gpuresolve.vendors import parse_variant


class PipReporter:
    """Adds the outcome of each of a step's requests to the environment, with its issues."""

    def __init__(self, finder: PipFinder) -> None:
        self._finder, self._step, self._environment = finder, finder.step, finder.environment
        self._catalog = finder.environment.catalog
        self._platform = finder.environment.runtime.platform

    def add_build(self, request: PackageRequest, build: Candidate, reason: str = "") -> None:
        """Add the chosen build to the environment, and say what makes the choice uncertain."""
        environment, origin = self._environment, request.origin
        is_followed = not self._step.manifest.has_option("--no-deps")
        extras = tuple(extra for r in request.requirements for extra in r.extras if is_followed)
        if (installed := environment.get(build.name)) and installed.build is build:
            if extras:
                environment.add(installed._replace(extras=(*installed.extras, *extras)))
            return
        is_request = self._step.kind is InputKind.REQUEST
        how = f"{reason or f'for {request},'} the installer takes {build}"
        how += " from PyPI" if build.source is Source.PYPI else ""
        listed = f"{request} is listed".replace("===", "==")
        package = Package.from_build(build, how if is_request else listed, origin)
        # Another package that requires this plain name can only mean its CPU package.
        is_implied = (
            request.name not in self._finder.requests
            and self._catalog.projects[build.project].plain_is_cpu
        )
        environment.add(package._replace(is_cpu_meant=is_implied, extras=extras))
        python = environment.likely_python
        if python and not environment.runtime.python and python not in (build.pythons or [python]):
            message = f"{build} has no file for the Python {python} in use, only for"
            issue = Issue(Code.PYTHON_ABI, f"{message} {join_words(build.pythons)}")
            environment.issues.warn(origin, issue)
        if environment.is_from_specs or not is_request or request.url:
            return
        indexes = self._finder.get_indexes(request)
        if not (indexes.serves(build) or (build.source is Source.VENDOR_INDEX and indexes.others)):
            message = f"no index that has {build} is named here, so the command must add one"
            environment.issues.warn(origin, Issue(Code.NO_SUCH_BUILD, message))
        elif (unknown := self._list_unknown_indexes(request)) and not _names_one_file(request):
            message = f"{join_truncated(unknown)} may offer another build of {request.name}"
            environment.issues.skip_build(origin, request.name, f"{message} than {build}")

    def report_missing(self, request: PackageRequest) -> None:
        """Say why a request has no candidate: as an error, if that proves that pip finds none."""
        environment, catalog, platform = self._environment, self._catalog, self._platform
        name, origin, requirements = request.name, request.origin, request.requirements
        project, how = catalog.projects.normalize(name), f"{request} is asked for"
        if self._finder.find_installed(request):
            return
        if last := self._finder.find_withdrawn(request):
            message = f"for {request}, pip takes {last}, which only says that the package was"
            issue = Issue(Code.NO_SUCH_BUILD, f"{message} removed")
            environment.issues.fail(origin, issue, Requirement(project))
            return
        vendor = self._find_vendor(request)
        environment.add(Package(name, VersionRange.full(), how, origin, vendor=vendor))
        releases = (v for other in Platform for v in catalog.list_releases(project, other))
        matching = (v for v in releases if all(matches_release(r, v) for r in requirements))
        release = max(matching, default=None)
        tag = next(filter(None, map(get_local_tag, requirements)), None)
        builds = catalog.list_builds(project, platform, release) if release else ()
        variant = self._get_named_variant(request)
        gap = variant and release and describe_gap(catalog, project, release)
        if request.url:
            message = f"the catalog cannot tell which build {redact_url(request.url)} is"
            advice = "`gpuresolve inspect` reads the wheel"
        elif not release or (tag and not _is_listed_in_full(tag)):
            message = f"the catalog has no build that meets {request}"
            advice = "`gpuresolve index update` adds new releases"
        elif unknown := self._list_unknown_indexes(request):
            message = f"what {join_truncated(unknown)} offers for {request} is unknown"
            advice = "check the environment once it is installed"
        elif builds and name == project and not _has_own_wheel(project, catalog):
            message = f"{request} has no wheel"
            advice = "what it runs on depends on how it is built"
        elif variant and gap and _is_current(variant, project, release, catalog):
            message, advice = f"no build that meets {request} is known on {platform}", gap
            # The variant's name tells its CUDA, which can still be checked.
            assumed = Candidate(
                project=project,
                name=name,
                version=release,
                variant=variant,
                platform=platform,
                source=Source.VARIANT_INDEX,
                location=variant,
                local=variant,
                gpu=(code,) if (code := parse_variant(variant)) else None,
            )
            environment.add(Package.from_build(assumed, how, origin))
        else:
            kinds = join_words(dict.fromkeys(_describe_wheel(b) for b in builds if b.is_wheel))
            evidence = [f"{project} {release} comes as {kinds}"] if builds else []
            message = f"the installer finds no wheel for {request} on {platform}"
            if gap:
                message = f"no wheel for {request} is known on {platform}"
                evidence.append(gap)
            specifier = ",".join(str(r.specifier) for r in requirements)
            issue = Issue(Code.NO_SUCH_BUILD, message, tuple(evidence))
            environment.issues.fail(origin, issue, replace_specifier(requirements[0], specifier))
            environment.add(Package(name, VersionRange.full(), how, origin))
            if not variant and (best := _find_best_unlisted(builds)):
                # Another index would give a wheel, so whether that could run matters more.
                how = f"{best} has the newest CUDA of the wheels for {request}"
                environment.add(Package.from_build(best, how, origin))
            return
        environment.issues.skip_build(origin, name, f"{message}; {advice}")

    def _find_vendor(self, request: PackageRequest) -> Vendor | None:
        """Return whose GPUs an unknown build is for, if its name, its tag or its index tells."""
        version = request.url and parse_wheel_version(request.url)
        tags = [version and version.local, *map(get_local_tag, request.requirements)]
        indexes = self._finder.get_indexes(request)
        if not (any(tags) or request.url or indexes.pypi or indexes.others):
            tags = [page.folder for page in indexes.pages]
            tags += (split_url_path(url)[-1] for url in indexes.uncatalogued)
        elif not any(tags) and indexes == VisibleIndexes() and self._is_cuda_on_pypi(request):
            return Vendor.NVIDIA
        codes = map(parse_variant, [tag for tag in tags if tag] or [""])
        vendors = {code and code.vendor for code in codes}
        return find_other_vendor(request.name) or (None if len(vendors) > 1 else vendors.pop())

    def _is_cuda_on_pypi(self, request: PackageRequest) -> bool:
        """Return whether PyPI is asked for a project that keeps its other builds elsewhere."""
        is_asked = self._step.kind is InputKind.REQUEST and not request.url
        has_variants = request.name in load_table("installers")["variant_index"]["projects"]
        return is_asked and has_variants and self._platform is Platform.LINUX_64

    def _list_unknown_indexes(self, request: PackageRequest) -> list[str]:
        indexes = self._finder.get_indexes(request)
        has_variants = request.name in load_table("installers")["variant_index"]["projects"]
        return [*indexes.others, *(indexes.uncatalogued if has_variants else ())]

    def _get_named_variant(self, request: PackageRequest) -> str | None:
        """Return the one variant of PyTorch's index that a local tag or an index's URL names."""
        tags = set(map(get_local_tag, request.requirements)) - {None}
        named = tags or {page.folder for page in self._finder.get_indexes(request).pages}
        variant = named.pop() if len(named) == 1 else None
        return variant if variant and is_variant(variant) and not self._platform.is_mac else None


def _find_best_unlisted(builds: Sequence[Candidate]) -> Candidate | None:
    """Return the wheel with the newest CUDA, of a release that has none on PyPI."""
    if any(build.source is not Source.VARIANT_INDEX for build in builds if build.is_wheel):
        return None
    wheels = (build for build in builds if build.is_wheel and build.cuda)
    return max(wheels, key=lambda build: build.cuda or Version("0"), default=None)


def _names_one_file(request: PackageRequest) -> bool:
    """Return whether the request leaves an unknown index no other build to serve."""
    return any(entry.hashes for entry in request.entries) or any(
        get_local_tag(r)
        or any(not extra.startswith("device-") for extra in r.extras)
        or "===" in str(r.specifier)
        for r in request.requirements
    )


def _is_listed_in_full(tag: str) -> bool:
    """Return whether a tag is one of PyTorch's index. AMD's own have three numbers."""
    return is_variant(tag) and tag.count(".") < 2


def _is_current(variant: str, project: str, version: Version, catalog: Catalog) -> bool:
    """Return whether this release or the one before it still has the variant's CUDA major."""
    cuda, platform = parse_cuda_variant(variant), Platform.LINUX_64
    releases = [v for v in catalog.list_releases(project, platform) if v <= version][:2]
    builds = (build for v in releases for build in catalog.list_builds(project, platform, v))
    return cuda is None or any(b.is_wheel and b.cuda and b.cuda.major <= cuda.major for b in builds)


def _has_own_wheel(project: str, catalog: Catalog) -> bool:
    builds = catalog.list_platform_builds(project, Platform.LINUX_64)
    return any(build.is_wheel and build.name == project for build in builds)


def _describe_wheel(build: Candidate) -> str:
    name = "" if build.name == build.project else f"{build.name} "
    kind = f"+{build.local}" if build.local else f"{name}{build.variant}"
    return f"{kind} (PyPI)" if build.source is Source.PYPI else kind
