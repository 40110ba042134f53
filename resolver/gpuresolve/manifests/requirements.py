"""pip's requirements files."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from gpuresolve.errors import InputError
from gpuresolve.files import read_text
from gpuresolve.manifests.entries import (
    MAX_REQUIREMENT_LENGTH,
    Entry,
    Manifest,
    Origin,
    Setting,
    check_length,
    parse_requirement,
    quoted,
)
from gpuresolve.manifests.pasted import unwrapped
from gpuresolve.text import did_you_mean

MAX_INCLUDE_DEPTH = 20

_SHORT_OPTIONS = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
    "-C": "--config-settings",
}
_WITH_VALUE = (
    *_SHORT_OPTIONS.values(),
    *("--extra-index-url", "--hash", "--trusted-host", "--no-binary", "--only-binary"),
    *("--use-feature", "--global-option", "--install-option", "--all-releases", "--only-final"),
)
_SWITCHES = ("--no-index", "--pre", "--prefer-binary", "--require-hashes", "--no-require-hashes")
_HASH_DIGITS = {"sha256": 64, "sha384": 96, "sha512": 128}
_ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar")


def parse_requirements(text: str, path: str) -> Manifest:
    """The text of the requirements file at `path`, beside which its includes are looked for."""
    return parse_lines(_logical_lines(text, path))


def parse_lines(lines: Iterable[Setting]) -> Manifest:
    """Whole requirement lines that lie in some other file, such as a `pip:` section."""
    reader = _Reader()
    for line in lines:
        reader.read(line, constrains=False)
    return reader.manifest


def _logical_lines(text: str, path: str) -> Iterator[Setting]:
    pending: list[str] = []
    for number, line in enumerate([*unwrapped(text).split("\n"), ""], start=1):
        line = re.split(r"(?:^|\s)#", line, maxsplit=1)[0].rstrip()
        pending.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if whole := "".join(pending).strip():
                yield Setting(whole, Origin(path, number - len(pending) + 1))
            pending = []


class _Reader:
    def __init__(self) -> None:
        self.manifest = Manifest()
        self._open: list[Path] = []
        self._done: set[tuple[Path, bool]] = set()

    def read(self, line: Setting, constrains: bool) -> None:
        text, origin = line
        if re.match(r"(python3? -m |uv |!|%)?pip3? install\s", text):
            raise origin.error(
                f"{quoted(text)} is a command, not a requirement",
                "list the packages themselves, one a line",
            )
        start = re.search(r"(?:^|\s)-(?:-|[A-Za-z])", text)
        subject = text[: start.start()].strip() if start else text
        options = list(_options(text[start.start() :], origin)) if start else []
        if not subject:
            for name, value in options:
                self._apply(name, Setting(value, origin))
            return
        hashes = tuple(_hash(value, origin) for name, value in options if name == "--hash")
        self._add(Setting(subject, origin), hashes, constrains)
        # pip ignores an index named after a requirement, but who pastes one there means it.
        for name, value in options:
            if name in ("--index-url", "--extra-index-url", "--find-links"):
                self._apply(name, Setting(value, origin))

    def _add(self, subject: Setting, hashes: tuple[str, ...], constrains: bool) -> None:
        check_length(*subject)
        text = _named(subject)
        if text is None:
            self.manifest.unnamed.append(subject)
            return
        requirement = parse_requirement(text, subject.origin, _hint_for(text))
        if requirement.url:
            requirement.url = _located(requirement.url, subject.origin)
        entries = self.manifest.constraints if constrains else self.manifest.requirements
        entries.append(Entry(requirement, subject.origin, hashes))

    def _apply(self, name: str, setting: Setting) -> None:
        value, origin = setting
        match name:
            case "--requirement" | "--constraint":
                self._include(setting, constrains=name == "--constraint")
            case "--editable":
                self.manifest.unnamed.append(Setting(f"-e {value}", origin))
            case "--index-url":
                self.manifest.index_url = setting
            case "--extra-index-url":
                self.manifest.extra_index_urls.append(setting)
            case "--find-links":
                self.manifest.find_links.append(Setting(_located(value, origin), origin))
            case "--hash":
                raise origin.error(
                    "--hash follows no requirement", "end the line before it with a backslash"
                )
            case _:
                self.manifest.options.append(Setting(f"{name} {value}".strip(), origin))

    def _include(self, setting: Setting, constrains: bool) -> None:
        name, origin = setting
        if "://" in name:
            raise origin.error(
                f"cannot include {quoted(name)}: only files are read",
                "download it, and include the copy",
            )
        path = Path(origin.path).parent / name.replace("\\", "/")
        real = Path(os.path.realpath(path))
        if real in self._open or real == Path(os.path.realpath(origin.path)):
            raise origin.error(f"{path} includes itself")
        if len(self._open) >= MAX_INCLUDE_DEPTH:
            raise origin.error(f"includes are nested more than {MAX_INCLUDE_DEPTH} deep")
        if (real, constrains) in self._done:
            return
        try:
            text = read_text(path.absolute() if str(path) == "-" else path)
        except InputError as error:
            raise origin.error(str(error)) from error
        self._done.add((real, constrains))
        self._open.append(Path(os.path.realpath(origin.path)))
        for line in _logical_lines(text, path.as_posix()):
            self.read(line, constrains)
        self._open.pop()


def _options(text: str, origin: Origin) -> Iterator[tuple[str, str]]:
    """Each option's long name and its value."""
    lexer = shlex.shlex(text, posix=True)
    # A backslash is a Windows path's separator, and `#` a URL's fragment.
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    if max(map(len, text.split())) > MAX_REQUIREMENT_LENGTH:
        raise origin.error(f"an option is longer than {MAX_REQUIREMENT_LENGTH} characters")
    try:
        words = iter(list(lexer))
    except ValueError as error:
        raise origin.error("a quotation mark is not closed") from error
    for word in words:
        if word.startswith("--"):
            name, _, value = word.partition("=")
        else:
            name, value = _SHORT_OPTIONS.get(word[:2], word), word[2:].removeprefix("=")
        name = _spelled_out(name, origin)
        if name in _WITH_VALUE and not (value := value or next(words, "")):
            raise origin.error(f"{name} needs a value")
        yield name, value


