import pytest

from gpuresolve.index_config import IndexConfig
from gpuresolve.net import transport
from gpuresolve.net.client import HttpClient
from tests.support.index_server import IndexServer


@pytest.fixture(autouse=True)
def short_pauses_and_an_empty_home(monkeypatch, tmp_path):
    monkeypatch.setattr(transport, "INITIAL_BACKOFF", 0.001)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in (
        "NETRC",
        "XDG_CONFIG_HOME",
        "REQUESTS_CA_BUNDLE",
        "CURL_CA_BUNDLE",
        "SSL_CERT_FILE",
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server():
    with IndexServer() as running:
        yield running


@pytest.fixture
def addresses(server):
    return IndexConfig(server.simple, (), f"{server.url}/whl", f"{server.url}/conda")


@pytest.fixture
def client(addresses):
    with HttpClient(addresses) as opened:
        yield opened
