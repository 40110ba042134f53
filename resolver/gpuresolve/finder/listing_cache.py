"""Keep a JSON page's files by release, since sorting them out again is a third of a warm solve."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec

from gpuresolve.finder.listing import Listing
from gpuresolve.model.versions import parse_version
from gpuresolve.net.client import FetchedDocument, HttpClient
from gpuresolve.net.simple_api import PageEntry, get_json, parse_json_link

_SMALLEST_PAGE = 2**16
"""A smaller one is parsed sooner than a second file is read."""


@dataclass(slots=True)
class _KeptEntries:
    texts: Sequence[bytes]
    page: str

    def __iter__(self) -> Iterator[PageEntry]:
        return (("", partial(parse_json_link, text, self.page)) for text in self.texts)


def load_listing(
    http: HttpClient, page: FetchedDocument, subject: str, parse: Callable[[], Listing]
) -> Listing:
    """Return `parse()`, or what it gave before for the same bytes and `subject`."""
    if len(page.body) < _SMALLEST_PAGE or not page.may_be_cached or "json" not in page.content_type:
        return parse()
    key, stamp = f"listing-1 {subject} {page.url}", f"{len(page.body)} {zlib.crc32(page.body)}"
    if (kept := http.cache.get(key)) and kept.metadata.get("page") == stamp:
        texts = msgspec.msgpack.decode(kept.body)
        return Listing({parse_version(v): _KeptEntries(texts[v], page.url) for v in texts})
    listing = parse()
    texts = {str(v): list(map(get_json, files)) for v, files in listing.entries.items()}
    http.cache.put(key, msgspec.msgpack.encode(texts), page=stamp)
    return listing
