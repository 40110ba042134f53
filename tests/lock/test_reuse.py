"""Pages that are still fresh, and when the index is asked all the same."""

import threading
import time

import pytest

from gpuresolve.catalog.data import find_cache_folder


def saying(control):
    return lambda reply: reply._replace(headers=(*reply.headers, ("Cache-Control", control)))


@pytest.fixture
def warm(shop):
    """demo 1 is in the cache, and demo 2 has come out since."""
    shop.server.fail("/simple/*", saying("max-age=300"))
    shop.add("demo", "1")
    assert shop.pins("demo") == {"demo": "1"}
    shop.add("demo", "2")
    shop.server.requests.clear()
    return shop


def test_a_fresh_page_is_not_asked_for(warm):
    assert warm.pins("demo") == {"demo": "1"}
    assert warm.server.paths() == []


def test_refresh_asks_and_later_runs_see_the_answer(warm):
    assert warm.pins("demo", "--emit pip-lock --refresh") == {"demo": "2"}
    assert warm.pins("demo") == {"demo": "2"}


@pytest.mark.parametrize("shift", [301, -60])
def test_a_page_that_is_old_or_from_the_future_is_asked_for(warm, monkeypatch, shift):
    then = time.time() + shift
    monkeypatch.setattr(time, "time", lambda: then)
    assert warm.pins("demo") == {"demo": "2"}


def test_a_failure_on_reused_pages_is_tried_again_on_new_ones(warm):
    warm.add("app", "1", "demo>=2")
    assert warm.pins("app") == {"app": "1", "demo": "2"}


def test_a_refusal_names_what_the_index_has_now(warm):
    outcome = warm.run("demo>=3")
    assert outcome.status == 1
    assert "only 1 to 2" in outcome.err
    assert warm.server.paths("/simple/demo/") == ["/simple/demo/"]


def test_a_server_can_take_its_word_back(warm):
    warm.server.mend()
    warm.server.fail("/simple/*", saying("no-cache"))
    warm.pins("demo", "--emit pip-lock --refresh")
    warm.add("demo", "3")
    assert warm.pins("demo") == {"demo": "3"}


def test_a_project_is_locked_from_pages_that_were_asked_for(warm):
    assert warm.lock('requirements = ["demo"]\noutputs = ["pip-lock"]').status == 0
    (lock,) = warm.folder.rglob("*.lock")
    assert warm.pins_in(lock.read_text()) == {"demo": "2"}


def test_once_a_page_is_missing_the_others_are_fetched_at_the_same_time(shop):
    together = threading.Barrier(3, timeout=10)

    names = ["one", "two", "three"]
    for name in names:
        shop.add(name, "1")
    answer = shop.server.answer

    def answer_together(request):
        if request.path.startswith("/simple/"):
            together.wait()
        return answer(request)

    shop.server.answer = answer_together
    assert shop.pins("\n".join(names)) == dict.fromkeys(names, "1")


def test_a_large_pages_releases_are_kept_until_it_changes(shop, monkeypatch):
    for version in range(1, 300):
        shop.add("many", str(version))
    first = shop.run("many<200").out
    with monkeypatch.context() as patch:
        patch.setattr("gpuresolve.finder.client.group_by_release", None)
        assert shop.run("many<200").out == first
    shop.add("many", "300")
    assert shop.pins("many") == {"many": "300"}


def test_a_large_page_with_signed_links_is_kept_in_no_form(shop):
    pages = []

    def sign(reply):
        pages.append(reply.body.replace(b'.whl", "h', b'.whl?token=s3cret", "h'))
        return reply._replace(body=pages[-1])

    for version in range(1, 300):
        shop.add("many", str(version))
    shop.server.fail("/simple/many/", sign)
    assert shop.pins("many") == {"many": "299"}
    assert b"s3cret" in pages[0]
    kept = (path.read_bytes() for path in find_cache_folder().rglob("*") if path.is_file())
    assert not any(b"s3cret" in data for data in kept)
