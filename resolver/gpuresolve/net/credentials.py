"""Store the logins found in URLs, and supply each only to its own server."""

import re
from collections.abc import Iterable
from itertools import takewhile
from urllib.parse import quote, unquote_to_bytes, urlsplit

from gpuresolve.redaction import SECRET_PARAMETERS

Login = tuple[bytes, bytes]
UrlOrigin = tuple[str, str, int]

# Each with bytes that it holds: a search for those clears a page of megabytes far sooner.
_CREDENTIALS_IN_URLS = {
    b"@": re.compile(rb""":\\?/\\?/[^/\s"'<>@]++@"""),
    b"?": re.compile(rb"""\?[^\s"'<>?]*?(?i:%b)[\w-]{0,20}=""" % SECRET_PARAMETERS.encode()),
    b"/t/": re.compile(rb"/t/[\w-]++/"),
}


def get_origin(url: str) -> UrlOrigin:
    parts = urlsplit(url)
    default_port = 443 if parts.scheme == "https" else 80
    return parts.scheme, parts.hostname or "", parts.port or default_port


class Credentials:
    """Logins by server, so that URLs and the links on their pages need not carry passwords."""

    def __init__(self) -> None:
        self._logins: dict[UrlOrigin, dict[str, Login]] = {}
        self._secrets: frozenset[bytes] = frozenset()

    def add_secrets(self, values: Iterable[str]) -> None:
        """Remember secrets that no pattern could tell from an ordinary part of a URL."""
        spellings = (text for value in values for text in (value, quote(value)))
        self._secrets |= {text.encode(errors="replace") for text in spellings}

    def has_secrets(self, document: bytes) -> bool:
        """Return whether a page holds credentials: some indexes echo a login or sign links."""
        has_login = any(
            sign in document and pattern.search(document)
            for sign, pattern in _CREDENTIALS_IN_URLS.items()
        )
        return has_login or any(secret in document for secret in self._secrets)

    def hide_secrets(self, url: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            url = url.replace(secret.decode().rstrip("/") or "\0", "...")
        return url

    def extract_login(self, url: str) -> str:
        """Remember a URL's login, and return the URL without it."""
        parts = urlsplit(url)
        if parts.username is None:
            return url
        login = unquote_to_bytes(parts.username), unquote_to_bytes(parts.password or "")
        logins = self._logins.setdefault(get_origin(url), {})
        logins[parts.path] = login
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    def add_login(self, url: str) -> str:
        """Return the URL with its server's login, for another program to fetch."""
        parts = urlsplit(url)
        if parts.username is not None or not (login := self.get_login(url)):
            return url
        user, password = (quote(part, safe="") for part in login)
        return parts._replace(netloc=f"{user}:{password}@{parts.netloc}").geturl()

    def get_login(self, url: str) -> Login | None:
        """Return the server's login with the closest path, as it may host several indexes."""
        scheme, host, port = origin = get_origin(url)
        logins = self._logins.get(origin)
        if not logins and (scheme, port) == ("https", 443):
            logins = self._logins.get(("http", host, 80))
        if not logins:
            return None
        path = urlsplit(url).path
        return logins[max(list(logins), key=lambda known: _count_shared_segments(known, path))]


def _count_shared_segments(one: str, other: str) -> int:
    pairs = zip(one.split("/"), other.split("/"), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
