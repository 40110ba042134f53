"""Text from and for people: decoding what they saved, and keeping it inert in what we write."""

import json
import re
from collections.abc import Iterable, Sequence


def decode(data: bytes) -> str:
    """Text with `\\n` line ends, from UTF-8, UTF-16 or UTF-32."""
    text = data.decode(json.detect_encoding(data), "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "")


def strip_colours(text: str) -> str:
    """Drop a terminal's escape sequences."""
    return re.sub(r"\x1b\[[0-?]{0,64}[ -/]{0,8}[@-~]", "", text)


def one_line(text: str) -> str:
    """Text that can neither end a comment nor drive a terminal."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def listed(items: Iterable[object], conjunction: str = "and") -> str:
    """`a, b and c`."""
    words = [str(item) for item in items]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


def abridged(items: Iterable[object], most: int = 4) -> str:
    """`a, b, c, d and 7 more`."""
    words = list(items)
    more = [f"{len(words) - most} more"] if len(words) > most else []
    return listed([*words[:most], *more])


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table, each column as wide as its widest cell."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    """A hint with the nearest of the known words, where any is near."""
    import difflib

    near = difflib.get_close_matches(word, list(known), n=3)
    return f"did you mean {listed(near, 'or')}?" if near else None
