"""How every build of a project fares on a target, each judged by itself."""

from collections.abc import Iterator
from typing import NamedTuple

from packaging.requirements import Requirement

from gpuresolve.catalog.bundled import require_project
from gpuresolve.catalog.store import Catalog
from gpuresolve.compat.issues import PackageIssue
from gpuresolve.compat.targets import normalize_target
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.issue import CheckResult
from gpuresolve.model.request import Request
from gpuresolve.model.target import Target
from gpuresolve.solve.shelf import Shelf

_UNSUPPORTED = CheckResult.from_issues([PackageIssue.OTHER_VENDOR()])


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
