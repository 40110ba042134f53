import pytest
import rattler
from pypi_simple import PYPI_SIMPLE_ENDPOINT

from gpuresolve.errors import InputError
from gpuresolve.index_config import IndexConfig
from gpuresolve.net import settings
from gpuresolve.net.settings import get_channel_url, get_index_urls

INHERITING = IndexConfig(inherit=True)
PIP_CONF = """\
[global]
index-url = https://global.example/simple
extra_index_url =
    https://one.example/simple/
    https://two.example/simple

[install]
index-url = https://ann:p%40ss@install.example/simple  # the campus mirror
"""
CONDARC = """\
channel_alias: https://alias.example/conda/
custom_channels:
  pytorch: https://${MIRROR}/cloud
mirrored_channels:
  nvidia: [https://mamba.example/nv]
default_channels:
  - https://pkgs.example/main
"""


@pytest.fixture
def pip_conf(tmp_path, monkeypatch):
    path = tmp_path / "pip.conf"
    path.write_text(PIP_CONF)
    monkeypatch.setattr(settings, "_iter_pip_config_files", lambda: [path])
    return path


def test_pips_files_are_read_and_its_variables_win(pip_conf, monkeypatch):
    extras = "https://one.example/simple", "https://two.example/simple"
    assert get_index_urls(INHERITING) == ("https://ann:p%40ss@install.example/simple", *extras)
    monkeypatch.setenv("PIP_INDEX_URL", "https://variable.example")
    assert get_index_urls(INHERITING) == ("https://variable.example", *extras)


def test_the_users_file_is_found_and_pip_config_file_replaces_it(tmp_path, monkeypatch):
    (tmp_path / ".config/pip").mkdir(parents=True)
    (tmp_path / ".config/pip/pip.conf").write_text(PIP_CONF, encoding="utf-16")
    monkeypatch.delenv("PIP_CONFIG_FILE")
    assert get_index_urls(INHERITING)[0].endswith("install.example/simple")
    (tmp_path / "chosen").write_text("[global]\nindex-url = https://chosen.example\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "chosen"))
    assert get_index_urls(INHERITING)[0] == "https://chosen.example"


def test_an_index_of_our_own_replaces_all_of_pips(pip_conf):
    assert get_index_urls(IndexConfig("https://own.example", inherit=True)) == (
        "https://own.example",
    )


def test_explicit_addresses_ignore_the_users_configuration(pip_conf, tmp_path):
    (tmp_path / ".condarc").write_text(CONDARC)
    assert get_index_urls(IndexConfig()) == (PYPI_SIMPLE_ENDPOINT.rstrip("/"),)
    assert (
        get_channel_url(IndexConfig(), "conda-forge") + "/"
        == rattler.Channel("conda-forge").base_url
    )


@pytest.mark.parametrize(
    ("channel", "url"),
    [
        ("conda-forge", "https://alias.example/conda/conda-forge"),
        ("pytorch", "https://campus.example/cloud/pytorch"),
        ("nvidia", "https://mamba.example/nv"),
        ("defaults", "https://pkgs.example/main"),
        ("https://own.example/channel/", "https://own.example/channel"),
    ],
)
def test_condarc_places_channels(tmp_path, monkeypatch, channel, url):
    monkeypatch.setenv("MIRROR", "campus.example")
    (tmp_path / ".condarc").write_text(CONDARC)
    assert get_channel_url(INHERITING, channel) == url


def test_our_channel_settings_come_before_condarc(tmp_path):
    (tmp_path / ".condarc").write_text(CONDARC)
    ours = INHERITING._replace(channel_alias="file:///m", channel_urls={"nvidia": "file:///nv"})
    found = [get_channel_url(ours, name) for name in ("pytorch", "nvidia", "defaults")]
    assert found == ["file:///m/pytorch", "file:///nv", "file:///m/main"]


def test_broken_configuration_is_named_but_not_quoted(pip_conf, tmp_path):
    pip_conf.write_text("index-url = https://ann:s3cret@host.example\n")
    (tmp_path / ".condarc").write_text("channel_alias: [https://ann:s3cret@host.example\n")
    for read, name in (
        (settings.load_pip_config, "pip.conf"),
        (settings.load_conda_config, ".condarc"),
    ):
        with pytest.raises(InputError, match=name) as failure:
            read()
        assert "s3cret" not in str(failure.value)


@pytest.mark.parametrize("text", ["exclude_newer: 2026-13-45", "channels: " + "[" * 2000])
def test_a_condarc_that_yaml_cannot_build_is_named(tmp_path, text):
    (tmp_path / ".condarc").write_text(text)
    with pytest.raises(InputError, match="not a valid YAML mapping"):
        settings.load_conda_config()
