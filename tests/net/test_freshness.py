import pytest

from gpuresolve.net.cache import compute_lifetime

FAR = "https://index.example/simple/demo/"


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Cache-Control": "max-age=300, public", "ETag": '"a"'}, 300),
        ({"Cache-Control": "Max-Age=300", "Age": "120"}, 180),
        ({"Cache-Control": "max-age=300", "Age": "900"}, 0),
        ({"Cache-Control": "max-age=300", "Age": "soon"}, 300),
        ({"Cache-Control": "max-age=31536000"}, 600),
        ({"Cache-Control": "max-age=300, no-cache"}, 0),
        ({"Cache-Control": "no-store"}, 0),
        ({"Cache-Control": "s-maxage=300"}, 0),
        ({"Cache-Control": "max-age=-1"}, 0),
        ({"Expires": "0"}, 0),
        ({"ETag": '"a"'}, 0),
        ({"Last-Modified": "Fri, 25 Dec 2026 10:00:00 GMT"}, 0),
        ({}, 600),
    ],
)
def test_a_page_lives_as_long_as_its_server_allows(headers, seconds):
    assert compute_lifetime(FAR, headers) == seconds


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1:8080", "[::1]:3141"])
def test_a_silent_server_on_this_machine_is_always_asked(host):
    assert compute_lifetime(f"http://{host}/simple/demo/", {}) == 0
