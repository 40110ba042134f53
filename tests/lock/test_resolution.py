"""The solve of ordinary packages, against brute force on small graphs full of cycles."""

import itertools
import os
import random
from typing import NamedTuple

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from gpuresolve.finder.finder import PackageFinder
from gpuresolve.model.candidate import Candidate, Source
from gpuresolve.model.plan import Plan
from gpuresolve.model.target import Platform
from gpuresolve.model.version_index import VersionIndex
from gpuresolve.solve import solve
from tests.support.builds import CATALOG, request, target

# `make e2e` asks for more.
SCALE = int(os.environ.get("PROPERTY_TEST_SCALE", "1"))
# resolvelib alone misses a solution of the first two, and gives a broken one for the third.
SEEDS = (187, 480, 2312, *range(600 * SCALE))


class Release(NamedTuple):
    name: str
    version: Version


class Listed(PackageFinder):
    """An index that is a dictionary from releases to their requirements."""

    has_index = True

    def __init__(self, needs):
        super().__init__(CATALOG)
        self.needs, self.opened = needs, set()
        self.candidates = [
            Candidate(
                project=name,
                name=name,
                version=version,
                platform=Platform.LINUX_64,
                source=Source.INDEX,
            )
            for name, version in sorted(needs, reverse=True)
        ]

    def lists_releases(self, name):
        return name in {release.name for release in self.needs}

    def get_versions(self, name):
        return VersionIndex(release.version for release in self.needs if release.name == name)

    def find_candidates(self, name, requirements, environment):
        named = (candidate for candidate in self.candidates if candidate.name == name)
        return [c for c in named if all(c.version in r.specifier for r in requirements)]

    def get_requirements(self, candidate, environment):
        if candidate.is_from_catalog:
            return super().get_requirements(candidate, environment)
        self.opened.add(candidate)
        return self.needs[candidate.name, candidate.version]


def solved(index, *specs):
    plan = solve(request(*specs), target(python="3.11"), index, with_remedies=False)
    chosen = (*plan.releases, *plan.builds) if isinstance(plan, Plan) else ()
    return {candidate.name: candidate.version for candidate in chosen} or None


def is_consistent(chosen, needs, roots):
    pending, seen = list(map(Requirement, roots)), set()
    for requirement in pending:
        name = requirement.name
        if name not in chosen or chosen[name] not in requirement.specifier:
            return False
        if name not in seen:
            seen.add(name)
            pending += needs[Release(name, chosen[name])]
    return True


def random_case(seed):
    rng, names = random.Random(seed), "abcde"
    versions = [Version(each) for each in "123"]

    def spec(name):
        return name + rng.choice(
            ["", *(f"{op}{v}" for op in ("==", "!=") for v in "123"), ">1", "<3"]
        )

    needs = {
        Release(name, version): [
            Requirement(spec(other))
            for other in rng.sample(names, rng.randint(0, 3))
            if other != name
        ]
        for name in names
        for version in versions
    }
    choices = (
        dict(zip(names, each, strict=True)) for each in itertools.product(versions, repeat=5)
    )
    return needs, [spec(name) for name in rng.sample(names, 2)], choices


def disagreement(seed):
    needs, roots, choices = random_case(seed)
    chosen = solved(Listed(needs), *roots)
    solutions = (choice for choice in choices if is_consistent(choice, needs, roots))
    if chosen is None:
        return "missed" if any(solutions) else None
    if not is_consistent(chosen, needs, roots):
        return "inconsistent"
    asked = [Requirement(root).name for root in roots]
    gains = (
        {(s[name] > chosen[name]) - (s[name] < chosen[name]) for name in asked} for s in solutions
    )
    return "could be newer" if any(1 in gain and -1 not in gain for gain in gains) else None


def test_a_set_is_solved_exactly_when_it_can_be_and_nothing_asked_for_could_be_newer():
    assert {seed: fault for seed in SEEDS if (fault := disagreement(seed))} == {}


