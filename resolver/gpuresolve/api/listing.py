"""Tell how each build or release of a package fares on a target."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from gpuresolve.catalog.specs import replace_specifier
from gpuresolve.catalog.store import Catalog
from gpuresolve.compat.issues import PackageIssue
from gpuresolve.compat.targets import normalize_target
from gpuresolve.model.candidate import Candidate, Source
from gpuresolve.model.issue import CheckResult, Code, Issue
from gpuresolve.model.plan import EvaluatedCandidate, Plan
from gpuresolve.model.request import Request
from gpuresolve.model.target import Target
from gpuresolve.solve import solve
from gpuresolve.solve.policy import BestForTarget

if TYPE_CHECKING:
    from gpuresolve.finder.index import IndexFinder

MAX_RELEASES = 20
"""Of a package that the catalog lacks, only the newest are listed: each costs a fetch."""


def evaluate_builds(
    request: Request, target: Target, catalog: Catalog
) -> Iterator[EvaluatedCandidate]:
    """Yield a catalog project's builds: the newest release first, and within it the best."""
    policy, (requirement,) = (
        BestForTarget(catalog, request, normalize_target(target)),
        request.requirements,
    )
    unsupported = CheckResult((PackageIssue.OTHER_VENDOR(),))
    for release in policy.find_releases(catalog.projects.normalize(requirement.name), requirement):
        for build in release.builds:
            is_served = policy.wants_cpu or not (build.gpu and target.unsupported_gpus)
            yield EvaluatedCandidate(build, policy.check(build) if is_served else unsupported)


def evaluate_releases(
    request: Request, target: Target, finder: "IndexFinder"
) -> Iterator[EvaluatedCandidate]:
    """Yield another package's newest releases, each with the frameworks that it would get.

    Only its own requirements are read, not those of the ordinary packages that it needs.
    """
    (requirement,) = request.requirements
    name = canonicalize_name(requirement.name)
    finder.only = {name}
    offered = (
        version for version, links in finder.source.iter_releases(name) if not links[0].yanked
    )
    for version in islice(requirement.specifier.filter(offered), MAX_RELEASES):
        pinned = request._replace(requirements=(replace_specifier(requirement, f"==={version}"),))
        outcome = solve(pinned, target, finder, with_remedies=False)
        release = Candidate(
            project=name,
            name=name,
            version=version,
            platform=target.runtime.platform,
            source=Source.INDEX,
        )
        if isinstance(outcome, Plan):
            yield EvaluatedCandidate(release, CheckResult((), outcome.warnings), outcome.builds)
        else:
            yield EvaluatedCandidate(
                release, CheckResult(outcome.rejected[:1] or (Issue(Code.OTHER, "has no plan"),))
            )
