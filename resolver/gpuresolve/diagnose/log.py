"""Read a log of any size in bounded chunks, and search it for hundreds of patterns at once.

The search uses RE2, which takes linear time on any text.
"""

import codecs
import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, cast

import re2

from gpuresolve.errors import InputError
from gpuresolve.progress import ByteCount, report
from gpuresolve.text import strip_colours, to_one_line

BLOCK_BYTES = 2**17
_SAMPLE_LENGTH = 2**13
# Text has these only from a stray key press; one in twelve random bytes is one of them.
_CONTROLS = frozenset(map(chr, (*range(1, 7), *range(14, 27), *range(28, 32))))
_BINARY_SHARE = 0.02
_COLOUR = re.compile(r"\x1b\[[\d;]{0,16}m")
_USUAL_CODES = 3


def read_log(path: str) -> Iterator[str]:
    """Yield the text of a file, or of standard input for `-`, in chunks of whole lines."""
    name = "standard input" if path == "-" else path
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
            count = ByteCount(f"reading {name}")
            blocks = map(count.add, iter(partial(file.read, BLOCK_BYTES), b""))
            # Someone who pastes a log is typing on the line where progress would be drawn.
            with nullcontext() if file.isatty() else report(count.describe):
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
    # A log repeats a few codes, and replacing each is several times as quick as a pattern.
    for code in list(dict.fromkeys(_COLOUR.findall(text, 0, _SAMPLE_LENGTH // 8)))[:_USUAL_CODES]:
        text = text.replace(code, "")
    return strip_colours(text) if "\x1b" in text else text


MAX_MATCHES = 64
"""The limit per pattern, which makes a repetitive log as quick to scan as one with no match."""
MAX_LINE_LENGTH = 400
_OVERLAP = 2048
_PRUNE_AT = (64, 512, 4096)
"""The numbers of the chunks before which the automata are made anew."""
_REPORT_BYTES = 16384
_PRECEDING_BYTES = 600
_AUTOMATON_BYTES = 24 * 2**20
# Terminals wrap lines, chat programs curl quotes, and JSON logs escape them.
_LOOSE_FORMS = {" ": r"(?:[\s\x{a0}]+)", "'": r"""(?:\\*['"`\x{2018}\x{2019}])"""}
_GAP = r"\.\*|\\S[*+]|\][*+]\??\)"


class LogLine(NamedTuple):
    """A line of the log, safe to print."""

    number: int
    text: str


class LogMatch(NamedTuple):
    line: LogLine
    groups: Mapping[str, str]
    following: bytes
    """The text from that line on, if the pattern starts a multi-line report."""
    preceding: bytes
    """The few lines before it, which hold the end of its traceback."""


class _Pattern(NamedTuple):
    name: str
    source: str


class _PatternSet:
    """An automaton that reports which of its patterns occur in a text."""

    def __init__(self, patterns: Sequence[_Pattern]) -> None:
        self._patterns = patterns
        self._automaton = re2.Set.SearchSet(_make_options())
        for pattern in patterns:
            self._automaton.Add(_loosen_pattern(pattern.source))
        self._automaton.Compile()

    def search(self, text: bytes) -> list[_Pattern]:
        # The stubs take this list for a bool.
        numbers = cast(list[int] | None, self._automaton.Match(text))
        return [self._patterns[number] for number in sorted(numbers or ())]


class LogScanner:
    """Searches for named patterns, ignoring case. A space matches any run of white space."""

    def __init__(self, patterns: Mapping[str, Sequence[str]], opening: str | None = None) -> None:
        self._opening = opening
        self._patterns = [_Pattern(name, s) for name, sources in patterns.items() for s in sources]
        self._sets = _compile_sets(self._patterns)

    def scan(self, chunks: Iterable[str]) -> dict[str, list[LogMatch]]:
        """Return the matches of each name that has any, in the order of the log."""
        found: dict[str, list[LogMatch]] = {}
        counts: Counter[_Pattern] = Counter()
        seen, first_line, sets, sought = b"", 1, self._sets, self._patterns
        for number, chunk in enumerate(chunks):
            # A pattern that has all its matches would only slow the rest of a long log.
            if number in _PRUNE_AT and any(counts[p] == MAX_MATCHES for p in sought):
                sought = [p for p in sought if counts[p] < MAX_MATCHES]
                sets = _compile_sets(sought)
            text = seen + chunk.encode(errors="replace")
            for pattern in chain.from_iterable(group.search(text) for group in sets):
                log_matches = self._iter_matches(pattern, text, len(seen), first_line)
                for log_match in islice(log_matches, MAX_MATCHES - counts[pattern]):
                    found.setdefault(pattern.name, []).append(log_match)
                    counts[pattern] += 1
            seen = text[-_OVERLAP:]
            first_line += text.count(b"\n") - seen.count(b"\n")
        for matches in found.values():
            matches.sort(key=lambda log_match: log_match.line.number)
        return found

    def _iter_matches(
        self, pattern: _Pattern, text: bytes, seen: int, line: int
    ) -> Iterator[LogMatch]:
        counted = 0
        for match in re2.compile(_loosen_pattern(pattern.source), _make_options()).finditer(text):
            start, end = match.span()
            if end > seen:
                line += text.count(b"\n", counted, start)
                counted = start
                start, end = _find_line_bounds(text, start, end)
                captured = match.groupdict().items()
                yield LogMatch(
                    LogLine(line, _to_printable(text[start:end])),
                    {key.decode(): _to_printable(value) for key, value in captured if value},
                    text[start : start + _REPORT_BYTES] if pattern.name == self._opening else b"",
                    text[max(start - _PRECEDING_BYTES, 0) : start],
                )


def _compile_sets(patterns: Sequence[_Pattern]) -> list[_PatternSet]:
    """Each unbounded gap doubles an automaton's states, so such patterns get their own set."""
    groups: dict[bool, list[_Pattern]] = {}
    for pattern in patterns:
        groups.setdefault(bool(re.search(_GAP, pattern.source)), []).append(pattern)
    return [_PatternSet(group) for group in groups.values()]


def _make_options() -> re2.Options:
    options = re2.Options()
    options.case_sensitive = False
    options.max_mem = _AUTOMATON_BYTES
    return options


def _loosen_pattern(pattern: str) -> bytes:
    tokens = r"\\.|\[(?:\\.|[^]\\])+\]|[ ']"
    return re.sub(tokens, lambda token: _LOOSE_FORMS.get(token[0], token[0]), pattern).encode()


def _find_line_bounds(text: bytes, start: int, end: int) -> tuple[int, int]:
    """Return the span of the lines around a match. A progress bar's CR also ends a line."""
    low = max(start - MAX_LINE_LENGTH // 2, 0)
    low = max(low, *(text.rfind(mark, low, start) + 1 for mark in (b"\n", b"\r")))
    high = low + MAX_LINE_LENGTH
    ends = (text.find(mark, end - 1, high) for mark in (b"\n", b"\r"))
    return low, min((found for found in ends if found >= 0), default=high)


def _to_printable(text: bytes) -> str:
    return " ".join(to_one_line(text[:MAX_LINE_LENGTH].decode(errors="ignore")).split())
