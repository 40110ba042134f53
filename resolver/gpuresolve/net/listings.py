"""Query simple indexes (PEP 503 and PEP 691) for their files and folders."""

from collections.abc import Callable

from packaging.utils import InvalidName, canonicalize_name

from gpuresolve.addresses import below
from gpuresolve.errors import InputError
from gpuresolve.net.client import Client, Document
from gpuresolve.net.faults import FetchError, StatusError
from gpuresolve.net.folders import is_local, local_path
from gpuresolve.net.links import Link
from gpuresolve.net.pages import read_files, read_folders

PageParser = Callable[[Document], list[Link]]

_ACCEPT = (
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, "
    "text/html;q=0.1"
)


def _parse_all_files(page: Document) -> list[Link]:
    return read_files(page.body, page.url, page.content_type)


def page_files(client: Client, url: str, parse: PageParser = _parse_all_files) -> list[Link]:
    """Return the files on one page, such as a vendor's page for `--find-links`."""
    if is_local(url) and not url.endswith("/") and local_path(url).is_dir():
        url += "/"
    return client.fetch(url, parse, accept=_ACCEPT)


def project_files(
    client: Client, index: str, name: str, parse: PageParser = _parse_all_files
) -> list[Link] | None:
    """Return a project's files on one index, or None if the index has no such project."""
    try:
        project = canonicalize_name(name, validate=True)
    except InvalidName:
        raise InputError(f"{name!r} is not a package name") from None
    try:
        return page_files(client, below(index, project), parse)
    except StatusError as error:
        # PyTorch's index is a bucket, which answers 403 for a missing project.
        is_bucket = f"{index}/".startswith(f"{client.addresses.variant_index}/")
        if error.is_missing or (is_bucket and error.status == 403):
            return None
        raise


def variant_files(client: Client, folder: str, name: str) -> list[Link] | None:
    """Return a project's files in a folder of PyTorch's index. The root, `""`, merges them all."""
    root = client.addresses.variant_index
    check_exists(root)
    return project_files(client, below(root, folder), name)


def find_files(client: Client, name: str) -> list[Link] | None:
    """Return a project's files on all indexes. For a duplicate name, the earlier index wins."""
    check_exists(client.indexes[0])
    listings = [project_files(client, index, name) for index in client.indexes]
    if all(listing is None for listing in listings):
        return None
    files: dict[str, Link] = {}
    for listing in listings:
        for link in listing or ():
            files.setdefault(link.filename, link)
    return list(files.values())


def folders(client: Client, root: str) -> list[str]:
    """Return the names directly below a root: on PyTorch's index, variants and projects."""
    return client.fetch(
        below(root),
        lambda page: read_folders(page.body, page.url, page.content_type),
        accept=_ACCEPT,
    )


def check_exists(index: str) -> None:
    """Raise FetchError if a local index is missing, so that a typo does not look like no files."""
    if is_local(index) and not local_path(index).is_dir():
        raise FetchError(index, "no such folder")
