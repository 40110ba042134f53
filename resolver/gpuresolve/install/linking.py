"""Link conda packages into an environment with rattler, in a process of its own.

rattler's threads cannot be stopped, and unpacking an old CUDA takes minutes. A process can be.
"""

import asyncio
import json
import os
import sys
import tempfile
from pathlib import Path

import msgspec
import rattler
from rattler import PrefixRecord, RepoDataRecord, exceptions

from gpuresolve.errors import ExternalError, InputError
from gpuresolve.files import write_atomically
from gpuresolve.processes import read_tail, start_process
from gpuresolve.progress import report


class Archive(msgspec.Struct):
    path: str
    url: str
    """Where it came from, for conda's lists and exports."""
    depends: list[str] | None
    """As the channel has corrected them, if that is known."""


class LinkJob(msgspec.Struct):
    prefix: str
    cache: str
    new: list[Archive]
    kept: list[str]
    """The file names of the installed packages that stay."""


def run_linker(job: LinkJob) -> None:
    with tempfile.TemporaryDirectory(prefix="gpuresolve-") as folder, report("unpacking"):
        (path := Path(folder, "job.json")).write_bytes(msgspec.json.encode(job))
        command, log = [sys.executable, "-m", __name__, str(path)], Path(folder, "log")
        with start_process(command, os.environ, log) as process:
            if status := process.wait():
                cause = read_tail(log).strip().rpartition("\n")[2] or f"status {status}"
                raise ExternalError(f"rattler failed: {cause}")


def read_records(prefix: Path) -> list[PrefixRecord]:
    records = []
    for path in sorted(prefix.glob("conda-meta/*.json")):
        try:
            records.append(PrefixRecord.from_path(path))
        except (OSError, ValueError, exceptions.IoError) as error:
            raise InputError(f"cannot read {path}: {error}") from None
    return records


async def _link(job: LinkJob) -> None:
    prefix = Path(job.prefix)
    kept = [record for record in read_records(prefix) if record.file_name in job.kept]
    new = await asyncio.gather(*map(_read_archive, job.new))
    await rattler.install(
        [*new, *kept], prefix, Path(job.cache), execute_link_scripts=True, show_progress=False
    )
    for archive, record in zip(job.new, new, strict=True):
        path = prefix / f"conda-meta/{record.name.normalized}-{record.version}-{record.build}.json"
        origin = {"url": archive.url, "channel": archive.url.rsplit("/", 2)[0]}
        write_atomically({path: json.dumps(json.loads(path.read_bytes()) | origin, indent=2)})


async def _read_archive(archive: Archive) -> RepoDataRecord:
    record = await RepoDataRecord.from_package_archive(archive.path)
    if archive.depends is not None:
        record.depends = archive.depends
    return record


if __name__ == "__main__":
    try:
        asyncio.run(_link(msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=LinkJob)))
    except Exception as error:  # noqa: BLE001 (rattler's errors have no common base)
        sys.exit(" ".join(str(error).split()))
