"""Record what a fixed sample of command lines prints, so that `diff -r` can compare two versions.

    python -m tools.record_outputs DIR [PREFIX ...]

Each case becomes one file: the command, its status, both streams and the files that it wrote.
PREFIX limits the run to the groups whose names start with it. The cases are in
recorded_cases.toml. Only the command line is used, so PYTHONPATH can select any version.
Warnings about the catalog's age depend on the date: compare recordings of the same day.
"""

import argparse
import contextlib
import gc
import gzip
import io
import itertools
import os
import random
import re
import shlex
import sys
import tarfile
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpuresolve.cli.main import main as run_gpuresolve
from tests.support.index_server import IndexServer, status
from tests.support.loopback import CLOSED_PORT, is_loopback
from tests.support.wheels import Wheel, wheel

CASES = Path(__file__).with_name("recorded_cases.toml")
LOG_LINES = Path(__file__).parents[1] / "tests/diagnose/examples.toml"
# The server acts as the proxy for this fixed address. Its own port changes from run to run, and
# would change the digest in each lock's stamp.
MIRRORS = {
    "GPURESOLVE_INDEX_URL": f"{CLOSED_PORT}/simple",
    "GPURESOLVE_TORCH_INDEX_URL": f"{CLOSED_PORT}/whl",
    "GPURESOLVE_SOURCE_ALIAS": f"{CLOSED_PORT}/sources",
    "GPURESOLVE_CHANNEL_ALIAS": f"{CLOSED_PORT}/conda",
}
ALTERNATIVES = re.compile(r"\{([^{}]*)\}")

Table = dict[str, Any]


class OtherHostError(BaseException):
    """A case tried to leave this machine. No handler of ordinary errors may hide that."""


def build_sdist(name: str, version: str, members: dict[str, str]) -> Wheel:
    """Return a source archive whose bytes do not depend on the time."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, text in members.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return Wheel(name, f"{name}-{version}.tar.gz", gzip.compress(buffer.getvalue(), mtime=0), b"")


def publish(server: IndexServer, entry: Table) -> None:
    """List the files of one entry of `packages` on the server."""
    for release in expand(entry["release"], {}):
        name, version, *rest = release.split()
        variant = version.partition("+")[2]
        index = entry.get("index", f"/whl/{variant}" if variant else "/simple")
        if "sdist" in entry:
            made = build_sdist(name, version, entry["sdist"])
        else:
            keys = ("requires", "extras", "python", "members")
            made = wheel(name, version, *rest, **{key: entry[key] for key in keys if key in entry})
        server.add(made, index, entry.get("yanked", False))


def split_alternatives(line: str, lists: Table) -> list[list[str]]:
    """Return the choices for each part of a line: `{a|b}` has two, `{NAME}` those of a list."""
    return [
        lists.get(part, part.split("|")) if position % 2 else [part]
        for position, part in enumerate(ALTERNATIVES.split(line))
    ]


def expand(line: str, lists: Table) -> Iterator[str]:
    """Yield each combination of a line's alternatives, or a seeded sample if it starts `N: `."""
    sample = re.fullmatch(r"(\d+): (.*)", line)
    if not sample:
        yield from map("".join, itertools.product(*split_alternatives(line, lists)))
        return
    chance, count = random.Random(line), int(sample[1])
    # Each part goes through all of its choices before it repeats one.
    columns = [
        [each for _ in range(count) for each in chance.sample(choices, len(choices))][:count]
        for choices in split_alternatives(sample[2], lists)
    ]
    yield from map("".join, zip(*columns, strict=True))


def read_files() -> dict[str, str]:
    """Return the contents of every file below the working folder."""
    return {str(path): path.read_text() for path in sorted(Path().rglob("*")) if path.is_file()}


