"""Send HTTP requests through requests' adapters, with bounded waits, retries and redirects."""

import email.utils
import re
import ssl
import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from functools import cache
from http.client import responses
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urljoin, urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth
from requests.cookies import RequestsCookieJar, extract_cookies_to_jar
from requests.utils import (
    DEFAULT_CA_BUNDLE_PATH,
    get_environ_proxies,
    get_netrc_auth,
    should_bypass_proxies,
)
from urllib3.util import create_urllib3_context

from gpuresolve import __version__
from gpuresolve.index_config import is_url
from gpuresolve.net.credentials import Credentials, UrlOrigin, get_origin
from gpuresolve.net.errors import (
    FetchError,
    StatusError,
    TimedOutError,
    TooLargeError,
    TransientError,
)
from gpuresolve.net.limits import SizeLimit, get_content_length
from gpuresolve.net.links import get_file_name
from gpuresolve.net.settings import find_ca_bundle, find_proxy, load_conda_config, load_pip_config
from gpuresolve.progress import ByteCount, report
from gpuresolve.redaction import redact_url

T = TypeVar("T")

DEFAULT_TIMEOUT = 20.0
DEFAULT_RETRIES = 3
INITIAL_BACKOFF = 0.25
_MAX_BACKOFF = 60
_MAX_REDIRECTS = 10
_CONNECTIONS = 32
_CHUNK = 2**18
_MIN_BYTES_PER_SECOND = 1000
_MAX_SERVER_FAILURES = 3
_REDIRECT_STATUSES = (301, 302, 303, 307, 308)
_RETRY_STATUSES = (408, 429, 500, 502, 503, 504, 520, 522, 524, 527)
_HEADERS = {"User-Agent": f"gpuresolve/{__version__}", "Accept": "*/*", "Accept-Encoding": "gzip"}
_GZIP = ("gzip", "x-gzip", "deflate")
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_TRUNCATED = "the answer was cut short or garbled"
_CONNECTION_ERRORS = (OSError, ValueError, urllib3.exceptions.HTTPError)
_LOGIN_HINT = "put the login in ~/.netrc, or in the address as https://USER:PASSWORD@host/"


class _TlsAdapter(HTTPAdapter):
    """Shares one TLS context. requests would load the CA bundle again for every connection."""

    def __init__(self, make_context: Callable[[], ssl.SSLContext]) -> None:
        super().__init__(pool_maxsize=_CONNECTIONS)
        self._get_context, self._lock = cache(make_context), threading.Lock()

    def build_connection_pool_key_attributes(self, request: Any, *_: Any, **__: Any) -> Any:
        host, _pool = super().build_connection_pool_key_attributes(request, True)
        with self._lock:
            return host, {"cert_reqs": "CERT_REQUIRED", "ssl_context": self._get_context()}

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """Leave the pool as it is: its context verifies."""


