"""Something wrong with an environment, a file or a run, and what would mend it."""

from enum import StrEnum
from typing import NamedTuple

from gpuresolve.model.issue import Code
from gpuresolve.model.plan import Remedy
from gpuresolve.redaction import redact


class Confidence(StrEnum):
    """How sure a diagnosis is, surest first."""

    CERTAIN = "certain"
    LIKELY = "likely"
    POSSIBLE = "possible"


class Finding(NamedTuple):
    code: Code
    message: str
    evidence: tuple[str, ...] = ()
    """The lines or facts that show it."""
    remedies: tuple[Remedy, ...] = ()
    file: str | None = None
    line: int | None = None
    confidence: Confidence | None = None
    """Only a diagnosis has one."""

    def redacted(self) -> "Finding":
        """Return it without the credentials of the URLs that it quotes from a file or a log."""
        evidence = tuple(map(redact, self.evidence))
        return self._replace(message=redact(self.message), evidence=evidence)

    @property
    def place(self) -> str | None:
        """`requirements.txt:3`, as editors and CI logs link it."""
        return f"{self.file}:{self.line}" if self.file and self.line else self.file
