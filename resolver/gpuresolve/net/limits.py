"""Size limits on responses and archives. docs/mirrors.md lists the sizes seen in practice."""

import re
from collections.abc import Mapping
from typing import NamedTuple

_MIB = 2**20
INFLATED_AT_ANY_RATIO = 3072 * _MIB
ZIP_MEMBERS = 200_000
INFLATION_RATIO = 200
"""Libraries deflate by 2 to 10, and a run of zeros by 1,000."""


class SizeLimit(NamedTuple):
    subject: str
    max_bytes: int

    def __str__(self) -> str:
        return f"the limit of {self.max_bytes // _MIB:,} MiB for {self.subject}"


PAGE = SizeLimit("an index page", 64 * _MIB)
REPODATA = SizeLimit("a channel's repodata", 2048 * _MIB)
TEXT_MEMBER = SizeLimit("metadata or a build header", 16 * _MIB)
ZIP_DIRECTORY = SizeLimit("a wheel's list of members", 32 * _MIB)
DOWNLOAD = SizeLimit("a download", 16_384 * _MIB)
SAMPLE = SizeLimit("reading a wheel's GPU code", 96 * _MIB)
INFLATED = SizeLimit("the bytes inflated from one wheel", 32_768 * _MIB)


def get_content_length(headers: Mapping[str, str]) -> int | None:
    text = headers.get("Content-Length", "")
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else None
