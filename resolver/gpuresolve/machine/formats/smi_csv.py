"""Parse `nvidia-smi --query-gpu=… --format=csv`, with or without its header."""

import csv
import re

from gpuresolve.catalog.gpus import find_gpu, identify
from gpuresolve.machine.formats.fields import (
    DRIVER,
    find_oldest_driver,
    is_identified,
    parse_capability,
    parse_device_id,
    search,
)
from gpuresolve.machine.formats.smi import apply_driver_model
from gpuresolve.machine.info import MachineInfo
from gpuresolve.model.target import Gpu, Vendor

Row = dict[str, str]

_ALIASES = {"gpu_name": "name", "gpu_uuid": "uuid", "kmd_version": "driver_version"}
_KEY_COLUMNS = {"name", "driver_version", "compute_cap"}
_BRANDS = r"^(nvidia|tesla|geforce|quadro|grid|titan) "
_FAILED = r"^\[(gpu |unknown error)"
_MAX_LINE = 20_000
# Without a header, a long text is more likely a log that mentions a GPU than a listing.
_MAX_BARE_LINES = 300


def read_with_header(text: str) -> MachineInfo | None:
    """Parse rows whose columns are named by a header, or by the command if it is shown."""
    rows: list[Row] = []
    header: list[str] = []
    for line in text.split("\n"):
        if not header and not search(r"name|driver.version|kmd.version|compute.cap", line):
            continue
        command = search(r"--query-gpu[= ][\"']?([\w., ]{1,2000}?)[\"']?(?: -|$)", line)
        cells = _split_cells(command[1] if command else line)
        names = [re.sub(r"[ -]", "_", cell.lower()) for cell in cells]
        names = [_ALIASES.get(name, name) for name in names]
        if _KEY_COLUMNS & set(names):
            header = names
        elif len(cells) == len(header) and any(cells):
            # Reversed, so that the first of two columns with one name wins.
            rows.append(dict(zip(reversed(header), reversed(cells), strict=True)))
        elif header and "name" in (row := _guess_columns(cells)):
            # The row is truncated, or comes from another machine with other columns.
            rows += [row] * (len(cells) > 1 or _is_known(cells[0]))
    return _parse_rows(rows)


def read_without_header(text: str) -> MachineInfo | None:
    """Parse `noheader` output, guessing each column from the form of its values."""
    lines = text.split("\n", _MAX_BARE_LINES)
    if len(lines) > _MAX_BARE_LINES:
        return None
    table = [(cells, _guess_columns(cells)) for cells in map(_split_cells, lines)]
    named = [(cells, row) for cells, row in table if "name" in row and _is_data(row)]
    if not named:
        return _parse_rows([row for cells, row in table if 0 < len(row) == len(cells)])
    # Keep a GPU whose name is unknown: it is in the same column as the other rows' names.
    first, row = named[0]
    column = first.index(row["name"])

    def is_gpu(cells: list[str], row: Row) -> bool:
        if len(cells) != len(first):
            return False
        return bool((row and len(cells) > 1) or search(_FAILED, cells[column]))

    kept = [(cells, row) for cells, row in table if "name" in row or is_gpu(cells, row)]
    return _parse_rows([row | {"name": row.get("name") or cells[column]} for cells, row in kept])


def _split_cells(line: str) -> list[str]:
    line = line[:_MAX_LINE].strip(" >|")
    # On a tie, the comma is a decimal separator.
    separator = max("\t;,|", key=line.count)
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _guess_columns(cells: list[str]) -> Row:
    # A power limit without its unit is `350.00`.
    drivers = {cell for cell in cells if re.fullmatch(DRIVER, cell) and not cell.endswith(".00")}
    shapes = {
        "name": [cell for cell in cells if _is_name(cell)],
        "driver_version": list(drivers),
        "compute_cap": [cell for cell in cells if parse_capability(cell) and find_gpu(cell)],
        "pci.device_id": [cell for cell in cells if parse_device_id(cell)],
    }
    row = {column: found[0] for column, found in shapes.items() if len(found) == 1}
    named = find_gpu(row.get("name", ""))
    if named and named.capability:
        # The number may be a CUDA version, so it only decides what the name leaves open.
        row.pop("compute_cap", None)
    return row


def _is_name(cell: str) -> bool:
    return len(cell) < 70 and bool(
        search(_BRANDS, cell) or (search(r"^[a-z][\w ()-]{3,}$", cell) and _is_known(cell))
    )


def _is_known(name: str) -> bool:
    gpu = find_gpu(name)
    return gpu is not None and gpu.vendor is Vendor.NVIDIA


def _parse_driver(row: Row) -> str | None:
    # A spreadsheet may have written a decimal comma.
    match = re.match(DRIVER, row.get("driver_version", "").replace(",", "."))
    return match[0] if match else None


def _parse_gpu(row: Row) -> Gpu | None:
    capability = parse_capability(row.get("compute_cap", "").replace(",", "."))
    name = row.get("name") or (str(capability) if capability else None)
    return identify(name, capability, parse_device_id(row.get("pci.device_id"))) if name else None


def _is_data(row: Row) -> bool:
    """Return whether a row comes from nvidia-smi, not from another table with a `name` column."""
    gpu = _parse_gpu(row)
    return bool(_parse_driver(row) or (gpu and is_identified(gpu)))


def _parse_rows(rows: list[Row]) -> MachineInfo | None:
    if not any(map(_is_data, rows)):
        return None
    unknown_gpu = f"{_BRANDS}.*[0-9]|{_FAILED}"
    rows = [row for row in rows if _is_data(row) or search(unknown_gpu, row.get("name", ""))]
    # `--loop` repeats each GPU, which shows only where a column identifies it.
    distinct = {
        (row.get("uuid") or row.get("pci.bus_id") or row.get("index") or n, row.get("name")): row
        for n, row in enumerate(rows)
    }
    gpus = tuple(filter(None, map(_parse_gpu, distinct.values())))
    driver = find_oldest_driver(filter(None, map(_parse_driver, rows)))
    info = MachineInfo(gpus or None, driver, driver_seen=bool(gpus))
    model, persistence = rows[0].get("driver_model.current"), rows[0].get("persistence_mode")
    return apply_driver_model(info, model, persistence)
