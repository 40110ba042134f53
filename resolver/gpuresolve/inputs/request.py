"""From the files that a user keeps to one request, and to what those files add around it."""

import re
from collections.abc import Iterator
from copy import copy
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.python import applies_to, format_platform_marker
from gpuresolve.catalog.specs import get_local_tag, strip_local_versions
from gpuresolve.catalog.store import Catalog
from gpuresolve.index_config import IndexConfig
from gpuresolve.inputs.conda import CondaInputs, conda_inputs
from gpuresolve.inputs.folders import with_local_projects
from gpuresolve.inputs.indexes import Indexes
from gpuresolve.inputs.variables import Variables
from gpuresolve.manifests.parsed import LocatedText, Manifest, ParsedRequirement
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.request import Request
from gpuresolve.model.target import Platform, PythonEnvironment
from gpuresolve.model.versions import allows_python


class Inputs(NamedTuple):
    request: Request
    manifest: Manifest
    """With the conda specs that the catalog covers among its requirements."""
    indexes: Indexes
    variables: Variables
    conda: CondaInputs
    unhashable: tuple[LocatedText, ...]
    """Repositories and nameless URLs, which only an installer can fetch."""
    remarks: tuple[Issue, ...]
    catalog: Catalog

    @property
    def needs_index(self) -> bool:
        projects, overrides = self.catalog.projects, self.manifest.overrides
        has_other = not all(projects.find(r.name) for r in self.request.requirements)
        return has_other or not all(projects.find_framework(e.requirement.name) for e in overrides)

    def list_entries(self, environment: PythonEnvironment) -> list[ParsedRequirement]:
        """Return every line about a package that applies there."""
        files = self.manifest
        entries = (*files.requirements, *files.constraints, *files.overrides, *files.sources)
        return [entry for entry in entries if applies_to(entry.requirement, environment)]

    @property
    def only_binary(self) -> set[str]:
        values = (each.value.partition("--only-binary ")[2] for each in self.manifest.options)
        return {canonicalize_name(name) for value in values for name in value.split(",")}

    def pin_python(self, runtime: PythonEnvironment) -> PythonEnvironment:
        """With the Python that the files name, unless one is given."""
        python, wanted = runtime.python or self.conda.python, self.manifest.requires_python
        if python and wanted and not allows_python(wanted.value, python):
            raise wanted.origin.make_error(f"the project needs Python {wanted.value}, not {python}")
        return runtime._replace(python=python)


def build_request(
    request: Request, manifest: Manifest, config: IndexConfig, catalog: Catalog
) -> Inputs:
    """A requirement of the request's own replaces what the files say of that project."""
    included = {entry.origin.path for entry in (*manifest.requirements, *manifest.constraints)}
    manifest, remarks = with_local_projects(manifest)
    projects, choosable = catalog.projects, partial(_choosable, catalog, remarks)
    conda = conda_inputs(manifest, request.installer, projects)
    own = {projects.normalize(each.name) for each in request.requirements}
    entries = [
        choosable(entry)
        for entry in (*conda.requirements, *manifest.apply_overrides(manifest.requirements))
        if projects.normalize(entry.requirement.name) not in own
    ]
    repositories = [entry for entry in entries if _is_repository(entry.requirement.url)]
    manifest.requirements = [entry for entry in entries if entry not in repositories]
    manifest.constraints = [
        choosable(entry)
        for entry in (*manifest.constraints, *conda.constraints)
        if not (is_of_earlier_plan(entry) and projects.find(entry.requirement.name))
    ]
    manifest.overrides = [choosable(entry) for entry in manifest.overrides]
    manifest.sources = [choosable(entry) for entry in manifest.sources]
    remarks += _ignored_options(manifest)
    from_files = dict.fromkeys(entry.requirement for entry in manifest.requirements)
    ranges = [] if conda.python_range is None else [conda.python_range]
    ranges += filter(None, [manifest.requires_python])
    located = (*manifest.overrides, *manifest.constraints, *manifest.requirements)
    request = request._replace(
        origins={entry.requirement: entry.origin for entry in located},
        included_files=frozenset(included),
        requirements=(*request.requirements, *from_files),
        constraints=(*(each.requirement for each in manifest.constraints), *map(_python, ranges)),
        from_files=frozenset(from_files),
        cpu=request.cpu or conda.cpu,
    )
    variables = Variables()
    indexes = Indexes(manifest, config, variables)
    unhashable = (
        *manifest.unnamed,
        *(LocatedText(str(each.requirement), each.origin) for each in repositories),
    )
    remarks += (*conda.remarks, *indexes.remarks())
    return Inputs(request, manifest, indexes, variables, conda, unhashable, tuple(remarks), catalog)


def is_of_earlier_plan(constraint: ParsedRequirement) -> bool:
    """Whether `--emit uv` wrote it, for some other machine perhaps."""
    marker, is_in_toml = constraint.requirement.marker, constraint.origin.path.endswith(".toml")
    return is_in_toml and any(marker == Marker(format_platform_marker(each)) for each in Platform)


def _is_repository(url: str | None) -> bool:
    return bool(re.match(r"(git|hg|svn|bzr)[+:]", url or ""))


def _choosable(
    catalog: Catalog, remarks: list[Issue], entry: ParsedRequirement
) -> ParsedRequirement:
    """The entry without what would take the choice of a build out of the plan's hands."""
    requirement = copy(entry.requirement)
    extension = catalog.find_extension(requirement.name)
    if catalog.projects.find_framework(requirement.name) and requirement.url:
        filename = unquote(re.split(r"[?#]", requirement.url)[0].rpartition("/")[2])
        try:
            version = parse_wheel_filename(filename)[1]
        except InvalidWheelFilename:
            raise entry.origin.make_error(
                f"{requirement.name} is given as source, which leaves no build to choose",
                "name a version instead",
            ) from None
        requirement.url, requirement.specifier = None, SpecifierSet(f"=={version}")
    elif extension and extension.on_variant_index and get_local_tag(requirement):
        requirement.specifier = strip_local_versions(requirement.specifier)
    else:
        return entry
    message = f"{entry.origin}: read as {requirement}, whose file the plan chooses"
    remarks.append(Issue(Code.OTHER, message))
    return entry._replace(requirement=requirement, hashes=())


def _python(wanted: LocatedText) -> Requirement:
    try:
        return Requirement(f"python{SpecifierSet(wanted.value)}")
    except InvalidSpecifier:
        raise wanted.origin.make_error(
            f"{wanted.value!r} is not a range of Python versions"
        ) from None


def _ignored_options(manifest: Manifest) -> Iterator[Issue]:
    for words, origin in manifest.warnings:
        yield Issue(Code.OTHER, f"{origin}: {words}")
    for value, origin in manifest.options:
        if (name := value.partition(" ")[0]) in load_table("ignored_settings")["pip"]["options"]:
            yield Issue(Code.OTHER, f"{origin}: {name} has no effect here")
