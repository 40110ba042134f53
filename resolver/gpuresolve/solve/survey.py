"""How every build of a project fares on a target, each judged by itself."""

from collections.abc import Iterator
from typing import NamedTuple

from packaging.requirements import Requirement

from gpuresolve.catalog.store import Catalog
from gpuresolve.compat.reasons import Why
from gpuresolve.compat.rules import Verdict
from gpuresolve.model.build import Build
from gpuresolve.model.request import Request
from gpuresolve.model.target import Target
from gpuresolve.solve.settling import settled
from gpuresolve.solve.shelf import Shelf
from gpuresolve.solve.specs import project_of

_UNSUPPORTED = Verdict.of([Why.OTHER_VENDOR()])


class Standing(NamedTuple):
    build: Build
    verdict: Verdict


def survey(
    requirement: Requirement, request: Request, target: Target, catalog: Catalog
) -> Iterator[Standing]:
    """Newest release first, and within it the best build first."""
    shelf = Shelf(catalog, request, settled(target))
    for builds in shelf.admitted(project_of(requirement).name, requirement):
        for build in builds:
            is_served = shelf.cpu or not (build.cuda and target.unsupported_gpus)
            yield Standing(build, shelf.verdict(build) if is_served else _UNSUPPORTED)
