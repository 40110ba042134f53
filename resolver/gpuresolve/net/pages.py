"""Index pages as links: PEP 691's JSON, PEP 503's HTML, and flat pages for `--find-links`.

These are pure functions. They skip an entry that is unsafe or no package, and raise ValueError
for a page that is not a listing at all.
"""

import html
import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote, urljoin

from gpuresolve.net.links import Link, as_sha256, link_to
from gpuresolve.text import decode

_PACKAGE_SUFFIXES = (".whl", ".tar.gz", ".zip", ".tar.bz2", ".tgz", ".tar.xz", ".egg", ".exe")
# html.parser takes quadratic time on unclosed tags. No part of these patterns can backtrack.
_TAG = re.compile(
    r"""<!--.*?(?:-->|\Z)|<(a|base)\s((?:[^<>"']++|"[^"]*+"?|'[^']*+'?)*+)""", re.I | re.S
)
_ATTRIBUTE = re.compile(r"""([^\s=]++)(?:\s*+=\s*+(?:"([^"]*+)"?|'([^']*+)'?|(\S*+)))?""")
_EDGE = 4096
_FOLDER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,100}")
_SPECIFIERS = re.compile(r"[0-9A-Za-z<>=!~*., +-]{1,500}")


def read_files(
    body: bytes, url: str, content_type: str = "", wanted: Callable[[str], bool] = bool
) -> list[Link]:
    """The package files on the page at `url`, in its order.

    Checking a link is most of the work, and `wanted` spares that by the file's name.
    """
    text = decode(body)
    is_json = _is_json(text, content_type)
    found = (_json_files if is_json else _html_files)(text, url, wanted)
    links = [
        link
        for link in found
        if link
        and link.filename.endswith(_PACKAGE_SUFFIXES)
        # A server must not make us read this machine's files.
        and (url.startswith("file:") or link.url.startswith("http"))
    ]
    if not links and not is_json:
        _check_is_listing(text)
    return links


def read_folders(body: bytes, url: str, content_type: str = "") -> list[str]:
    """The names directly below the page at `url`: an index's projects, or its variants."""
    text = decode(body)
    if _is_json(text, content_type):
        names = [entry.get("name") for entry in _json_entries(text, "projects")]
    else:
        names = [_child_name(url, href) for href, _ in _anchors(text, url)]
        if not any(names) or re.search(r"""(?i)type=["']?password""", text):
            _check_is_listing(text)
    safe = (name for name in names if isinstance(name, str) and _FOLDER_NAME.fullmatch(name))
    return [
        name for name in dict.fromkeys(safe) if not name.endswith((*_PACKAGE_SUFFIXES, ".html"))
    ]


def is_cut_short(body: bytes, has_length: bool) -> bool:
    """Whether a server's page is empty, or is HTML that stops before its end.

    HTML may leave its closing tags out, so their absence counts only if the server stated no
    length and merely closed the connection.
    """
    head, tail = body[:_EDGE].removeprefix(BOM_UTF8).lower().lstrip(), body[-_EDGE:].lower()
    if not head.startswith(b"<"):
        return not head
    in_tag = tail.rfind(b"<") > tail.rfind(b">")
    in_link = tail.rfind(b"<a ") > tail.rfind(b"</a>") >= 0
    is_open = re.search(rb"<(html|body)", head) and not re.search(rb"</(html|body)", tail)
    return in_tag or in_link or bool(is_open and not has_length)


def _is_json(text: str, content_type: str) -> bool:
    is_json = text.lstrip().startswith("{")
    if not is_json and "json" in content_type:
        raise ValueError("it sent something else in place of JSON, perhaps a login page")
    return is_json


def _json_entries(text: str, key: str) -> list[dict[str, Any]]:
    try:
        page = json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError("its JSON is cut short or malformed") from None
    meta = page.get("meta")
    if isinstance(meta, dict) and not str(meta.get("api-version", "1.0")).startswith("1."):
        raise ValueError("it uses a version of the simple API other than 1")
    if not isinstance(page.get(key), list):
        raise ValueError(f"its JSON has no list of {key}")
    return [entry for entry in page[key] if isinstance(entry, dict)]


def _json_files(text: str, url: str, wanted: Callable[[str], bool]) -> Iterator[Link | None]:
    for entry in _json_entries(text, "files"):
        href, filename = entry.get("url"), entry.get("filename")
        if not isinstance(href, str) or not isinstance(filename, str) or not wanted(filename):
            continue
        link = link_to(_absolute(url, href), filename)
        metadata = entry.get("core-metadata", entry.get("dist-info-metadata"))
        yield link and link._replace(
            sha256=_sha256_in(entry.get("hashes")) or link.sha256,
            requires_python=_matching(_SPECIFIERS, entry.get("requires-python")),
            yanked=entry.get("yanked") not in (None, False),
            has_metadata=metadata not in (None, False),
            metadata_sha256=_sha256_in(metadata),
        )


def _html_files(text: str, url: str, wanted: Callable[[str], bool]) -> Iterator[Link | None]:
    for href, attributes in _anchors(text, url):
        if not wanted(href.partition("#")[0].partition("?")[0].rpartition("/")[2]):
            continue
        link = link_to(href)
        metadata = attributes.get("data-core-metadata", attributes.get("data-dist-info-metadata"))
        yield link and link._replace(
            requires_python=_matching(_SPECIFIERS, attributes.get("data-requires-python")),
            yanked="data-yanked" in attributes,
            has_metadata=metadata not in (None, "false"),
            metadata_sha256=as_sha256((metadata or "").removeprefix("sha256=")),
        )


def _anchors(text: str, url: str) -> Iterator[tuple[str, Mapping[str, str]]]:
    """Each link's absolute URL and attributes."""
    for tag in _TAG.finditer(text):
        attributes = {
            name.lower(): html.unescape("".join(values))
            for name, *values in _ATTRIBUTE.findall(tag[2] or "")
        }
        if href := attributes.get("href", "").strip():
            if tag[1].lower() == "base":
                url = _absolute(url, href)
            else:
                yield _absolute(url, href), attributes


def _absolute(base: str, href: str) -> str:
    """Empty where it is no URL. urljoin would quietly drop a line break."""
    if href.startswith(("https://", "http://")):
        return href
    try:
        return urljoin(base, href) if href.isprintable() else ""
    except ValueError:
        return ""


def _child_name(url: str, href: str) -> str | None:
    def path(address: str) -> str:
        # Without the host: mirrors copy pages whose links still name the original.
        return re.sub(r"^\w+://[^/]*", "", address.partition("?")[0]).removesuffix("index.html")

    parent, _, name = path(href).rstrip("/").rpartition("/")
    return unquote(name) if unquote(parent) == unquote(path(url)).rstrip("/") else None


def _check_is_listing(text: str) -> None:
    """Tell an empty listing from some other page, which must not pass for "no files"."""
    words = re.sub(r"<[^<>]*+>", " ", text).strip()
    titled = re.search(r"(?i)links for|index of|directory listing|simple index", words)
    if re.search(r"(?i)<(form|input|script)\b|http-equiv=.?refresh", text) or (
        words and not titled
    ):
        raise ValueError("it sent a page that lists no packages, perhaps a login page")


def _sha256_in(hashes: object) -> str | None:
    return as_sha256(hashes.get("sha256")) if isinstance(hashes, dict) else None


def _matching(pattern: re.Pattern[str], value: object) -> str | None:
    return value if isinstance(value, str) and pattern.fullmatch(value) else None
