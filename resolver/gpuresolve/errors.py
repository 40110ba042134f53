"""The exceptions that end a run with a message and an exit status."""

from gpuresolve.redaction import redact


class GpuResolveError(Exception):
    """A failure that the user can fix, as `hint` suggests. Credentials in URLs are redacted."""

    exit_status = 2

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(redact(message))
        self.hint = hint and redact(hint)


class InputError(GpuResolveError):
    """Bad usage or unreadable input."""


class ExternalError(GpuResolveError):
    """An index or an external program failed."""

    exit_status = 3


class OutputError(GpuResolveError):
    """Resolution succeeded, but the requested output format cannot express the plan."""

    exit_status = 1


def require_text(**arguments: object) -> None:
    """Raise InputError for an argument that is neither text nor None: as a number, 3.10 is 3.1."""
    for name, value in arguments.items():
        if not isinstance(value, str | None):
            raise InputError(f"{name} must be text, not {value!r}", "put it in quotes")
