"""Adapter for conda's CUDA runtime libraries, whose version is the toolkit's."""

from gpuresolve.catalog.variants import variant_of, with_variant
from gpuresolve.model.build import Build
from gpuresolve.refresh.conda_sets import REPODATA, Package


def draft_package(draft: Build, _: Package) -> Build:
    return with_variant(draft, variant_of(draft.version), REPODATA)
