"""Expand `${VARIABLES}` in a file's addresses for the network, and put them back in outputs."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote, urljoin

from gpuresolve.errors import GpuResolveError, OutputError
from gpuresolve.index_config import parse_location, quote_url
from gpuresolve.manifests.parsed import LocatedText
from gpuresolve.redaction import VARIABLE, redact_url, strip_login

_URL = r"\b(?:https?|file)://\S+"
_PART_BEGINS, _PART_ENDS = r"(?<![\w.%+~{-])", r"(?![\w%+~-]|[.:]\w)"
_SHORTEST_TOKEN = 8


class Variables:
    """Expands addresses as pip does, and remembers how each was written."""

    def __init__(self) -> None:
        self._written: dict[str, str] = {}
        """By what it became: each address with a variable, and each part of one."""
        self.values: set[str] = set()
        """Those that stand outside a login, where nothing else shows them to be secret."""

    def expand_url(self, setting: LocatedText) -> str:
        """Return the URL of one file."""
        url, root = _expand(setting), setting.origin.root
        if root.is_absolute() and re.match(r"file:(?!/)", url):
            # pip takes it from the working folder, which for a project is the project's.
            url = urljoin(f"{root.as_uri()}/", url.removeprefix("file:"))
        return self._remember(setting, url)

    def expand_index(self, setting: LocatedText) -> str:
        """Return the URL of an index or a channel, which may be given as a folder."""
        folder = setting.origin.file.parent
        url = parse_location(_expand(setting), f"{setting.origin}: the address", folder)
        return self._remember(setting, url)

    def expand_page(self, setting: LocatedText) -> str:
        """Return the URL of a page of links. A final slash stays: relative links depend on it."""
        url = self.expand_url(setting)
        if url.startswith("file:"):
            return quote_url(url)
        return self.expand_index(setting) + "/" * url.endswith("/")

    def restore(self, text: str) -> str:
        """Return the text with variables in place of their values, in each URL that it holds."""
        if not self._written:
            return text
        longest_first = sorted(self._written, key=len, reverse=True)
        choices = "|".join(
            f"({_make_pattern(value)}){'' if value.endswith('/') else _PART_ENDS}"
            for value in longest_first
        )
        pattern = re.compile(f"{_PART_BEGINS}(?:{choices})")

        def put_back(match: re.Match[str]) -> str:
            return self._written[longest_first[(match.lastindex or 1) - 1]]

        return re.sub(_URL, lambda url: pattern.sub(put_back, url[0]), text)

    def check_link(self, name: str, url: str, page: str) -> None:
        """Raise OutputError if a variable is a page's whole address, and its link leads elsewhere.

        Nothing tells which part of such a value is the secret, and the link may repeat it.
        """
        source = self.restore(redact_url(page))
        if source.startswith("${") and "${" not in self.restore(redact_url(url)):
            raise OutputError(
                f"{name} comes from {source}, and its file's URL may show a part of that value",
                hint="write the address out, with a variable for its secret alone",
            )

    @contextmanager
    def restore_in_errors(self) -> Iterator[None]:
        try:
            yield
        except GpuResolveError as error:
            error.args = (self.restore(str(error)),)
            error.hint = error.hint and self.restore(error.hint)
            raise

    def _remember(self, setting: LocatedText, url: str) -> str:
        if not re.search(VARIABLE, setting.value):
            return url
        written = redact_url(setting.value, keep_variables=True).partition("#")[0]
        self._written[_normalize_url(url)] = written.rstrip("/")
        if written.endswith("}") and _expand(setting).endswith("/"):
            self._written[_normalize_url(url) + "/"] = written
        # An index may repeat a part, such as its token, in links that lead elsewhere.
        for part in re.split(r"[/?&=]", strip_login(written)):
            if re.search(VARIABLE, part) and (
                value := _normalize_url(_expand(setting._replace(value=part)))
            ):
                self._written.setdefault(value, part)
                self.values.add(value)
                if "://" in value:
                    folders = value.split("/")[3:]
                    self.values.update(name for name in folders if len(name) >= _SHORTEST_TOKEN)
        return url


def check_no_variables(text: str, form: str) -> None:
    """Raise OutputError if an address needs a variable, for a format whose readers expand none.

    A login does not count: installers also take that from ~/.netrc.
    """
    lines = (line for line in text.split("\n") if not line.startswith("#"))
    if variable := re.search(VARIABLE, re.sub(r"://[^/\s]*@", "://", "\n".join(lines))):
        raise OutputError(
            f"an address needs {variable[0]}, and no installer expands a variable in the "
            f"format {form}",
            hint="use `--emit pip-lock`, or give the secret as the index's login",
        )


def _expand(setting: LocatedText) -> str:
    for name in re.findall(VARIABLE, setting.value):
        if name not in os.environ:
            raise setting.origin.make_error(f"the environment variable {name} is not set")
    return re.sub(VARIABLE, lambda match: os.environ[match[1]], setting.value)


def _normalize_url(url: str) -> str:
    """Return the URL as outputs and messages would begin it, without percent-encoding."""
    return unquote(redact_url(url).partition("#")[0]).strip().rstrip("/")


def _make_pattern(text: str) -> str:
    """Return a pattern for the text, in which a server may percent-encode any character."""
    encoded = ("".join(f"%{byte:02x}" for byte in c.encode(errors="replace")) for c in text)
    return "".join(f"(?:{re.escape(c)}|(?i:{e}))" for c, e in zip(text, encoded, strict=True))
