import gzip
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

from gpuresolve.catalog.data import find_cache_folder
from gpuresolve.errors import InputError
from gpuresolve.index_config import IndexConfig
from gpuresolve.net import limits
from gpuresolve.net.client import HttpClient
from gpuresolve.net.errors import FetchError
from gpuresolve.net.simple_api import (
    fetch_folder_names,
    fetch_page_links,
    fetch_project_links,
    fetch_variant_links,
    find_project_links,
)
from tests.support.index_server import (
    Reply,
    cut_body,
    login_page,
    redirect,
    stall,
    status,
    trickle,
)
from tests.support.wheels import wheel

PAGE = "/simple/demo/"
DEMO = wheel("demo", "1.0")


@pytest.fixture(autouse=True)
def demo(server):
    server.add(DEMO)


def names(links):
    return [link.filename for link in links]


def cache_files():
    return {path: path.read_bytes() for path in find_cache_folder().rglob("*") if path.is_file()}


@pytest.mark.parametrize("as_json", [True, False])
def test_both_page_formats_give_the_same_link(server, client, as_json):
    server.json = as_json
    old = wheel("demo", "0.9", python=">=3.8,<4")
    url = server.add(old, yanked=True)
    current, yanked = find_project_links(client, "Demo")
    assert (yanked.url, yanked.sha256, yanked.requires_python) == (url, old.sha256, ">=3.8,<4")
    assert (current.yanked, yanked.yanked, yanked.has_metadata) == (False, True, True)


def test_indexes_are_merged_and_the_earlier_wins_a_name(server):
    server.add(DEMO, "/extra")
    server.add(wheel("demo", "2.0"), "/extra")
    client = HttpClient(IndexConfig(server.simple, (f"{server.url}/extra", f"{server.url}/none")))
    assert [link.url.split("/")[4] for link in find_project_links(client, "demo")] == [
        "simple",
        "extra",
    ]


def test_403_means_no_such_project_only_on_the_variant_index(server, client):
    server.missing = 403
    assert fetch_variant_links(client, "cu110", "torch") is None
    with pytest.raises(FetchError, match="403 Forbidden") as failure:
        find_project_links(client, "torch")
    assert ".netrc" in failure.value.hint


def test_a_name_cannot_lead_elsewhere(server, client):
    with pytest.raises(InputError, match="not a package name"):
        fetch_project_links(client, server.simple, "../admin")
    assert not server.requests


def test_variant_folders_are_listed(server, client):
    for folder in ("cu126", "cu134"):
        server.add(DEMO, f"/whl/{folder}")
    assert fetch_folder_names(client, client.index_config.variant_index) == ["cu126", "cu134"]


def test_one_connection_serves_pages_and_refusals(server, client):
    for name in ("demo", "absent", "demo", "demo"):
        find_project_links(client, name)
    assert len({request.port for request in server.requests}) == 1


def test_threads_share_a_client(server, client):
    projects = [f"project{number}" for number in range(24)]
    expected = [[server.add(wheel(name, "1"))] for name in projects]
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(
            lambda name: [link.url for link in find_project_links(client, name)], projects
        )
    assert list(found) == expected


def test_an_unchanged_page_is_not_sent_again_and_a_changed_one_is(server, client):
    first, sent = find_project_links(client, "demo"), server.bytes_sent
    assert (find_project_links(client, "demo"), server.bytes_sent) == (first, sent)
    server.add(wheel("demo", "2.0"))
    assert len(find_project_links(client, "demo")) == 2


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda _: b"", lambda _: b"\xff\n\n"])
def test_a_broken_cache_is_a_miss(client, damage):
    first = find_project_links(client, "demo")
    ((path, data),) = cache_files().items()
    path.write_bytes(damage(data))
    assert find_project_links(client, "demo") == first
    assert path.read_bytes() == data


