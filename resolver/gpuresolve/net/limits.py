"""Size limits on responses and archives. docs/mirrors.md lists the sizes seen in practice."""

import re
from collections.abc import Mapping
from typing import NamedTuple

_MIB = 2**20


class Limit(NamedTuple):
    what: str
    most: int

    def __str__(self) -> str:
        return f"the limit of {self.most // _MIB:,} MiB for {self.what}"


PAGE = Limit("an index page", 64 * _MIB)
REPODATA = Limit("a channel's repodata", 2048 * _MIB)
TEXT_MEMBER = Limit("metadata or a build header", 16 * _MIB)
ZIP_DIRECTORY = Limit("a wheel's list of members", 32 * _MIB)
DOWNLOAD = Limit("a download", 16_384 * _MIB)
INFLATED = Limit("the bytes inflated from one wheel", 32_768 * _MIB)
INFLATED_AT_ANY_RATIO = 3072 * _MIB
ZIP_MEMBERS = 200_000
INFLATION_RATIO = 200
"""Libraries deflate by 2 to 10, and a run of zeros by 1,000."""


def content_length(headers: Mapping[str, str]) -> int | None:
    text = headers.get("Content-Length", "")
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else None
