"""Read the architectures of conda-forge's PyTorch builds from their build headers.

    python tools/measure_conda_forge.py

A conda package cannot be read in parts, so this streams up to a gigabyte for each build that is
not yet measured. That is too much for `index update`. Run `make catalog` afterwards.
"""

import json
from pathlib import PurePosixPath

from conda_package_streaming.package_streaming import (  # type: ignore[import-untyped]
    stream_conda_component,
)
from rattler import MatchSpec, RepoDataRecord

from gpuresolve.binaries.inspector import find_recipe
from gpuresolve.catalog.data import find_bundled_folder
from gpuresolve.catalog.records import dump_compact_json
from gpuresolve.catalog.store import Catalog
from gpuresolve.index_config import IndexConfig
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.target import Platform
from gpuresolve.net.channels import Repodata, fetch_repodata
from gpuresolve.net.client import HttpClient
from gpuresolve.net.remote_file import RemoteFile
from gpuresolve.vendors.nvidia.headers import CudaFacts, read_header

CHANNEL = "conda-forge"
TABLE = find_bundled_folder() / "documented" / "torch" / "conda-forge.jsonl"
HEADER = next(header for header in find_recipe("torch").headers if "nvcc_flags" in header)


def main() -> None:
    rows = TABLE.read_text(encoding="utf-8").splitlines() if TABLE.exists() else []
    done = [json.loads(row) for row in rows]
    catalog = Catalog(find_bundled_folder())
    with HttpClient(IndexConfig(inherit=True)) as client:
        for platform in Platform:
            builds = [
                build
                for build in catalog.list_platform_builds("torch", platform)
                if build.channel == CHANNEL
                and build.cuda
                and not any(make_selector(build).items() <= row.items() for row in done)
            ]
            if builds and (repodata := fetch_repodata(client, CHANNEL, platform)):
                for build in builds:
                    measure(client, build, repodata)


def make_selector(build: Candidate) -> dict[str, object]:
    return {
        "releases": f"=={build.version}",
        "variants": [build.variant],
        "platforms": [build.platform],
        "locations": [CHANNEL],
    }


def measure(client: HttpClient, build: Candidate, repodata: Repodata) -> None:
    found = (
        (record, fetch_header_facts(client, record))
        for record in list_header_packages(build, repodata)
    )
    record, facts = next((pair for pair in found if pair[1].sass), (None, CudaFacts()))
    if record is None:
        print(f"{build}: no build header found")
        return
    row = {
        **make_selector(build),
        "sass": [str(arch) for arch in facts.sass or ()],
        "ptx": [str(arch) for arch in facts.ptx or ()],
        "grade": "measured",
        "cite": f"build header of {record.file_name}",
    }
    with TABLE.open("a", encoding="utf-8") as table:
        table.write(f"{dump_compact_json(row)}\n")
    print(f"{build}: {' '.join(map(str, facts.sass or ()))}")


def list_header_packages(build: Candidate, repodata: Repodata) -> list[RepoDataRecord]:
    """Return the build's package, then its `libtorch`, to which the headers moved."""
    own = [
        record
        for record in repodata.load_records(build.name)
        if str(record.version) == str(build.version)
        and str(record.build) in build.conda_builds.values()
    ][:1]
    specs = [MatchSpec(s) for record in own for s in record.depends if s.startswith("libtorch ")]
    libraries = [
        record
        for record in repodata.load_records("libtorch")
        if specs
        and all(spec.matches(record) for spec in specs)
        and str(record.build).startswith(f"cuda{build.variant.removeprefix('cu')}")
        and record.build_number == own[0].build_number
    ]
    return own + libraries[:1]


def fetch_header_facts(client: HttpClient, record: RepoDataRecord) -> CudaFacts:
    with RemoteFile(client.connect(record.url), record.url) as package:
        package.expect_reads_until(record.size or 0)
        for archive, member in stream_conda_component(record.file_name, package, "pkg"):
            if member.isfile() and PurePosixPath(member.name).match("ATen/cuda/CUDAConfig.h"):
                return read_header(archive.extractfile(member).read().decode(), HEADER)
    return CudaFacts()


if __name__ == "__main__":
    main()