class Transport:
    """An HTTP session that is safe to share between threads."""

    def __init__(
        self,
        credentials: Credentials,
        closed: threading.Event,
        timeout: float | None,
        retries: int | None,
    ) -> None:
        self._credentials = credentials
        self.bytes_received = 0
        self._pip, self._conda = load_pip_config(), load_conda_config()
        self._timeout = timeout or DEFAULT_TIMEOUT
        self._retries = DEFAULT_RETRIES if retries is None else retries
        self._failures: Counter[tuple[UrlOrigin, str]] = Counter()
        self._lock = threading.Lock()
        self._closed = closed
        # A Session would take as long as the request, and read a redirect's body without a limit.
        self._adapters = {
            "http": HTTPAdapter(pool_maxsize=_CONNECTIONS),
            "https": _TlsAdapter(self._make_tls_context),
        }
        self._cookies = RequestsCookieJar()
        self._get_proxies, self._get_netrc_login = cache(self._find_proxies), cache(get_netrc_auth)

    def close(self) -> None:
        for adapter in self._adapters.values():
            adapter.close()

    def call_with_retries(self, url: str, attempt: Callable[[], T]) -> T:
        """Return `attempt()`, retrying transient failures. Give up on a server that stays down."""
        # One server may front several indexes, of which only one is down.
        service, tries = (get_origin(url), urlsplit(url).path[1:].partition("/")[0]), 0
        while self._failures[service] < _MAX_SERVER_FAILURES:
            try:
                result = attempt()
            except TransientError as error:
                if (error.wait or 0) > _MAX_BACKOFF:
                    cause = f"{error.cause}, and asks us to wait {error.wait:.0f} s"
                    raise FetchError(url, cause, hint="try again later") from None
                if tries == self._retries or (tries and isinstance(error, TimedOutError)):
                    self._failures[service] += error.wait is None
                    raise
                pause = max(error.wait or 0, min(INITIAL_BACKOFF * 2**tries, _MAX_BACKOFF))
                with report(
                    f"waiting {pause:.2g} s to ask for {self._name(url)} again: {error.cause}"
                ):
                    self._closed.wait(pause)
                tries += 1
            else:
                self._failures[service] = 0
                return result
        raise TransientError(url, "the server has stopped answering")

    def open(self, url: str, headers: Mapping[str, str]) -> requests.Response:
        """Send one GET, follow redirects, and return a 200, 206 or 304 with its body unread."""
        location = self._credentials.extract_login(url)
        for _ in range(_MAX_REDIRECTS + 1):
            with report(lambda: f"waiting for the server to send {self._name(url)}"):
                response = self._send(url, location, headers)
            if response.status_code in (200, 206, 304):
                return response
            _discard(response)
            if response.status_code not in _REDIRECT_STATUSES:
                raise _make_status_error(url, response)
            location = self._credentials.extract_login(_resolve_redirect(url, location, response))
        raise FetchError(url, f"it redirects more than {_MAX_REDIRECTS} times")

    def iter_body(
        self, url: str, response: requests.Response, limit: SizeLimit
    ) -> Generator[bytes]:
        """Yield the decoded body as it arrives. Raise TimedOutError if it arrives too slowly."""
        with response:
            if (get_content_length(response.headers) or 0) > limit.max_bytes:
                raise TooLargeError(url, limit)
            chunks = self._iter_raw_chunks(url, response)
            is_compressed = response.headers.get("Content-Encoding", "").lower() in _GZIP
            if is_compressed and response.status_code != 304:
                chunks = _decompress_gzip(chunks)
            size = 0
            try:
                for chunk in chunks:
                    if (size := size + len(chunk)) > limit.max_bytes:
                        raise TooLargeError(url, limit)
                    yield chunk
            except zlib.error:
                raise TransientError(url, _TRUNCATED, wait=0) from None

    def _iter_raw_chunks(self, url: str, response: requests.Response) -> Iterator[bytes]:
        count = ByteCount(f"downloading {self._name(url)}", get_content_length(response.headers))
        waited = 0.0
        with report(count.describe):
            while True:
                start = time.monotonic()
                if not (chunk := count.add(self._read_chunk(url, response))):
                    return
                waited += time.monotonic() - start
                if waited > self._timeout + count.done / _MIN_BYTES_PER_SECOND:
                    raise TimedOutError(url, "the answer comes too slowly")
                yield chunk

    def _name(self, url: str) -> str:
        """Return the name of a file or a project, for the progress line."""
        path = redact_url(url).partition("?")[0].rstrip("/")
        return get_file_name(self._credentials.hide_secrets(path))

    def _read_chunk(self, url: str, response: requests.Response) -> bytes:
        self._check_open(url)
        try:
            chunk: bytes = response.raw.read1(_CHUNK, decode_content=False)
        except urllib3.exceptions.TimeoutError:
            raise self._make_timeout_error(url) from None
        except _CONNECTION_ERRORS:
            raise TransientError(url, _TRUNCATED, wait=0) from None
        with self._lock:
            self.bytes_received += len(chunk)
        return chunk

    def _send(self, url: str, location: str, headers: Mapping[str, str]) -> requests.Response:
        self._check_open(url)
        scheme, host, *_ = urlsplit(location)
        if scheme not in self._adapters:
            raise FetchError(url, "it is not an http or https address")
        server = f"{scheme}://{host}"
        login = self._credentials.get_login(location) or self._get_netrc_login(server)
        try:
            request = requests.PreparedRequest()
            request.prepare_method("GET")
            request.prepare_url(location, None)
            request.prepare_headers({**_HEADERS, **headers})
            if self._cookies:
                request.prepare_cookies(self._cookies.copy())
            if login:
                request.prepare_auth(HTTPBasicAuth(*login))
            response = self._adapters[scheme].send(
                request, stream=True, timeout=self._timeout, proxies=self._get_proxies(server)
            )
        except _CONNECTION_ERRORS as error:
            # The libraries' own messages may quote a URL with its token.
            raise self._translate_error(url, error) from None
        if "Set-Cookie" in response.headers:
            extract_cookies_to_jar(self._cookies, request, response.raw)  # type: ignore[no-untyped-call]
        return response

    def _translate_error(self, url: str, error: BaseException) -> FetchError:
        root = error
        while inner := root.__cause__ or root.__context__:
            root = inner
        if isinstance(root, ssl.SSLCertVerificationError):
            cause = f"its certificate is not trusted ({root.verify_message})"
            return FetchError(url, cause, hint="name your CA bundle in SSL_CERT_FILE")
        if isinstance(root, TimeoutError):
            return self._make_timeout_error(url)
        detail = getattr(root, "strerror", None) or type(root).__name__
        if isinstance(error, requests.exceptions.ProxyError):
            status = re.search(r"Tunnel connection failed: ([0-9]{3})", str(root))
            return TransientError(url, f"the proxy failed ({status[1] if status else detail})")
        if isinstance(error, requests.ConnectionError):
            return TransientError(url, f"the connection failed ({detail})")
        return FetchError(url, f"the request could not be made ({detail})")

    def _make_timeout_error(self, url: str) -> TimedOutError:
        return TimedOutError(url, f"timed out after {self._timeout:g} s")

    def _check_open(self, url: str) -> None:
        if self._closed.is_set():
            raise FetchError(url, "interrupted")

    def _find_proxies(self, url: str) -> dict[str, str]:
        """Return the environment's proxies, or else pip's or conda's."""
        scheme = get_origin(url)[0]
        proxy = find_proxy(scheme, self._pip, self._conda)
        if not proxy or should_bypass_proxies(url, None):
            return get_environ_proxies(url)
        return {scheme: proxy}

    def _make_tls_context(self) -> ssl.SSLContext:
        context = create_urllib3_context()
        bundle = find_ca_bundle(self._pip, self._conda) or DEFAULT_CA_BUNDLE_PATH
        context.load_verify_locations(*((None, bundle) if Path(bundle).is_dir() else (bundle,)))
        if certificate := self._pip.get("client-cert"):
            context.load_cert_chain(certificate)
        return context


