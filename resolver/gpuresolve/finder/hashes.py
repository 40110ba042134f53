"""A hash for every file of a lock, checked against those that the user's files give."""

from collections.abc import Iterator, Sequence

from gpuresolve.catalog.specs import get_local_tag
from gpuresolve.catalog.store import Catalog
from gpuresolve.finder.closure import Locked
from gpuresolve.finder.downloads import digest_of
from gpuresolve.manifests.parsed import ParsedRequirement
from gpuresolve.model.candidate import Source
from gpuresolve.model.files import Link, LocationKind
from gpuresolve.model.issue import Code, Issue
from gpuresolve.net.client import HttpClient
from gpuresolve.net.local import is_local


def hashed(
    package: Locked, entries: Sequence[ParsedRequirement], client: HttpClient, catalog: Catalog
) -> Locked:
    """`entries` are what the user's files say of this package."""
    vouching = [each for each in entries if each.hashes and not _is_of_twin(each, package)]
    files = [_with_hash(file, package, client, catalog) for file in package.offer.files]
    for entry in vouching:
        files = [file for file in files if _is_among(file, entry.hashes, client)]
        if not files:
            raise entry.origin.make_error(
                f"none of the hashes of {package.name} is that of a file for this target",
                f"the target takes {package.offer.files[0].filename}: add its hash",
            )
    return package._replace(offer=package.offer._replace(files=tuple(files)))


def remarks_on_hashes(package: Locked, entries: Sequence[ParsedRequirement]) -> Iterator[Issue]:
    for entry in entries:
        listed = {f"sha256:{file.sha256}" for file in package.offer.files}
        if entry.hashes and _is_of_twin(entry, package) and listed.isdisjoint(entry.hashes):
            yield Issue(
                Code.OTHER,
                f"{entry.origin}: its hashes are not those of {package.build}, which the lock has",
            )


def _is_of_twin(entry: ParsedRequirement, package: Locked) -> bool:
    """Whether the entry's hashes may be those of another variant of the release."""
    build = package.build
    return bool(build and build.source is not Source.PYPI and not get_local_tag(entry.requirement))


def _with_hash(file: Link, package: Locked, client: HttpClient, catalog: Catalog) -> Link:
    """Where the listing has no hash, take the catalog's; else download the file and hash it."""
    if file.sha256:
        return file
    # On a user's own page or index, a file of the same name may be another.
    build, place = package.build, package.offer.place
    is_published = (
        build
        and build.source is not Source.PYPI
        and not is_local(file.url)
        and (place.kind is not LocationKind.PAGE or place.url == build.location)
    )
    known = catalog.list_files(build) if build and is_published else ()
    recorded = next((each.sha256 for each in known if each.name == file.filename), None)
    return file._replace(sha256=recorded or digest_of(client, file))


def _is_among(file: Link, hashes: Sequence[str], client: HttpClient) -> bool:
    others = {each.partition(":")[0] for each in hashes} - {"sha256"}
    return f"sha256:{file.sha256}" in hashes or any(
        f"{algorithm}:{digest_of(client, file, algorithm)}" in hashes for algorithm in others
    )
