"""uv's settings for a plan: printed, or merged into a pyproject.toml."""

import re
import tomllib
from collections.abc import Iterator, MutableMapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array

from gpuresolve.catalog.python import format_platform_marker
from gpuresolve.catalog.specs import replace_specifier
from gpuresolve.emit.header import format_header
from gpuresolve.emit.lock_header import check_prebuilt
from gpuresolve.emit.options import RenderOptions
from gpuresolve.emit.pip.requirements import PinLine, collect_pins
from gpuresolve.errors import InputError
from gpuresolve.inputs.indexes import is_variant_index
from gpuresolve.inputs.uv_project import UvProject, first_python, may_hold
from gpuresolve.inputs.variables import check_no_variables
from gpuresolve.model.plan import Plan
from gpuresolve.model.versions import strip_abi_flags
from gpuresolve.redaction import redact_url

_INDEX_PREFIX = "gpuresolve-"
_OWN_ENVIRONMENT = r"sys_platform == '\w+' and platform_machine == '\w+' and python_version >= '.*'"
_INDEX_KEYS: dict[str, dict[str, object]] = {
    "--index-url": {"default": True},
    "--find-links": {"format": "flat"},
}
Table = MutableMapping[str, Any]


class _Wish(NamedTuple):
    """What uv is to do about one package, on the plan's platform."""

    requirement: Requirement
    source: dict[str, object] | None
    """The index that it comes from."""


def render_uv(plan: Plan, settings: RenderOptions) -> str:
    plan = _for_uv(plan, settings)
    if settings.merge_into:
        return merge_into_project(plan, settings, settings.merge_into)
    document: Table = tomlkit.document()
    _merge_settings(document, plan, settings)
    needed = ", ".join(_dependencies(plan, settings))
    usage = [
        f"Add this to pyproject.toml, whose dependencies must name: {needed}",
        f"Install: uv sync --python {plan.python}",
    ]
    return "\n".join([*format_header(plan, "uv", settings, usage), "", tomlkit.dumps(document)])


def merge_into_project(plan: Plan, settings: RenderOptions, path: Path) -> str:
    """The file with the plan's settings in it. Those for other platforms stay."""
    project = UvProject(path)
    text, plan = project.text, _without_known_addresses(plan, settings, project)
    try:
        document = tomlkit.parse(text)
        uv = document.get("tool", {}).get("uv", {})
        project.check_takes(plan, settings.addresses, _has_own_environments(uv))
        _merge_project(document, plan, settings, project)
        _merge_settings(document, plan, settings)
        result = tomlkit.dumps(document)
        # Below dotted keys, tomlkit writes new tables in the wrong place.
        if tomllib.loads(result) != document.unwrap():
            raise ValueError("its layout would change the meaning")
    except (TOMLKitError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"cannot merge into {path}: {error}",
            hint="give uv's settings a [tool.uv] table of their own, or leave -o out and copy them",
        ) from None
    return result.replace("\n", "\r\n") if text and b"\r\n" in path.read_bytes() else result


def _for_uv(plan: Plan, settings: RenderOptions) -> Plan:
    """uv expands no variable in a pyproject.toml, and takes logins from elsewhere."""
    added, main = plan.additions, settings.addresses.index
    # Without its login, a mirror would replace an index that works with one that does not.
    is_locked = main is not None and main != redact_url(main)
    added = added._replace(
        options=tuple(
            (option, redact_url(url))
            for option, url in added.options
            if not (option == "--index-url" and is_locked)
        ),
        urls={name: redact_url(url) for name, url in added.urls.items()},
    )
    check_no_variables(repr((added.options, added.urls)), "uv")
    return replace(plan, additions=added)


