"""Write the stamp that ends a project's output, and read its stamp and its pins back.

A stamp says what the output was made from, and ends in a checksum:

    # gpuresolve stamp 1
    # revision 2
    # requirement: torch>=2.5
    # python: 3.12
    # keep: torch===2.5.1
    # sha256: (of all the lines before this one)

This is a stored format. A stamp without a revision was written before some kinds of fact were
recorded, so their absence from it tells nothing.
"""

import hashlib
import re
from collections.abc import Iterable
from typing import NamedTuple

from packaging.requirements import Requirement

from gpuresolve.errors import InputError
from gpuresolve.text import to_one_line

STAMP_VERSION = 1
REVISION = 2
_KEEP, _CHECKSUM = "keep", "sha256"


class Fact(NamedTuple):
    kind: str
    value: str


class Stamp(NamedTuple):
    facts: list[Fact]
    builds: list[str]
    """The constraints under which the same builds are chosen again."""
    is_intact: bool
    revision: int


def add_stamp(text: str, facts: Iterable[Fact], builds: Iterable[Requirement]) -> str:
    lines = (*facts, *((_KEEP, to_one_line(str(build))) for build in builds))
    text += f"\n# gpuresolve stamp {STAMP_VERSION}\n# revision {REVISION}\n"
    text += "".join(f"# {kind}: {value}\n" for kind, value in lines)
    return f"{text}# {_CHECKSUM}: {hash_text(text)}\n"


def read_stamp(text: str, path: str) -> Stamp | None:
    """Return a text's stamp. Its line ends are normalized, so a checkout on Windows is no edit."""
    if not (start := re.search(r"^# gpuresolve stamp (\d{1,9})$", text, re.M)):
        return None
    if int(start[1]) > STAMP_VERSION:
        raise InputError(f"{path} was written by a newer gpuresolve", hint="upgrade gpuresolve")
    lines = [Fact(*pair) for pair in re.findall(r"^# ([\w-]+): (.*)$", text[start.end() :], re.M)]
    body, _, checksum = text.rpartition(f"# {_CHECKSUM}: ")
    revision = re.match(r"\n# revision (\d{1,9})\n", text[start.end() :])
    return Stamp(
        [line for line in lines if line.kind not in (_KEEP, _CHECKSUM)],
        [line.value for line in lines if line.kind == _KEEP],
        checksum.strip() == hash_text(body),
        int(revision[1]) if revision else 1,
    )


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
