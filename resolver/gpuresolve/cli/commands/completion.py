"""Print a script that completes gpuresolve's commands and options in a shell."""

import argparse

from gpuresolve.cli.main import COMMANDS, load_command, make_parser

EXAMPLES = """\
  eval "$(gpuresolve completion bash)"
  gpuresolve completion zsh > ~/.zfunc/_gpuresolve
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    import shtab

    parser.add_argument("shell", choices=shtab.SUPPORTED_SHELLS)


def run(options: argparse.Namespace) -> int:
    import shtab

    # A shell can complete one first word: that is a command, not a SPEC.
    parser = make_parser(with_words=False)
    commands = parser.add_subparsers()
    for name in COMMANDS:
        command = load_command(name)
        summary = (command.__doc__ or name).partition("\n")[0]
        command.add_arguments(commands.add_parser(name, help=summary))
    print(shtab.complete(parser, options.shell))
    return 0
