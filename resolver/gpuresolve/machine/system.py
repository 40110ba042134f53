"""Find programs, headers and shared libraries on this machine, as an environment would see them."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import filter as filter_names
from functools import cached_property
from pathlib import Path

from gpuresolve.catalog.system import HEADERS, get_provider
from gpuresolve.machine.local import ROOT, read_text_or_empty
from gpuresolve.model.system import LIBRARY_PATH, SystemRequirement

_STANDARD_FOLDERS = ("usr/lib", "usr/lib64", "usr/lib/*-linux-gnu", "lib*", "lib/*-linux-gnu")


class LocalSystem:
    """This machine under some environment variables, for one Python."""

    def __init__(self, variables: Mapping[str, str], python: Path | None = None) -> None:
        self._variables, self._python = variables, python and python.resolve()

    def has(self, requirement: SystemRequirement) -> bool:
        if self._variables.get(requirement.waived_by or "", "0") not in ("", "0"):
            return True
        if requirement.is_library:
            return bool(filter_names(self._libraries, requirement.name))
        if requirement.name == HEADERS:
            return self._has_headers()
        provider = get_provider(requirement.name)
        chosen = self._variables.get(provider.variable or "", "").split()[:1]
        return any(map(self.find_program, chosen or provider.programs))

    def find_program(self, name: str) -> str | None:
        return shutil.which(name, path=self._variables.get("PATH", os.defpath))

    def list_library_path(self) -> list[Path]:
        """Return the folders of LD_LIBRARY_PATH, in which `$ORIGIN` is the Python's own."""
        origin = str(self._python.parent) if self._python else "$ORIGIN"
        parts = self._variables.get(LIBRARY_PATH, "").split(os.pathsep)
        return [Path(os.path.normpath(part.replace("$ORIGIN", origin))) for part in parts if part]

    @cached_property
    def _libraries(self) -> list[str]:
        home = self._python.parent.parent if self._python else None
        # conda's Python tells the loader of its own folder.
        own = [home / "lib"] if home and (home / "conda-meta").is_dir() else []
        names: list[str] = []
        for folder in dict.fromkeys((*self.list_library_path(), *own, *list_system_folders())):
            with suppress(OSError, ValueError):
                names += os.listdir(folder)  # noqa: PTH208 (thousands of names, and no Path needed)
        return names

    def _has_headers(self) -> bool:
        if self._python is None:
            return True
        named = re.fullmatch(r"python\d\.\d+", self._python.name)
        folders = f"include/{named[0] if named else 'python'}*"
        return any(self._python.parent.parent.glob(f"{folders}/{HEADERS}"))


def list_system_folders(root: Path = ROOT) -> Iterator[Path]:
    """Yield the folders that the dynamic loader searches unasked."""
    for file in (root / "etc/ld.so.conf", *sorted(root.glob("etc/ld.so.conf.d/*.conf"))):
        lines = read_text_or_empty(file).splitlines()
        yield from (Path(line.strip()) for line in lines if line.startswith("/"))
    yield from (folder for pattern in _STANDARD_FOLDERS for folder in root.glob(pattern))