def _spelled_out(name: str, origin: Origin) -> str:
    """pip takes any unambiguous beginning of an option, and `--extra-index` is common."""
    known = (*_WITH_VALUE, *_SWITCHES)
    meant = [name] if name in known else [each for each in known if each.startswith(name)]
    if len(meant) != 1:
        raise origin.error(
            f"{quoted(name)} is not an option of requirements files", did_you_mean(name, known)
        )
    return meant[0]


def _hash(value: str, origin: Origin) -> str:
    algorithm, _, digits = value.lower().partition(":")
    if len(digits) != _HASH_DIGITS.get(algorithm) or digits.strip("0123456789abcdef"):
        raise origin.error(
            f"{quoted(value)} is not a hash", "write --hash=sha256: and 64 hexadecimal digits"
        )
    return f"{algorithm}:{digits}"


def _named(subject: Setting) -> str | None:
    """The requirement in PEP 508's form; None for a path or URL that names no package."""
    text = subject.value
    if re.match(r"[A-Za-z0-9][\w.-]*\s*(\[[^]]*\])?\s*@", text):
        return text
    place, *marker = re.split(r";\s" if "://" in text else ";", text, maxsplit=1)
    place, extras, *_ = *re.split(r"(\[[^][]*\])$", place.strip()), ""
    is_path = place.startswith(".") or re.match(r"[^\s=<>!]*[/\\]", place)
    if not (is_path or place.lower().endswith(_ARCHIVES)):
        return text
    address, _, fragment = place.partition("#")
    if egg := re.search(r"(?:^|&)egg=([A-Za-z0-9][\w.-]*)", fragment):
        name = egg[1]
    elif address.partition("?")[0].endswith(".whl"):
        name = _wheel_name(address, subject.origin)
    else:
        return None
    return " ; ".join([f"{name}{extras} @ {_located(place, subject.origin)}", *marker])


def _wheel_name(address: str, origin: Origin) -> str:
    filename = unquote(re.split(r"[/\\]", address.partition("?")[0])[-1])
    try:
        return parse_wheel_filename(filename)[0]
    except InvalidWheelFilename as error:
        raise origin.error(f"{quoted(filename)} is not a wheel's name") from error


def _located(place: str, origin: Origin) -> str:
    """A URL as it is, and a path as the URL of what it means beside the file that names it."""
    try:
        if len(urlsplit(place).scheme) > 1 or place.startswith("${"):
            return place
    except ValueError as error:
        raise origin.error(f"{quoted(place)} is not a URL") from error
    return (Path(origin.path).parent / place.replace("\\", "/")).resolve().as_uri()


def _hint_for(text: str) -> str | None:
    if re.fullmatch(r"[\w.-]+\s*=\s*[0-9][^=]*(=.*)?", text):
        return "pip writes == where conda writes =; a conda list belongs in an environment.yml"
    if re.fullmatch(r"Package\s+Version.*|[\w.-]+\s+[0-9][\w.+]*", text):
        return "this looks like `pip list`: save `pip freeze`, or write name==version"
    if text.endswith(":") or re.fullmatch(r"[A-Za-z ]+", text):
        return "if this line is a title, begin it with #"
    return None
