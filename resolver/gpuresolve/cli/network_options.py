"""The options that say where packages come from, and whether the network may be used."""

import argparse
import os
import re

from gpuresolve.api.client import Client
from gpuresolve.cli.console import warn
from gpuresolve.errors import InputError
from gpuresolve.index_config import DEFAULT_VARIANT_INDEX, parse_location
from gpuresolve.model.request import DEFAULT_SEARCH_LIMIT

_MAX_TIMEOUT = 3600
_MAX_RETRIES = 20
_MAX_SEARCH_LIMIT = 10**9


def add_network_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "mirrors and network", "Each has a variable too: --index-url is GPURESOLVE_INDEX_URL."
    )
    group.add_argument("--offline", action="store_true", help="use only the cache and local files")
    group.add_argument("--index-url", metavar="URL", help="the package index (default: pip's)")
    group.add_argument(
        "--extra-index-url", metavar="URL", action="append", help="a further package index"
    )
    group.add_argument(
        "--torch-index-url", metavar="URL", help=f"a mirror of {DEFAULT_VARIANT_INDEX}"
    )
    group.add_argument(
        "--channel-alias", metavar="URL", help="a mirror that holds conda channels by name"
    )
    group.add_argument(
        "--channel-url", metavar="NAME=URL", action="append", help="a mirror of one conda channel"
    )
    group.add_argument(
        "--source-alias", metavar="URL", help="a mirror that holds the wheel sources by name"
    )
    group.add_argument(
        "--source-url", metavar="NAME=URL", action="append", help="a mirror of one wheel source"
    )
    group.add_argument("--timeout", metavar="SECONDS", help="how long a server may stay silent")
    group.add_argument("--retries", metavar="N", help="how often a failed request is repeated")


def add_search_limit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--search-limit",
        metavar="N",
        help=f"give up after rejecting this many releases (default: {DEFAULT_SEARCH_LIMIT})",
    )


def make_client(options: argparse.Namespace, *, with_mirrors: bool = True) -> Client:
    """Return a client with each setting from its option, else from its variable."""

    def parse_urls(name: str) -> list[str]:
        return [parse_location(*given) for given in _list_values(options, name) if with_mirrors]

    def parse_named(kind: str, example: str) -> dict[str, str]:
        given = _list_values(options, f"{kind}_url") if with_mirrors else ()
        return dict(_parse_named_url(*pair, kind, example) for pair in given)

    switch = os.environ.get("GPURESOLVE_OFFLINE", "").strip().lower()
    retries = _parse_number(options, "retries", 0, _MAX_RETRIES)
    return Client(
        index_url=next(iter(parse_urls("index_url")), None),
        extra_index_urls=parse_urls("extra_index_url"),
        torch_index_url=next(iter(parse_urls("torch_index_url")), None),
        channel_alias=next(iter(parse_urls("channel_alias")), None),
        channel_urls=parse_named("channel", "pytorch"),
        source_alias=next(iter(parse_urls("source_alias")), None),
        source_urls=parse_named("source", "pyg"),
        offline=options.offline or switch not in ("", "0", "false", "no", "off"),
        timeout=_parse_number(options, "timeout", 0.01, _MAX_TIMEOUT),
        retries=None if retries is None else int(retries),
        search_limit=int(
            _parse_number(options, "search_limit", 1, _MAX_SEARCH_LIMIT, whole=True)
            or DEFAULT_SEARCH_LIMIT
        ),
        refresh=getattr(options, "refresh", False),
        warn=warn,
    )


def _list_values(options: argparse.Namespace, name: str) -> list[tuple[str, str]]:
    """Return a setting's values, each with the option or variable that it came from."""
    if (value := getattr(options, name, None)) is not None:
        option = "--" + name.replace("_", "-")
        return [(text, option) for text in (value if isinstance(value, list) else [value])]
    variable = f"GPURESOLVE_{name.upper()}"
    value = os.environ.get(variable, "").strip()
    texts = value.split() if name in ("extra_index_url", "channel_url", "source_url") else [value]
    return [(text, variable) for text in texts if text]


def _parse_named_url(text: str, setting: str, kind: str, example: str) -> tuple[str, str]:
    name, equals, url = text.partition("=")
    if not equals or not re.fullmatch(r"\w[\w./-]*", name, re.ASCII):
        raise InputError(
            f"{setting} needs a {kind}'s name and its URL",
            hint=f"write it like {example}=https://mirror.example/{example}",
        )
    return name, parse_location(url, setting)


def _parse_number(
    options: argparse.Namespace, name: str, least: float, most: float, *, whole: bool = False
) -> float | None:
    for text, setting in _list_values(options, name):
        kind, pattern = ("whole number", "[0-9]+") if whole else ("number", r"[0-9]*\.?[0-9]+")
        if not re.fullmatch(pattern, text) or not least <= float(text) <= most:
            raise InputError(f"{setting} must be a {kind} from {least} to {most}, not {text!r}")
        return float(text)
    return None
