"""Compute how long a cached response stays fresh."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

MAX_LIFETIME = 600
VALIDATORS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}

_LOOPBACK_HOST = re.compile(r"localhost|127(\.[0-9]+){3}|::1")


def lifetime(url: str, headers: Mapping[str, str]) -> int:
    """Return the seconds for which a response stays fresh (RFC 9111, with a cap).

    A response with no cache headers gets the maximum, unless it is from loopback. Having no
    validator, it would have to be downloaded again in full.
    """
    control = headers.get("Cache-Control", "").lower()
    if "no-cache" in control or "no-store" in control:
        return 0
    if max_age := re.search(r'\bmax-age="?([0-9]{1,12})', control):
        age = re.fullmatch(r"[0-9]{1,12}", headers.get("Age", ""))
        return max(0, min(int(max_age[1]) - int(age[0] if age else 0), MAX_LIFETIME))
    has_cache_headers = any(name in headers for name in (*VALIDATORS, "Expires", "Cache-Control"))
    if has_cache_headers or _LOOPBACK_HOST.fullmatch(urlsplit(url).hostname or ""):
        return 0
    return MAX_LIFETIME
