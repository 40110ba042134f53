"""Reading a log of any size and encoding as clean pieces of bounded size."""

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
_SNIFFED_CHARACTERS = 2**13
# Text has none of these, but for a bell or a stray key; arbitrary bytes have one in twelve.
_CONTROLS = frozenset(map(chr, (*range(1, 7), *range(14, 27), *range(28, 32))))
_BINARY_SHARE = 0.02


def read_log(path: str) -> Iterator[str]:
    """The text of a file, or of standard input for `-`, in pieces that end where lines do."""
    name = "standard input" if path == "-" else path
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
            blocks = iter(partial(file.read, BLOCK_BYTES), b"")
            yield from map(_cleaned, _at_line_ends(_decoded(blocks, name)))
    except OSError as error:
        raise InputError(
            f"cannot read {name}: {error.strerror}",
            hint="give the log's file, or `-` to paste or pipe its text",
        ) from error


def _decoded(blocks: Iterator[bytes], name: str) -> Iterator[str]:
    # A log that was truncated while its writer ran begins with a hole of zeros.
    first = next(filter(None, (block.lstrip(b"\0") for block in blocks)), b"")
    # The messages are ASCII, so they outlive any legacy encoding around them.
    decode = codecs.getincrementaldecoder(json.detect_encoding(first))("replace").decode
    head = decode(first)
    sample = head.replace("\0", "")[:_SNIFFED_CHARACTERS]
    if len(first) < BLOCK_BYTES and not sample.strip():
        raise InputError(f"{name} is empty", hint="errors go to standard error: save it with 2>&1")
    if sum(map(_CONTROLS.__contains__, sample)) > max(len(sample) * _BINARY_SHARE, 2):
        raise InputError(f"{name} is binary data, not a log", hint="if it is packed, unpack it")
    return chain([head], map(decode, blocks))


def _at_line_ends(texts: Iterator[str]) -> Iterator[str]:
    """Only a line that is longer than a block is cut, and then at a space if it has one."""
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


def _cleaned(text: str) -> str:
    """Zeros are what remains of UTF-16 that a shell appended to a UTF-8 file."""
    text = text.replace("\0", "")
    return strip_colours(text) if "\x1b" in text else text
