"""Read pip's and conda's configuration, without running either program."""

import configparser
import os
import re
import sys
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import platformdirs

from gpuresolve.catalog.data import find_cache_folder
from gpuresolve.errors import InputError
from gpuresolve.files import read_text
from gpuresolve.index_config import IndexConfig, join_url, parse_location
from gpuresolve.net.cache import Cache

_CONDA_SCALARS = ("channel_alias", "ssl_verify")


def get_index_urls(addresses: IndexConfig) -> tuple[str, ...]:
    """Return the URL of the main index, followed by those of the extra indexes."""
    index, extras = addresses.index, addresses.extra_indexes
    if addresses.inherit and not index:
        pip = load_pip_config()
        if text := pip.get("index-url"):
            index = parse_location(text, "pip's index-url")
        texts = pip.get("extra-index-url", "").split()
        extras = extras or tuple(parse_location(text, "pip's extra-index-url") for text in texts)
    return tuple(dict.fromkeys((index or _get_default_index(), *extras)))


def get_channel_url(addresses: IndexConfig, channel: str) -> str:
    """Return the URL of a conda channel that is given by name or by URL."""
    if "://" in channel:
        return parse_location(channel, "the channel")
    if channel in addresses.channel_urls:
        return addresses.channel_urls[channel]
    # Of the channels that `defaults` stands for, `main` has the packages that plans need.
    folder = "main" if channel == "defaults" else channel
    alias = addresses.channel_alias
    if addresses.inherit and not alias:
        conda = load_conda_config()
        if mirror := _find_mirror(conda, channel):
            return mirror
        if text := conda.get("channel_alias"):
            alias = parse_location(str(text), "conda's channel_alias")
    if alias:
        return join_url(alias, folder).removesuffix("/")
    from rattler import Channel

    return Channel(folder).base_url.rstrip("/")


