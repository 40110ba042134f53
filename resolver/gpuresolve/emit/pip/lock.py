"""A requirements file for `pip install --require-hashes`."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from gpuresolve.catalog.bundled import projects
from gpuresolve.emit.lock_header import address_in, check_prebuilt, lock_header
from gpuresolve.emit.settings import RenderOptions
from gpuresolve.emit.templating import fill, shell_line
from gpuresolve.finder.closure import Locked
from gpuresolve.finder.results import Solved
from gpuresolve.finder.scope import get_page_url
from gpuresolve.model.files import LocationKind
from gpuresolve.net.local import is_local


class _Pin(NamedTuple):
    requirement: str
    hashes: list[str]
    needed_by: list[str]


def render_pip_lock(solved: Solved, settings: RenderOptions, folder: Path | None = None) -> str:
    """With a `folder`, files on this disk are named relative to it."""
    check_prebuilt(solved.plan)
    needed_by: dict[str, list[str]] = {}
    for package in solved.packages:
        for name in {canonicalize_name(each.name) for each in package.needs} - {package.name}:
            needed_by.setdefault(name, []).append(package.name)
    urls = {name: url for name, url in solved.urls.items() if not (folder and is_local(url))}
    pins = [
        _pin(package, urls.get(package.name), needed_by.get(package.name, []))
        for package in solved.packages
    ]
    # pip keeps an installed build of the same version, whatever URL it is given.
    again = any(package.name in urls and package.build for package in solved.packages)
    words = ["pip", "install", "--require-hashes", *["--force-reinstall"] * again]
    words += ["--no-deps"] * solved.no_deps
    install = shell_line([*words, "-r", settings.file_name or "requirements.lock"])
    usage = f"Install, on Python {solved.plan.python}: {install}"
    return fill(
        "requirements.lock",
        header=lock_header(solved, "pip-lock", settings, usage),
        options=dict.fromkeys(_options(solved, settings, urls, folder)),
        pins=pins,
    )


def _pin(package: Locked, url: str | None, needed_by: list[str]) -> _Pin:
    name = f"{package.name}[{','.join(package.extras)}]" if package.extras else package.name
    hashes = [str(file.sha256) for file in package.offer.files]
    if url:
        return _Pin(f"{name} @ {url}", hashes[:1], needed_by)
    # Plain `==` also matches, and keeps, any installed `+cu110`.
    has_twins = package.build and projects()[package.build.project].tags_variants
    operator = "===" if has_twins and not package.version.local else "=="
    return _Pin(f"{name}{operator}{package.version}", sorted(set(hashes)), needed_by)


def _options(
    solved: Solved, settings: RenderOptions, urls: dict[str, str], folder: Path | None
) -> Iterator[tuple[str, str]]:
    """A page for each package, since pip and uv disagree on what a further index may serve."""
    yield from (option for option in settings.added.options if option[0] == "--index-url")
    for package in solved.packages:
        place = package.offer.place
        if place.kind is not LocationKind.MAIN_INDEX and package.name not in urls:
            is_file = place.kind is LocationKind.URL
            page = place.url.rpartition("/")[0] if is_file else get_page_url(place, package.name)
            address = address_in(page, folder)
            yield "--find-links", shlex.quote(address) if " " in address else address
