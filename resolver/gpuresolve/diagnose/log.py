"""Read a log of any size in bounded chunks, and search it for hundreds of patterns at once.

The search uses RE2, which takes linear time on any text.
"""

import codecs
import json
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path

from gpuresolve.errors import InputError
from gpuresolve.text import strip_colours

BLOCK_BYTES = 2**17
_SAMPLE_LENGTH = 2**13
# Text has these only from a stray key press; one in twelve random bytes is one of them.
_CONTROLS = frozenset(map(chr, (*range(1, 7), *range(14, 27), *range(28, 32))))
_BINARY_SHARE = 0.02


def read_log(path: str) -> Iterator[str]:
    """Yield the text of a file, or of standard input for `-`, in chunks of whole lines."""
    name = "standard input" if path == "-" else path
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
            blocks = iter(partial(file.read, BLOCK_BYTES), b"")
            yield from map(_clean_text, _split_at_line_ends(_decode_blocks(blocks, name)))
    except OSError as error:
        raise InputError(
            f"cannot read {name}: {error.strerror}",
            hint="give the log's file, or `-` to paste or pipe its text",
        ) from error


def _decode_blocks(blocks: Iterator[bytes], name: str) -> Iterator[str]:
    # A log that was truncated while its writer ran begins with a hole of zeros.
    first = next(filter(None, (block.lstrip(b"\0") for block in blocks)), b"")
    # The messages are ASCII, so they survive in a log of any legacy encoding.
    decode = codecs.getincrementaldecoder(json.detect_encoding(first))("replace").decode
    head = decode(first)
    sample = head.replace("\0", "")[:_SAMPLE_LENGTH]
    if len(first) < BLOCK_BYTES and not sample.strip():
        raise InputError(f"{name} is empty", hint="errors go to standard error: save it with 2>&1")
    if sum(map(_CONTROLS.__contains__, sample)) > max(len(sample) * _BINARY_SHARE, 2):
        raise InputError(f"{name} is binary data, not a log", hint="if it is packed, unpack it")
    return chain([head], map(decode, blocks))


def _split_at_line_ends(texts: Iterator[str]) -> Iterator[str]:
    """Yield chunks of whole lines. A line longer than a block is cut, at a space if it has one."""
    rest = ""
    for text in texts:
        cut = text.rfind("\n") + 1
        if not cut and len(rest) + len(text) > BLOCK_BYTES:
            cut = text.rfind(" ") + 1 or len(text)
        if cut:
            yield rest + text[:cut]
            rest = ""
        rest += text[cut:]
    yield rest


def _clean_text(text: str) -> str:
    """Strip colours, and the NULs left where a shell appended UTF-16 to a UTF-8 file."""
    text = text.replace("\0", "")
    return strip_colours(text) if "\x1b" in text else text
