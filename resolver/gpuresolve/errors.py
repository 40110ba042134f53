"""The errors that end a run with a message, each with its exit status."""

from gpuresolve.redaction import redact


class GpuResolveError(Exception):
    """A failure that the user can act on. `hint` says how. Neither repeats a URL's secrets."""

    exit_status = 2

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(redact(message))
        self.hint = hint and redact(hint)


class InputError(GpuResolveError):
    """Bad usage or unreadable input."""


class ExternalError(GpuResolveError):
    """An index or an outside program failed."""

    exit_status = 3


class OutputError(GpuResolveError):
    """There is a plan, but no file of the format asked for could install it."""

    exit_status = 1
