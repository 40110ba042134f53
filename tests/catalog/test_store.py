"""The catalog under a cache."""

from datetime import date

import pytest

from gpuresolve.catalog.records import (
    BUILDS,
    FORMAT,
    FileSet,
    ProjectRecords,
    from_record,
    get_table_path,
    write_project_records,
)
from gpuresolve.catalog.store import Catalog
from gpuresolve.model.candidate import File
from tests.support.builds import write_catalog


def build(version, sass="8.0", grade="documented"):
    record = {"name": "demo", "version": version, "variant": "cu118", "platform": "linux-64"}
    facts = {"sass": [sass], "evidence": {"archs": (grade, "a test")}}
    return from_record("demo", {**record, "source": "pypi", **facts})


@pytest.fixture
def own(tmp_path):
    write_catalog(tmp_path / "own", [build("1"), build("2")], dates={"pypi": date(2026, 1, 1)})
    return tmp_path / "own"


@pytest.fixture
def cache(tmp_path, own):
    """It drops release 1, corrects 2 and adds 3."""
    builds = [build("2", "8.6"), build("3", "9.0", "measured")]
    files = {FileSet.of(builds[1]): [File("demo-3.whl", ("3.12",), "ab")]}
    holdings = ProjectRecords(builds, files, {"pypi": date(2026, 2, 1)})
    write_project_records(tmp_path / "cache", "demo", holdings, over=own)
    return tmp_path / "cache"


def seen(catalog):
    return {str(each.version): str(each.sass[0]) for each in catalog.list_all_builds("demo")}


def test_a_cache_overlays_the_catalog_that_it_was_made_from(own, cache):
    catalog = Catalog(own, cache)
    assert seen(catalog) == {"2": "8.6", "3": "9.0"}
    assert catalog.get_source_dates("demo") == {"pypi": date(2026, 2, 1)}
    newest, older = catalog.list_all_builds("demo")
    assert catalog.list_files(newest) == (File("demo-3.whl", ("3.12",), "ab"),)
    assert catalog.list_files(older) == ()
    assert catalog.list_stored_projects() == ["demo"]


def test_a_cache_hides_nothing_of_a_newer_catalog_but_keeps_its_measurements(own, cache):
    builds = [build("1"), build("2", "8.9"), build("3"), build("4")]
    write_catalog(own, builds, dates={"pypi": date(2026, 3, 1)})
    catalog = Catalog(own, cache)
    assert seen(catalog) == {"1": "8.0", "2": "8.9", "3": "9.0", "4": "8.0"}
    assert catalog.get_source_dates("demo") == {"pypi": date(2026, 3, 1)}


def test_a_cache_holds_only_what_differs(own, tmp_path):
    write_project_records(
        tmp_path, "demo", ProjectRecords([build("1"), build("2")], {}, {}), over=own
    )
    assert len(get_table_path(tmp_path, BUILDS, "demo").read_text().splitlines()) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-20],
        lambda data: data.replace(b"8.6", b"8.7"),
        lambda data: data.replace(b"2026-02-01", b"never"),
        lambda data: data.replace(b'"format":%d' % FORMAT, b'"format":99'),
        lambda data: b"\xff\0" + data,
        lambda data: b"[]\n",
        lambda data: b"[" * 100_000,
    ],
)
def test_a_broken_cache_is_a_miss(own, cache, damage):
    path = get_table_path(cache, BUILDS, "demo")
    path.write_bytes(damage(path.read_bytes()))
    assert seen(Catalog(own, cache)) == {"1": "8.0", "2": "8.0"}


def test_a_project_without_sources_has_no_age(own):
    assert Catalog(own).get_age_days("other") is None
