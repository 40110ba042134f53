"""`[tool.uv]` in a pyproject.toml, read by uv's rules."""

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


def apply_uv(uv: Node, manifest: Manifest, taken: Collection[tuple[str, str]]) -> None:
    """Add uv's settings to the project's lists. `taken` has the extras and groups among those."""
    manifest.constraints += map(entry_of, uv["constraint-dependencies"].elements())
    _read_indexes(uv, manifest)
    _order_indexes(uv, manifest)
    manifest.warnings += _ignored_settings(uv)
    sources = {canonicalize_name(name): node.elements() for name, node in uv["sources"].items()}
    indexes = {index["name"].get(str, ""): index["url"] for index in uv["index"].elements()}

    def apply_sources(entries: list[Entry]) -> Iterator[Entry]:
        for entry in entries:
            own = sources.get(canonicalize_name(entry.requirement.name), [])
            general = [each for each in own if not (each["extra"] or each["group"])]
            for source in own:
                if source not in general and not _scopes_of(source).intersection(taken):
                    continue
                sourced = _from_source(entry, source, indexes)
                if isinstance(sourced, Setting):
                    manifest.unnamed.append(sourced)
                elif source in general:
                    yield sourced
                else:
                    manifest.sources.append(sourced)
            # A marker may leave the plain requirement in force.
            if all(source["marker"] for source in general):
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
        if _is(index, "default"):
            manifest.index_url = url
        elif not _is(index, "explicit"):
            (manifest.find_links if is_flat else manifest.extra_index_urls).append(url)


def _order_indexes(uv: Node, manifest: Manifest) -> None:
    """uv asks the indexes in the order written, and the default one last."""
    strategy = uv["index-strategy"].get(str, _STRATEGIES[0])
    if strategy not in _STRATEGIES:
        raise uv["index-strategy"].origin.error(f"the strategy must be {listed(_STRATEGIES, 'or')}")
    defaults = [index for index in uv["index"].elements() if _is(index, "default")]
    further = [
        *(
            index["url"].setting()
            for index in uv["index"].elements()
            if not (_is(index, "default") or _is(index, "explicit"))
        ),
        *(node.setting() for node in uv["extra-index-url"].elements()),
    ]
    has_main = not any(_is(index, "explicit") for index in defaults)
    ordered: list[Setting | None] = [*further, *[None] * has_main]
    if _is(uv, "no-index") or not ordered:
        manifest.index_tiers.append(())
    elif strategy == "unsafe-best-match":
        manifest.index_tiers.append(tuple(ordered))
    elif further:
        manifest.index_tiers += ((each,) for each in ordered)
        manifest.first_index = strategy == "first-index"


def _ignored_settings(uv: Node) -> Iterator[Setting]:
    for table in (uv, *uv["index"].elements()):
        for key in curated("ignored_settings")["uv"]["settings"]:
            if table[key].value:
                yield Setting(f"uv's {key} is not honoured here", table[key].origin)
    if uv["pip"]:
        yield Setting("uv's settings for `uv pip` are not honoured here", uv["pip"].origin)
    if root := find_root(Path(uv.origin.path)):
        for key in filter(root.__getitem__, curated("ignored_settings")["uv"]["inherited"]):
            words = f"its workspace's {key} is not honoured here, so uv may choose otherwise"
            yield Setting(words, Origin(uv.origin.path, 0))
    if (own_file := Path(uv.origin.path).with_name("uv.toml")).is_file():
        yield Setting("uv's settings in this file are not read", Origin(str(own_file), 1))


def _is(table: Node, key: str) -> bool:
    return table[key].get(bool, False)


def _scopes_of(source: Node) -> set[tuple[str, str]]:
    keys = {"extra": source["extra"], "dependency group": source["group"]}
    return {(kind, canonicalize_name(node.require(str))) for kind, node in keys.items() if node}


def _from_source(entry: Entry, source: Node, indexes: dict[str, Node]) -> Entry | Setting:
    """Return the entry as tied to its source, or the place that only a build could name."""
    sourced = with_marker(entry, _marker(source["marker"]))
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


def _marker(node: Node) -> Marker | None:
    try:
        return Marker(node.require(str)) if node else None
    except InvalidMarker as error:
        raise node.origin.error(f"{quoted(node.value)} is not a marker") from error