def load_pip_config() -> dict[str, str]:
    """Return the options that `pip install` would use: its files in order, then `PIP_*`."""
    parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#", ";"))
    for path in filter(os.path.isfile, _iter_pip_config_files()):
        try:
            parser.read_string(read_text(path))
        except configparser.Error:
            # The parser's own message quotes the line, which may hold a password.
            raise InputError(f"pip's configuration {path} is not a valid INI file") from None
    options = [
        *(pair for name in ("global", "install") if name in parser for pair in parser.items(name)),
        *((name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")),
    ]
    return {key.lower().replace("_", "-").lstrip("-"): value for key, value in options if value}


def load_conda_config() -> dict[str, Any]:
    """Return the merged .condarc files, overridden by conda's environment variables."""
    settings: dict[str, Any] = {}
    for path in filter(os.path.isfile, _iter_conda_config_files()):
        for key, value in _read_condarc(path).items():
            both_maps = isinstance(value, dict) and isinstance(settings.get(key), dict)
            settings[key] = {**settings[key], **value} if both_maps else value
    for key in _CONDA_SCALARS:
        if value := os.environ.get(f"CONDA_{key.upper()}"):
            settings[key] = value
    return settings


def find_proxy(scheme: str, pip: Mapping[str, str], conda: Mapping[str, Any]) -> str | None:
    """Return pip's or conda's proxy, unless the environment names one."""
    servers = conda.get("proxy_servers")
    proxy = pip.get("proxy") or (isinstance(servers, dict) and servers.get(scheme))
    in_environment = any(name.lower() == f"{scheme}_proxy" for name in os.environ)
    return str(proxy) if proxy and not in_environment else None


def find_ca_bundle(pip: Mapping[str, str], conda: Mapping[str, Any]) -> str | None:
    """Return the file or folder of certificates that a setting names, else the system's file."""
    variables = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
    settings = [(name, os.environ.get(name)) for name in variables]
    settings.append(("pip's cert", pip.get("cert")))
    # conda's ssl_verify is a path, or a word such as `true` or `truststore`.
    if re.search(r"[/\\.]", verify := str(conda.get("ssl_verify"))):
        settings.append(("conda's ssl_verify", verify))
    for setting, value in settings:
        if value:
            if not (path := Path(value).expanduser()).exists():
                raise InputError(f"{setting} names the CA bundle {value}, which does not exist")
            return str(path)
    import ssl

    return ssl.get_default_verify_paths().cafile


def _get_default_index() -> str:
    """Return pypi-simple's default index, cached: importing it is a third of a warm run."""
    spec, cache = find_spec("pypi_simple"), Cache(find_cache_folder())
    key = f"default index {spec and spec.origin and Path(spec.origin).stat().st_mtime_ns}"
    if known := cache.get(key):
        return known.body.decode()
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    index = PYPI_SIMPLE_ENDPOINT.rstrip("/")
    cache.put(key, index.encode())
    return index


def _find_mirror(conda: dict[str, Any], channel: str) -> str | None:
    def get_entry(key: str) -> Any:
        return conda[key].get(channel) if isinstance(conda.get(key), dict) else None

    is_defaults = channel == "defaults"
    urls = conda.get("default_channels") if is_defaults else get_entry("mirrored_channels")
    if isinstance(urls, list) and urls and "://" in str(urls[0]):
        return parse_location(str(urls[0]), f"conda's mirror of {channel}")
    if root := get_entry("custom_channels"):
        url = parse_location(str(root), "conda's custom_channels")
        return join_url(url, channel).removesuffix("/")
    return None


def _read_condarc(path: Path) -> dict[str, Any]:
    import yaml

    from gpuresolve.yaml_limits import check_aliases

    text = os.path.expandvars(read_text(path))
    try:
        check_aliases(yaml.compose(text, yaml.SafeLoader), path)
        document = yaml.safe_load(text) or {}
    except (yaml.YAMLError, ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise InputError(f"conda's configuration {path} is not a valid YAML mapping")
    return document


def _iter_pip_config_files() -> Iterator[Path]:
    config_file = os.environ.get("PIP_CONFIG_FILE")
    if config_file == os.devnull:
        return
    name = "pip.ini" if os.name == "nt" else "pip.conf"
    system = platformdirs.site_config_dir("pip", appauthor=False, multipath=True)
    yield from (Path(folder, name) for folder in system.split(os.pathsep))
    yield Path("/etc", name)
    if not (config_file and Path(config_file).exists()):
        yield _get_home() / ("pip" if os.name == "nt" else ".pip") / name
        if sys.platform == "darwin":
            yield _get_home() / ".config" / "pip" / name
        yield platformdirs.user_config_path("pip", appauthor=False, roaming=True) / name
    # The pip that the user runs is the active environment's, which need not be ours.
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    yield Path(active or sys.prefix, name)
    if config_file:
        yield Path(config_file)


def _iter_conda_config_files() -> Iterator[Path]:
    def get_env_paths(*variables: str) -> list[Path]:
        return [Path(value) for value in map(os.environ.get, variables) if value]

    system = ["C:/ProgramData/conda"] if os.name == "nt" else ["/etc/conda", "/var/lib/conda"]
    folders = [
        *map(Path, system),
        *(program.parent.parent for program in get_env_paths("CONDA_EXE")),
        *get_env_paths("CONDA_ROOT", "MAMBA_ROOT_PREFIX"),
        *(folder / "conda" for folder in get_env_paths("XDG_CONFIG_HOME")),
        _get_home() / ".config" / "conda",
        _get_home() / ".conda",
        _get_home(),
        *get_env_paths("CONDA_PREFIX"),
    ]
    for folder in folders:
        yield from (folder / name for name in (".condarc", "condarc", ".mambarc"))
        yield from sorted(folder.glob("condarc.d/*.y*ml"))
    yield from get_env_paths("CONDARC", "MAMBARC")


def _get_home() -> Path:
    # Path.home() raises for a container's user who has no entry in /etc/passwd.
    return Path(os.path.expanduser("~"))  # noqa: PTH111
