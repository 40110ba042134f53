"""The exceptions for failed requests. Their messages name the URL without its credentials."""

from gpuresolve.errors import ExternalError
from gpuresolve.net.limits import SizeLimit
from gpuresolve.redaction import redact_url


class FetchError(ExternalError):
    def __init__(self, url: str, cause: str, hint: str | None = None) -> None:
        super().__init__(f"cannot read {redact_url(url)}: {cause}", hint)
        self.cause = cause


class StatusError(FetchError):
    """The server answered with an error that is not retried. A missing local file is a 404."""

    def __init__(self, url: str, status: int, cause: str, hint: str | None = None) -> None:
        super().__init__(url, cause, hint)
        self.status = status

    @property
    def is_missing(self) -> bool:
        return self.status in (404, 410)


class TransientError(FetchError):
    """A failure worth retrying. `wait` is Retry-After or 0, or None if no response came."""

    def __init__(self, url: str, cause: str, wait: float | None = None) -> None:
        hint = "check the address and any proxy, or try again; --offline uses only the cache"
        super().__init__(url, cause, hint)
        self.wait = wait


class TimedOutError(TransientError):
    def __init__(self, url: str, cause: str) -> None:
        super().__init__(url, cause)
        self.hint = "check the address and any proxy, or wait longer with --timeout SECONDS"


class TooLargeError(FetchError):
    def __init__(self, url: str, limit: SizeLimit) -> None:
        super().__init__(url, f"it is larger than {limit}")
