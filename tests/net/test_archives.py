import errno
import io
import random
import struct
import tempfile
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.metadata import parse_email

from gpuresolve.errors import InputError
from gpuresolve.net import limits
from gpuresolve.net.archives import ZipArchive, open_wheel
from gpuresolve.net.client import HttpClient
from gpuresolve.net.errors import FetchError
from gpuresolve.net.links import make_link
from gpuresolve.net.metadata import fetch_wheel_metadata, read_archive_metadata
from gpuresolve.net.remote_file import RemoteFile
from gpuresolve.net.simple_api import find_project_links
from tests.support.index_server import IndexServer, cut_body, login_page, status
from tests.support.mutation import mutations
from tests.support.wheels import wheel, zipped

NOISE = random.Random(0).randbytes(1_500_000)
MEMBERS = {"demo/header.h": b"#define X\n", "demo/big.so": NOISE}
BIG = wheel("demo", "1.0", requires=["six>=1"], members=MEMBERS)


@pytest.fixture
def link(server, client):
    server.add(BIG)
    return find_project_links(client, "demo")[0]


def read(client, link, member):
    with open_wheel(client, link) as archive:
        return archive.read(member)


def local(data):
    return ZipArchive(io.BytesIO(data), InputError)


def test_a_small_member_costs_two_small_requests(server, client, link):
    assert read(client, link, "demo/header.h") == b"#define X\n"
    assert len(server.paths("*.whl")) == 2
    assert client.connect(server.url).bytes_received == server.bytes_sent < 70_000


MANY = {f"demo/module{number}.py": "" for number in range(3000)}
FIELDS = "Name: demo\nVersion: 1.0\nRequires-Dist: six\n"
OWN = {"demo-1.0.dist-info/METADATA": FIELDS}
BUNDLED = {"demo/six-1.dist-info/METADATA": "Name: six\nVersion: 1\n"}


@pytest.mark.parametrize(
    ("members", "compression", "is_parsed"),
    [
        (MANY | OWN, zipfile.ZIP_DEFLATED, False),
        (OWN | MANY, zipfile.ZIP_DEFLATED, False),
        (MANY | OWN, zipfile.ZIP_STORED, True),
        (MANY | OWN | BUNDLED, zipfile.ZIP_DEFLATED, True),
    ],
    ids=["last", "first", "stored", "before a bundled one"],
)
def test_metadata_is_found_without_parsing_the_directory_if_it_is_ordinary(
    server, client, monkeypatch, members, compression, is_parsed
):
    server.put("/demo-1.0-py3-none-any.whl", zipped(members, compression))
    opened, open_zip = [], zipfile.ZipFile
    monkeypatch.setattr(zipfile, "ZipFile", lambda file: opened.append(file) or open_zip(file))
    fields = fetch_wheel_metadata(client, make_link(f"{server.url}/demo-1.0-py3-none-any.whl"))
    assert (fields["name"], fields["requires_dist"], bool(opened)) == ("demo", ["six"], is_parsed)


def test_a_damaged_remote_wheel_gives_its_own_metadata_or_an_error(server, client):
    rng, data, outcomes = random.Random(0), zipped({"demo/big.so": NOISE[:70_000]} | OWN), set()
    for number in range(300):
        damaged = bytearray(data)
        damaged[-rng.randint(1, 260)] = rng.randrange(256)
        server.put(path := f"/{number}/demo-1.0-py3-none-any.whl", bytes(damaged))
        try:
            fields = fetch_wheel_metadata(client, make_link(server.url + path))
            outcomes.add((fields["name"], fields["version"], *fields["requires_dist"]))
        except FetchError:
            outcomes.add("refused")
    assert outcomes == {"refused", ("demo", "1.0", "six")}


def test_a_big_member_is_one_request_on_the_same_connection(server, client, link):
    for _ in range(2):
        assert read(client, link, "demo/big.so") == NOISE
    assert len(server.paths("*.whl")) == 4
    assert len({request.port for request in server.requests}) == 1


