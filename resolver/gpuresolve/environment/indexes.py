"""Where an installer is told to look, and which of the catalog's wheels it sees there."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from gpuresolve.catalog.data import load_table
from gpuresolve.index_config import DEFAULT_VARIANT_INDEX
from gpuresolve.model.candidate import Candidate, Source
from gpuresolve.redaction import redact_url


class Page(NamedTuple):
    """A part of the variant index. None stands for every folder, or every project."""

    folder: str | None = None
    project: str | None = None

    def lists(self, build: Candidate) -> bool:
        return self.folder in (None, build.location) and self.project in (None, build.project)


class VisibleIndexes(NamedTuple):
    """The default is a plain `pip install`."""

    pypi: bool = True
    pages: tuple[Page, ...] = ()
    others: tuple[str, ...] = ()
    """Addresses that are neither PyPI nor the variant index."""
    uncatalogued: tuple[str, ...] = ()
    """Parts of the variant index whose builds the catalog lacks: nightlies, ROCm."""

    def offers(self, build: Candidate) -> bool:
        match build.source:
            case Source.PYPI:
                return self.pypi
            case Source.VARIANT_INDEX:
                return any(page.lists(build) for page in self.pages)
            case Source.FIND_LINKS:
                return any(_last_part(url) == _last_part(build.location) for url in self.others)
        return False


def places_at(
    index: str | None,
    extra_indexes: Iterable[str] = (),
    find_links: Iterable[str] = (),
    *,
    variant_index: str = DEFAULT_VARIANT_INDEX,
) -> VisibleIndexes:
    """An `index` of None is PyPI, and an empty one is `--no-index`."""
    indexes = [] if index == "" else [*filter(None, [index]), *extra_indexes]
    places = VisibleIndexes(pypi=index is None)
    for url, is_index in (*((each, True) for each in indexes), *((e, False) for e in find_links)):
        url = redact_url(url).partition("?")[0].rstrip("/")
        path = _below_root(url, variant_index)
        if path is not None:
            places = _with_page(places, url, path, is_index)
        elif is_index and _last_part(url) in ("simple", "+simple", "pypi"):
            places = places._replace(pypi=True)
        else:
            places = places._replace(others=(*places.others, url))
    return places


def is_on_variant_index(project: str) -> bool:
    return project in load_table("installers")["variant_index"]["projects"]


def is_left_untagged(project: str) -> bool:
    return project in load_table("installers")["variant_index"]["left_untagged"]


def _below_root(url: str, variant_index: str) -> str | None:
    root = redact_url(variant_index).partition("?")[0].rstrip("/")
    if f"{url}/".startswith(f"{root}/"):
        return url.removeprefix(root)
    roots = list(re.finditer(load_table("installers")["variant_index"]["root"], url))
    return url[roots[-1].end() :] if roots else None


def _with_page(places: VisibleIndexes, url: str, path: str, is_index: bool) -> VisibleIndexes:
    table = load_table("installers")["variant_index"]
    is_mirror = not url.startswith(DEFAULT_VARIANT_INDEX)
    patterns = table["indexes"] if is_index else table["pages"] + table["mirror_pages"] * is_mirror
    if match := next(filter(None, (re.fullmatch(each, path) for each in patterns)), None):
        return places._replace(pages=(*places.pages, Page(**match.groupdict())))
    if any(re.fullmatch(each, path) for each in table["indexes"] + table["pages"]):
        # An index given as a page of links, or the reverse: the installer finds no wheel there.
        return places
    return places._replace(uncatalogued=(*places.uncatalogued, url))


def _last_part(url: str) -> str:
    return url.rstrip("/").rpartition("/")[2]
