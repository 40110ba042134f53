"""A page that is not whole never passes for a shorter listing."""

import gzip
import zlib

import pytest

from gpuresolve.net.errors import FetchError
from gpuresolve.net.links import make_link
from gpuresolve.net.metadata import fetch_wheel_metadata
from gpuresolve.net.simple_api import find_project_links
from tests.support.index_server import Reply
from tests.support.wheels import wheel

PAGE = "/simple/demo/"
OLD, NEW = (f'<a href="demo-{n}-py3-none-any.whl">demo-{n}</a>\n'.encode() for n in (1, 2))
WHOLE = b"<html><body>" + OLD + NEW + b"</body></html>"
GZIP = (("Content-Encoding", "gzip"),)


def gzip_without_its_end(data):
    stream = zlib.compressobj(wbits=31)
    return stream.compress(data) + stream.flush(zlib.Z_SYNC_FLUSH)


CUT = {
    "gzip": Reply(200, gzip_without_its_end(OLD), GZIP),
    "empty": Reply(200, b""),
    "blank": Reply(200, b"\n"),
    "in a tag": Reply(200, OLD + NEW[:12]),
    "in a link": Reply(200, OLD + NEW[:-8]),
    "after a byte-order mark": Reply(200, b"\xef\xbb\xbf" + OLD + NEW[:12]),
    "no length": Reply(200, WHOLE, (("Content-Length", None),), sent=WHOLE.index(NEW)),
}


@pytest.mark.parametrize("reply", CUT.values(), ids=CUT)
def test_a_cut_page_is_asked_for_again_and_then_refused(server, client, reply):
    server.put(PAGE, WHOLE)
    server.fail(PAGE, lambda _: reply, times=1)
    assert len(find_project_links(client, "demo")) == 2
    server.fail(PAGE, lambda _: reply)
    with pytest.raises(FetchError, match="cut short"):
        find_project_links(client, "demo")


@pytest.mark.parametrize(
    "reply",
    [
        Reply(200, gzip.compress(WHOLE + b" " * 2**20), GZIP),
        Reply(200, gzip.compress(OLD) + gzip.compress(NEW), GZIP),
        Reply(200, b"<html><body>" + OLD + NEW),
        Reply(200, WHOLE, (("Content-Length", None),), sent=len(WHOLE)),
    ],
    ids=["gzip", "two members", "no closing tags", "no length"],
)
def test_a_whole_page_is_taken(server, client, reply):
    server.fail(PAGE, lambda _: reply)
    assert len(find_project_links(client, "demo")) == 2


@pytest.mark.parametrize("cut", [b"", b"<html><body>" + OLD])
def test_a_cut_page_in_the_cache_is_replaced(server, client, monkeypatch, cut):
    server.put(PAGE, WHOLE)
    server.fail(PAGE, lambda reply: reply._replace(body=cut), times=1)
    with monkeypatch.context() as patch:
        patch.setattr("gpuresolve.net.client.is_cut_short", lambda *_, **__: False)
        assert len(find_project_links(client, "demo")) < 2
    assert len(find_project_links(client, "demo")) == 2


@pytest.mark.parametrize("ranges", [False, True], ids=["no ranges", "within one range"])
def test_a_wheel_that_came_whole_must_have_the_indexs_hash(server, client, ranges):
    server.ranges = ranges
    link = make_link(server.add(wheel("demo", "1", requires=["other"])))
    with pytest.raises(FetchError, match="does not have the hash"):
        fetch_wheel_metadata(client, link._replace(sha256=wheel("demo", "1").sha256))
