import random
from itertools import product

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from gpuresolve.model.version_index import VersionIndex

RELEASES = ["0.9", "1", "1.0.1", "1.1", "1.1.0.1", "1.10", "2.0.0", "1!1.0"]
ENDINGS = ["", ".dev0", "a1.dev1", "a1", "a1.post1", "rc2", ".post1.dev0", ".post1", ".post2"]
TEXTS = ["".join(parts) for parts in product(RELEASES, ENDINGS, ["", "+cu118", "+cu121"])]


def list_specifiers():
    for operator, text in product(["<", "<=", ">", ">=", "==", "!=", "~=", "==="], TEXTS):
        for spelling in (text, f"{text}.*"):
            try:
                yield SpecifierSet(operator + spelling)
            except InvalidSpecifier:
                continue


def test_bisection_finds_the_versions_that_a_specifier_contains():
    rng, specifiers = random.Random(0), list(list_specifiers())
    assert len(specifiers) > 1000
    for size in (0, 1, 20, len(TEXTS)):
        versions = sorted(map(Version, rng.sample(TEXTS, size)), reverse=True)
        index = VersionIndex(versions)
        pairs = (rng.choice(specifiers) & rng.choice(specifiers) for _ in range(100))
        for specifier in (SpecifierSet(), *specifiers, *pairs):
            expected = [version for version in versions if specifier.contains(version, True)]
            assert list(index.iter_newest_first(index.match(specifier))) == expected, specifier
