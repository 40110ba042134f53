"""A Python that nobody asked for costs no release and no wheel, and is blamed for nothing."""

import json

from tests.support.wheels import wheel


def for_python(minor):
    return f"cp3{minor}-cp3{minor}-manylinux_2_17_x86_64"


def plan(shop, requirements, target="--gpu A100"):
    return json.loads(shop.run(requirements, "--emit json", target).out)


def versions(document):
    return {
        each["name"]: each["version"] for each in (*document["packages"], *document["dependencies"])
    }


def test_the_newest_release_that_runs_decides_not_the_newest_of_all(shop):
    shop.add("server", "3", "torch==2.16.0")
    shop.add("server", "2", "torch==2.5.1", python="<3.13")
    shop.add("server", "1")
    document = plan(shop, "server", "--gpu H100 --driver 535")
    assert (document["python"], versions(document)["server"]) == ("3.12", "2")


def test_a_dependency_that_lacks_the_python_costs_no_release(shop):
    shop.add("app", "2", "native")
    shop.add("app", "1")
    shop.add("native", "1", tag=for_python(9))
    document = plan(shop, "app")
    assert (document["python"], versions(document)["app"]) == ("3.9", "2")


def test_a_marker_costs_no_release(shop):
    shop.add("app", "2", "base>=2; python_version >= '3.13'", "base; python_version < '3.13'")
    shop.add("app", "1")
    for version in "12":
        shop.add("base", version)
    document = plan(shop, "app\nbase<2")
    assert (document["python"], versions(document)["app"]) == ("3.12", "2")


def test_nothing_is_compiled_that_another_python_has_ready(shop):
    shop.add("app", "1", "native")
    made = shop.add("native", "1", tag=for_python(10))
    shop.server.add(made._replace(filename="native-1.tar.gz"), "/simple")
    document = plan(shop, "app")
    assert (document["python"], document["warnings"]) == ("3.10", [])
    pinned = plan(shop, "app", "--gpu A100 --python 3.14")
    assert [warning["code"] for warning in pinned["warnings"]] == ["source-build"]


def test_a_framework_that_only_a_package_needs_finds_its_python(shop):
    shop.add("old", "1", "torch==1.4.0")
    assert plan(shop, "old", "--gpu V100")["python"] == "3.8"


def test_with_nothing_to_gain_the_newest_python_stays(shop):
    shop.add("app", "1", "native")
    for minor in (12, 14):
        shop.add("native", "1", tag=for_python(minor))
    assert plan(shop, "app")["python"] == "3.14"


def test_a_refusal_names_the_cause_that_every_python_has(shop):
    shop.add("app", "1", "native", "torch==2.5.1")
    shop.add("native", "1", tag=for_python(10))
    outcome = shop.run("app", "--explain", "--gpu 'RTX 5090'")
    assert outcome.status == 1
    assert "gpu-too-new" in outcome.err
    assert "Python" not in outcome.err


def test_a_wheel_for_another_platform_is_not_put_down_to_the_python(shop):
    shop.add("app", "1", tag="cp311-cp311-win_amd64")
    error = shop.run("app", "", "--gpu A100").err
    assert "app 1 has no wheel for linux-64" in error
    assert "Python" not in error


def test_packages_with_no_python_in_common_are_told_as_that(shop):
    shop.add("early", "1", tag=for_python(8))
    shop.add("late", "1", tag=for_python(13))
    document = plan(shop, "early\nlate")
    assert document["rejected"][0]["message"] == "no one release of it suits all the packages"
    assert {each["build"].split()[0] for each in document["rejected"]} == {
        "Python",
        "early",
        "late",
    }


def test_an_old_python_does_not_make_a_placeholder_the_answer(shop):
    shop.add("server", "2", "torch==2.5.1", python=">=3.10")
    shop.add("server", "1", "torch==1.7.1", tag=for_python(8), python=">=3.8")
    shop.add("server", "0.1", tag=for_python(6))
    document = plan(shop, "server", "--gpu 'RTX 5090'")
    assert document["status"] == "unsatisfiable"
    assert {each["code"] for each in document["rejected"]} == {"gpu-too-new"}


def test_a_framework_and_a_package_with_no_python_in_common(shop):
    shop.add("late", "1", python=">=3.12")
    document = plan(shop, "torch==1.7.1\nlate")
    assert [each["build"].split()[0] for each in document["rejected"]] == [
        "Python",
        "late",
        "torch",
    ]


def test_a_python_does_not_win_by_compiling_a_release_that_the_others_reject(shop):
    """The newer release's wheel is for CUDA 12, which this driver cannot run."""
    shop.add("xformers", "0.0.22", "torch==2.0.1", tag=for_python(10))
    made = shop.add("xformers", "0.0.30", "torch==2.7.0", tag=for_python(10))
    shop.server.add(made._replace(filename="xformers-0.0.30.tar.gz"), "/simple")
    document = plan(shop, "xformers", "--gpu V100 --driver 470.57.02")
    assert (document["python"], versions(document)["xformers"]) == ("3.10", "0.0.22")


def test_a_requires_python_that_only_the_metadata_states_counts_too(shop):
    shop.server.add(wheel("app", "2", python="<3.10")._replace(requires_python=None), "/simple")
    assert plan(shop, "app")["python"] == "3.9"
    shop.add("app", "1")
    assert (
        versions(json.loads(shop.run("app", "--emit json --refresh", "--gpu A100").out))["app"]
        == "2"
    )
