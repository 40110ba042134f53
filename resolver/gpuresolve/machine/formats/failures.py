"""Recognise the error messages of nvidia-smi and the container runtime."""

from gpuresolve.catalog.paths import curated
from gpuresolve.machine.formats.fields import search
from gpuresolve.machine.reading import Reading
from gpuresolve.model.codes import Code, Remark


def read_failures(text: str) -> Reading | None:
    """Explain known errors. A version in one is never the running driver's, so none is read."""
    found = tuple(
        Remark(Code(row["code"]), row["means"])
        for row in curated("machine_failures")["failure"]
        if search(row["pattern"], text)
    )
    return Reading(problems=found) if found else None
