"""The entry point: pick the command, and turn failures into messages and exit statuses."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn, Protocol, cast

from gpuresolve.cli.console import (
    Colour,
    Terminated,
    discard_output,
    prepare_streams,
    print_labelled,
    raise_on_signals,
)
from gpuresolve.errors import GpuResolveError, InputError
from gpuresolve.redaction import redact
from gpuresolve.text import suggest_name

COMMANDS = (
    "install",
    "sync",
    "detect",
    "list",
    "check",
    "diagnose",
    "lock",
    "fleet",
    "driver",
    "inspect",
    "index",
    "completion",
)
_MAIN_JOB = "plan"
_NOT_COMMANDS = ("plan", "resolve", "update", "version")
"""Words that people type as commands. Taken as packages, they would plan for strangers' code."""
_OBJECTS_BETWEEN_COLLECTIONS = 500_000
_INTERRUPTED = 130
_PIPE_CLOSED = 141


class Command(Protocol):
    """A module of `gpuresolve.cli.commands`. Its docstring opens its `--help`."""

    EXAMPLES: str

    def add_arguments(self, parser: argparse.ArgumentParser) -> None: ...

    def run(self, options: argparse.Namespace) -> int: ...


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.add_argument("--help-all", action=_FullHelp, nargs=0, help="show every option")

    def error(self, message: str) -> NoReturn:
        raise InputError(message, hint=f"see `{self.prog} --help`")

    def format_help(self, *, in_full: bool = False) -> str:
        from gpuresolve.cli.help import format_short_help

        return (not in_full and format_short_help(self, self._actions)) or super().format_help()


class _FullHelp(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        sys.stdout.write(cast(_Parser, parser).format_help(in_full=True))
        parser.exit()


def load_command(name: str) -> Command:
    return cast(Command, import_module(f"gpuresolve.cli.commands.{name}"))


def make_parser(name: str = _MAIN_JOB, *, with_words: bool = True) -> argparse.ArgumentParser:
    command = load_command(name)
    parser = _Parser(
        prog="gpuresolve" if name == _MAIN_JOB else f"gpuresolve {name}",
        description=command.__doc__,
        epilog=f"examples:\n{command.EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        # An abbreviation that works today would break when a later release adds an option.
        allow_abbrev=False,
    )
    if name == _MAIN_JOB and with_words:
        from gpuresolve.cli.request_options import add_words

        add_words(parser)
    command.add_arguments(parser)
    return parser


def run_program() -> int:
    """Run `main` as a whole process.

    Most objects live to its end, so it seldom looks for cycles, and leaves freeing to the system.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    ending = ExitStack()
    atexit.register(ending.close)  # The first to be registered runs last.
    status = main()
    ending.callback(os._exit, status)
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    prepare_streams()
    try:
        with raise_on_signals(), _show_progress():
            try:
                status = _run(list(sys.argv[1:] if arguments is None else arguments))
            finally:
                sys.stdout.flush()
    except GpuResolveError as error:
        print_labelled("error", str(error), Colour.RED)
        if error.hint:
            print_labelled("hint", error.hint)
        return error.exit_status
    except KeyboardInterrupt as signal:
        print_labelled("error", "interrupted", Colour.RED)
        return signal.exit_status if isinstance(signal, Terminated) else _INTERRUPTED
    except BrokenPipeError:
        discard_output()
        return _PIPE_CLOSED
    except OSError as error:
        print_labelled("error", redact(str(error)), Colour.RED)
        discard_output()
        return InputError.exit_status
    return status


def _show_progress() -> AbstractContextManager[None]:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        return nullcontext()
    from gpuresolve.cli.progress_line import show_progress

    return show_progress()


def _run(arguments: list[str]) -> int:
    first = arguments[0] if arguments else ""
    if first in COMMANDS:
        parser = make_parser(first)
        # argparse cannot mix options and words where there are subcommands.
        parse = parser.parse_args if first == "index" else parser.parse_intermixed_args
        return load_command(first).run(parse(arguments[1:]))
    try:
        options = make_parser().parse_intermixed_args(["--help"] if first == "help" else arguments)
    except InputError:
        _check_word(first, lambda _: False)
        raise
    from gpuresolve.cli.network_options import make_client

    for place, word in enumerate(options.words):
        if place == 0 or word in COMMANDS:
            _check_word(word, lambda name: make_client(options).has_package(name))
    return load_command(_MAIN_JOB).run(options)


def _check_word(word: str, is_package: Callable[[str], bool]) -> None:
    """Raise InputError for a bare word that is meant as a command. `chex` and `mock` are not."""
    if not word.isalpha() or Path(word[:100]).is_file():
        return
    as_package = f"For a package, write `--framework {word}`"
    if word in COMMANDS:
        raise InputError(f"the command {word!r} must be the first word", as_package)
    if hint := suggest_name(word.lower(), COMMANDS):
        if not is_package(word):
            raise InputError(f"{word!r} is not a command", f"{hint} {as_package}")
        print_labelled("note", f"{word} is taken as a package; if a command was meant, {hint}")
    elif word in _NOT_COMMANDS or (suggest_name(word, _NOT_COMMANDS) and not is_package(word)):
        raise InputError(
            f"{word!r} is not a command",
            f"name just the packages, as in `gpuresolve torch`. {as_package}",
        )
