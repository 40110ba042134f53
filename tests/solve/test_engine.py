"""The generic engine, on plain graphs with a provider that knows nothing of gpuresolve."""

import random
from collections import Counter
from itertools import product

import pytest

from gpuresolve.solve.engine.acyclic import search_acyclic
from gpuresolve.solve.engine.backjumping import BackjumpingResolver
from gpuresolve.solve.engine.base import BaseProvider, Budget
from gpuresolve.solve.engine.nogoods import Nogoods

NAMES, NUMBERS = "abcde", (1, 2, 3)


class PlainProvider(BaseProvider):
    """A candidate is `(name, number)`, and a requirement `(name, allowed numbers)`.

    The names in `opaque` have no masks.
    """

    def __init__(self, graph, opaque="", constraints=()):
        self.graph, self.opaque, self.constraints = graph, opaque, constraints
        self.tried = Counter()

    def identify(self, requirement_or_candidate):
        return requirement_or_candidate[0]

    def rank(self, identifier):
        return identifier

    def find_candidates(self, identifier, requirements):
        named = sorted((c for c in self.graph if c[0] == identifier), reverse=True)
        return (c for c in named if all(c[1] in r[1] for r in requirements))

    def is_satisfied_by(self, requirement, candidate):
        return candidate[1] in requirement[1]

    def get_dependencies(self, candidate):
        self.tried[candidate] += 1
        return self.graph[candidate]

    def get_constraints(self, identifier):
        return [constraint for constraint in self.constraints if constraint[0] == identifier]

    def get_bit(self, candidate):
        return None if candidate[0] in self.opaque else 1 << candidate[1]

    def get_mask(self, requirement):
        return None if requirement[0] in self.opaque else sum(1 << n for n in requirement[1])


def backjump(provider, roots, nogoods=None, budget=10_000):
    return BackjumpingResolver(provider, Budget(budget), nogoods or Nogoods()).resolve(roots)


def is_solution(pins, graph, roots, constraints=()):
    pending, seen = list(roots), set()
    for name, allowed in pending:
        if name not in pins or pins[name][1] not in allowed:
            return False
        pending += () if name in seen else graph[pins[name]]
        seen.add(name)
    return all(pins[name][1] in allowed for name, allowed in constraints if name in seen)


def has_solution(graph, roots, constraints=()):
    choices = product(*([(name, number) for number in NUMBERS] for name in NAMES))
    every = (dict(zip(NAMES, choice, strict=True)) for choice in choices)
    return any(is_solution(pins, graph, roots, constraints) for pins in every)


def require(rng, among, count):
    chosen = rng.sample(among, min(count, len(among)))
    return [(name, tuple(rng.sample(NUMBERS, rng.randint(1, 2)))) for name in chosen]


@pytest.mark.parametrize("opaque", ["", "bd", NAMES])
def test_searches_that_share_their_nogoods_agree_with_brute_force(opaque):
    outcomes = Counter()
    for seed in range(200):
        rng, nogoods = random.Random(seed), Nogoods()
        graph = {c: require(rng, NAMES * 2, rng.randint(0, 2)) for c in product(NAMES, NUMBERS)}
        for _ in range(4):
            roots, constraints = require(rng, NAMES, 2), require(rng, NAMES, rng.randint(0, 1))
            result = backjump(PlainProvider(graph, opaque, constraints), roots, nogoods)
            outcomes[exists := has_solution(graph, roots, constraints)] += 1
            assert (result.pins is not None) == exists, seed
            if exists:
                assert is_solution(result.pins, graph, roots, constraints), seed
            else:
                assert result.conflicts, seed
                needed = [root for root in roots if root in result.premises]
                assert not has_solution(graph, needed, constraints), seed
    assert min(outcomes.values()) > 150


def test_resolvelib_agrees_with_brute_force_where_there_is_no_cycle():
    outcomes = Counter()
    for seed in range(300):
        rng = random.Random(seed)
        graph = {
            (name, number): require(rng, NAMES.partition(name)[2], rng.randint(0, 3))
            for name, number in product(NAMES, NUMBERS)
        }
        roots = require(rng, NAMES, 2)
        pins = search_acyclic(PlainProvider(graph), roots).pins
        outcomes[exists := has_solution(graph, roots)] += 1
        assert (pins is not None) == exists, seed
        assert not exists or is_solution(pins, graph, roots), seed
    assert min(outcomes.values()) > 50


@pytest.mark.parametrize("opaque", ["", "amyz"])
def test_a_proof_leaves_out_the_innocent_and_does_not_search_through_them(opaque):
    graph = {("a", 1): [("z", (1,))], ("y", 1): [("z", (2,))], ("z", 1): [], ("z", 2): []}
    graph |= {("m", n): [("z", (1, 2))] for n in range(50)}
    provider = PlainProvider(graph, opaque)
    result = backjump(provider, [("a", (1,)), ("m", range(50)), ("y", (1,))])
    assert [conflict.requirements for conflict in result.conflicts] == [(("z", (1,)), ("z", (2,)))]
    assert ("m", range(50)) not in result.premises
    assert [candidate for candidate in provider.tried if candidate[0] == "m"] == [("m", 49)]


def make_rivals(count):
    """Each release of `a` and of `b` has a range of `z` of its own, and no two overlap."""
    graph = {("z", n): [] for n in range(2 * count)}
    graph |= {("a", n): [("z", range(n + 1))] for n in range(count)}
    return graph | {("b", n): [("z", range(count + n, 2 * count))] for n in range(count)}


def test_a_conflict_teaches_of_ranges_so_pairs_of_releases_are_not_tried():
    provider = PlainProvider(make_rivals(60))
    assert backjump(provider, [("a", range(60)), ("b", range(60))]).pins is None
    assert provider.tried.total() == 120


def test_a_later_search_does_not_repeat_what_an_earlier_one_learned():
    nogoods, roots = Nogoods(), [("a", range(60)), ("b", range(60))]
    backjump(PlainProvider(make_rivals(60)), roots, nogoods)
    provider = PlainProvider(make_rivals(60))
    assert backjump(provider, [*roots, ("z", range(100))], nogoods).pins is None
    assert not provider.tried


def test_a_dead_end_is_tried_again_before_the_packages_that_lie_between():
    graph = {("a", n): [("z", (n,))] for n in range(40)} | {("m", 1): [], ("z", 0): []}
    graph |= {("z", n): [("missing", (1,))] for n in range(1, 40)}
    provider = PlainProvider(graph)
    assert backjump(provider, [("a", range(40)), ("m", (1,))]).pins["a"] == ("a", 0)
    assert provider.tried["m", 1] <= 3


def test_a_search_past_its_budget_is_not_taken_for_a_proof():
    roots = [("a", range(60)), ("b", range(60))]
    assert len(backjump(PlainProvider(make_rivals(60)), roots, budget=119).unfinished) == 120
    assert backjump(PlainProvider(make_rivals(60)), roots, budget=120).unfinished is None
