"""The generic engine, on plain graphs with a provider that knows nothing of gpuresolve."""

import random
from collections import Counter
from itertools import product

from resolvelib import AbstractProvider

from gpuresolve.solve.engine.backjumping import BackjumpingResolver
from gpuresolve.solve.engine.guide import Guide
from gpuresolve.solve.engine.run import search


class PlainProvider(AbstractProvider):
    """A candidate is `(name, number)`, and a requirement `(name, allowed numbers)`."""

    def __init__(self, graph):
        self.graph, self.tried = graph, Counter()

    def identify(self, requirement_or_candidate):
        return requirement_or_candidate[0]

    def get_preference(self, identifier, resolutions, candidates, information, backtrack_causes):
        return identifier

    def find_matches(self, identifier, requirements, incompatibilities):
        wanted, refused = list(requirements[identifier]), set(incompatibilities[identifier])
        named = sorted((c for c in self.graph if c[0] == identifier), reverse=True)
        return [c for c in named if c not in refused and all(c[1] in r[1] for r in wanted)]

    def is_satisfied_by(self, requirement, candidate):
        return candidate[1] in requirement[1]

    def get_dependencies(self, candidate):
        self.tried[candidate] += 1
        return self.graph[candidate]


def backjump(provider, roots):
    conflicts = []
    return BackjumpingResolver(provider, Guide(), conflicts.append).resolve(roots), conflicts


def is_solution(pins, graph, roots):
    pending, seen = list(roots), set()
    for name, allowed in pending:
        if name not in pins or pins[name][1] not in allowed:
            return False
        pending += () if name in seen else graph[pins[name]]
        seen.add(name)
    return True


def test_both_searches_agree_with_brute_force():
    outcomes = Counter()
    for seed in range(300):
        rng, names, numbers = random.Random(seed), "abcde", (1, 2, 3)

        def require(among, most, rng=rng, numbers=numbers):
            chosen = rng.sample(among, most)
            return [(name, tuple(rng.sample(numbers, rng.randint(1, 2)))) for name in chosen]

        graph = {
            (name, n): require(names.replace(name, ""), rng.randint(0, 3))
            for name in names
            for n in numbers
        }
        roots = require(names, 2)
        every = (
            dict(zip(names, zip(names, c, strict=True), strict=True))
            for c in product(numbers, repeat=5)
        )
        exists = any(is_solution(pins, graph, roots) for pins in every)
        outcomes[exists] += 1
        for pins in (
            search(PlainProvider(graph), roots).pins,
            backjump(PlainProvider(graph), roots)[0],
        ):
            assert isinstance(pins, dict) == exists, seed
            assert not exists or is_solution(pins, graph, roots), seed
    assert min(outcomes.values()) > 50


def test_a_proof_leaves_out_the_innocent_and_does_not_search_through_them():
    graph = {("a", 1): [("z", (1,))], ("y", 1): [("z", (2,))], ("z", 1): [], ("z", 2): []}
    graph |= {("m", n): [("z", (1, 2))] for n in range(50)}
    provider = PlainProvider(graph)
    proof, _ = backjump(provider, [("a", (1,)), ("m", range(50)), ("y", (1,))])
    assert [conflict.requirements for conflict in proof] == [(("z", (1,)), ("z", (2,)))]
    assert [candidate for candidate in provider.tried if candidate[0] == "m"] == [("m", 49)]


def test_a_dead_end_is_learned():
    """b 2 fails whatever `a` is, and that is found out once, though every `a` but one fails too."""
    graph = {("a", n): [("z", (1,))] for n in range(2, 10)} | {("a", 1): []}
    graph |= {("b", 2): [("c", (1, 2, 3))], ("b", 1): [("y", (1,))]}
    graph |= {("c", n): [("missing", (1,))] for n in (1, 2, 3)}
    graph |= {("y", 1): [("z", (2,))], ("z", 1): [], ("z", 2): []}
    pins, conflicts = backjump(PlainProvider(graph), [("a", range(10)), ("b", (1, 2))])
    assert (pins["a"], pins["b"]) == (("a", 1), ("b", 1))
    assert sum(conflict.candidate[0] == "c" for conflict in conflicts) == 3
