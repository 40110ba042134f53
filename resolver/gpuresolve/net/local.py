"""Read `file:` URLs, so that a folder of pages or wheels can serve as an index."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, urlsplit

from gpuresolve.net.errors import FetchError, StatusError, TooLargeError
from gpuresolve.net.limits import SizeLimit

_PAGE_NAMES = ("index.json", "index.html")


def is_local(url: str) -> bool:
    return url.startswith("file:")


def url_to_path(url: str) -> Path:
    from urllib.request import url2pathname

    parts = urlsplit(url)
    share = "" if parts.netloc in ("", "localhost") else f"//{parts.netloc}"
    return Path(url2pathname(share + parts.path))


@contextlib.contextmanager
def translate_os_errors(url: str) -> Iterator[None]:
    """Convert file system errors to the FetchError that a server would have caused."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        raise StatusError(url, 404, "no such file or folder") from None
    except (OSError, ValueError) as error:
        raise FetchError(url, getattr(error, "strerror", None) or str(error)) from None


def read_local(url: str, limit: SizeLimit) -> bytes:
    """Return a file's bytes or, for a folder, its index page or a generated listing."""
    path = url_to_path(url)
    with translate_os_errors(url):
        if path.is_dir():
            page = next((path / name for name in _PAGE_NAMES if (path / name).is_file()), None)
            if page is None:
                return _render_listing(path)
            path = page
        if path.stat().st_size > limit.max_bytes:
            raise TooLargeError(url, limit)
        if not path.is_file():
            raise FetchError(url, "it is not a regular file")
        return path.read_bytes()


def _render_listing(folder: Path) -> bytes:
    names = sorted(entry.name + "/" * entry.is_dir() for entry in folder.iterdir())
    return "".join(f'<a href="{quote(name, errors="replace")}"></a>\n' for name in names).encode()
