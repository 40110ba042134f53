"""Packages that are compiled against a framework: what each file was built for."""

import re
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.version import Version

from gpuresolve.catalog.variants import find_cuda_tag
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.versions import Arch, parse_arch, parse_specifier, parse_version

# Builds for manylinux_2_28 are the ones that use the C++11 ABI.
_NEW_ABI_FROM_GLIBC = parse_version("2.28")


class Compiled(NamedTuple):
    """What a wheel was built for. None is unknown."""

    cuda: Version | None = None
    """`X.Y`, or a bare major."""
    leader: str = ""
    """A specifier of the framework's releases."""
    new_abi: bool | None = None

    def loads_with(self, build: Candidate) -> bool:
        """Within a CUDA major the libraries are interchangeable. Without CUDA none is loaded."""
        same_major = not (self.cuda and build.cuda) or self.cuda.major == build.cuda.major
        same_abi = self.new_abi is None or not build.glibc
        return same_major and (same_abi or self.new_abi == _has_new_abi(build))


class Extension(NamedTuple):
    name: str
    built_against: str
    to_build: str
    on_variant_index: bool
    """PyTorch's index has a wheel of it for each variant."""
    compiles_on_use: bool
    library: str | None
    """For a wheel with a library for each CUDA version: a pattern of that member."""
    entry: dict[str, Any]

    def lowest_capability(self, version: Version) -> Arch | None:
        if stated := self._row(version).get("capability"):
            return parse_arch(stated)
        applies = version >= parse_version(self.entry.get("capability_from", "0"))
        return (
            parse_arch(self.entry["capability"]) if applies and "capability" in self.entry else None
        )

    def on_pypi(self, version: Version) -> Compiled:
        row = self._row(version)
        return Compiled(
            parse_version(row["cuda"]) if "cuda" in row else None, row.get("leader", "")
        )

    def by_tags(self, version: Version, url: str) -> Compiled:
        """From a name like `2.1.2+pt21cu121`, else from a path like `/cu121/torch2.4/`."""
        text = version.local or unquote(urlsplit(url).path).rpartition("/")[0]
        release = re.search(rf"(?:{self.built_against}|(?<![a-z])pt)[-.]?(\d)\.?(\d{{1,2}})", text)
        abi = re.search(r"cxx11abi(true|false)", text)
        return Compiled(
            find_cuda_tag(text),
            f"=={release[1]}.{release[2]}.*" if release else "",
            abi[1] == "true" if abi else None,
        )

    def fill(self, pattern: str, leader: Candidate) -> str:
        return pattern.format(
            leader=leader,
            leader_minor=f"{leader.version.major}.{leader.version.minor}",
            variant=leader.variant,
            cuda=leader.cuda or "(for GPU code)",
            cuda_major=leader.cuda.major if leader.cuda else "",
            cuda_digits=str(leader.cuda).replace(".", ""),
        )

    def _row(self, version: Version) -> dict[str, str]:
        rows: list[dict[str, str]] = self.entry.get("wheels", [])
        fitting = (row for row in rows if parse_specifier(row["versions"]).contains(version, True))
        return next(fitting, {})


def parse_extension(name: str, entry: dict[str, Any]) -> Extension:
    flags = (entry.get(key, False) for key in ("on_variant_index", "compiles_on_use"))
    on_variant_index, compiles_on_use = flags
    return Extension(
        name,
        entry["leader"],
        entry["to_build"],
        on_variant_index,
        compiles_on_use,
        entry.get("library"),
        entry,
    )


def _has_new_abi(build: Candidate) -> bool:
    return build.glibc is not None and build.glibc >= _NEW_ABI_FROM_GLIBC
