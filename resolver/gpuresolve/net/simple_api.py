"""Fetch and parse index pages: PEP 691's JSON, PEP 503's HTML, and flat pages of links.

The parsers skip entries that are unsafe or are not packages, and raise ValueError for a page that
is not a listing at all.
"""

from collections.abc import Callable

from packaging.utils import InvalidName, canonicalize_name

from gpuresolve.errors import InputError
from gpuresolve.index_config import join_url
from gpuresolve.model.files import Link
from gpuresolve.net.client import FetchedDocument, HttpClient
from gpuresolve.net.errors import FetchError, StatusError
from gpuresolve.net.local import is_local, url_to_path
from gpuresolve.net.pages import parse_folder_names, parse_links

PageParser = Callable[[FetchedDocument], list[Link]]

_ACCEPT = (
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, "
    "text/html;q=0.1"
)


def _parse_all_files(page: FetchedDocument) -> list[Link]:
    return parse_links(page.body, page.url, page.content_type)


def fetch_page_links(
    client: HttpClient, url: str, parse: PageParser = _parse_all_files
) -> list[Link]:
    """Return the files on one page, such as a vendor's page for `--find-links`."""
    if is_local(url) and not url.endswith("/") and url_to_path(url).is_dir():
        url += "/"
    return client.fetch(url, parse, accept=_ACCEPT)


def fetch_project_links(
    client: HttpClient, index: str, name: str, parse: PageParser = _parse_all_files
) -> list[Link] | None:
    """Return a project's files on one index, or None if the index has no such project."""
    try:
        project = canonicalize_name(name, validate=True)
    except InvalidName:
        raise InputError(f"{name!r} is not a package name") from None
    try:
        return fetch_page_links(client, join_url(index, project), parse)
    except StatusError as error:
        # PyTorch's index is a bucket, which answers 403 for a missing project.
        is_bucket = f"{index}/".startswith(f"{client.index_config.variant_index}/")
        if error.is_missing or (is_bucket and error.status == 403):
            return None
        raise


def fetch_variant_links(client: HttpClient, folder: str, name: str) -> list[Link] | None:
    """Return a project's files in a folder of PyTorch's index. The root, `""`, merges them all."""
    root = client.index_config.variant_index
    check_index_exists(root)
    return fetch_project_links(client, join_url(root, folder), name)


def find_project_links(client: HttpClient, name: str) -> list[Link] | None:
    """Return a project's files on all indexes. For a duplicate name, the earlier index wins."""
    check_index_exists(client.indexes[0])
    listings = [fetch_project_links(client, index, name) for index in client.indexes]
    if all(listing is None for listing in listings):
        return None
    files: dict[str, Link] = {}
    for listing in listings:
        for link in listing or ():
            files.setdefault(link.filename, link)
    return list(files.values())


def fetch_folder_names(client: HttpClient, root: str) -> list[str]:
    """Return the names directly below a root: on PyTorch's index, variants and projects."""
    return client.fetch(
        join_url(root),
        lambda page: parse_folder_names(page.body, page.url, page.content_type),
        accept=_ACCEPT,
    )


def check_index_exists(index: str) -> None:
    """Raise FetchError if a local index is missing, so that a typo does not look like no files."""
    if is_local(index) and not url_to_path(index).is_dir():
        raise FetchError(index, "no such folder")
