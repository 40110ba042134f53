"""Search a log for hundreds of patterns at once. RE2 takes linear time on any text."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple, cast

import re2

from gpuresolve.text import one_line

MOST_HITS = 64
"""The limit per pattern, which makes a repetitive log as quick to scan as one with no match."""
LONGEST_QUOTE = 400
_OVERLAP = 2048
_REPORT_BYTES = 16384
_AUTOMATON_BYTES = 24 * 2**20
# Terminals wrap lines and chat programs curl quotes.
_LOOSE_FORMS = {" ": r"(?:[\s\x{a0}]+)", "'": r"""['"`\x{2018}\x{2019}]"""}
_GAP = r"\.\*|\\S[*+]|\][*+]\??\)"


class Quote(NamedTuple):
    """A line of the log, safe to print."""

    number: int
    text: str


class Hit(NamedTuple):
    quote: Quote
    groups: Mapping[str, str]
    following: bytes
    """The text from that line on, if the pattern starts a multi-line report."""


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


class Scanner:
    """Searches for named patterns, ignoring case. A space matches any run of white space."""

    def __init__(self, patterns: Mapping[str, Sequence[str]], opening: str | None = None) -> None:
        self._opening = opening
        groups: dict[bool, list[_Pattern]] = {False: [], True: []}
        # Each unbounded gap doubles an automaton's states, so such patterns get their own set.
        for name, sources in patterns.items():
            for source in sources:
                groups[bool(re.search(_GAP, source))].append(_Pattern(name, source))
        self._sets = [_PatternSet(group) for group in groups.values()]

    def scan(self, chunks: Iterable[str]) -> dict[str, list[Hit]]:
        """Return the matches of each name that has any, in the order of the log."""
        found: dict[str, list[Hit]] = {}
        counts: Counter[_Pattern] = Counter()
        seen, first_line = b"", 1
        for chunk in chunks:
            text = seen + chunk.encode(errors="replace")
            for pattern in chain.from_iterable(group.search(text) for group in self._sets):
                log_matches = self._iter_matches(pattern, text, len(seen), first_line)
                for log_match in islice(log_matches, MOST_HITS - counts[pattern]):
                    found.setdefault(pattern.name, []).append(log_match)
                    counts[pattern] += 1
            seen = text[-_OVERLAP:]
            first_line += text.count(b"\n") - seen.count(b"\n")
        for matches in found.values():
            matches.sort(key=lambda log_match: log_match.quote.number)
        return found

    def _iter_matches(self, pattern: _Pattern, text: bytes, seen: int, line: int) -> Iterator[Hit]:
        counted = 0
        for match in re2.compile(_loosen_pattern(pattern.source), _make_options()).finditer(text):
            start, end = match.span()
            if end > seen:
                line += text.count(b"\n", counted, start)
                counted = start
                start, end = _find_line_bounds(text, start, end)
                captured = match.groupdict().items()
                yield Hit(
                    Quote(line, _to_printable(text[start:end])),
                    {key.decode(): _to_printable(value) for key, value in captured if value},
                    text[start : start + _REPORT_BYTES] if pattern.name == self._opening else b"",
                )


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
    low = max(start - LONGEST_QUOTE // 2, 0)
    low = max(low, *(text.rfind(mark, low, start) + 1 for mark in (b"\n", b"\r")))
    high = low + LONGEST_QUOTE
    ends = (text.find(mark, end - 1, high) for mark in (b"\n", b"\r"))
    return low, min((found for found in ends if found >= 0), default=high)


def _to_printable(text: bytes) -> str:
    return " ".join(one_line(text[:LONGEST_QUOTE].decode(errors="ignore")).split())
