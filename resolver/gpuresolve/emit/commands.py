"""A command that installs part of a plan, and its form for a shell."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from gpuresolve.emit.templating import shell_join, shell_quote, shell_quote_url
from gpuresolve.model.target import Platform


class InstallCommand(NamedTuple):
    words: tuple[str, ...]
    arguments: tuple[str, ...] = ()
    """The addresses and requirements after them, whose `${VARIABLES}` are to be expanded."""
    variables: Mapping[str, str] = MappingProxyType({})
    """What is set for this command alone."""

    @property
    def argv(self) -> list[str]:
        return [*self.words, *self.arguments]

    def format(self, platform: Platform) -> str:
        """Return it as one line for sh, or on Windows for cmd."""
        for_cmd = platform is Platform.WIN_64
        settings = (
            f'set "{name}={value}" &&' if for_cmd else f"{name}={shell_quote(value)}"
            for name, value in self.variables.items()
        )
        quoted = (shell_quote_url(argument, for_cmd=for_cmd) for argument in self.arguments)
        return " ".join([*settings, shell_join(self.words), *quoted])
