"""The quick suite's comparison of the solver with brute force, on twenty times the cases."""

import sys

from e2e.support.programs import run
from tests.support.shared import ROOT

TESTS = [
    *("tests/solve/test_against_brute_force.py", "tests/lock/test_resolution.py"),
    *("-q", "-p", "no:cacheprovider"),
]


def test_the_solver_agrees_with_brute_force(note):
    done = run(sys.executable, "-m", "pytest", *TESTS, cwd=ROOT, env={"PROPERTY_TEST_SCALE": 20})
    note(done.stdout.splitlines()[-1])
