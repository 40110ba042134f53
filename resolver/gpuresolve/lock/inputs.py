"""From the files that a user keeps to one request, and to what those files add around it."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from gpuresolve.addresses import DEFAULT_VARIANT_INDEX, Addresses, inert, parse_address
from gpuresolve.catalog.extensions import find_extension
from gpuresolve.catalog.projects import find_framework, find_project, project_name
from gpuresolve.lock.conda_inputs import CondaInputs, conda_inputs
from gpuresolve.lock.folders import with_local_projects
from gpuresolve.lock.places import Place, Via
from gpuresolve.manifests.entries import Entry, Manifest, Setting
from gpuresolve.model.codes import Code, Remark
from gpuresolve.model.request import Request
from gpuresolve.model.target import Platform, Runtime
from gpuresolve.model.versions import admits_python
from gpuresolve.solve.environment import platform_marker
from gpuresolve.solve.specs import local_tag, release_specifier

_IGNORED_OPTIONS = ("--no-binary", "--trusted-host", "--all-releases", "--only-final")
_VARIABLE = r"\$\{([A-Z0-9_]+)\}"


class Inputs(NamedTuple):
    request: Request
    addresses: Addresses
    manifest: Manifest
    """With the conda specs that the catalog covers among its requirements."""
    pages: tuple[Place, ...]
    conda: CondaInputs
    unhashable: tuple[Setting, ...]
    """Repositories and nameless URLs, which only an installer can fetch."""
    variants_named: tuple[Setting, ...]
    """The folders of PyTorch's index that the files name."""
    remarks: tuple[Remark, ...]

    @property
    def needs_index(self) -> bool:
        return any(not find_project(each.name) for each in self.request.requirements)

    @property
    def only_binary(self) -> set[str]:
        values = (each.value.partition("--only-binary ")[2] for each in self.manifest.options)
        return {canonicalize_name(name) for value in values for name in value.split(",")}

    def tied(self, entries: Sequence[Entry]) -> dict[str, Place]:
        """The places of those entries that have one of their own."""
        found: dict[str, Place] = {}
        for entry in entries:
            name, url = canonicalize_name(entry.requirement.name), entry.requirement.url
            if url:
                place = Place(Via.URL, _expanded(Setting(url, entry.origin)))
            elif entry.index_url and not _is_variant_index(entry.index_url, self.addresses):
                place = Place(Via.INDEX, _address(Setting(entry.index_url, entry.origin)))
            else:
                continue
            if found.setdefault(name, place) != place:
                raise entry.origin.error(f"{name} has another address on an earlier line")
        return found

    def runtime(self, runtime: Runtime) -> Runtime:
        """With the Python that the files name, unless one is given."""
        python, wanted = runtime.python or self.conda.python, self.manifest.requires_python
        if python and wanted and not admits_python(wanted.value, python):
            raise wanted.origin.error(f"the project needs Python {wanted.value}, not {python}")
        return runtime._replace(python=python)


def gather(request: Request, manifest: Manifest, addresses: Addresses) -> Inputs:
    """A requirement of the request's own replaces what the files say of that project."""
    manifest, remarks = with_local_projects(manifest)
    conda = conda_inputs(manifest, request.route)
    own = {project_name(each.name) for each in request.requirements}
    entries = [
        _choosable(entry, remarks)
        for entry in (*conda.requirements, *manifest.requirements)
        if project_name(entry.requirement.name) not in own
    ]
    repositories = [entry for entry in entries if _is_repository(entry.requirement.url)]
    manifest.requirements = [entry for entry in entries if entry not in repositories]
    manifest.constraints = [
        _choosable(entry, remarks)
        for entry in (*manifest.constraints, *conda.constraints)
        if not _is_of_earlier_plan(entry)
    ]
    remarks += _ignored_options(manifest)
    from_files = dict.fromkeys(entry.requirement for entry in manifest.requirements)
    ranges = [] if conda.python_range is None else [conda.python_range]
    ranges += filter(None, [manifest.requires_python])
    request = request._replace(
        requirements=(*request.requirements, *from_files),
        constraints=(*(each.requirement for each in manifest.constraints), *map(_python, ranges)),
        from_files=frozenset(from_files),
        cpu=request.cpu or conda.cpu,
    )
    named = [manifest.index_url, *manifest.extra_index_urls, *manifest.find_links]
    named += (Setting(each.index_url, each.origin) for each in entries if each.index_url)
    variants = [each for each in named if each and _is_variant_index(each.value, addresses)]

    def others(*settings: Setting | None) -> list[str]:
        return [_address(each) for each in settings if each and each not in variants]

    return Inputs(
        request,
        addresses._replace(
            index=addresses.index or next(iter(others(manifest.index_url)), None),
            extra_indexes=tuple(
                dict.fromkeys([*addresses.extra_indexes, *others(*manifest.extra_index_urls)])
            ),
        ),
        manifest,
        tuple(Place(Via.PAGE, _page(each)) for each in manifest.find_links if each not in variants),
        conda,
        (
            *manifest.unnamed,
            *(Setting(str(each.requirement), each.origin) for each in repositories),
        ),
        tuple(variants),
        tuple(remarks),
    )


