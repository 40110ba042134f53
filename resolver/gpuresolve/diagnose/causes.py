"""A cause as it stands for one log: its weight, its lines, and what confirms or contradicts it."""

from collections.abc import Sequence
from typing import NamedTuple

from packaging.requirements import Requirement

from gpuresolve.diagnose.log import LogMatch
from gpuresolve.diagnose.signatures import Cause, Prior
from gpuresolve.model.issue import Code, Confidence, Issue

_CONFIDENCE = {Prior.CERTAIN: Confidence.CERTAIN, Prior.LIKELY: Confidence.LIKELY}


class PossibleCause(NamedTuple):
    """A possible cause, with the evidence for it."""

    cause: Cause
    weight: Prior
    matches: Sequence[LogMatch] = ()
    confirmation: Issue | None = None
    """The finding of the compatibility rules that confirms it."""
    signature: str = ""
    """The name of the signature that suggested it."""
    subjects: tuple[str, ...] = ()
    """The libraries or packages that its lines name."""
    is_vague: bool = False
    is_guess: bool = False
    """No line points to it, so its finding has no line number."""
    pins: tuple[Requirement, ...] = ()
    """What its lines ask to have installed."""
    other_pins: tuple[Requirement, ...] = ()
    """What would mend it in place of those."""
    doubt: str | None = None
    """The stated fact that contradicts it."""

    @property
    def code(self) -> Code:
        return self.cause.code

    @property
    def confidence(self) -> Confidence:
        return _CONFIDENCE.get(self.weight, Confidence.POSSIBLE)

    @property
    def lines(self) -> set[int]:
        return {match.line.number for match in self.matches}

    def restate(self, cause: Cause, weight: Prior) -> "PossibleCause":
        """Return another cause for the same lines."""
        return PossibleCause(cause, weight, self.matches, is_guess=self.is_guess)

    def demote(self, doubt: str, weight: Prior = Prior.LIKELY) -> "PossibleCause":
        """Return it with at most this weight, and with the reason if that is less than it had."""
        return self._replace(weight=weight, doubt=doubt) if self.weight > weight else self
