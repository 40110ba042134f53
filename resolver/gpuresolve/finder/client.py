"""Fetch listings and metadata, each once, and ahead of the solver where that can be guessed."""

import contextlib
import json
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from gpuresolve.errors import InputError
from gpuresolve.finder.downloads import open_download
from gpuresolve.finder.listing import Listing, group_by_release, make_file_filter, parse_file_name
from gpuresolve.finder.listing_cache import load_listing
from gpuresolve.model.files import IndexLocation, Link, LocationKind, Metadata
from gpuresolve.model.target import Platform
from gpuresolve.net.archives import open_wheel
from gpuresolve.net.client import FetchedDocument, HttpClient
from gpuresolve.net.errors import FetchError
from gpuresolve.net.links import is_local, make_link
from gpuresolve.net.metadata import fetch_wheel_metadata
from gpuresolve.net.simple_api import (
    PageEntry,
    check_index_exists,
    fetch_page,
    fetch_project_page,
    parse_entries,
)

T = TypeVar("T")

_THREADS = 24
_PARSING = threading.Lock()
"""Parsed, a page takes several times its size, and parsing two at once is no faster."""


class IndexClient:
    """Remembers every answer. A failure is raised only to those who ask for that very thing."""

    def __init__(self, client: HttpClient) -> None:
        self.http = client
        self._answers: dict[Hashable, Future[Any]] = {}
        self._lock = threading.Lock()
        self._jobs: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._is_closed = False
        client.on_connect = self._start_workers

    def close(self) -> None:
        """Close the connections. Guesses that are still under way are of no more use."""
        self.http.close()
        self._is_closed = True
        for _ in range(_THREADS):
            self._jobs.put(None)

    def forget_reused(self) -> bool:
        """Ask the servers from now on, and return whether a cached page had been reused."""
        had_reused = self.http.may_reuse and self.http.has_reused
        self.http.may_reuse = False
        if had_reused:
            with self._lock:
                self._answers.clear()
        return had_reused

    def prefetch(self, job: Callable[..., object], *arguments: object) -> None:
        """Start a job whose only use is to leave answers ready.

        It is held while the cache serves everything: then threads only slow the solver down.
        """
        self._jobs.put(partial(job, *arguments))

    def get_listing(self, location: IndexLocation, name: str, platform: Platform) -> Listing | None:
        """Return a package's files by release, or None where the location has no such package."""
        return self.fetch_once(
            (location, name, platform), lambda: self._fetch_listing(location, name, platform)
        )

    def get_metadata(self, link: Link) -> Metadata:
        return self.fetch_once(link.url, lambda: self._fetch_metadata(link))

    def list_members(self, link: Link, pattern: str) -> list[str]:
        """Return the names in a wheel that match a glob."""
        key = f"members {pattern} {link.cache_key}"
        if cached := self.http.cache.get(key):
            return cached.body.decode().split()
        with open_wheel(self.http, link) as archive:
            names = archive.find(pattern)
        self.http.cache.put(key, "\n".join(names).encode())
        return names

    def fetch_once(self, key: Hashable, fetch: Callable[[], T]) -> T:
        """Return the answer for a key. The first to ask fetches it, so none waits in a queue."""
        with self._lock:
            is_first = key not in self._answers
            answer: Future[T] = Future() if is_first else self._answers[key]
            self._answers[key] = answer
        if is_first:
            try:
                answer.set_result(fetch())
            except BaseException as error:
                answer.set_exception(error)
                raise
        return answer.result()

    def _start_workers(self) -> None:
        # Daemon threads, unlike an executor's, let the program end while a server is silent.
        for _ in range(_THREADS):
            threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        for job in iter(self._jobs.get, None):
            if self._is_closed:
                return
            with contextlib.suppress(Exception):  # Whoever needs the answer gets its error.
                job()

    def _fetch_listing(
        self, location: IndexLocation, name: str, platform: Platform
    ) -> Listing | None:
        if location.kind is LocationKind.URL:
            return self._list_single_file(location.url, name)
        if location.kind is LocationKind.PAGE:
            entries = self.fetch_once(location, lambda: fetch_page(self.http, location.url, _parse))
            listing = group_by_release(name, entries)
            return listing if listing.versions else None
        if not location.url.startswith(self.http.index_config.variant_index):
            check_index_exists(location.url)

        def parse(page: FetchedDocument) -> Listing:
            return group_by_release(name, _parse(page, make_file_filter(platform)))

        return fetch_project_page(
            self.http,
            location.url,
            name,
            lambda page: load_listing(self.http, page, f"{name} {platform}", partial(parse, page)),
        )

    def _list_single_file(self, url: str, name: str) -> Listing:
        link = make_link(self.http.credentials.extract_login(url))
        if link is None:
            raise FetchError(url, "it is not the address of a wheel or a source archive")
        stated, version = parse_file_name(link.filename)
        if not link.is_wheel and (version is None or stated != name):
            metadata = self.get_metadata(link)
            stated, version = parse_file_name(f"{metadata.name}-{metadata.version}.zip")
        if version is None:
            raise InputError(
                f"{link.filename} has no static metadata: only running its code would tell what "
                f"{name} is and needs",
                hint="build a wheel of it with `pip wheel --no-deps`, and name that",
            )
        if stated != name:
            raise InputError(f"{link.filename} is named as {name}, but holds {stated}")
        return Listing({version: [(link.filename, lambda: link)]})

    def _fetch_metadata(self, link: Link) -> Metadata:
        if link.is_wheel:
            fields = fetch_wheel_metadata(self.http, link)
            python, requires = fields.get("requires_python"), fields.get("requires_dist", [])
            extras = fields.get("provides_extra", ())
            return Metadata(fields["name"], fields["version"], python, requires, extras=extras)
        key = f"sdist-3 {link.cache_key}"
        lasts = not is_local(link.url) and (link.sha256 or self.http.offline)
        # The entries of earlier kinds say less, so they serve only offline.
        keys = [key, *(f"sdist-{kind} {link.cache_key}" for kind in (2, 1) if self.http.offline)]
        if lasts and (cached := next(filter(None, map(self.http.cache.get, keys)), None)):
            known = Metadata(*json.loads(cached.body))
            return (
                known._replace(requires=[], is_complete=False) if known.requires is None else known
            )
        from gpuresolve.finder.sdists import read_sdist_metadata

        with open_download(self.http, link) as file:
            metadata = read_sdist_metadata(file, link)
        self.http.cache.put(key, json.dumps(metadata).encode())
        return metadata


def _parse(page: FetchedDocument, wanted: Callable[[str], bool] = bool) -> list[PageEntry]:
    with _PARSING:
        return parse_entries(page.body, page.url, page.content_type, wanted)