def test_a_cache_that_cannot_be_written_costs_only_speed(addresses, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GPURESOLVE_CACHE_DIR", str(tmp_path / "file"))
    assert names(find_project_links(HttpClient(addresses), "demo")) == [DEMO.filename]


def test_offline_answers_from_the_cache_and_opens_no_socket(client, addresses, monkeypatch):
    links = find_project_links(client, "demo")
    assert find_project_links(client, "absent") is None
    monkeypatch.setattr(socket, "socket", None)
    offline = HttpClient(addresses, offline=True)
    assert (find_project_links(offline, "demo"), find_project_links(offline, "absent")) == (
        links,
        None,
    )
    with pytest.raises(FetchError, match="not in the cache"):
        find_project_links(offline, "never-asked")


@pytest.mark.parametrize("fault", [status(503), status(429), cut_body])
def test_a_passing_fault_is_retried(server, client, fault):
    server.fail(PAGE, fault, times=3)
    assert names(find_project_links(client, "demo")) == [DEMO.filename]


def as_json(fault):
    return lambda reply: fault(reply)._replace(headers=[("Content-Type", "application/json")])


@pytest.mark.parametrize(
    ("fault", "message", "requests"),
    [
        (status(503), "503 Service Unavailable", 4),
        (status(400), "400 Bad Request", 1),
        (status(429, Retry_After="3600"), "asks us to wait 3600 s", 1),
        (status(503, Retry_After=formatdate(time.time() + 7200)), "asks us to wait", 1),
        (status(206), "206 unasked", 1),
        (cut_body, "cut short", 4),
        (stall, "timed out after 0.25 s", 2),
        (trickle, "too slowly", 2),
        (login_page, "perhaps a login page", 1),
        (as_json(login_page), "in place of JSON", 1),
        (lambda reply: reply._replace(body=reply.body[:-5]), "JSON is cut short", 1),
        (redirect(PAGE), "redirects more than 10 times", 11),
        (redirect("file:///srv/simple/demo/"), "not an http or https address", 1),
        (status(200, Content_Length=str(2**30)), "limit of 64 MiB for an index page", 1),
    ],
)
def test_a_lasting_fault_is_named_and_leaves_the_cache_whole(
    server, client, addresses, fault, message, requests
):
    find_project_links(client, "demo")
    before = cache_files()
    server.add(wheel("demo", "2.0"))
    server.fail(PAGE, fault)
    timeout = 0.25 if fault in (stall, trickle) else None
    with pytest.raises(FetchError, match=message) as failure:
        find_project_links(HttpClient(addresses, timeout=timeout), "demo")
    assert server.url + PAGE in str(failure.value)
    assert failure.value.exit_status == 3
    assert len(server.requests) - 1 == requests
    assert cache_files() == before


def test_retry_after_is_waited_for(server, client):
    arrivals = []
    server.fail(PAGE, status(429, Retry_After="0.2"), times=1)
    server.fail(PAGE, lambda reply: arrivals.append(time.monotonic()) or reply)
    find_project_links(client, "demo")
    assert arrivals[1] - arrivals[0] >= 0.2


def test_the_limit_applies_to_a_page_as_inflated(server, client):
    server.fail(
        PAGE, lambda _: Reply(200, gzip.compress(bytes(2**22)), [("Content-Encoding", "gzip")])
    )
    with pytest.raises(FetchError, match="limit of 1 MiB"):
        client.fetch(server.url + PAGE, len, limit=limits.SizeLimit("a page", 2**20))


def test_a_dead_index_is_given_up_and_its_neighbour_is_not(server, addresses):
    server.fail("/whl/*", stall)
    client = HttpClient(addresses, timeout=0.2, retries=0)
    for message in (*["timed out"] * 3, "stopped answering"):
        with pytest.raises(FetchError, match=message):
            fetch_variant_links(client, "cpu", "demo")
    assert find_project_links(client, "demo")


def test_a_closed_port_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        client = HttpClient(IndexConfig(f"http://127.0.0.1:{unused.getsockname()[1]}/simple"))
        with pytest.raises(FetchError, match="Connection refused"):
            find_project_links(client, "demo")


def test_closing_the_client_ends_another_threads_wait(server, addresses):
    asked = threading.Event()
    server.fail(PAGE, lambda reply: asked.set() or status(503, Retry_After="59")(reply))
    with ThreadPoolExecutor() as pool:
        with HttpClient(addresses) as client:
            listing = pool.submit(find_project_links, client, "demo")
            asked.wait()
        with pytest.raises(FetchError, match="interrupted"):
            listing.result(timeout=30)


def test_links_are_relative_to_where_a_redirect_led(server, client):
    server.put("/moved/", b'<a href="demo-1.0.tar.gz">')
    server.fail(PAGE, redirect("/moved/"))
    for _ in ("fetched", "cached"):
        assert find_project_links(client, "demo")[0].url == f"{server.url}/moved/demo-1.0.tar.gz"


def test_a_folder_serves_as_an_index_even_offline(tmp_path):
    saved = wheel("demo", "1.0+cu110").save(tmp_path / "my index" / "demo")
    (tmp_path / "my index" / "recorded").mkdir()
    (tmp_path / "my index/recorded/index.html").write_text('<a href="recorded-2.tar.gz">')
    client = HttpClient(IndexConfig((tmp_path / "my index").as_uri()), offline=True)
    assert [link.url for link in find_project_links(client, "demo")] == [saved.as_uri()]
    assert names(fetch_page_links(client, saved.parent.as_uri())) == [saved.name]
    assert names(find_project_links(client, "recorded")) == ["recorded-2.tar.gz"]
    assert find_project_links(client, "absent") is None
    assert fetch_folder_names(client, client.indexes[0]) == ["demo", "recorded"]


def test_a_mistyped_folder_is_not_an_empty_index(tmp_path):
    with pytest.raises(FetchError, match="no such folder"):
        find_project_links(HttpClient(IndexConfig((tmp_path / "typo").as_uri())), "demo")
