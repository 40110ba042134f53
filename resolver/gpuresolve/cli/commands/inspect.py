"""Show which GPUs a wheel has code for, and its CUDA and cuDNN. None of it is run."""

import argparse
import os
import re
from collections.abc import Iterator
from pathlib import Path

from gpuresolve.binaries.inspector import Measurement
from gpuresolve.binaries.measure import measure_link, measure_wheel
from gpuresolve.catalog.specs import parse_spec
from gpuresolve.cli.console import json_text
from gpuresolve.cli.network_options import add_network_options, client_from
from gpuresolve.errors import InputError
from gpuresolve.index_config import is_url
from gpuresolve.machine.info import parse_platform, parse_python
from gpuresolve.machine.this_system import get_default_platform
from gpuresolve.model.candidate import Grade
from gpuresolve.model.target import Platform
from gpuresolve.model.versions import Arch
from gpuresolve.net.archives import open_local_wheel, open_wheel
from gpuresolve.net.links import make_link
from gpuresolve.net.local import is_local, url_to_path
from gpuresolve.pipeline.wheel_choice import choose_wheel
from gpuresolve.text import to_one_line

EXAMPLES = """\
  gpuresolve inspect torch==2.8.0
  gpuresolve inspect torch==1.7.1+cu110 --platform win-64 --json
  gpuresolve inspect dist/flash_attn-2.8.3-cp312-cp312-linux_x86_64.whl
  gpuresolve inspect tensorflow==2.20.0 --deep
"""
# Alone, or after a requirement's `name @`.
_URL = r"(?:[\w.,\[\]-]+ *@ *)?([A-Za-z][\w+]+://.*|file:.*)"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "wheel", metavar="WHEEL|URL|SPEC", help="a file, its address, or a requirement"
    )
    parser.add_argument(
        "--deep", action="store_true", help="scan the library even where a header answers"
    )
    parser.add_argument("--platform", metavar="P", help=f"for a SPEC: {', '.join(Platform)}")
    parser.add_argument("--python", metavar="V", help="for a SPEC (default: the newest)")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_network_options(parser)


def run(options: argparse.Namespace) -> int:
    filename, found = _measure(options.wheel, options)
    if options.json:
        version = {"version": found.version.public, "local": found.version.local}
        extra = {"evidence": Grade.MEASURED, "file": filename}
        print(json_text({**found.to_dict(), **version, **extra}), end="")
    else:
        for label, value in _rows(filename, found):
            print(f"{label:<10}{to_one_line(value)}")
    return 0


def _measure(text: str, options: argparse.Namespace) -> tuple[str, Measurement]:
    platform = parse_platform(options.platform) if options.platform else get_default_platform()
    python = parse_python(options.python) if options.python else None
    if url := re.fullmatch(_URL, text.strip(), re.S):
        return _from_url(url[1], options)
    # A folder named `torch` is a checkout, and does not hide the package of that name.
    if os.path.isfile(text) or re.search(r"[/\\]|\.(whl|zip|gz|bz2|conda)$", text):  # noqa: PTH113
        return _from_file(Path(text), options.deep)
    requirement = parse_spec(text)
    with client_from(options) as client:
        link = choose_wheel(client, requirement, platform, python)
        return link.filename, measure_link(client, link, options.deep)


def _from_file(path: Path, deep: bool) -> tuple[str, Measurement]:
    with open_local_wheel(path) as wheel:
        return path.name, measure_wheel(wheel, path.name, deep)


def _from_url(url: str, options: argparse.Namespace) -> tuple[str, Measurement]:
    if is_local(url) and is_url(url):
        return _from_file(url_to_path(url), options.deep)
    if not (link := make_link(url) or make_link(url, "download")):
        raise InputError("the wheel's address is not a valid http, https or file URL")
    with client_from(options) as client:
        client.credentials.extract_login(url)
        if link.sha256:
            return link.filename, measure_link(client, link, options.deep)
        # Without a hash, tomorrow's file at this address may be another, so nothing is cached.
        with open_wheel(client, link) as wheel:
            return link.filename, measure_wheel(wheel, link.filename, options.deep)


def _rows(filename: str, found: Measurement) -> Iterator[tuple[str, str]]:
    is_cpu = found.sass == found.ptx == () and not found.cuda
    yield "Package", f"{found.name} {found.version}"
    yield "File", filename
    for label, version in (("CUDA", found.cuda), ("cuDNN", found.cudnn)):
        if version:
            yield label, f"{version}{'.x' if len(version.release) == 1 else ''}"
        else:
            yield label, "none" if is_cpu else "not stated"
    yield "SASS", _archs(found.sass)
    yield "PTX", _archs(found.ptx)
    yield "Evidence", f"{Grade.MEASURED}: {found.how}"
    for note in found.notes:
        yield "Note", note


def _archs(archs: tuple[Arch, ...] | None) -> str:
    return "unknown" if archs is None else " ".join(map(str, archs)) or "none"
