"""Adapter for conda's CUDA runtime libraries, whose version is the toolkit's."""

from gpuresolve.catalog.facts import format_variant, replace_variant
from gpuresolve.model.candidate import Candidate
from gpuresolve.refresh.conda_packages import REPODATA, CondaPackageFile


def draft_package(draft: Candidate, _: CondaPackageFile) -> Candidate:
    return replace_variant(draft, format_variant(draft.version), REPODATA)
