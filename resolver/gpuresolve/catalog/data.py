"""Locate the catalog's folders, and load its data files."""

import json
import os
import tomllib
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any


@cache
def find_data_folder(package: str) -> Path:
    """Return a data package's folder. importlib.resources would cost a tenth of a whole run."""
    spec = find_spec(package)
    assert spec is not None
    assert spec.origin is not None
    return Path(spec.origin).parent


def find_bundled_folder() -> Path:
    return find_data_folder("gpuresolve.indexes")


def find_cache_folder() -> Path:
    if chosen := os.environ.get("GPURESOLVE_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("gpuresolve", appauthor=False)


@cache
def load_table(name: str, folder: Path | None = None) -> dict[str, Any]:
    """Return a TOML file of the catalog, by default the bundled one: `nvidia/drivers`."""
    path = (folder or find_bundled_folder()) / f"{name}.toml"
    return tomllib.loads(path.read_text(encoding="utf-8"))


@cache
def _read_lines(table: str) -> list[tuple[str, str]]:
    """Return each record's line, and the same in lower case."""
    text = (find_bundled_folder() / "nvidia" / f"{table}.jsonl").read_text(encoding="utf-8")
    return list(zip(text.splitlines(), text.lower().splitlines(), strict=True))[1:]


def search_records(table: str, containing: str = "") -> list[dict[str, Any]]:
    """Return the records of an NVIDIA table that contain a lower-case text, in any case."""
    return [json.loads(line) for line, lowered in _read_lines(table) if containing in lowered]
