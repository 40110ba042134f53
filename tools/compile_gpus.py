"""Compile the GPU name, PCI id and cloud instance tables from a folder of reference data.

    python tools/compile_gpus.py FOLDER [--output indexes/nvidia]

FOLDER holds gpus.csv, pci_ids.csv, chips.csv and cloud_instances.csv. Each table is a line of JSON
a record, below a line that gives the format's version and the sources that the records number.
"""

import argparse
import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Row = dict[str, str]
Record = dict[str, Any]

FORMAT = 1
ALTERED = "An altered extract of NVIDIA's supported-gpus.json and of pci.ids; see NOTICE.txt."
# These are sold only on one board with an Arm CPU.
BESIDE_ARM = re.compile(r"Jetson|nvgpu|DGX Spark|\b(GB10|GH200|GB200|GB300)\b|Vera Rubin")
# Placeholders of pci.ids and of early drivers, which name no product.
PLACEHOLDER = re.compile(r"Initial Dev|INT SKU|Graphics Device|Desktop Device|GeForce GPU$|Generic")
# Clouds' spellings that the name look-up would not take.
CLOUD_NAMES = {
    "h100-80gb-mega": "H100 80GB",
    "h100nvl": "H100 NVL",
    "rtx-pro-server-6000": "RTX PRO 6000",
    "rtxpro6000": "RTX PRO 6000",
    "v710": "RADEON PRO V710",
}


def read_rows(folder: Path, name: str) -> list[Row]:
    with (folder / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


class Chips:
    """What the chip table says of a row's capability, which is known only through its chip."""

    def __init__(self, folder: Path) -> None:
        self._rows = {row["chip"]: row for row in read_rows(folder, "chips")}

    def describe_evidence(self, row: Row, chips: list[str]) -> Record:
        known = [self._rows[chip] for chip in chips if chip in self._rows]
        inferred = any(chip["note"].startswith("inferred") for chip in known)
        cited = [source for entry in (row, *known) for source in entry["source"].split(" | ")]
        return {
            "grade": "inferred" if inferred else "documented",
            "sources": [source for source in cited if not source.endswith(".csv")],
        }


def find_early_end(row: Row, usual_ends: dict[str, int]) -> int | None:
    """Return a model's last driver branch, where that comes before its capability's."""
    branch = row["last_linux_branch"]
    return int(branch) if branch.isdigit() and int(branch) < usual_ends.get(row["cc"], 0) else None


def find_last_branches(devices: list[Row]) -> dict[str, int]:
    ends: dict[str, int] = {}
    for row in devices:
        if row["last_linux_branch"]:
            ends[row["cc"]] = max(ends.get(row["cc"], 0), int(row["last_linux_branch"]))
    return ends


def make_gpu_records(folder: Path) -> Iterator[Record]:
    chips, ends = Chips(folder), find_last_branches(read_rows(folder, "pci_ids"))
    for row in sorted(read_rows(folder, "gpus"), key=lambda row: row["name"]):
        if not PLACEHOLDER.search(row["name"]):
            yield {
                "name": row["name"],
                "capabilities": row["cc"].split(),
                "last_branch": find_early_end(row, ends),
                "arm": bool(BESIDE_ARM.search(row["name"])),
                **chips.describe_evidence(row, row["chips"].split()),
            }


def make_pci_records(folder: Path) -> Iterator[Record]:
    chips, devices = Chips(folder), read_rows(folder, "pci_ids")
    ends = find_last_branches(devices)
    for row in sorted(devices, key=lambda row: row["device_id"]):
        names = [name for name in row["driver_names"].split(" | ") if name]
        yield {
            "id": row["device_id"],
            "chip": row["chip"],
            "name": names[0] if len(names) == 1 else row["pciids_name"] or row["chip"],
            "capability": row["cc"],
            "last_branch": find_early_end(row, ends),
            **chips.describe_evidence(row, [row["chip"]]),
        }


def make_instance_records(folder: Path) -> Iterator[Record]:
    for row in sorted(read_rows(folder, "cloud_instances"), key=lambda row: row["instance"]):
        if row["instance"] and row["gpu"]:
            name = CLOUD_NAMES.get(row["gpu"], row["gpu"].upper().replace("-", " "))
            yield {
                "type": row["instance"],
                "gpu": f"AMD {name}" if row["vendor"] == "amd" else name,
                "count": int(row["gpu_count"] or 0),
                "arm": row["cpu_arch"] == "arm64",
                "grade": "documented",
                "sources": row["source"].split(" | "),
            }


def format_table(records: list[Record], **header: str) -> str:
    sources = sorted({source for record in records for source in record["sources"]})
    lines: list[Record] = [{"format": FORMAT, **header, "sources": sources}]
    for record in records:
        numbers = sorted({sources.index(source) for source in record["sources"]})
        lines.append({key: value for key, value in record.items() if value} | {"sources": numbers})
    return "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)


def compile_tables(folder: Path) -> dict[str, str]:
    return {
        "gpus.jsonl": format_table(list(make_gpu_records(folder)), notice=ALTERED),
        "pci.jsonl": format_table(list(make_pci_records(folder)), notice=ALTERED),
        "instances.jsonl": format_table(list(make_instance_records(folder))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "indexes/nvidia")
    options = parser.parse_args()
    for name, text in compile_tables(options.folder).items():
        (options.output / name).write_text(text, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
