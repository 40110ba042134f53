"""How every build of a project fares on a target, each judged by itself."""

from collections.abc import Iterator
from typing import NamedTuple

from packaging.requirements import Requirement

from gpuresolve.catalog.specs import require_project
from gpuresolve.catalog.store import Catalog
from gpuresolve.compat.rules import CheckResult
from gpuresolve.compat.targets import normalize_target
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.request import Request
from gpuresolve.model.target import Target
from gpuresolve.solve.shelf import Shelf
from gpuresolve.vendors.nvidia.issues import Why

_UNSUPPORTED = CheckResult.from_issues([Why.OTHER_VENDOR()])


class EvaluatedCandidate(NamedTuple):
    build: Candidate
    result: CheckResult


def list_candidates(
    requirement: Requirement, request: Request, target: Target, catalog: Catalog
) -> Iterator[EvaluatedCandidate]:
    """Newest release first, and within it the best build first."""
    shelf = Shelf(catalog, request, normalize_target(target))
    for builds in shelf.admitted(require_project(requirement).name, requirement):
        for build in builds:
            is_served = shelf.cpu or not (build.cuda and target.unsupported_gpus)
            yield EvaluatedCandidate(build, shelf.verdict(build) if is_served else _UNSUPPORTED)