def test_a_server_that_ignores_ranges_sends_the_wheel_once(server, client, link):
    server.ranges = False
    with open_wheel(client, link) as archive:
        assert {name: archive.read(name) for name in MEMBERS} == MEMBERS
    assert len(server.paths("*.whl")) == 1


def test_a_server_may_stop_serving_ranges_half_way(server, client, link):
    with open_wheel(client, link) as archive:
        server.ranges = False
        assert archive.read("demo/big.so") == NOISE


def test_a_server_that_refuses_suffix_ranges_is_asked_for_others(server, client, link):
    server.suffix_ranges = False
    assert read(client, link, "demo/header.h") == b"#define X\n"
    assert server.bytes_sent < 70_000


def test_a_server_that_ignores_only_suffix_ranges_is_asked_for_others(server, client, link):
    server.fail("*.whl", status(200, Accept_Ranges="bytes", Content_Length=len(BIG.data)), times=1)
    assert read(client, link, "demo/header.h") == b"#define X\n"
    assert server.bytes_sent < 70_000


def test_a_cut_download_resumes_where_it_broke(server, client, link):
    server.fail("*.whl", cut_body, times=5, after=1)
    assert read(client, link, "demo/big.so") == NOISE
    assert server.bytes_sent < len(BIG.data) * 1.01


def other_range(reply):
    return reply._replace(headers=[("Content-Range", f"bytes 0-99999/{len(BIG.data)}")])


@pytest.mark.parametrize(
    ("fault", "after", "message"),
    [
        (cut_body, 0, "cut short"),
        (lambda reply: reply._replace(sent=1), 1, "again and again"),
        (login_page, 0, "not a wheel"),
        (login_page, 1, "changed while it was being read"),
        (other_range, 1, "another range"),
        (lambda reply: reply._replace(headers=()), 0, "without saying which"),
        (lambda reply: reply._replace(body=bytes(len(reply.body))), 1, "big.so is damaged"),
        (status(404), 0, "404 Not Found"),
    ],
)
def test_a_fault_in_a_wheel_is_named(server, client, link, fault, after, message):
    server.fail("*.whl", fault, after=after)
    with pytest.raises(FetchError, match=message):
        read(client, link, "demo/big.so")


