"""The users and passwords that came inside URLs, each kept for its own server."""

import re
from collections.abc import Iterable
from itertools import takewhile
from urllib.parse import quote, unquote_to_bytes, urlsplit

from gpuresolve.redaction import SECRET_PARAMETERS

Login = tuple[bytes, bytes]
Origin = tuple[str, str, int]

# Apart, each opens with a literal, which makes the search fast.
_CREDENTIALS_IN_URLS = (
    re.compile(rb""":\\?/\\?/[^/\s"'<>@]++@"""),
    re.compile(rb"""\?[^\s"'<>?]*?(?i:%b)[\w-]{0,20}=""" % SECRET_PARAMETERS.encode()),
    re.compile(rb"/t/[\w-]++/"),
)


def origin_of(url: str) -> Origin:
    parts = urlsplit(url)
    return (
        parts.scheme,
        parts.hostname or "",
        parts.port or (443 if parts.scheme == "https" else 80),
    )


class Credentials:
    """Lets every later URL, a page's links among them, go about without its password."""

    def __init__(self) -> None:
        self._logins: dict[Origin, dict[str, Login]] = {}
        self._secrets: frozenset[bytes] = frozenset()

    def add_secrets(self, values: Iterable[str]) -> None:
        """Remember text that no pattern could tell from an ordinary part of an address."""
        spellings = (each for value in values for each in (value, quote(value)))
        self._secrets |= {each.encode(errors="replace") for each in spellings}

    def are_in(self, document: bytes) -> bool:
        """Some indexes repeat our login in their links, or sign them."""
        return any(pattern.search(document) for pattern in _CREDENTIALS_IN_URLS) or any(
            secret in document for secret in self._secrets
        )

    def take_from(self, url: str) -> str:
        """Remember a URL's login, and return the URL without it."""
        parts = urlsplit(url)
        if parts.username is None:
            return url
        login = unquote_to_bytes(parts.username), unquote_to_bytes(parts.password or "")
        logins = self._logins.setdefault(origin_of(url), {})
        logins[parts.path] = login
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    def login_for(self, url: str) -> Login | None:
        """Of a server's logins, that of the nearest path: it may host several indexes."""
        scheme, host, port = origin = origin_of(url)
        logins = self._logins.get(origin)
        if not logins and (scheme, port) == ("https", 443):
            logins = self._logins.get(("http", host, 80))
        if not logins:
            return None
        path = urlsplit(url).path
        return logins[max(list(logins), key=lambda known: _shared_folders(known, path))]


def _shared_folders(one: str, other: str) -> int:
    pairs = zip(one.split("/"), other.split("/"), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
