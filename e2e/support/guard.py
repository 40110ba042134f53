"""Keeps every run to the package index, conda-forge and this machine.

The settings for all other sources point at a closed port, and no installer is given a file or
an argument that names another source.
"""

import os
import re
from functools import cache
from urllib.parse import urlsplit

import yaml

from gpuresolve.index_config import IndexConfig
from gpuresolve.net.client import HttpClient
from gpuresolve.net.settings import get_channel_url, get_index_urls, load_conda_config
from gpuresolve.net.simple_api import fetch_project_links
from tests.support.loopback import CLOSED_PORT, is_loopback

_OTHER_CHANNELS = ("pytorch", "nvidia", "defaults")
_INSTALLER_SETTINGS = ("GPURESOLVE_", "PIP_", "UV_", "CONDA", "MAMBA", "VIRTUAL_ENV")
_KEPT_SETTINGS = ("PIP_CERT", "PIP_DEFAULT_TIMEOUT", "CONDA_SSL_VERIFY", "MAMBA_SSL_VERIFY")


class OutOfBoundsError(AssertionError):
    """An installer was about to be sent somewhere else."""


def confine(patch, downloads):
    """Replace the installers' settings. Of the user's own, the two mirrors are kept."""
    index = get_index_urls(IndexConfig(inherit=True))[0]
    alias = load_conda_config().get("channel_alias")
    for name in list(os.environ):
        if name.startswith(_INSTALLER_SETTINGS) and name not in _KEPT_SETTINGS:
            patch.delenv(name)
    settings = {
        "GPURESOLVE_CACHE_DIR": downloads / "gpuresolve",
        "GPURESOLVE_TORCH_INDEX_URL": f"{CLOSED_PORT}/whl",
        "GPURESOLVE_SOURCE_ALIAS": f"{CLOSED_PORT}/sources",
        "GPURESOLVE_CHANNEL_URL": " ".join(f"{n}={CLOSED_PORT}/{n}" for n in _OTHER_CHANNELS),
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": index,
        "PIP_CACHE_DIR": downloads / "pip",
        "PIP_DISABLE_PIP_VERSION_CHECK": 1,
        # Compiling bytecode takes pip longer than all the rest.
        "PIP_COMPILE": 0,
        "UV_NO_CONFIG": 1,
        "UV_DEFAULT_INDEX": index,
        "UV_CACHE_DIR": downloads / "uv",
        "UV_PYTHON_DOWNLOADS": "never",
        "MAMBA_NO_RC": "true",
        "MAMBA_REGISTER_ENVS": "false",
        "MAMBA_ROOT_PREFIX": downloads / "mamba",
        "CONDA_PKGS_DIRS": downloads / "mamba" / "pkgs",
        **({"CONDA_CHANNEL_ALIAS": alias} if alias else {}),
    }
    for name, value in settings.items():
        patch.setenv(name, str(value))


def check_addresses(text):
    """Raise if a URL outside the comments of a file, or of a command, leads anywhere else."""
    uncommented = re.sub(r"(?m)(^|\s)#.*", "", text)
    for url in re.findall(r"https?://[^\s\"',\]]+", uncommented):
        if not _is_allowed(url):
            raise OutOfBoundsError(f"an installer would ask {urlsplit(url).hostname}")


def check_conda_file(text):
    """The same, and for the channels of an environment.yml."""
    check_addresses(text)
    document = yaml.safe_load(text)
    specs = [spec for spec in document.get("dependencies", ()) if isinstance(spec, str)]
    channels = document.get("channels") or ["defaults"]
    check_channels([*channels, *(spec.partition("::")[0] for spec in specs if "::" in spec)])


def check_dockerfile(text):
    check_addresses(text)
    check_channels(re.findall(r" -c \"?([^\s\"]+)", text))


def check_channels(channels):
    for channel in channels:
        check_addresses(channel)
        if "://" not in channel and channel not in ("conda-forge", "nodefaults"):
            raise OutOfBoundsError(f"an installer would ask the channel {channel}")


def _is_allowed(url):
    host = urlsplit(url).hostname
    return (
        is_loopback(host)
        or f"{url}/".startswith(get_channel_url(IndexConfig(inherit=True), "conda-forge") + "/")
        or host == urlsplit(os.environ["PIP_INDEX_URL"]).hostname
        or host == _file_host()
    )


@cache
def _file_host():
    """An index may keep its files on another host, which locks then name."""
    with HttpClient(IndexConfig(inherit=True)) as client:
        return urlsplit(fetch_project_links(client, client.indexes[0], "pip")[-1].url).hostname
