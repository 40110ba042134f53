"""The project that uv's settings are merged into: what a plan must respect, so that it locks."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from packaging.markers import InvalidMarker, Marker
from packaging.utils import canonicalize_name

from gpuresolve.catalog.projects import Projects
from gpuresolve.catalog.python import evaluate_marker, list_pythons
from gpuresolve.files import read_text
from gpuresolve.index_config import IndexConfig
from gpuresolve.inputs.additions import make_additions
from gpuresolve.inputs.indexes import is_variant_index
from gpuresolve.inputs.request import Inputs, build_request, is_of_earlier_plan
from gpuresolve.manifests.parsed import LocatedText, Manifest, ParsedRequirement
from gpuresolve.manifests.pyproject.parser import parse_pyproject
from gpuresolve.manifests.pyproject.uv import find_workspace_members
from gpuresolve.manifests.toml_nodes import TomlDocument, TomlNode, parse_requirement_node
from gpuresolve.model.candidate import Source
from gpuresolve.model.origin import Origin
from gpuresolve.model.plan import Additions, Constraint, Plan
from gpuresolve.model.request import Request
from gpuresolve.model.target import Platform
from gpuresolve.model.versions import allows_python, parse_version, strip_abi_flags


class UvProject:
    """A pyproject.toml, which need not exist yet."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.text = read_text(path) if path.exists() else ""
        self._root = root = TomlDocument(self.text, str(path)).root
        self._uv = root["tool"]["uv"]
        poetry = root["tool"]["poetry"]["dependencies"]
        if poetry and not root["project"]["dependencies"]:
            raise poetry.origin.make_error(
                "uv does not read Poetry's dependencies, and a list for uv would hide them",
                "move them to project.dependencies first",
            )
        self.manifest = _parse_whole(root, self.text, path)
        """With every extra and group, since uv locks them all."""

    def limits(self, projects: Projects) -> Manifest:
        """Return what a plan must agree with. Its frameworks only limit those asked for."""
        limits = deepcopy(self.manifest)
        limits.constraints = [each for each in limits.constraints if not is_of_earlier_plan(each)]
        limits.requirements += self._members_requirements()
        stated = limits.apply_overrides(limits.requirements)
        if self._uv["conflicts"]:
            # Its extras need not agree with each other, but a pin of ours holds for them all.
            limits.requirements = parse_pyproject(self.text, str(self.path)).requirements
            limits.sources, limits.unnamed = [], []
        limits.requirements = [
            each for each in limits.requirements if not projects.find(each.requirement.name)
        ]
        limits.constraints += (
            each._replace(index_url=None)
            for each in (*stated, *limits.overrides)
            if projects.find_framework(each.requirement.name) or not each.requirement.url
        )
        return limits

    def _members_requirements(self) -> Iterator[ParsedRequirement]:
        """Yield what the workspace's members need of other packages than each other."""
        texts = {path: read_text(path) for path in find_workspace_members(self._uv, self.path)}
        roots = {path: TomlDocument(text, str(path)).root for path, text in texts.items()}
        projects = (root["project"] for root in (self._root, *roots.values()))
        names = {canonicalize_name(project["name"].get(str, "")) for project in projects}
        names.update(map(canonicalize_name, self._uv["sources"].get(dict, {})))
        for path, text in texts.items():
            for entry in _parse_whole(roots[path], text, path).requirements:
                if canonicalize_name(entry.requirement.name) not in names:
                    yield entry

    def has_source_for(self, name: str) -> bool:
        """Whether the project itself says where an ordinary package comes from."""
        name = canonicalize_name(name)
        urls = (each.requirement for each in self.manifest.requirements if each.requirement.url)
        sourced = (*self._uv["sources"].get(dict, {}), *(each.name for each in urls))
        return name in map(canonicalize_name, sourced)

    def addresses(self) -> list[str]:
        uv = self._uv
        nodes = [each["url"] for each in uv["index"].as_list()]
        nodes += (
            n for key in ("index-url", "extra-index-url", "find-links") for n in uv[key].as_list()
        )
        return [node.require(str) for node in nodes]

    def check_takes(self, plan: Plan, addresses: IndexConfig, own_environments: bool) -> None:
        """Raise InputError where uv could not lock the plan's builds in this project."""
        self._check_variant_indexes(plan, addresses)
        stated = self._root["project"]["requires-python"]
        if stated and own_environments:
            self._check_older_pythons(plan, first_python(plan), stated)

    def _check_variant_indexes(self, plan: Plan, addresses: IndexConfig) -> None:
        """uv takes a package only from the first index that has it."""
        manifest = self.manifest
        if self._uv["index-strategy"].get(str, "first-index") != "first-index":
            return
        for url, origin in filter(None, (manifest.index_url, *manifest.extra_index_urls)):
            from_pypi = [build for build in plan.builds if build.source is Source.PYPI]
            if from_pypi and is_variant_index(url, addresses):
                raise origin.make_error(
                    f"uv would look for {from_pypi[0]} only on this index, which lacks it",
                    "give the index `explicit = true`, or choose its build with --variant",
                )

    def _check_older_pythons(self, plan: Plan, first: str, stated: TomlNode) -> None:
        platform = plan.target.runtime.platform
        environments = self._uv["environments"].as_list()
        for python in list_pythons():
            is_locked = allows_python(stated.require(str), python) and any(
                may_hold(each.require(str), platform, [python]) for each in environments
            )
            if is_locked and parse_version(python) < parse_version(first):
                raise stated.origin.make_error(
                    f"uv locks this project for Python {python} too, but the plan needs {first}",
                    f"raise requires-python to >={first}, or narrow tool.uv.environments",
                )


