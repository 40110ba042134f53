"""Give every file of a lock its hash, and check it against those in the user's files."""

from collections.abc import Sequence
from dataclasses import replace

from gpuresolve.catalog.specs import get_local_tag
from gpuresolve.catalog.store import Catalog
from gpuresolve.finder.downloads import compute_digest
from gpuresolve.manifests.parsed import ParsedRequirement
from gpuresolve.model.candidate import Candidate, Source
from gpuresolve.model.files import Link, LocationKind
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.plan import ResolvedPackage
from gpuresolve.net.client import HttpClient
from gpuresolve.net.links import is_local


def add_hashes(
    package: ResolvedPackage,
    entries: Sequence[ParsedRequirement],
    http: HttpClient,
    catalog: Catalog,
    *,
    may_download: bool,
) -> tuple[ResolvedPackage, list[Issue]]:
    """Return the package with hashes, and warnings. `entries` are the user's lines about it."""
    candidate = package.candidate
    files = [_add_known_hash(file, package, catalog) for file in candidate.files]
    if may_download:
        files = [f._replace(sha256=f.sha256 or compute_digest(http, f)) for f in files]
    warnings = []
    for entry in (entry for entry in entries if entry.hashes):
        if _is_published_elsewhere(candidate) and not get_local_tag(entry.requirement):
            # The hashes may be those of another variant of the release.
            if {f"sha256:{file.sha256}" for file in files}.isdisjoint(entry.hashes):
                words = (
                    f"{entry.origin}: its hashes are not those of {candidate}, which the lock has"
                )
                warnings.append(Issue(Code.OTHER, words))
        elif not (files := [file for file in files if _has_hash(file, entry.hashes, http)]):
            raise entry.origin.make_error(
                f"none of the hashes of {package.name} is that of a file for this target",
                f"the target takes {candidate.files[0].filename}: add its hash",
            )
    return package._replace(candidate=replace(candidate, files=tuple(files))), warnings


def _is_published_elsewhere(candidate: Candidate) -> bool:
    return candidate.is_from_catalog and candidate.source is not Source.PYPI


def _add_known_hash(file: Link, package: ResolvedPackage, catalog: Catalog) -> Link:
    """Return the file with the listing's hash, else the catalog's."""
    if file.sha256:
        return file
    # On a user's own page or index, a file of the same name may be another.
    build, place = package.candidate, package.location
    is_own = is_local(file.url) or (place.kind is LocationKind.PAGE and place.url != build.location)
    known = catalog.list_files(build) if _is_published_elsewhere(build) and not is_own else ()
    recorded = next((record.sha256 for record in known if record.name == file.filename), None)
    return file._replace(sha256=recorded)


def _has_hash(file: Link, hashes: Sequence[str], http: HttpClient) -> bool:
    others = {digest.partition(":")[0] for digest in hashes} - {"sha256"}
    return f"sha256:{file.sha256}" in hashes or any(
        f"{algorithm}:{compute_digest(http, file, algorithm)}" in hashes for algorithm in others
    )