def entries_by_name(entries: Sequence[Entry]) -> Mapping[str, list[Entry]]:
    found: dict[str, list[Entry]] = {}
    for entry in entries:
        found.setdefault(canonicalize_name(entry.requirement.name), []).append(entry)
    return found


def _is_of_earlier_plan(constraint: Entry) -> bool:
    """Whether `--emit uv` wrote it, for some other machine perhaps."""
    requirement = constraint.requirement
    if not (constraint.origin.path.endswith(".toml") and find_project(requirement.name)):
        return False
    return any(requirement.marker == Marker(platform_marker(each)) for each in Platform)


def _is_repository(url: str | None) -> bool:
    return bool(re.match(r"(git|hg|svn|bzr)[+:]", url or ""))


def _choosable(entry: Entry, remarks: list[Remark]) -> Entry:
    """The entry without what would take the choice of a build out of the plan's hands."""
    requirement = copy(entry.requirement)
    extension = find_extension(requirement.name)
    if find_framework(requirement.name) and requirement.url:
        filename = unquote(re.split(r"[?#]", requirement.url)[0].rpartition("/")[2])
        try:
            version = parse_wheel_filename(filename)[1]
        except InvalidWheelFilename:
            raise entry.origin.error(
                f"{requirement.name} is given as source, which leaves no build to choose",
                "name a version instead",
            ) from None
        requirement.url, requirement.specifier = None, SpecifierSet(f"=={version}")
    elif extension and extension.on_variant_index and local_tag(requirement):
        requirement.specifier = release_specifier(requirement.specifier)
    else:
        return entry
    message = f"{entry.origin}: read as {requirement}, whose file the plan chooses"
    remarks.append(Remark(Code.OTHER, message))
    return entry._replace(requirement=requirement, hashes=())


def _python(wanted: Setting) -> Requirement:
    try:
        return Requirement(f"python{SpecifierSet(wanted.value)}")
    except InvalidSpecifier:
        raise wanted.origin.error(f"{wanted.value!r} is not a range of Python versions") from None


def _ignored_options(manifest: Manifest) -> Iterator[Remark]:
    for words, origin in manifest.warnings:
        yield Remark(Code.OTHER, f"{origin}: {words}")
    for value, origin in manifest.options:
        if (name := value.partition(" ")[0]) in _IGNORED_OPTIONS:
            yield Remark(Code.OTHER, f"{origin}: {name} has no effect here")


def _is_variant_index(url: str, addresses: Addresses) -> bool:
    roots = (DEFAULT_VARIANT_INDEX, addresses.variant_index)
    return any(f"{url}/".startswith(f"{root}/") for root in roots)


def _address(setting: Setting) -> str:
    folder = Path(setting.origin.path).parent
    return parse_address(_expanded(setting), f"{setting.origin}: the address", folder)


def _page(setting: Setting) -> str:
    """A final slash stays, since a page's relative links depend on it."""
    url = _expanded(setting)
    return inert(url) if url.startswith("file:") else _address(setting) + "/" * url.endswith("/")


def _expanded(setting: Setting) -> str:
    """With `${NAME}` replaced, as pip does."""
    for name in re.findall(_VARIABLE, setting.value):
        if name not in os.environ:
            raise setting.origin.error(f"the environment variable {name} is not set")
    return re.sub(_VARIABLE, lambda match: os.environ[match[1]], setting.value)