def test_a_full_disk_is_named(server, client, link, monkeypatch):
    class Full(io.BytesIO):
        def writelines(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    server.ranges = False
    monkeypatch.setattr(tempfile, "TemporaryFile", Full)
    with pytest.raises(FetchError, match="No space left on device"):
        read(client, link, "demo/header.h")


def test_a_remote_file_reads_like_a_local_one(client):
    data, places = NOISE[:200_000], st.integers(0, 210_000)

    @settings(max_examples=40)
    @given(st.lists(st.tuples(st.none() | places, places, places), max_size=3))
    def check(reads):
        reference = io.BytesIO(data)
        with RemoteFile(client.connect(server.url), f"{server.url}/data") as remote:
            for position, size, expected_end in reads:
                if position is not None:
                    assert remote.seek(position) == reference.seek(position)
                remote.expect_reads_until(expected_end)
                assert remote.read(size) == reference.read(size)

    with IndexServer() as server:
        server.put("/data", data)
        check()


def test_metadata_comes_from_beside_the_wheel_and_then_from_the_cache(server, client, link):
    assert fetch_wheel_metadata(client, link)["requires_dist"] == ["six>=1"]
    offline = HttpClient(client.index_config, offline=True)
    assert fetch_wheel_metadata(offline, link) == fetch_wheel_metadata(client, link)
    assert server.paths("/files/*") == [f"/files/simple/{BIG.filename}.metadata"]


@pytest.mark.parametrize(
    "fault",
    [
        status(404),
        login_page,
        lambda reply: reply._replace(body=reply.body.replace(b"six", b"ten")),
    ],
)
def test_missing_or_wrong_metadata_is_read_from_the_wheel(server, client, link, fault):
    server.fail("*.metadata", fault)
    assert fetch_wheel_metadata(client, link)["requires_dist"] == ["six>=1"]
    assert len(server.paths("*.whl")) == 1


def test_metadata_of_a_local_wheel_is_never_stale(client, tmp_path):
    for requirement in ("six", "ten"):
        path = wheel("demo", "1", requires=[requirement]).save(tmp_path)
        assert fetch_wheel_metadata(client, make_link(path.as_uri()))["requires_dist"] == [
            requirement
        ]


FIELDS = ("Summary", "Requires-Python", "Requires-Dist", "requires-dist", "Provides-Extra")
VALUES = st.lists(st.sampled_from(["six", " ", "\t", ">=1", ":", ";", "é", "\n ", "\n\tName: x"]))


@given(st.lists(st.tuples(st.sampled_from([*FIELDS, "License"]), VALUES.map("".join))))
def test_metadata_is_read_as_packaging_reads_it(fields):
    text = "Name: demo\nVersion: 1\n" + "".join(f"{name}:{value}\n" for name, value in fields)
    text += "\nRequires-Dist: in-the-description\n"
    archive = local(zipped({"demo-1.dist-info/METADATA": text.encode()}))
    expected = {
        k: v for k, v in parse_email(text)[0].items() if k not in ("license", "description")
    }
    assert read_archive_metadata(archive, "demo-1-py3-none-any.whl") == expected


def test_the_wheels_own_metadata_is_chosen():
    other = "Name: other\nVersion: 9\n"
    members = {"a-9.dist-info/METADATA": other, "a/demo-9.dist-info/METADATA": other}
    built = wheel("demo", "1", members=members)
    assert read_archive_metadata(local(built.data), built.filename)["version"] == "1"


def declaring(data, size, packed=None):
    """The archive with another size for its last member."""
    at = data.rindex(b"PK\x01\x02") + 20
    sizes = struct.pack("<I", packed) if packed else data[at : at + 4]
    return data[:at] + sizes + struct.pack("<I", size) + data[at + 8 :]


def test_a_bomb_is_refused_before_it_is_inflated():
    bomb = declaring(zipped({"a.so": bytes(1000)}), 2**32 - 2)
    with pytest.raises(InputError, match="limit of 200 times"):
        next(local(bomb).iter_chunks("a.so"))
    with pytest.raises(InputError, match="limit of 16 MiB"):
        local(bomb).read("a.so")


def test_a_member_larger_than_it_declares_is_damaged():
    with pytest.raises(InputError, match="damaged"):
        local(declaring(zipped({"a.so": bytes(2**20)}), 10)).read("a.so")


def test_inflated_bytes_are_limited_over_all_members(monkeypatch):
    monkeypatch.setattr(limits, "INFLATED", limits.SizeLimit("a wheel", 2**20))
    archive = local(zipped({"a": bytes(2**20), "b": b"x"}))
    archive.read("a")
    with pytest.raises(InputError, match="limit of 1 MiB"):
        archive.read("b")


def test_too_many_members_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "ZIP_MEMBERS", 2)
    with pytest.raises(InputError, match="more members than the limit of 2"):
        local(zipped(dict.fromkeys("abc", b"")))


def test_a_huge_list_of_members_is_refused_unread(server, client):
    size = limits.ZIP_DIRECTORY.max_bytes + 1
    end_record = struct.pack("<4s4HIIH", b"PK\x05\x06", 0, 0, 1, 1, size, 0, 0)
    server.put("/a-1.whl", bytes(size) + end_record)
    with pytest.raises(FetchError, match="limit of 32 MiB for a wheel's list of members"):
        read(client, make_link(f"{server.url}/a-1.whl"), "a")
    assert server.bytes_sent < 70_000


def test_unbounded_compression_methods_are_refused():
    with pytest.raises(InputError, match="another method than deflate"):
        local(zipped({"a": b"x"}, zipfile.ZIP_BZIP2)).read("a")


def test_a_mutated_wheel_is_read_or_refused():
    built, outcomes = wheel("demo", "1", members={"demo/a.py": "x = 1\n" * 20}), set()
    for data in mutations(built.data, 1000):
        try:
            archive = local(data)
            for name in archive.find("*"):
                archive.read(name)
            outcomes.add(read_archive_metadata(archive, built.filename)["name"])
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"demo", "refused"}
