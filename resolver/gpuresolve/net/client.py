"""The one way to the network: documents by URL, through the cache."""

import threading
import time
from collections.abc import Callable
from functools import cached_property
from types import TracebackType
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

from gpuresolve.addresses import Addresses
from gpuresolve.catalog.paths import cache_folder
from gpuresolve.net import limits
from gpuresolve.net.cache import Cache, Entry
from gpuresolve.net.credentials import Credentials
from gpuresolve.net.faults import FetchError, StatusError, TransientError
from gpuresolve.net.folders import is_local, read_local
from gpuresolve.net.freshness import VALIDATORS, lifetime
from gpuresolve.net.limits import Limit
from gpuresolve.net.pages import is_cut_short
from gpuresolve.net.settings import package_indexes

if TYPE_CHECKING:
    from gpuresolve.net.transport import Transport

T = TypeVar("T")


class Document(NamedTuple):
    url: str
    """Where it was found, after redirects: the base of its links."""
    body: bytes
    content_type: str = ""


class Client:
    """Shared by all threads of a run. Leaving its `with` block stops their requests."""

    def __init__(
        self,
        addresses: Addresses,
        *,
        offline: bool = False,
        timeout: float | None = None,
        retries: int | None = None,
    ) -> None:
        self.addresses = addresses
        self.offline = offline
        self.may_reuse = False
        """Whether a page that is still fresh is taken without asking."""
        self.has_reused = False
        self.on_connect: Callable[[], None] = lambda: None
        """Called once, before the first request."""
        self.cache = Cache(cache_folder())
        self.credentials = Credentials()
        self._timeout, self._retries = timeout, retries
        self._transport: Transport | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        """Also makes the requests of other threads stop at their next chunk or pause."""
        self._closed.set()
        if self._transport:
            self._transport.close()

    @property
    def transport(self) -> "Transport":
        """Made at first use: a run that the cache serves whole never imports requests."""
        with self._lock:
            if self._transport is None:
                from gpuresolve.net.transport import Transport

                self._transport = Transport(
                    self.credentials, self._closed, self.offline, self._timeout, self._retries
                )
                self.on_connect()
            return self._transport

    @cached_property
    def indexes(self) -> tuple[str, ...]:
        """The main package index, then the extra ones."""
        return package_indexes(self.addresses)

    def fetch(
        self,
        url: str,
        parse: Callable[[Document], T],
        *,
        accept: str = "*/*",
        limit: Limit = limits.PAGE,
        keep: bool = True,
    ) -> T:
        """Read a document that may change, asking only whether it has where it is cached.

        It is cached only once `parse` has taken it, so a login page never replaces a listing.
        `parse` refuses with a ValueError.
        """
        if is_local(url):
            return _parsed(url, parse, Document(url, read_local(url, limit)))
        url = self.credentials.take_from(url)
        key = f"{accept} {url}"
        cached = self.cache.get(key) if keep else None
        if cached and not (cached.body or "status" in cached.notes):
            cached = None
        if cached and (self.offline or self._reuses(key)):
            return _parsed(url, parse, _document(url, cached))
        try:
            entry, seconds = self.transport.retrying(
                url, lambda: self._ask(url, accept, limit, cached)
            )
        except StatusError as error:
            if keep and not cached and (error.is_missing or error.status == 403):
                # Offline, an index that lacks a project must not look like one never asked.
                self.cache.put(key, b"", status=str(error.status), cause=error.cause)
            raise
        result = _parsed(url, parse, _document(url, entry))
        stored = entry.notes.get("location", "").encode(), entry.body
        if not keep or (entry != cached and any(map(self.credentials.are_in, stored))):
            seconds = 0
        elif entry != cached:
            self.cache.put(key, entry.body, **entry.notes)
        if seconds or self._is_fresh(key):
            now = time.time()
            self.cache.put(f"fresh {key}", b"", since=repr(now), until=repr(now + seconds))
        return result

    def _reuses(self, key: str) -> bool:
        reuses = self.may_reuse and self._is_fresh(key)
        if reuses:
            self.has_reused = True
        return reuses

    def _is_fresh(self, key: str) -> bool:
        """By a small entry of its own, which spares rewriting a page that has not changed."""
        span = self.cache.get(f"fresh {key}")
        return bool(span and float(span.notes["since"]) <= time.time() < float(span.notes["until"]))

    def _ask(self, url: str, accept: str, limit: Limit, cached: Entry | None) -> tuple[Entry, int]:
        """The page as it is now, and for how many seconds it stays fresh."""
        # An earlier release may have cached a page that was cut short.
        known = cached.notes if cached and not is_cut_short(cached.body, has_length=False) else {}
        conditions = {ask: known[told] for told, ask in VALIDATORS.items() if told in known}
        # max-age=0 makes a caching proxy revalidate, so that today's release shows.
        headers = {"Accept": accept, "Cache-Control": "max-age=0", **conditions}
        response = self.transport.open(url, headers)
        body = b"".join(self.transport.body(url, response, limit))
        if response.status_code == 304 and cached and conditions:
            response.headers.update(known)
            return cached, lifetime(url, response.headers)
        if response.status_code != 200:
            raise FetchError(url, f"the server answered {response.status_code} unasked")
        framing = ("Content-Length", "Transfer-Encoding", "Content-Encoding")
        if limit is limits.PAGE and is_cut_short(body, any(h in response.headers for h in framing)):
            raise TransientError(url, "the page is empty or cut short", wait=0)
        wanted = (*VALIDATORS, "Content-Type")
        notes = {name: response.headers[name] for name in wanted if name in response.headers}
        if response.url != url:
            notes["location"] = response.url
        return Entry(body, notes), lifetime(url, response.headers)


def _document(url: str, entry: Entry) -> Document:
    if "status" in entry.notes:
        raise StatusError(url, int(entry.notes["status"]), f"{entry.notes['cause']} last time")
    return Document(
        entry.notes.get("location", url), entry.body, entry.notes.get("Content-Type", "")
    )


def _parsed(url: str, parse: Callable[[Document], T], document: Document) -> T:
    try:
        return parse(document)
    except ValueError as error:
        hint = "check the address; a mirror or proxy that wants a login takes it from ~/.netrc"
        raise FetchError(url, str(error), hint) from None