def _without_known_addresses(plan: Plan, settings: RenderOptions, project: UvProject) -> Plan:
    """Leave out the indexes and sources that the project has, and a second default index."""
    added, known = plan.additions, project.addresses()
    roots = tuple(redact_url(url).rstrip("/") + "/" for url in known)
    folder = project.path.resolve().parent
    roots += tuple((folder / url).resolve().as_uri() + "/" for url in known if "://" not in url)
    options = [
        (option, url)
        for option, url in added.options
        if not (f"{url}/".startswith(roots) if option == "--find-links" else f"{url}/" in roots)
        and not (option == "--index-url" and project.manifest.index_url)
    ]
    urls = {
        name: url
        for name, url in added.urls.items()
        if is_variant_index(url, settings.addresses) or not project.has_source_for(name)
    }
    return replace(plan, additions=added._replace(options=tuple(options), urls=urls))


def _merge_project(document: Table, plan: Plan, settings: RenderOptions, old: UvProject) -> None:
    """uv takes a source only for a package that the project itself requires."""
    path = old.path
    if "project" not in document:
        name = re.sub(r"[^a-z0-9]+", "-", path.resolve().parent.name.lower()).strip("-")
        document["project"] = {"name": name or "app", "version": "0.1.0"}
    project = document["project"]
    project.setdefault("requires-python", f"=={strip_abi_flags(plan.python)}.*")
    listed = [entry.requirement for entry in old.manifest.requirements]
    missing = [each for each in _dependencies(plan, settings) if not _is_among(each, listed)]
    if missing and "dependencies" in project.get("dynamic", ()):
        raise InputError(f"{path}: add {', '.join(missing)} to the project's dynamic dependencies")
    if missing:
        project.setdefault("dependencies", tomlkit.array().multiline(True)).extend(missing)


def _is_among(text: str, listed: Sequence[Requirement]) -> bool:
    """Extras count, since one may be all that brings a framework's GPU code."""
    wanted = Requirement(text)
    name = canonicalize_name(wanted.name)
    return any(canonicalize_name(r.name) == name and wanted.extras <= r.extras for r in listed)


def _merge_settings(document: Table, plan: Plan, settings: RenderOptions) -> None:
    check_prebuilt(plan)
    uv = _table(_table(document, "tool", is_super=True), "uv")
    marker = format_platform_marker(plan.target.runtime.platform)
    _merge_environment(uv, plan, settings)
    wishes = list(_wishes(plan, settings))
    constraints: Array = uv.setdefault("constraint-dependencies", tomlkit.array().multiline(True))
    wanted = [
        f"{w.requirement.name}{w.requirement.specifier}; {marker}"
        for w in wishes
        if w.requirement.specifier
    ]
    # The marker, spelt just so, tells the constraints of an earlier merge from the user's own.
    earlier = {str(each) for each in constraints if each.endswith(f"; {marker}")}
    for stale in earlier.difference(wanted):
        constraints.remove(stale)
    constraints.extend([each for each in wanted if each not in constraints])
    for wish in wishes:
        # A constraint such as numpy<2 says nothing of where the package comes from.
        if wish.requirement.url or settings.catalog.projects.find_framework(wish.requirement.name):
            _merge_source(uv, wish, plan)
    _merge_indexes(uv, [wish.source for wish in wishes if wish.source], plan)


def _has_own_environments(uv: Table) -> bool:
    """Whether the user, and no earlier merge, has chosen what uv locks for."""
    return not all(re.fullmatch(_OWN_ENVIRONMENT, str(each)) for each in uv.get("environments", ()))


def _merge_environment(uv: Table, plan: Plan, settings: RenderOptions) -> None:
    """uv would lock for every platform and Python, with builds that no plan has judged."""
    if _has_own_environments(uv):
        return
    old = [str(each) for each in uv.get("environments", ())]
    marker = format_platform_marker(plan.target.runtime.platform)
    others = [each for each in old if not each.startswith(marker)]
    new = sorted([*others, f"{marker} and python_version >= '{first_python(plan)}'"])
    if new != old:
        uv["environments"] = array = tomlkit.array().multiline(True)
        array.extend(new)


