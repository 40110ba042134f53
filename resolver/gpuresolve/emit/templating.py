"""Fill the templates, and quote what goes into them."""

import json
import re
import shlex
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

from gpuresolve.catalog.data import find_data_folder
from gpuresolve.redaction import VARIABLE
from gpuresolve.text import to_one_line

if TYPE_CHECKING:
    import jinja2


def fill(template: str, **values: object) -> str:
    """Return a filled template. Each value stays on its line, so none becomes an instruction."""
    return _get_jinja().get_template(f"{template}.j2").render(values)


def shell_quote(word: str) -> str:
    """Quote a word, with double quotes where they are safe, since those work on Windows too."""
    if shlex.quote(word) != word and re.fullmatch(r"[\w .,:/@#<>=~*+()\[\]-]+", word):
        return f'"{word}"'
    return shlex.quote(word)


def shell_join(words: Iterable[str]) -> str:
    return " ".join(map(shell_quote, words))


def shell_quote_url(word: str, *, for_cmd: bool = False) -> str:
    """Quote an address or a requirement so that the shell expands its `${VARIABLES}` alone."""
    first, *rest = re.split(VARIABLE, word)
    if not rest:
        return shell_quote(word)
    if for_cmd:
        return '"' + re.sub(VARIABLE, r"%\1%", word.replace('"', "%22")) + '"'
    texts = [re.sub(r'[\\"$`]', r"\\\g<0>", text) for text in (first, *rest[1::2])]
    pairs = zip(rest[::2], texts[1:], strict=True)
    return '"' + texts[0] + "".join(f"${{{name}}}{text}" for name, text in pairs) + '"'


def quote_for_docker(text: str) -> str:
    """Quote a value for ENV, so that Docker expands nothing in it."""
    return '"' + re.sub(r'[\\"$]', r"\\\g<0>", text) + '"'


def quote_for_yaml(text: str) -> str:
    plain = re.fullmatch(r"[A-Za-z][\w.,:/<>=!~*+-]*[\w*]", text, re.ASCII)
    is_keyword = text.lower() in ("true", "false", "yes", "no", "on", "off", "null")
    if plain and not is_keyword:
        return text
    # Python's escapes are YAML's too. JSON's pairs of surrogates are not.
    return json.dumps(text, ensure_ascii=False).encode("ascii", "backslashreplace").decode()


@cache
def _get_jinja() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(find_data_folder("gpuresolve.templates")),
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: to_one_line(str(value)),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        optimized=False,  # A template is filled once, so folding its constants only costs.
    )
    environment.filters.update(shell=shell_quote_url, yaml=quote_for_yaml)
    return environment
