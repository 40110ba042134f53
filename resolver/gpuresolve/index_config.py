"""The configured package indexes and conda channels, and helpers for their URLs."""

import re
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from gpuresolve.errors import InputError
from gpuresolve.redaction import VARIABLE, redact_url

DEFAULT_VARIANT_INDEX = "https://download.pytorch.org/whl"

_SAFE_CHARACTERS = "%/:=&?~+!@,*[]"


class IndexConfig(NamedTuple):
    """Validated index and channel URLs.

    The fields may hold credentials, so write out only what the methods return.
    """

    index: str | None = None  # type: ignore[assignment]  # hides tuple.index
    """The main package index. If None, `net.settings` looks one up."""
    extra_indexes: tuple[str, ...] = ()
    variant_index: str = DEFAULT_VARIANT_INDEX
    """The root of PyTorch's index, which has a folder for each variant."""
    channel_alias: str | None = None
    channel_urls: Mapping[str, str] = MappingProxyType({})
    inherit: bool = False
    """Whether pip's and conda's configuration fill in what is unset."""
    source_alias: str | None = None
    """A mirror that has a folder for each source of prebuilt wheels."""
    source_urls: Mapping[str, str] = MappingProxyType({})

    def __repr__(self) -> str:
        return f"Addresses({' '.join(self.to_arguments())})"

    def get_variant_url(self, *parts: str) -> str:
        """Return the redacted URL of a folder, or of a wheel, on PyTorch's index."""
        url = join_url(redact_url(self.variant_index), *parts)
        return url.removesuffix("/") if parts and parts[-1].endswith(".whl") else url

    def find_source_url(self, name: str) -> str | None:
        """Return the mirror of a source of prebuilt wheels, with its credentials, if it has one."""
        return self.source_urls.get(name) or (
            self.source_alias and join_url(self.source_alias, name)
        )

    def format_channel(self, name: str) -> str:
        """Return a conda channel's redacted URL if one is configured, else its bare name."""
        if name in self.channel_urls:
            return redact_url(self.channel_urls[name])
        # conda does not apply its alias to these two names, or to a URL.
        is_absolute = "://" in name or name.startswith("${")
        if self.channel_alias and name not in ("defaults", "nodefaults") and not is_absolute:
            return join_url(redact_url(self.channel_alias), name).removesuffix("/")
        return name

    def to_arguments(self) -> list[str]:
        """Return the command-line options that reproduce these settings, without credentials."""
        custom = self.variant_index != DEFAULT_VARIANT_INDEX
        settings = [
            ("--index-url", "", self.index),
            *(("--extra-index-url", "", url) for url in self.extra_indexes),
            ("--torch-index-url", "", self.variant_index if custom else None),
            ("--channel-alias", "", self.channel_alias),
            *(
                ("--channel-url", f"{name}=", url)
                for name, url in sorted(self.channel_urls.items())
            ),
            ("--source-alias", "", self.source_alias),
            *(("--source-url", f"{name}=", url) for name, url in sorted(self.source_urls.items())),
        ]
        return [
            word
            for option, prefix, url in settings
            if url
            for word in (option, prefix + redact_url(url))
        ]


def parse_location(text: str, setting: str, base: Path = Path()) -> str:
    """Return a user's URL or folder as a quoted URL without a trailing slash."""
    text = re.sub(r"^[A-Za-z]+://", lambda scheme: scheme[0].lower(), text.strip())
    if text and "://" not in text and not text.startswith("file:") and _is_folder(base, text):
        return (base / Path(text).expanduser()).resolve().as_uri()
    if variable := re.search(VARIABLE, text):
        raise InputError(
            f"{setting} holds {variable[0]}, and variables are expanded only in requirement files",
            hint="name the address in a requirements file, or put its login in ~/.netrc",
        )
    if not is_url(text):
        # Do not echo the text: it may be invalid because of an unescaped password.
        raise InputError(
            f"{setting} is neither an http, https or file URL nor a folder that exists",
            hint="write it like https://mirror.example/path; percent-encode a password's / ? and #",
        )
    return quote_url(text.partition("#")[0].rstrip("/ "))


def is_url(text: str) -> bool:
    """Return whether the text is a valid http, https or file URL."""
    try:
        parts = urlsplit(text)
        has_host = bool(parts.hostname) and parts.port != 0 and " " not in parts.netloc
    except ValueError:
        return False
    if not text.isprintable():
        return False
    if text.startswith("file:"):
        return parts.path.startswith("/")
    return text.startswith(("http://", "https://")) and has_host


def quote_url(url: str) -> str:
    """Percent-encode the characters that are special to a shell or a requirements file."""
    return quote(url, safe=_SAFE_CHARACTERS)


def join_url(url: str, *parts: str) -> str:
    """Return the URL of a folder under `url`, skipping empty parts and keeping the query."""
    root, mark, query = url.partition("?")
    path = "".join(f"/{quote(part)}" for part in parts if part)
    return f"{root.rstrip('/')}{path}/{mark}{query}"


def append_to_path(url: str, ending: str) -> str:
    """Append text to the URL's path, keeping the query."""
    path, mark, query = url.partition("?")
    return f"{path}{ending}{mark}{query}"


def get_channel_name(channel: str) -> str:
    """Return a channel's short name: `pytorch` for a mirror's `…/cloud/pytorch/linux-64`."""
    path = re.sub(r"(/label/[^/]+)?(/((linux|win|osx)-\w+|noarch))?/*$", "", channel.lower())
    name = path.rpartition("/")[2]
    return "defaults" if name in ("main", "free") else name


def _is_folder(base: Path, text: str) -> bool:
    try:
        return (base / Path(text).expanduser()).is_dir()
    except (OSError, RuntimeError):
        return False
