"""The entry point: picks the command, and turns failures into messages and exit statuses."""

import argparse
import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn, Protocol, cast

from gpuresolve.cli.console import Colour, print_labelled
from gpuresolve.cli.process import Terminated, discard_output, prepare_streams, raising_on_signals
from gpuresolve.errors import GpuResolveError, InputError
from gpuresolve.redaction import redact
from gpuresolve.text import suggest_close_matches

COMMANDS = ("detect", "list", "check", "diagnose", "lock", "inspect", "index", "completion")
_MAIN_JOB = "plan"
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_INTERRUPTED = 130
_PIPE_CLOSED = 141


class Command(Protocol):
    """A module of `gpuresolve.cli.commands`. Its docstring opens its `--help`."""

    EXAMPLES: str

    def add_arguments(self, parser: argparse.ArgumentParser) -> None: ...

    def run(self, options: argparse.Namespace) -> int: ...


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message, hint=f"see `{self.prog} --help`")


def load_command(name: str) -> Command:
    return cast(Command, import_module(f"gpuresolve.cli.commands.{name}"))


def parser_of(name: str = _MAIN_JOB) -> argparse.ArgumentParser:
    command = load_command(name)
    parser = _Parser(
        prog="gpuresolve" if name == _MAIN_JOB else f"gpuresolve {name}",
        description=command.__doc__,
        epilog=f"examples:\n{command.EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        # An abbreviation that works today would break when a later release adds an option.
        allow_abbrev=False,
    )
    command.add_arguments(parser)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        # Start-up makes only objects that live to the end: searching them for cycles is waste.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    prepare_streams()
    try:
        with raising_on_signals():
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


def _run(arguments: list[str]) -> int:
    name = _MAIN_JOB
    if arguments and not arguments[0].startswith("-"):
        name = arguments.pop(0)
        if name not in COMMANDS:
            hint = (
                suggest_close_matches(name, COMMANDS) or f"for a plan, write `--framework {name}`"
            )
            raise InputError(f"{name!r} is not a command", hint=hint)
    return load_command(name).run(parser_of(name).parse_args(arguments))
