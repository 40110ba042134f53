"""Rank the causes of a log's messages, using the rules and the log's other messages."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpuresolve.diagnose.assessment import CauseAssessment
from gpuresolve.diagnose.log import LogMatch
from gpuresolve.diagnose.signatures import Cause, Prior, Signature, load_causes, load_signatures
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

    @property
    def code(self) -> Code:
        return self.cause.code

    @property
    def confidence(self) -> Confidence:
        return _CONFIDENCE.get(self.weight, Confidence.POSSIBLE)

    @property
    def lines(self) -> set[int]:
        return {match.line.number for match in self.matches}


def rank_causes(
    messages: Mapping[str, Sequence[LogMatch]], assessment: CauseAssessment
) -> list[PossibleCause]:
    """Return the possible causes, likeliest first and each only once."""
    matched = [load_signatures()[name] for name in messages]
    stated = {
        load_causes()[name].code
        for signature in matched
        for name, prior in signature.causes.items()
        if prior is Prior.CERTAIN
    } - {Code.OTHER}
    weighed = [
        (position, possible)
        for signature in matched
        for position, possible in enumerate(
            _weigh(signature, messages[signature.name], assessment, stated)
        )
    ]
    root_first = list(load_causes())
    weighed.sort(
        key=lambda pair: (
            -pair[1].weight,
            pair[1].confirmation is None,
            pair[0],
            root_first.index(pair[1].cause.name),
        )
    )
    ranked = [possible for _, possible in weighed]
    harmful = [possible for possible in ranked if not possible.cause.harmless]
    exact = [possible for possible in harmful if not load_signatures()[possible.signature].vague]
    return _merge_duplicates(exact or harmful or ranked)


def _weigh(
    signature: Signature,
    matches: Sequence[LogMatch],
    assessment: CauseAssessment,
    stated: set[Code],
) -> list[PossibleCause]:
    def make_cause(name: str, prior: Prior) -> PossibleCause:
        cause = load_causes()[name]
        found = filter(None, map(assessment.confirmed.get, cause.shown_by))
        named = (match.groups["subject"] for match in matches if "subject" in match.groups)
        subjects = () if prior is Prior.IF_SHOWN else tuple(named)
        return PossibleCause(cause, prior, matches, next(found, None), signature.name, subjects)

    listed = [make_cause(name, prior) for name, prior in signature.causes.items()]
    certain = [possible for possible in listed if possible.weight is Prior.CERTAIN]
    uncertain = [possible for possible in listed if possible not in certain]
    confirmed = [_promote(possible) for possible in uncertain if possible.confirmation]
    is_weak = all(possible.weight <= Prior.POSSIBLE for possible in listed)
    corroborated = [
        possible
        for possible in listed
        if possible.code in stated and (is_weak or possible.weight > Prior.IF_SHOWN)
    ]
    if decided := certain + confirmed or corroborated:
        return decided
    alternatives = [possible for possible in listed if possible.weight is not Prior.IF_SHOWN]
    # The rules can exclude only a cause that they could have confirmed.
    remaining = [
        possible
        for possible in alternatives
        if not (possible.cause.shown_by and possible.code in assessment.excluded)
    ]
    if remaining:
        return _order_remaining(remaining, assessment, len(remaining) < len(alternatives))
    if fallbacks := [make_cause(name, Prior.EITHER) for name in signature.otherwise]:
        return _order_remaining(fallbacks, assessment, eliminated=False)
    return [possible._replace(weight=Prior.POSSIBLE) for possible in alternatives]


def _promote(possible: PossibleCause) -> PossibleCause:
    """Raise a confirmed cause's weight. A warning makes it likely; only an error, certain."""
    is_error = possible.confirmation is not None and possible.confirmation.code is possible.code
    is_certain = is_error and possible.weight >= Prior.EITHER
    return possible._replace(weight=Prior.CERTAIN if is_certain else Prior.LIKELY)


def _order_remaining(
    remaining: Sequence[PossibleCause], assessment: CauseAssessment, eliminated: bool
) -> list[PossibleCause]:
    """Return the causes, with those that depend on an unknown fact late and unlikely ones last."""
    remaining = sorted(remaining, key=lambda possible: possible.code in assessment.undecidable)
    plausible = [possible for possible in remaining if possible.code not in assessment.unlikely]
    kept = plausible or remaining
    unlikely = [possible for possible in remaining if possible not in kept]
    strong = max(possible.weight for possible in remaining) >= Prior.EITHER
    sole = len(kept) == 1 and (strong if unlikely else eliminated)
    kept = [kept[0]._replace(weight=Prior.LIKELY)] if sole else kept
    return kept + [possible._replace(weight=Prior.POSSIBLE) for possible in unlikely]


def _merge_duplicates(ranked: Sequence[PossibleCause]) -> list[PossibleCause]:
    """Return the causes without duplicates, whose lines become evidence for the strongest."""
    kept: list[PossibleCause] = []
    for possible in ranked:
        same = next((i for i, other in enumerate(kept) if _is_duplicate(possible, other)), None)
        if same is not None:
            kept[same] = _join_causes(kept[same], possible)
        elif not any(_is_better_explanation(other, possible) for other in kept):
            kept.append(possible)
    return kept


def _join_causes(stronger: PossibleCause, weaker: PossibleCause) -> PossibleCause:
    more = weaker.subjects if weaker.cause == stronger.cause else ()
    return stronger._replace(
        matches=(*stronger.matches, *weaker.matches), subjects=stronger.subjects + more
    )


def _is_duplicate(weaker: PossibleCause, stronger: PossibleCause) -> bool:
    if weaker.cause == stronger.cause or (
        weaker.confirmation and weaker.confirmation == stronger.confirmation
    ):
        return True
    same_code = weaker.cause.code is stronger.cause.code is not Code.OTHER
    return same_code and weaker.weight < Prior.CERTAIN


def _is_better_explanation(stronger: PossibleCause, weaker: PossibleCause) -> bool:
    """Return whether another, strong signature already accounts for the weaker one's lines."""
    return (
        stronger.signature != weaker.signature
        and stronger.weight >= Prior.EITHER
        and weaker.lines <= stronger.lines
    )
