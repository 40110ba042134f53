"""The solver agrees with brute force on whether a plan exists, and on its releases."""

import os
import random
from collections import Counter

import pytest

from gpuresolve.catalog.projects import Role
from gpuresolve.catalog.store import Catalog
from gpuresolve.compat.rules import check_candidate
from gpuresolve.emit.header import format_arguments
from gpuresolve.finder.finder import PackageFinder
from gpuresolve.model.request import Installer
from gpuresolve.model.target import Target
from gpuresolve.model.versions import Driver
from gpuresolve.solve.gpu_factory import GpuFactory
from gpuresolve.solve.plans import make_plan
from gpuresolve.solve.resolver import Resolver
from gpuresolve.vendors.nvidia import tables
from tests.solve.brute_force import BruteForce
from tests.support.builds import build, request, target, write_catalog

# `make e2e` asks for more.
SCALE = int(os.environ.get("PROPERTY_TEST_SCALE", "1"))
CATALOG = Catalog.default()
FRAMEWORKS = [each.name for each in CATALOG.projects.values() if each.role is Role.FRAMEWORK]
GPUS = ["3.0", "3.7", "5.2", "6.1", "7.0", *["7.5", "8.0", "8.6"] * 2, "8.9", "9.0", "10.0", "12.0"]
DRIVERS = [
    "410.104",
    "440.100",
    "450.80.02",
    "470.57.02",
    "525.60.13",
    "550",
    "570.26",
    "580",
    "610",
]


def compare(catalog, asked, machine):
    search = Resolver(PackageFinder(catalog), GpuFactory).resolve(asked, machine)
    oracle = BruteForce(catalog, asked, machine)
    found = search.values and [each.version for each in search.builds]
    assert found == oracle.best_releases(), " ".join(format_arguments(asked, machine))
    if not found:
        return "refused"
    plan = make_plan(search, machine)
    chosen = [*plan.builds, *plan.libraries]
    runtime = machine.runtime._replace(python=plan.python)
    driver = machine.hosts[0].driver
    for each in chosen:
        assert not check_candidate(
            each, Target(machine.hosts, runtime), CATALOG, strict_driver=asked.strict_driver
        ).errors
    assert oracle.agree(chosen, plan.python)
    assert driver is None or tables.meets_floor(driver, plan.driver_floor)
    assert plan.driver_recommended >= plan.driver_floor
    return "planned"


def random_target(rng):
    return target(
        " ".join(rng.sample(GPUS, rng.choice([1, 1, 1, 2]))),
        rng.choice([None, rng.choice(DRIVERS)]),
        rng.choice(["linux-64"] * 6 + ["win-64", "win-64", "linux-aarch64"]),
        rng.choice([None, None, "2.17", "2.31"]),
        python=rng.choice([None, None, f"3.{rng.randint(6, 14)}"]),
    )


def random_spec(rng, project, machine, operators=("", "==", "==", "<=", ">=")):
    releases = CATALOG.list_releases(project, machine.runtime.platform)
    finals = [version for version in releases if not version.is_prerelease]
    operator = rng.choice(operators)
    return f"{project}{operator}{rng.choice(finals)}" if operator and finals else project


def run_cases(count, seed, specs_for):
    rng, outcomes = random.Random(seed), Counter()
    for _ in range(count * SCALE):
        machine = random_target(rng)
        choices = {"installer": rng.choice(list(Installer)), "strict_driver": rng.random() < 0.15}
        outcomes[compare(CATALOG, request(*specs_for(rng, machine), **choices), machine)] += 1
    return outcomes


@pytest.mark.parametrize("project", FRAMEWORKS)
def test_one_framework(project):
    outcomes = run_cases(40, project, lambda rng, machine: [random_spec(rng, project, machine)])
    assert set(outcomes) == {"planned", "refused"}


def test_torch_with_companions_in_any_order():
    def specs(rng, machine):
        names = ["torch", *rng.choice([["torchvision"], ["torchaudio"]])]
        rng.shuffle(names)
        return [random_spec(rng, name, machine, ("", "", "==", "<=")) for name in names]

    assert set(run_cases(60, "companions", specs)) == {"planned", "refused"}


def test_pairs_of_frameworks():
    def specs(rng, machine):
        names = rng.sample(FRAMEWORKS, 2)
        return [random_spec(rng, name, machine, ("", "", "==", "<=")) for name in names]

    assert set(run_cases(80, "pairs", specs)) == {"planned", "refused"}


def random_build(rng, project, version, cuda):
    return build(
        project,
        version,
        cuda,
        rng.choice(["7.5 8.0", "8.0", "8.0 9.0", "9.0"]),
        cudnn=rng.choice([None, "8.9.2", "9.1.0"]),
        pythons=tuple(rng.sample(["3.9", "3.10", "3.11", "3.12"], rng.randint(1, 3))),
        requires=tuple(
            f"{name}{rng.choice(['<2', '>=2', '>=1,<3'])}"
            + rng.choice(["", "", '; python_version >= "3.11"'])
            for name in rng.sample(["one", "two", "three"], rng.randint(0, 2))
        ),
    )


def test_tangled_catalogs_of_three_frameworks(tmp_path):
    """Where resolvelib's backjumping would skip the newest release that works."""
    rng, outcomes = random.Random(0), Counter()
    for number in range(60 * SCALE):
        names = rng.sample(FRAMEWORKS, 3)
        builds = [
            random_build(rng, name, f"90.{minor}", cuda)
            for name in names
            for minor in range(4)
            for cuda in rng.sample(["11.8", "12.1", "12.4"], rng.randint(1, 2))
        ]
        write_catalog(tmp_path / str(number), builds)
        catalog = Catalog(tmp_path / str(number))
        outcomes[compare(catalog, request(*names), target("8.0", "550"))] += 1
    assert set(outcomes) == {"planned", "refused"}


def test_the_driver_floor_is_the_oldest_driver_that_admits_the_plan():
    rng, planned = random.Random(1), 0
    for _ in range(60):
        machine = target(rng.choice(GPUS[4:]))
        search = Resolver(PackageFinder(CATALOG), GpuFactory).resolve(
            request(random_spec(rng, "torch", machine)), machine
        )
        if search.values:
            plan, planned = make_plan(search, machine), planned + 1
            *head, last = plan.driver_floor.parts
            below = Driver((*head, last - 1), "just below")
            for driver, runs in ((plan.driver_floor, True), (below, False)):
                hosts = (machine.hosts[0]._replace(driver=driver),)
                assert (
                    bool(check_candidate(plan.builds[0], Target(hosts), CATALOG).errors) is not runs
                )
    assert planned > 20