def _parse_whole(root: TomlNode, text: str, path: Path) -> Manifest:
    """Return all that uv locks of a project, whose parsed text is `root`."""
    extras = list(root["project"]["optional-dependencies"].get(dict, {}))
    groups = list(root["dependency-groups"].get(dict, {}))
    manifest = parse_pyproject(text, str(path), extras, groups)
    development = map(parse_requirement_node, root["tool"]["uv"]["dev-dependencies"].as_list())
    sourced = set(map(canonicalize_name, root["tool"]["uv"]["sources"].get(dict, {})))
    manifest.requirements += (
        entry for entry in development if canonicalize_name(entry.requirement.name) not in sourced
    )
    return manifest


def as_uv_solves(inputs: Inputs, request: Request, asked: Manifest, project: Path | None) -> Inputs:
    """Return the inputs within the project, and with each extra index in a tier of its own."""
    manifest, given = (
        UvProject(project).limits(inputs.catalog.projects) if project else Manifest(),
        inputs.indexes.given,
    )
    if manifest.index_url and not is_variant_index(manifest.index_url.value, given):
        given = given._replace(index=None)
    manifest.extend(deepcopy(asked))
    ordered = {each.value for tier in manifest.index_tiers for each in tier if each}
    extras = [LocatedText(url, Origin("--extra-index-url", 0)) for url in given.extra_indexes]
    extras += manifest.extra_index_urls
    if unordered := [(each,) for each in extras if each.value not in ordered]:
        manifest.index_tiers += [*unordered, (None,)]
        manifest.first_index = manifest.first_index is not False
    return build_request(request, manifest, given, inputs.catalog)._replace(
        unhashable=inputs.unhashable, remarks=inputs.remarks
    )


def as_asked(plan: Plan, asked: Inputs, project: Path | None) -> Plan:
    """Return the plan for what was asked alone. uv gets other files' constraints, not our pins."""
    constraints = (
        Constraint(f"{each.requirement.name}{each.requirement.specifier}", str(each.origin))
        for each in asked.manifest.constraints
        if not (project and Path(each.origin.path).resolve() == project.resolve())
        and not asked.catalog.projects.find_framework(each.requirement.name)
        and evaluate_marker(each.requirement.marker, plan.target.runtime.platform, plan.python)
    )
    plan = replace(
        plan,
        request=asked.request,
        releases=tuple(each for each in plan.releases if each.name in plan.urls),
        constraints=(*plan.constraints, *constraints),
    )
    oldest_python = plan.additions.oldest_python
    plan = replace(plan, additions=Additions())
    return replace(
        plan, additions=make_additions(asked, plan)._replace(oldest_python=oldest_python)
    )


def first_python(plan: Plan) -> str:
    """Return the oldest Python that the plan's builds and the packages asked for all have."""
    offered = [build.pythons for build in plan.builds if build.pythons] or [(plan.python,)]
    offered.append((plan.additions.oldest_python or "0",))
    return str(
        max(min(parse_version(strip_abi_flags(python)) for python in each) for each in offered)
    )


def may_hold(marker: str, platform: Platform, pythons: list[str] | None = None) -> bool:
    """Whether a marker holds on the platform, for any of these Pythons or of all."""
    try:
        return any(
            evaluate_marker(Marker(marker), platform, each) for each in pythons or list_pythons()
        )
    except InvalidMarker:
        return True
