"""Read `[tool.uv]` in a pyproject.toml by uv's rules: indexes, sources and workspaces."""

from collections.abc import Collection, Iterator
from pathlib import Path

from packaging.markers import InvalidMarker, Marker
from packaging.utils import canonicalize_name

from gpuresolve.catalog.paths import curated
from gpuresolve.manifests.entries import Entry, Manifest, Origin, Setting, quoted, with_marker
from gpuresolve.manifests.toml import Node, entry_of
from gpuresolve.manifests.workspaces import find_root
from gpuresolve.text import listed

_STRATEGIES = ("first-index", "unsafe-first-match", "unsafe-best-match")


def apply_uv(uv: Node, manifest: Manifest, selected: Collection[tuple[str, str]]) -> None:
    """Add uv's settings to the manifest. `selected` holds the extras and groups in use."""
    manifest.constraints += map(entry_of, uv["constraint-dependencies"].elements())
    _read_indexes(uv, manifest)
    _order_indexes(uv, manifest)
    manifest.warnings += _warn_of_ignored_settings(uv)
    sources = {canonicalize_name(name): node.elements() for name, node in uv["sources"].items()}
    indexes = {index["name"].get(str, ""): index["url"] for index in uv["index"].elements()}

    def apply_sources(entries: list[Entry]) -> Iterator[Entry]:
        for entry in entries:
            package_sources = sources.get(canonicalize_name(entry.requirement.name), [])
            unscoped = [node for node in package_sources if not (node["extra"] or node["group"])]
            for source in package_sources:
                if source not in unscoped and not _get_scopes(source).intersection(selected):
                    continue
                sourced = _apply_source(entry, source, indexes)
                if isinstance(sourced, Setting):
                    manifest.unnamed.append(sourced)
                elif source in unscoped:
                    yield sourced
                else:
                    manifest.sources.append(sourced)
            # Where no source's marker holds, the plain requirement still applies.
            if all(source["marker"] for source in unscoped):
                yield entry

    overrides = list(map(entry_of, uv["override-dependencies"].elements()))
    manifest.requirements = list(apply_sources(manifest.requirements))
    manifest.overrides += apply_sources(overrides)


def _read_indexes(uv: Node, manifest: Manifest) -> None:
    manifest.find_links += [node.setting() for node in uv["find-links"].elements()]
    manifest.extra_index_urls += [node.setting() for node in uv["extra-index-url"].elements()]
    if uv["index-url"]:
        manifest.index_url = uv["index-url"].setting()
    for index in uv["index"].elements():
        url, is_flat = index["url"].setting(), index["format"].get(str, "") == "flat"
        manifest.flat_indexes += [url.value] * is_flat
        if _is_enabled(index, "default"):
            manifest.index_url = url
        elif not _is_enabled(index, "explicit"):
            (manifest.find_links if is_flat else manifest.extra_index_urls).append(url)


def _order_indexes(uv: Node, manifest: Manifest) -> None:
    """Set the index tiers. uv queries indexes in the order written, and the default one last."""
    strategy = uv["index-strategy"].get(str, _STRATEGIES[0])
    if strategy not in _STRATEGIES:
        raise uv["index-strategy"].origin.error(f"the strategy must be {listed(_STRATEGIES, 'or')}")
    defaults = [index for index in uv["index"].elements() if _is_enabled(index, "default")]
    extra_indexes = [
        index["url"].setting()
        for index in uv["index"].elements()
        if not (_is_enabled(index, "default") or _is_enabled(index, "explicit"))
    ]
    extra_indexes += (node.setting() for node in uv["extra-index-url"].elements())
    has_main = not any(_is_enabled(index, "explicit") for index in defaults)
    ordered: list[Setting | None] = [*extra_indexes, *[None] * has_main]
    if _is_enabled(uv, "no-index") or not ordered:
        manifest.index_tiers.append(())
    elif strategy == "unsafe-best-match":
        manifest.index_tiers.append(tuple(ordered))
    elif extra_indexes:
        manifest.index_tiers += ((index,) for index in ordered)
        manifest.first_index = strategy == "first-index"


def _warn_of_ignored_settings(uv: Node) -> Iterator[Setting]:
    for table in (uv, *uv["index"].elements()):
        for key in curated("ignored_settings")["uv"]["settings"]:
            if table[key].value:
                yield Setting(f"uv's {key} is not honoured here", table[key].origin)
    if uv["pip"]:
        yield Setting("uv's settings for `uv pip` are not honoured here", uv["pip"].origin)
    if root := find_root(Path(uv.origin.path)):
        for key in filter(root.__getitem__, curated("ignored_settings")["uv"]["inherited"]):
            message = f"its workspace's {key} is not honoured here, so uv may choose otherwise"
            yield Setting(message, Origin(uv.origin.path, 0))
    if (uv_toml := Path(uv.origin.path).with_name("uv.toml")).is_file():
        yield Setting("uv's settings in this file are not read", Origin(str(uv_toml), 1))


def _is_enabled(table: Node, key: str) -> bool:
    return table[key].get(bool, False)


def _get_scopes(source: Node) -> set[tuple[str, str]]:
    keys = {"extra": source["extra"], "dependency group": source["group"]}
    return {(kind, canonicalize_name(node.require(str))) for kind, node in keys.items() if node}


def _apply_source(entry: Entry, source: Node, indexes: dict[str, Node]) -> Entry | Setting:
    """Return the requirement with its source applied, or the location of one to be built."""
    sourced = with_marker(entry, _parse_marker(source["marker"]))
    if source["index"]:
        if (name := source["index"].require(str)) not in indexes:
            raise source.origin.error(f"no [[tool.uv.index]] is named {name!r}")
        return sourced._replace(index_url=indexes[name].require(str))
    if source["url"]:
        sourced.requirement.url = source["url"].require(str)
        return sourced
    if source["git"]:
        return Setting(f"git+{source['git'].require(str)}", source.origin)
    return Setting(source["path"].get(str, entry.requirement.name), source.origin)


def _parse_marker(node: Node) -> Marker | None:
    try:
        return Marker(node.require(str)) if node else None
    except InvalidMarker as error:
        raise node.origin.error(f"{quoted(node.value)} is not a marker") from error
