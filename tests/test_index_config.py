import argparse
import subprocess
import sys

import pytest

from gpuresolve.cli.network_options import add_network_options, make_client
from gpuresolve.errors import InputError
from gpuresolve.index_config import IndexConfig, parse_location
from gpuresolve.redaction import redact_url


def options(*words):
    parser = argparse.ArgumentParser()
    add_network_options(parser)
    return parser.parse_args(words)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://ann:p@ss@host.example/simple", "https://host.example/simple"),
        ("https://token@host.example", "https://host.example"),
        ("https://host.example/t/ab-12/channel", "https://host.example/channel"),
        (
            "https://h.example/a.whl?v=1&X-Amz-Date=2&sig=3#sha256=4",
            "https://h.example/a.whl?v=1#sha256=4",
        ),
        ("https://host.example/feed@Release/simple", None),
        ("https://host.example/packages/py3/t/tqdm/tqdm-1.whl", None),
        ("file:///srv/t/mirror", None),
    ],
)
def test_only_credentials_are_left_out(url, shown):
    assert redact_url(url) == (shown or url)


def test_without_settings_outputs_name_the_public_places():
    addresses = make_client(options()).index_config
    assert (
        addresses.get_variant_url("cu110", "torch")
        == "https://download.pytorch.org/whl/cu110/torch/"
    )
    assert (addresses.format_channel("pytorch"), addresses.to_arguments()) == ("pytorch", [])


def test_settings_reach_outputs_without_their_credentials(monkeypatch):
    monkeypatch.setenv("GPURESOLVE_TORCH_INDEX_URL", "https://ann:s3cret@m.example/whl/")
    monkeypatch.setenv("GPURESOLVE_CHANNEL_ALIAS", "https://overridden.example")
    monkeypatch.setenv("GPURESOLVE_CHANNEL_URL", "nvidia=file:///nv a=https://x:s3cret@a.example")
    addresses = make_client(
        options("--channel-alias", "https://m.example/t/s3cret/conda")
    ).index_config
    assert addresses.get_variant_url("", "t-1+cpu.whl") == "https://m.example/whl/t-1%2Bcpu.whl"
    channels = [addresses.format_channel(name) for name in ("pytorch", "nvidia", "nodefaults")]
    assert channels == ["https://m.example/conda/pytorch", "file:///nv", "nodefaults"]
    assert "s3cret" not in repr(addresses)


def test_the_arguments_reproduce_the_settings():
    addresses = IndexConfig(
        "https://a.example",
        ("https://b.example",),
        "file:///whl",
        "file:///c",
        {"x": "file:///x"},
        True,
    )
    assert make_client(options(*addresses.to_arguments())).index_config == addresses


def test_a_folder_becomes_a_url_and_a_url_becomes_inert(tmp_path):
    (tmp_path / "my mirror").mkdir()
    assert parse_location("my mirror", "it", tmp_path) == f"{tmp_path.as_uri()}/my%20mirror"
    assert (
        parse_location("HTTPS://m.example/a b/$(x)/", "it") == "https://m.example/a%20b/%24%28x%29"
    )


@pytest.mark.parametrize(
    "words",
    [
        ("--index-url", "m.example/s3cret"),
        ("--index-url", ""),
        ("--index-url", "ftp://m.example"),
        ("--index-url", "https://ann:s3cret/x@m.example"),
        ("--torch-index-url", "https://m.example/\n--pre"),
        ("--channel-url", "https://ann:s3cret@m.example"),
        ("--timeout", "0"),
        ("--retries", "many"),
    ],
)
def test_a_bad_setting_is_named(words):
    with pytest.raises(InputError, match=words[0]) as failure:
        make_client(options(*words))
    assert "s3cret" not in str(failure.value)


@pytest.mark.parametrize(("value", "offline"), [("1", True), ("true", True), ("0", False)])
def test_the_offline_variable(monkeypatch, value, offline):
    monkeypatch.setenv("GPURESOLVE_OFFLINE", value)
    assert make_client(options()).offline is offline


def test_options_and_installed_headers_need_no_network_library():
    script = (
        "import sys, gpuresolve.cli.network_options, gpuresolve.binaries.inspector;"
        "print({'requests', 'rattler', 'pypi_simple', 'yaml'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
