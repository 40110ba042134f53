"""Learn the GPU code of an environment's packages that are not the catalog's builds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import Version

from gpuresolve.binaries.budgets import ON_DISK
from gpuresolve.binaries.members import InstalledFiles
from gpuresolve.binaries.sampling import sample_package
from gpuresolve.catalog.extensions import parse_tags
from gpuresolve.catalog.variants import find_other_vendor, find_rocm_tag, make_other_code
from gpuresolve.compat.packages import describe_unread
from gpuresolve.environment.packages import Environment, Package
from gpuresolve.environment.prefix import Distribution
from gpuresolve.environment.vendors import is_runtime_part
from gpuresolve.errors import InputError
from gpuresolve.model.candidate import Candidate, Source
from gpuresolve.model.gpu import BuiltAgainst
from gpuresolve.model.measurement import Measurement
from gpuresolve.model.target import Platform
from gpuresolve.vendors import describe_package


def describe_installed(environment: Environment) -> None:
    """Read the libraries that each installed package's RECORD lists."""
    for package, build in environment.list_builds():
        if environment.projects[build.project].plain_is_cpu and _is_required(package, environment):
            environment.add(package._replace(is_cpu_meant=True))
    for package, version in _list_undescribed(environment):
        if package.origin is None:
            continue
        installed = Distribution(package.name, version, package.origin.file)
        facts = environment.catalog.get_facts(package.name, version)
        measured = _measure(installed, environment) if facts.is_read else None
        if measured and measured.is_unknown:
            message = describe_unread(package, measured.how)
            environment.issues.skip_build(package.origin, package.name, message)
        requires = list(installed.read_requirements()) if measured and measured.has_bond else []
        # uv marks every package as REQUESTED, so only the others' metadata tells.
        named = package._replace(
            is_named=not (facts.fallback and _is_required(package, environment))
        )
        _add_release(named, version, measured, requires, environment)


def describe_pinned(environment: Environment) -> None:
    """Take each pin that no index was asked about as PyPI's wheel, which the catalog may know."""
    catalog = environment.catalog

    def rank(measured: Measurement) -> tuple[bool, bool]:
        is_for_target = not {*measured.vendors}.isdisjoint(environment.target.vendors)
        return is_for_target, bool(measured.sass or measured.gfx or measured.sycl)

    for package, version in _list_undescribed(environment):
        extension = catalog.find_extension(package.name)
        is_usual = environment.runtime.platform is Platform.LINUX_64 and not (
            extension and extension.on_variant_index
        )
        wheels = catalog.list_measured_wheels(package.name, version) if is_usual else ()
        # Of a release's two wheels, the one for old systems may have no GPU code.
        measured = max((w.measurement for w in wheels), key=rank, default=None)
        _add_release(
            package._replace(is_named=package.is_requested and not package.parent),
            version,
            measured,
            (),
            environment,
        )


def _list_undescribed(environment: Environment) -> Iterator[tuple[Package, Version]]:
    for package in list(environment.packages.values()):
        is_other = not (package.is_conda or environment.projects.find(package.name))
        if is_other and package.version and not (package.release or is_runtime_part(package.name)):
            yield package, package.version


def _is_required(package: Package, environment: Environment) -> bool:
    """Return whether another installed package requires it, with no extra."""
    others = (
        Distribution(other.name, other.version, other.origin.file)
        for other in environment.packages.values()
        if other.version and other.origin
    )
    return any(
        environment.get_key(r.name) == package.name and environment.is_applicable(r)
        for other in others
        for r in other.read_requirements()
    )


def _measure(installed: Distribution, environment: Environment) -> Measurement | None:
    if installed.is_pure and installed.name not in environment.catalog.list_measured_packages():
        return None
    return sample_installed(installed)


def sample_installed(installed: Distribution) -> Measurement:
    name, version, folder = installed
    files = InstalledFiles(folder.parent)
    members = [*installed.list_libraries(), f"{folder.name}/METADATA"]
    try:
        return sample_package(files, members, name, version, ON_DISK)
    except InputError as error:
        return Measurement.unknown(name, version, str(error))


def _add_release(
    package: Package,
    version: Version,
    measured: Measurement | None,
    requires: Sequence[Requirement],
    environment: Environment,
) -> None:
    extension = environment.catalog.find_extension(package.name)
    code = extension and extension.make_gpu_code(version)
    if vendor := find_other_vendor(version.local or ""):
        code = make_other_code(vendor, find_rocm_tag(version.local or ""))
    elif code and environment.is_for_others and not (measured or version.local):
        # The table tells of its CUDA wheels. It may be compiled for ROCm, or come from that index.
        code, words = None, f"whose GPUs {package} is built for is unknown"
        if environment.wants_gpu and not environment.is_generated:
            environment.issues.skip_build(package.origin, package.name, words)
    built = extension and (
        parse_tags(extension.built_against, version) or BuiltAgainst(extension.built_against)
    )
    release = Candidate(
        project=package.name,
        name=package.name,
        version=version,
        platform=environment.runtime.platform,
        source=Source.INDEX,
        gpu=(code,) if code else None,
        built_against=built,
    )
    described = describe_package(release, measured, requires, environment.catalog)
    if built := described.built_against:
        # No installer saw to it that the framework which is there meets the package's own limits.
        own = (str(r.specifier) for r in requires if r.name == built.project and not r.marker)
        versions = ",".join(filter(None, (built.versions, *own)))
        described = replace(described, built_against=built._replace(versions=versions))
    environment.add(package._replace(release=described))