def test_a_requested_package_gains_from_a_dependencys_nearby_release():
    needs = {
        **{Release("array", Version(version)): [] for version in "12"},
        Release("audio", Version("1")): [Requirement("jit")],
        Release("jit", Version("2")): [Requirement("array<2")],
        Release("jit", Version("1")): [Requirement("array<3")],
    }
    chosen = solved(Listed(needs), "array", "audio")
    assert (str(chosen["array"]), str(chosen["jit"])) == ("2", "1")


def test_a_requested_package_does_not_drive_a_dependency_back_to_a_release_without_bounds():
    needs = {
        **{Release("array", Version(version)): [] for version in "12"},
        Release("audio", Version("1")): [Requirement("jit")],
        **{Release("jit", Version(str(n))): [Requirement("array<2")] for n in range(2, 30)},
        Release("jit", Version("1")): [Requirement("array")],
    }
    chosen = solved(Listed(needs), "array", "audio")
    assert (str(chosen["array"]), str(chosen["jit"])) == ("1", "29")


def test_a_dependency_gives_way_to_a_package_that_is_found_later():
    needs = {
        **{Release("files", Version(version)): [] for version in "12"},
        Release("app", Version("1")): [Requirement("files"), Requirement("data")],
        Release("data", Version("2")): [Requirement("files<2")],
        Release("data", Version("1")): [Requirement("files")],
    }
    chosen = solved(Listed(needs), "app")
    assert (str(chosen["data"]), str(chosen["files"])) == ("2", "1")


def test_an_innocent_package_is_not_searched_through():
    needs = {
        Release("base", Version("1")): [],
        Release("base", Version("2")): [],
        Release("culprit", Version("2")): [Requirement("base>=2")],
        Release("culprit", Version("1")): [Requirement("base")],
        Release("app", Version("1")): [Requirement("strict")],
        Release("strict", Version("1")): [Requirement("base<2")],
        **{Release("innocent", Version(str(n))): [Requirement("base")] for n in range(1, 100)},
    }
    index = Listed(needs)
    chosen = solved(index, "culprit", "innocent", "app")
    assert (str(chosen["culprit"]), str(chosen["innocent"])) == ("1", "99")
    assert len(index.opened) < 10


def test_a_package_is_not_driven_back_to_a_release_without_bounds():
    needs = {
        Release("hub", Version("1")): [],
        Release("hub", Version("2")): [],
        Release("first", Version("2")): [Requirement("hub>=2")],
        Release("first", Version("1")): [Requirement("hub")],
        Release("second", Version("1")): [Requirement("hub")],
        **{Release("second", Version(str(n))): [Requirement("hub<2")] for n in range(2, 30)},
    }
    chosen = solved(Listed(needs), "first", "second")
    assert (str(chosen["first"]), str(chosen["second"])) == ("1", "29")


def test_the_package_that_was_overtaken_is_the_one_that_yields():
    needs = {
        **{Release("core", Version(str(n))): [] for n in range(1, 40)},
        **{Release("sdk", Version(str(n))): [Requirement(f"core=={n}")] for n in range(1, 40)},
        **{Release("aio", Version(str(n))): [Requirement(f"core=={n}")] for n in range(2, 20)},
        Release("aio", Version("1")): [],
    }
    assert set(map(str, solved(Listed(needs), "sdk", "aio").values())) == {"19"}


@pytest.mark.parametrize("requested", [("torch", "addon"), ("app",)])
def test_a_framework_keeps_its_release_against_a_lesser_package(requested):
    """The newest addon needs a sympy that only old releases of torch allow."""
    needs = {
        Release("app", Version("1")): [Requirement("torch"), Requirement("addon")],
        Release("addon", Version("2")): [Requirement("sympy<1.13")],
        Release("addon", Version("1")): [Requirement("sympy")],
        **{Release("sympy", Version(version)): [] for version in ("1.12", "1.13.1", "1.14")},
    }
    chosen = solved(Listed(needs), *requested)
    assert (chosen["torch"], str(chosen["addon"])) == (solved(Listed(needs), "torch")["torch"], "1")
