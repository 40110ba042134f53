"""Packages that are compiled against a framework: what each of their files was built for."""

import re
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.version import Version

from gpuresolve.catalog.facts import find_cuda_tag
from gpuresolve.model.candidate import UNKNOWN_CUDA, Candidate
from gpuresolve.model.gpu import BuiltAgainst, GpuCode, Kernels, Library
from gpuresolve.model.versions import Arch, allows_version, parse_arch, parse_version, to_minor


class Extension(NamedTuple):
    """A table of `extensions.toml`."""

    name: str
    built_against: str
    to_build: str | None
    """What compiling it needs, where `compiling.toml` has no recipe."""
    on_variant_index: bool
    """PyTorch's index has a wheel of it for each variant."""
    compiles_on_use: bool
    library: str | None
    """For a wheel with a library for each CUDA version: a pattern of that member."""
    entry: dict[str, Any]

    @property
    def instead(self) -> str | None:
        """What to do on a GPU below its floor."""
        return self.entry.get("instead")

    def get_oldest_capability(self, version: Version) -> Arch | None:
        if stated := self._get_row(version).get("capability"):
            return parse_arch(stated)
        applies = version >= parse_version(self.entry.get("capability_from", "0"))
        return (
            parse_arch(self.entry["capability"]) if applies and "capability" in self.entry else None
        )

    def make_gpu_code(self, version: Version) -> GpuCode | None:
        """Return what the table knows of a release's kernels."""
        oldest = self.get_oldest_capability(version)
        return oldest and UNKNOWN_CUDA._replace(kernels=Kernels(oldest=str(oldest)))

    def describe_published(self, version: Version) -> BuiltAgainst:
        """Return what the release's wheel on PyPI was built against."""
        row = self._get_row(version)
        cuda = Library("CUDA", parse_version(row["cuda"])) if "cuda" in row else None
        return BuiltAgainst(self.built_against, row.get("leader", ""), cuda)

    @property
    def library_glob(self) -> str:
        """The pattern that matches its libraries for all CUDA versions."""
        return re.sub(r"\{\w+\}", "*", self.library or "")

    def fill(self, pattern: str, framework: Candidate) -> str:
        """Return one of the table's patterns, filled in for a framework's build."""
        return pattern.format(
            leader=framework,
            leader_minor=to_minor(framework.version),
            variant=framework.variant,
            cuda=framework.cuda or "(for GPU code)",
            cuda_major=framework.cuda.major if framework.cuda else "",
            cuda_digits=str(framework.cuda).replace(".", ""),
        )

    def _get_row(self, version: Version) -> dict[str, str]:
        rows: list[dict[str, str]] = self.entry.get("wheels", [])
        return next((r for r in rows if allows_version(r["versions"], version)), {})


def parse_extension(name: str, entry: dict[str, Any]) -> Extension:
    on_index, compiles = entry.get("on_variant_index", False), entry.get("compiles_on_use", False)
    to_build, library = entry.get("to_build"), entry.get("library")
    return Extension(name, entry["leader"], to_build, on_index, compiles, library, entry)


def parse_tags(framework: str, version: Version, url: str = "") -> BuiltAgainst | None:
    """Return what a version like `2.1.2+pt21cu121`, or else a path like `/cu121/`, says."""
    text = version.local or unquote(urlsplit(url).path).rpartition("/")[0]
    # `pyt210` is 2.1.0, where `pt210` is 2.10. A commit's hash may come before `pt2.5.0`.
    # `torch26.02` is the build in one of NVIDIA's containers, which is no release of torch.
    release = (
        re.search(r"(?<![a-z])pyt(\d)(\d{1,2})\d(?!\d)", text)
        or re.search(rf"{framework}(2\d)\.(0\d|1[0-2])(?![\d.])", text)
        or re.search(rf"(?:{framework}|(?<![g-z])pt)[-.]?(\d)\.?(\d{{1,2}})", text)
    )
    abi, cuda = re.search(r"cxx11abi(true|false)", text), find_cuda_tag(text)
    built = BuiltAgainst(
        framework,
        f"=={release[1]}.{release[2]}.*" if release else "",
        Library("CUDA", cuda) if cuda else None,
        abi[1] == "true" if abi else None,
    )
    return built if release or abi or cuda else None