def run_case(words: list[str]) -> str:
    """Run one command line and return its record. A last `<<< TEXT` is standard input."""
    arguments = words[:-2] if "<<<" in words else words
    text = words[-1].replace("\\n", "\n") if "<<<" in words else ""
    may_write = "-o" in words or words[:1] == ["lock"]
    before = read_files() if may_write else {}
    out, err = io.StringIO(), io.StringIO()
    sys.stdin = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            result: object = run_gpuresolve(arguments)
        except SystemExit as ended:
            result = ended.code
        except Exception as error:  # noqa: BLE001 - a crash is a result to compare, too
            result = f"CRASH {error!r}"
    sections = {"stdout": out.getvalue(), "stderr": err.getvalue()}
    if may_write:
        written = read_files().items()
        sections |= {f"wrote {name}": data for name, data in written if before.get(name) != data}
    body = "".join(f"--- {title}\n{data}" for title, data in sections.items())
    return f"$ gpuresolve {shlex.join(words)}\nstatus: {result}\n{body}"


def run_group(group: Table, cases: Table) -> Iterator[str]:
    """Yield the record of each of a group's commands, run in order in the working folder."""
    for name, text in {**cases["files"], **group.get("files", {})}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    for line in group["commands"].strip().splitlines():
        for words in map(shlex.split, expand(line, cases["lists"])):
            if words[:1] == ["EDIT"]:
                path = Path(words[1])
                path.write_text(path.read_text().replace(words[2], words[3]))
            else:
                yield run_case(words)


def refuse_other_hosts(event: str, arguments: tuple[Any, ...]) -> None:
    """Stop the run before it looks up or connects to another machine."""
    if event not in ("socket.getaddrinfo", "socket.connect"):
        return
    address = arguments[1] if event == "socket.connect" else arguments
    if isinstance(address, tuple) and not is_loopback(address[0]):
        raise OtherHostError(f"a case tried to reach {address[0]}")


def isolate(home: Path, proxy: str, offline: bool) -> None:
    """Replace the environment, so that no setting or program of this machine shows."""
    os.environ.clear()
    os.environ.update(
        {"GPURESOLVE_OFFLINE": "1"} if offline else MIRRORS,
        HOME=str(home),
        PATH=str(home / "bin"),
        COLUMNS="100",
        PIP_CONFIG_FILE=os.devnull,
        GPURESOLVE_CACHE_DIR=str(home / "cache"),
        GPURESOLVE_RETRIES="0",
        http_proxy=proxy,
        https_proxy=CLOSED_PORT,
    )


def record(destination: Path, prefixes: tuple[str, ...]) -> int:
    """Write the record of each case into a folder, and return their number."""
    cases = tomllib.loads(CASES.read_text())
    log_lines = tomllib.loads(LOG_LINES.read_text()).values()
    cases["lists"]["LOG_LINE"] = [shlex.quote(line) for line, *_ in log_lines]
    count = 0
    with IndexServer() as server:
        for entry in cases["packages"]:
            publish(server, entry)
        server.fail("/simple/unavailable/", status(503))
        for name, group in cases["groups"].items():
            if not name.startswith(prefixes):
                continue
            with tempfile.TemporaryDirectory() as temporary:
                home = Path(temporary).resolve()
                (home / "work").mkdir()
                isolate(home, server.url, group.get("offline", False))
                with contextlib.chdir(home / "work"):
                    for number, text in enumerate(run_group(group, cases), 1):
                        stable = text.replace(str(home), "$HOME").replace(server.url, "$PROXY")
                        (destination / f"{name}-{number:03}.txt").write_text(stable)
                        count += 1
    return count


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument("prefixes", metavar="PREFIX", nargs="*", default=[""])
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    sys.addaudithook(refuse_other_hosts)
    gc.set_threshold(100_000)
    count = record(options.folder.resolve(), tuple(options.prefixes))
    print(f"{count} cases of {Path(sys.modules['gpuresolve'].__path__[0])}")


if __name__ == "__main__":
    main()
