import json

import pytest
import zstandard

from gpuresolve.index_config import IndexConfig
from gpuresolve.net.channels import fetch_repodata
from gpuresolve.net.client import HttpClient
from gpuresolve.net.errors import FetchError
from tests.support.index_server import LOGIN_PAGE
from tests.support.shared import SHARED, needs_shared

PATH = "/conda/forge/linux-64/repodata.json"


def repodata(**changes):
    record = {"name": "cudnn", "version": "8.1", "build": "h0_0", "build_number": 0, **changes}
    packages = {"cudnn-8.1-h0_0.conda": {"depends": ["cudatoolkit 11.*"], **record}}
    return json.dumps({"info": {"subdir": "linux-64"}, "packages.conda": packages}).encode()


def cudnn(client):
    return fetch_repodata(client, "forge", "linux-64").load_records("cudnn")


@pytest.mark.parametrize("missing", [403, 404])
@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".zst", zstandard.compress)])
def test_records_come_by_name_online_and_then_offline(server, client, suffix, pack, missing):
    server.missing = missing
    server.put(PATH + suffix, pack(repodata()))
    for reader in (client, HttpClient(client.index_config, offline=True)):
        (record,) = cudnn(reader)
        assert (str(record.version), record.depends) == ("8.1", ["cudatoolkit 11.*"])


def test_a_channel_may_lack_a_subdir_or_a_package(server, client):
    server.put(PATH, repodata())
    assert fetch_repodata(client, "forge", "win-64") is None
    assert fetch_repodata(client, "forge", "linux-64").load_records("absent") == []


def test_records_hold_no_credentials(server):
    server.login = "ann:s3cret"
    server.put(f"/t/s3cret{PATH}", repodata())
    alias = f"{server.url}/t/s3cret/conda".replace("://", "://ann:s3cret@")
    (record,) = cudnn(HttpClient(IndexConfig(channel_alias=alias)))
    assert record.url == f"{server.url}/conda/forge/linux-64/cudnn-8.1-h0_0.conda"


@pytest.mark.parametrize(
    ("suffix", "body", "message"),
    [
        ("", LOGIN_PAGE, "not repodata"),
        ("", repodata()[:-20], "not repodata"),
        ("", b'{"error": "log in first"}', "not repodata"),
        ("", repodata(version="not a version!"), "records of cudnn are malformed"),
        (".zst", LOGIN_PAGE, "not zstd"),
        (".zst", zstandard.compress(repodata())[:-20], "not repodata"),
        (".zst", zstandard.compress(bytes(2**24)), "inflates 200 times"),
    ],
    ids=range(7),
)
def test_bad_repodata_is_named(server, client, suffix, body, message):
    server.put(PATH + suffix, body)
    with pytest.raises(FetchError, match=message):
        cudnn(client)


@pytest.mark.parametrize("change", [{"build": "h0\n- evil"}, {"depends": ["a\n- evil"]}])
def test_a_record_that_could_add_a_line_is_skipped(server, client, change):
    server.put(PATH, repodata(**change))
    assert cudnn(client) == []


@needs_shared
def test_recorded_repodata_is_read_from_a_folder(tmp_path):
    recorded = SHARED / "data/torch/pages/pytorch_channel_linux-64_repodata_2023-10.json"
    (tmp_path / "linux-64").mkdir()
    (tmp_path / "linux-64/repodata.json").symlink_to(recorded)
    client = HttpClient(IndexConfig(channel_urls={"pytorch": tmp_path.as_uri()}), offline=True)
    records = fetch_repodata(client, "pytorch", "linux-64").load_records("pytorch")
    assert "pytorch-1.7.1-py3.8_cuda11.0.221_cudnn8.0.5_0.tar.bz2" in {r.file_name for r in records}