def _merge_source(uv: Table, wish: _Wish, plan: Plan) -> None:
    name, platform = canonicalize_name(wish.requirement.name), plan.target.runtime.platform
    marker = format_platform_marker(platform)
    key = next((each for each in uv.get("sources", {}) if canonicalize_name(each) == name), name)
    old = uv.get("sources", {}).get(key, [])
    old = [dict(each.unwrap()) for each in (old if isinstance(old, list) else [old])]
    elsewhere = marker.replace("==", "!=").replace(" and ", " or ")
    new = []
    # uv refuses sources whose markers overlap, so an older one gives way on this platform.
    for each in old:
        own = each.get("marker")
        if own and not may_hold(own, platform):
            new.append(each)
        elif own != marker and _has_own_environments(uv):
            new.append({**each, "marker": f"({own}) and ({elsewhere})" if own else elsewhere})
    if wish.requirement.url:
        new.append({"url": wish.requirement.url, "marker": marker})
    elif wish.source:
        new.append({"index": wish.source["name"], "marker": marker})
    if sorted(map(str, new)) == sorted(map(str, old)):
        return
    if new:
        array = tomlkit.array()
        for source in new:
            array.append(table := tomlkit.inline_table())
            table.update(source)
        _table(uv, "sources")[key] = array.multiline(len(new) > 1)
    else:
        del uv["sources"][key]


def _merge_indexes(uv: Table, wanted: list[dict[str, object]], plan: Plan) -> None:
    for option, url in plan.additions.options:
        wanted.append({"url": url, **_INDEX_KEYS.get(option, {})})
    sources = [
        each if isinstance(each, list) else [each] for each in uv.get("sources", {}).values()
    ]
    used = {source.get("index") for each in sources for source in each}
    names = {index.get("name"): index for index in wanted if "name" in index}
    indexes = uv.get("index", tomlkit.aot())
    for old in list(indexes):
        name = old.get("name", "")
        if name.startswith(_INDEX_PREFIX) and (name not in used or names.get(name, old) != old):
            indexes.remove(old)
    for index in wanted:
        if not any(all(old.get(key) == value for key, value in index.items()) for old in indexes):
            table = tomlkit.inline_table() if isinstance(indexes, Array) else tomlkit.table()
            table.update(index)
            indexes.append(table)
    if indexes:
        uv.setdefault("index", indexes)
    else:
        uv.pop("index", None)


def _wishes(plan: Plan, settings: RenderOptions) -> Iterator[_Wish]:
    lines = collect_pins(plan, settings)
    for pin in lines.frameworks:
        yield _Wish(Requirement(pin.requirement), _index_of(pin, settings))
    for name, url in plan.additions.urls.items():
        yield _Wish(Requirement(f"{name} @ {url}"), None)


def _index_of(pin: PinLine, settings: RenderOptions) -> dict[str, object] | None:
    if pin.find_links is None:
        return None
    requirement = Requirement(pin.requirement)
    variant = str(requirement.specifier).rpartition("+")[2]
    name = _INDEX_PREFIX + "-".join(re.findall(r"\w+", variant))
    if pin.find_links.startswith(settings.addresses.get_variant_url().partition("?")[0]):
        url = pin.find_links.replace(f"/{requirement.name}/", "", 1)
        return {"name": name, "url": url, "explicit": True}
    return {"name": f"{name}-links", "url": pin.find_links, "format": "flat", "explicit": True}


def _dependencies(plan: Plan, settings: RenderOptions) -> list[str]:
    """As the project would list them: its constraints and sources do the pinning."""
    lines = collect_pins(replace(plan, constraints=(), libraries=(), releases=()), settings)
    builds = [str(replace_specifier(Requirement(pin.requirement), "")) for pin in lines.frameworks]
    # A URL that names no package is something that no project can list.
    others = [
        pin.requirement for pin in lines.others if not re.match(r"[\w+]+://", pin.requirement)
    ]
    return [*builds, *others]


def _table(parent: Table, key: str, *, is_super: bool = False) -> Table:
    if key not in parent:
        parent[key] = tomlkit.table(is_super or None)
    table: Table = parent[key]
    return table
