"""Search a binary file's bytes for many strings in one pass."""

from collections.abc import Iterator
from functools import cache
from typing import Any


def find_any(strings: tuple[bytes, ...], data: bytes) -> Iterator[int]:
    """Yield each offset at which one of the strings begins, except within the previous one."""
    return (match.start() for match in _compile(strings).finditer(data))


@cache
def _compile(strings: tuple[bytes, ...]) -> Any:
    """Return RE2's pattern. Unlike `re` and `bytes.find`, it lets other threads run meanwhile."""
    import re2

    options = re2.Options()
    options.encoding = options.Encoding.LATIN1  # type: ignore[attr-defined]
    return re2.compile(b"|".join(map(re2.escape, strings)), options)
