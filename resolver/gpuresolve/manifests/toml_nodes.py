"""Read a user's TOML file as nodes, so that every error can name its line."""

import re
import tomllib
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from gpuresolve.errors import InputError
from gpuresolve.manifests.parsed import (
    LocatedText,
    ParsedRequirement,
    clean_pasted_text,
    parse_requirement,
)
from gpuresolve.model.origin import Origin
from gpuresolve.text import join_words, suggest_close_matches

Keys = tuple[str | int, ...]
T = TypeVar("T")

_TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\n]*'''
    r"""|[][{}=,.\n]|[^][{}=,.\s"'#]+""",
    re.S,
)
_TYPE_NAMES = {
    str: "a string",
    bool: "true or false",
    int: "a number",
    list: "a list",
    dict: "a table",
}


class TomlDocument:
    """A parsed TOML file that can find the line of any value."""

    def __init__(self, text: str, path: str, folder: Path = Path()) -> None:
        self.path, self._folder = path, folder
        self._text = clean_pasted_text(text)
        try:
            self.root = TomlNode(self, (), tomllib.loads(self._text))
        except ValueError as error:
            cause, _, position_text = str(error).partition(" (at ")
            line = re.search(r"line (\d+)", position_text)
            origin = Origin(path, int(line[1]) if line else self._text.rstrip().count("\n") + 1)
            raise origin.make_error(f"not valid TOML: {cause[:1].lower()}{cause[1:]}") from error
        except RecursionError as error:
            raise InputError(f"{path} is nested too deeply to read") from error

    def find_origin(self, keys: Keys) -> Origin:
        """Return the line of a value, or else of the nearest table that encloses it."""
        while keys and keys not in self._lines:
            keys = keys[:-1]
        return Origin(self.path, self._lines.get(keys, 1), self._folder)

    @cached_property
    def _lines(self) -> dict[Keys, int]:
        return _LineLocator(self._text).lines


class TomlNode:
    """A value at a path of keys in a document. It is false if the value is absent."""

    def __init__(self, document: TomlDocument, keys: Keys, value: Any) -> None:
        self._document, self.keys, self.value = document, keys, value

    def __getitem__(self, key: str) -> "TomlNode":
        return TomlNode(self._document, (*self.keys, key), self.get(dict, {}).get(key))

    def __bool__(self) -> bool:
        return self.value is not None

    def __str__(self) -> str:
        return ".".join(key for key in self.keys if isinstance(key, str))

    @property
    def origin(self) -> Origin:
        return self._document.find_origin(self.keys)

    def get(self, kind: type[T], default: T) -> T:
        return default if self.value is None else self.require(kind)

    def require(self, kind: type[T]) -> T:
        """Return the value. Raise if it is missing or of another type."""
        if self.value is None:
            raise self.origin.make_error(f"{self} is missing")
        if type(self.value) is not kind:
            is_number = kind is str and type(self.value) in (int, float)
            hint = "put it in quotes: as a number, 3.10 would be 3.1" if is_number else None
            prefix = "each entry of " if isinstance(self.keys[-1], int) else ""
            raise self.origin.make_error(f"{prefix}{self} must be {_TYPE_NAMES[kind]}", hint)
        return self.value

    def require_text(self) -> LocatedText:
        return LocatedText(self.require(str), self.origin)

    def as_list(self) -> list["TomlNode"]:
        """Return the items of a list. A single value counts as a list of one."""
        if not isinstance(self.value, list):
            return [self] if self else []
        items = enumerate(self.value)
        return [TomlNode(self._document, (*self.keys, index), value) for index, value in items]

    def items(self) -> list[tuple[str, "TomlNode"]]:
        return [(key, self[key]) for key in self.get(dict, {})]

    def check_keys(self, known: Collection[str]) -> None:
        for key, node in self.items():
            if key not in known:
                close = suggest_close_matches(key.lower(), known)
                hint = close or f"the keys are {join_words(known)}"
                raise node.origin.make_error(f"[{self}] has no key {key!r}", hint)


def parse_requirement_node(node: TomlNode) -> ParsedRequirement:
    return ParsedRequirement(parse_requirement(node.require(str), node.origin), node.origin)


class _LineLocator:
    """Finds each value's line in valid TOML. Neither tomllib nor tomlkit keeps them."""

    def __init__(self, text: str) -> None:
        self.lines: dict[Keys, int] = {}
        self._line = 1
        self._tokens = self._scan(text)
        self._table_counts: dict[Keys, int] = {}
        table: Keys = ()
        for token in self._tokens:
            if token == "[":
                table = self._parse_header()
            elif token != "\n":
                self._skip_value(self._parse_key(table, token, "="), next(self._tokens))

    def _scan(self, text: str) -> Iterator[str]:
        for token in _TOKEN.findall(text):
            if not token.startswith("#"):
                yield token
            self._line += token.count("\n")
        yield "\n"

    def _parse_header(self) -> Keys:
        token = next(self._tokens)
        if token != "[":
            return self._parse_key((), token, "]")
        keys = self._parse_key((), next(self._tokens), "]")
        next(self._tokens)
        self._table_counts[keys] = position = self._table_counts.get(keys, -1) + 1
        self.lines[*keys, position] = self._line
        return (*keys, position)

    def _parse_key(self, keys: Keys, token: str, end: str) -> Keys:
        while token != end:
            if token != ".":
                if keys in self._table_counts:
                    keys = (*keys, self._table_counts[keys])
                keys = (*keys, token.strip("\"'"))
                self.lines.setdefault(keys, self._line)
            token = next(self._tokens)
        return keys

    def _skip_value(self, keys: Keys, token: str) -> str:
        """Skip a value, and return the token that follows it."""
        self.lines.setdefault(keys, self._line)
        if token in "[{":
            self._skip_members(keys, end="]" if token == "[" else "}")
        while (token := next(self._tokens)) not in ",]}\n":
            pass
        return token

    def _skip_members(self, keys: Keys, end: str) -> None:
        position = 0
        token = next(self._tokens)
        while token != end:
            if token in ",\n":
                token = next(self._tokens)
            elif end == "]":
                token = self._skip_value((*keys, position), token)
                position += 1
            else:
                token = self._skip_value(self._parse_key(keys, token, "="), next(self._tokens))
