"""How much of a package's libraries is read to learn its GPU code."""

from typing import NamedTuple

from gpuresolve.net import limits

_MIB = 2**20


class ReadingBudget(NamedTuple):
    whole: int
    """A library up to this size is read to its end, where a repaired one lists what it links."""
    total: limits.SizeLimit


IN_A_SOLVE = ReadingBudget(16 * _MIB, limits.SAMPLE)
FOR_THE_CATALOG = ReadingBudget(64 * _MIB, limits.DOWNLOAD)
ON_DISK = ReadingBudget(256 * _MIB, limits.DOWNLOAD)
