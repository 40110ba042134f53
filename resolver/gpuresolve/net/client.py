"""The HTTP client through which all network access goes, with caching and revalidation."""

import re
import threading
import time
from codecs import BOM_UTF8
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

from gpuresolve.catalog.data import find_cache_folder
from gpuresolve.index_config import IndexConfig
from gpuresolve.net import limits
from gpuresolve.net.cache import VALIDATORS, Cache, CacheEntry, compute_lifetime
from gpuresolve.net.credentials import Credentials
from gpuresolve.net.errors import FetchError, StatusError, TransientError
from gpuresolve.net.limits import SizeLimit
from gpuresolve.net.links import is_local, read_local
from gpuresolve.net.settings import get_index_urls

if TYPE_CHECKING:
    from gpuresolve.net.transport import Transport


T = TypeVar("T")

_SAMPLE_BYTES = 4096


class FetchedDocument(NamedTuple):
    url: str
    """The final URL after redirects, against which relative links resolve."""
    body: bytes
    content_type: str = ""
    may_be_cached: bool = False
    """Whether it came from a server, and holds no credentials."""


class HttpClient:
    """A caching client shared by all threads of a run. Closing it cancels their requests."""

    def __init__(
        self,
        addresses: IndexConfig,
        *,
        offline: bool = False,
        timeout: float | None = None,
        retries: int | None = None,
    ) -> None:
        self.index_config = addresses
        self.offline = offline
        self.may_reuse = False
        """Whether a fresh cached page may be used without revalidation."""
        self.has_reused = False
        self.on_connect: Callable[[], None] = lambda: None
        """Called once, before the first request."""
        self.cache = Cache(find_cache_folder())
        self.credentials = Credentials()
        self.timeout, self.retries = timeout, retries
        self._transport: Transport | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections, and stop other threads' requests at their next chunk or retry."""
        self._closed.set()
        self.cache.close()
        if self._transport:
            self._transport.close()

    def connect(self, url: str) -> "Transport":
        """Return the transport with which to request a URL, or raise FetchError when offline.

        It is created here, so that an offline or fully cached run never imports requests.
        """
        if self.offline:
            raise FetchError(url, "it is not in the cache", hint="run once without --offline")
        with self._lock:
            if self._transport is None:
                from gpuresolve.net.transport import Transport

                self._transport = Transport(
                    self.credentials, self._closed, self.timeout, self.retries
                )
                self.on_connect()
            return self._transport

    @cached_property
    def indexes(self) -> tuple[str, ...]:
        """The main package index, then the extra ones."""
        return get_index_urls(self.index_config)

    def fetch(
        self,
        url: str,
        parse: Callable[[FetchedDocument], T],
        *,
        accept: str = "*/*",
        limit: SizeLimit = limits.PAGE,
        keep: bool = True,
    ) -> T:
        """Fetch a document and return `parse(document)`, revalidating any cached copy.

        `parse` rejects a document by raising ValueError. Only accepted documents are cached, so a
        login page never replaces a listing.
        """
        if is_local(url):
            return _parse_document(url, parse, FetchedDocument(url, read_local(url, limit)))
        url = self.credentials.extract_login(url)
        key = f"{accept} {url}"
        cached = self.cache.get(key) if keep else None
        if cached and not (cached.body or "status" in cached.metadata):
            cached = None
        is_reusable = cached and not self.offline and self.may_reuse and self._is_fresh(key)
        if is_reusable:
            self.has_reused = True
        if cached and (self.offline or is_reusable):
            return _parse_document(url, parse, _to_document(url, cached))
        try:
            entry, seconds = self.connect(url).call_with_retries(
                url, lambda: self._request_page(url, accept, limit, cached)
            )
        except StatusError as error:
            if keep and not cached and (error.is_missing or error.status == 403):
                # Cache the 404 or 403, so that an offline run can tell it from a cache miss.
                self.cache.put(key, b"", status=str(error.status), cause=error.cause)
            raise
        stored = entry.metadata.get("location", "").encode(), entry.body
        keep = keep and (entry == cached or not any(map(self.credentials.has_secrets, stored)))
        result = _parse_document(url, parse, _to_document(url, entry)._replace(may_be_cached=keep))
        if not keep:
            seconds = 0
        elif entry != cached:
            self.cache.put(key, entry.body, **entry.metadata)
        if seconds or self._is_fresh(key):
            now = time.time()
            self.cache.put(f"fresh {key}", b"", since=repr(now), until=repr(now + seconds))
        return result

    def _is_fresh(self, key: str) -> bool:
        """Return whether a page is fresh, by a separate entry that avoids rewriting the page."""
        span = self.cache.get(f"fresh {key}")
        if span is None:
            return False
        return float(span.metadata["since"]) <= time.time() < float(span.metadata["until"])

    def _request_page(
        self, url: str, accept: str, limit: SizeLimit, cached: CacheEntry | None
    ) -> tuple[CacheEntry, int]:
        """Return the current page and its freshness lifetime in seconds."""
        # An earlier release may have cached a page that was cut short.
        known = {} if not cached or is_cut_short(cached.body, has_length=False) else cached.metadata
        conditions = {header: known[name] for name, header in VALIDATORS.items() if name in known}
        # max-age=0 makes a caching proxy revalidate, so that new releases are seen.
        headers = {"Accept": accept, "Cache-Control": "max-age=0", **conditions}
        transport = self.connect(url)
        response = transport.open(url, headers)
        body = b"".join(transport.iter_body(url, response, limit))
        if response.status_code == 304 and cached and conditions:
            response.headers.update(known)
            return cached, compute_lifetime(url, response.headers)
        if response.status_code != 200:
            raise FetchError(url, f"the server answered {response.status_code} unasked")
        framing = ("Content-Length", "Transfer-Encoding", "Content-Encoding")
        if limit is limits.PAGE and is_cut_short(body, any(h in response.headers for h in framing)):
            raise TransientError(url, "the page is empty or cut short", wait=0)
        wanted = (*VALIDATORS, "Content-Type")
        metadata = {name: response.headers[name] for name in wanted if name in response.headers}
        if response.url != url:
            metadata["location"] = response.url
        return CacheEntry(body, metadata), compute_lifetime(url, response.headers)


def _to_document(url: str, entry: CacheEntry) -> FetchedDocument:
    body, metadata = entry
    if "status" in metadata:
        raise StatusError(url, int(metadata["status"]), f"{metadata['cause']} last time")
    location, content_type = metadata.get("location", url), metadata.get("Content-Type", "")
    return FetchedDocument(location, body, content_type, may_be_cached=True)


def _parse_document(
    url: str, parse: Callable[[FetchedDocument], T], document: FetchedDocument
) -> T:
    try:
        return parse(document)
    except ValueError as error:
        hint = "check the address; a mirror or proxy that wants a login takes it from ~/.netrc"
        raise FetchError(url, str(error), hint) from None


def is_cut_short(body: bytes, has_length: bool) -> bool:
    """Return whether a page is empty or is truncated HTML.

    HTML may omit its closing tags, so their absence counts only if the server stated no length and
    merely closed the connection.
    """
    head = body[:_SAMPLE_BYTES].removeprefix(BOM_UTF8).lower().lstrip()
    tail = body[-_SAMPLE_BYTES:].lower()
    if not head.startswith(b"<"):
        return not head
    in_tag = tail.rfind(b"<") > tail.rfind(b">")
    in_link = tail.rfind(b"<a ") > tail.rfind(b"</a>") >= 0
    is_open = re.search(rb"<(html|body)", head) and not re.search(rb"</(html|body)", tail)
    return in_tag or in_link or bool(is_open and not has_length)