def _decompress_gzip(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield decompressed chunks of bounded size. Raise zlib.error if truncated or corrupt.

    urllib3's own decoder would accept a truncated stream as complete.
    """
    stream = zlib.decompressobj(_GZIP_OR_ZLIB)
    for chunk in chunks:
        while chunk:
            if stream.eof:
                stream = zlib.decompressobj(_GZIP_OR_ZLIB)
            if piece := stream.decompress(chunk, _CHUNK):
                yield piece
            chunk = stream.unused_data if stream.eof else stream.unconsumed_tail
    if not stream.eof:
        raise zlib.error("the stream has no end")


def _discard(response: requests.Response) -> None:
    """Close a response, first draining a short body so that the connection can be reused."""
    length = get_content_length(response.headers)
    if length is not None and length <= _MIN_BYTES_PER_SECOND:
        response.raw.drain_conn()
    response.close()


def _resolve_redirect(url: str, location: str, response: requests.Response) -> str:
    try:
        target = urljoin(location, response.headers["Location"])
    except (KeyError, ValueError):
        target = ""
    if not is_url(target) or not target.startswith("http"):
        raise FetchError(url, "it redirects to something that is not an http or https address")
    if location.startswith("https:") and not target.startswith("https:"):
        raise FetchError(url, "it redirects from https to plain http")
    return target


def _make_status_error(url: str, response: requests.Response) -> FetchError:
    status = response.status_code
    cause = f"the server answered {status} {responses.get(status, '')}".rstrip()
    if status in _RETRY_STATUSES:
        wait = _parse_retry_after(response.headers.get("Retry-After", ""))
        return TransientError(url, cause, wait)
    return StatusError(url, status, cause, _LOGIN_HINT if status in (401, 403) else None)


def _parse_retry_after(text: str) -> float:
    """Return the seconds to wait, from a Retry-After header with a number or a date."""
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text.strip()):
        return float(text)
    try:
        return max(0, email.utils.parsedate_to_datetime(text).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 0
