import pytest

from tests.support.index_server import IndexServer
from tests.support.shop import Shop


@pytest.fixture
def shop(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with IndexServer() as server:
        shop = Shop(server, cli, tmp_path)
        shop.add("filelock", "3.0")
        shop.add_torch("2.5.1", "cu118", "cu121", "cpu")
        yield shop
