import contextlib
import html
import json
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pypi_simple import ProjectPage

from gpuresolve.model.files import Link
from gpuresolve.net.simple_api import parse_folder_names, parse_links
from tests.support.index_server import LOGIN_PAGE
from tests.support.mutation import mutations
from tests.support.shared import SHARED, needs_shared

URL = "https://mirror.example/whl/cu110/torch/"
RECORDED = SHARED / "data/torch/pages"
DIGEST = "ab" * 32
WHEEL = "torch-1.7.1+cu110-cp38-cp38-linux_x86_64.whl"
HTML = f"""<!DOCTYPE html><html><body><!-- <a href="old-1.zip"> -->
<A HREF='/whl/cu110/{quote(WHEEL)}#sha256={DIGEST.upper()}' data-requires-python=">=3.6,&lt;4"
   data-yanked data-dist-info-metadata=true>{WHEEL}</A><a href=../>up</a></body></html>"""
JSON = json.dumps(
    {
        "files": [
            {
                "filename": WHEEL,
                "url": f"../{quote(WHEEL)}",
                "hashes": {"sha256": DIGEST},
                "requires-python": ">=3.6,<4",
                "yanked": "broken",
                "dist-info-metadata": True,
            }
        ]
    }
)


def assert_inert(link):
    assert all(field.isprintable() for field in link if isinstance(field, str))
    assert not set(link.filename) & set("/\\ ")
    assert not link.filename.startswith((".", "-"))
    assert link.url.startswith(("http://", "https://"))
    assert not set(link.url) & set(" \"'`$;#\\")


@pytest.mark.parametrize("page", [HTML, JSON])
def test_a_link_has_all_that_the_page_says(page):
    url = f"https://mirror.example/whl/cu110/{quote(WHEEL)}"
    assert parse_links(page.encode(), URL) == [Link(WHEEL, url, DIGEST, ">=3.6,<4", True, True)]


def test_a_base_tag_moves_the_links():
    (link,) = parse_links(b'<base href="https://cdn.example/x/"><a href="a-1.zip">', URL)
    assert link.url == "https://cdn.example/x/a-1.zip"


@pytest.mark.parametrize(
    "href",
    [
        "..%2F..%2Fa-1.whl",
        "a-1%0A--index-url.whl",
        "x&#10;--pre/a-1.whl",
        "https://mirror.example/&#10;/a-1.whl",
        "-r.whl",
        "file:///srv/a-1.whl",
        "https://[broken/a-1.whl",
    ],
)
def test_an_unsafe_link_is_skipped(href):
    links = parse_links(f'<a href="{href}"></a><a href="b-1.whl"></a>'.encode(), URL)
    assert [link.filename for link in links] == ["b-1.whl"]


@pytest.mark.parametrize("page", ["", "<html><h1>Links for torch</h1></html>", '{"files": []}'])
def test_an_empty_listing_is_one(page):
    assert parse_links(page.encode(), URL) == []


@pytest.mark.parametrize("read", [parse_links, parse_folder_names])
@pytest.mark.parametrize(
    "page",
    [
        LOGIN_PAGE,
        b"<html>Access denied by your firewall</html>",
        b'<meta http-equiv="refresh" content="0; /sso">',
        b'{"error": "unauthorized"}',
        b'{"meta": {"api-version": "2.0"}, "files": [], "projects": []}',
        b'{"a":' * 100_000,
    ],
    ids=range(6),
)
def test_another_page_is_not_an_empty_listing(read, page):
    with pytest.raises(ValueError, match=r"login page|JSON|simple API"):
        read(page, URL)


def test_folders_are_the_safe_direct_children():
    hrefs = ["cu126/", "/whl/cu130", "../", "cpu/torch/", "a%0Ab/", "%2E%2E/", "?C=N", "all.html"]
    page = "".join(f'<a href="{href}"></a>' for href in hrefs).encode()
    assert parse_folder_names(page, "https://mirror.example/whl/") == ["cu126", "cu130"]


@needs_shared
@pytest.mark.parametrize(
    "name", ["whl_cu110_torch_2026-03-15", "whl_cu130_torch_2026-05-19", "torch_stable_old"]
)
def test_recorded_pages_read_as_pypi_simple_reads_them(name):
    body = (RECORDED / f"{name}.html").read_bytes()
    theirs = ProjectPage.from_html("torch", body, base_url=URL).packages
    ours = parse_links(body, URL)
    assert len(ours) > 100
    assert [(link.url, link.sha256, link.has_metadata) for link in ours] == [
        (file.url, file.digests.get("sha256"), bool(file.has_metadata)) for file in theirs
    ]


@needs_shared
def test_a_recorded_root_lists_its_projects():
    body = (RECORDED / "whl_cu130_root_2026-05-19.html").read_bytes()
    assert {"torch", "torchvision"} < set(
        parse_folder_names(body, "https://mirror.example/whl/cu130/")
    )


VALUES = st.recursive(st.none() | st.booleans() | st.integers() | st.text(), st.lists, max_leaves=3)
KEYS = ["hashes", "requires-python", "yanked", "core-metadata", "size", "upload-time"]


@settings(max_examples=60)
@given(st.text(), st.dictionaries(st.sampled_from(KEYS), VALUES))
def test_whatever_an_entry_holds_its_link_is_inert(text, fields):
    hrefs = [f"{text}/a-1.whl", f"https://mirror.example/{text}/a-1.whl", f"a{text}.whl"]
    files = [{"filename": "a-1.whl", "url": href, **fields} for href in (*hrefs, "a-1.whl")]
    files.append({"filename": f"{text}.whl", "url": "a-1.whl"})
    anchors = "".join(f'<a href="{html.escape(href)}">' for href in (*hrefs, "a-1.whl"))
    for page in (json.dumps({"files": files}), anchors):
        links = parse_links(page.encode(), URL)
        assert links
        for link in links:
            assert_inert(link)


@pytest.mark.parametrize("page", [HTML, JSON], ids=["html", "json"])
def test_a_mutated_page_is_read_or_refused(page):
    read = 0
    for body in mutations(page.encode(), 1000):
        with contextlib.suppress(ValueError):
            for link in parse_links(body, URL):
                assert_inert(link)
                read += 1
            parse_folder_names(body, URL)
    assert read > 100


@pytest.mark.parametrize("unit", ["<a ", '<a "', "<a '\" ", "<!--", "<a href= ", "<", "<a = ="])
def test_unclosed_markup_does_not_hang_the_reader(unit):
    page = '<a href="a-1.whl">' + unit * 40_000
    assert len(parse_links(page.encode(), URL)) == 1
