"""Rank the causes of a log's messages, using the rules and the log's other messages."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from packaging.requirements import Requirement

from gpuresolve.diagnose.assessment import CauseAssessment
from gpuresolve.diagnose.breaks import KNOWN_BREAK, list_breaks, list_unmet_bounds
from gpuresolve.diagnose.builds import parse_valid_specs
from gpuresolve.diagnose.cases import select_case
from gpuresolve.diagnose.causes import PossibleCause
from gpuresolve.diagnose.log import LogMatch
from gpuresolve.diagnose.scene import Scene
from gpuresolve.diagnose.signatures import Prior, Signature, load_causes, load_signatures
from gpuresolve.diagnose.surroundings import is_own_mistake, is_remark, is_warning
from gpuresolve.model.issue import Code
from gpuresolve.text import join_words

_SURVIVED = "it is only a warning, and a later error stopped the program"


def rank_causes(scene: Scene, assessment: CauseAssessment) -> list[PossibleCause]:
    """Return the possible causes, likeliest first and each only once."""
    messages = scene.facts.messages
    known = {name: found for name, found in messages.items() if not load_signatures()[name].guess}
    ranked = _weigh_all(known, list(list_breaks(scene)), scene, assessment)
    guesses = _weigh_all(_select_unexplained(messages, ranked), [], scene, assessment)
    harmful = [possible for possible in ranked if not possible.cause.harmless]
    survived = _select_survived(harmful, guesses)
    fatal = [possible for possible in harmful if possible not in survived]
    late = [p.demote(_SURVIVED, Prior.POSSIBLE) for p in survived if not p.is_vague]
    return _merge_duplicates(_select_leading(fatal, guesses, scene) + late or ranked)


def _select_leading(
    fatal: list[PossibleCause], guesses: list[PossibleCause], scene: Scene
) -> list[PossibleCause]:
    """Return the causes of exact messages, else those of vague ones, else the guesses.

    Releases that break each other come before a guess or a vague word of dependencies.
    """
    if exact := [possible for possible in fatal if not possible.is_vague]:
        return exact
    leading = fatal or guesses
    if leading and (leading[0].is_guess or leading[0].code is Code.DEPENDENCY_BREAK):
        return [*list_unmet_bounds(scene), *leading]
    return leading


def _weigh_all(
    messages: Mapping[str, Sequence[LogMatch]],
    breaks: Sequence[PossibleCause],
    scene: Scene,
    assessment: CauseAssessment,
) -> list[PossibleCause]:
    """Return the causes of these messages and the breaks, likeliest first."""
    matched = [select_case(load_signatures()[n], found, scene) for n, found in messages.items()]
    stated = {
        load_causes()[name].code
        for signature, _ in matched
        for name, prior in signature.causes.items()
        if prior is Prior.CERTAIN
    } - {Code.OTHER}
    weighed = [
        (position, possible)
        for signature, matches in matched
        for position, possible in enumerate(_weigh(signature, matches, assessment, stated))
    ]
    weighed += ((0, possible) for possible in breaks)
    weighed = [(position, _check_claim(p, scene, assessment)) for position, p in weighed]
    root_first = list(load_causes())
    weighed.sort(
        key=lambda pair: (
            -pair[1].weight,
            pair[1].confirmation is None,
            pair[0],
            root_first.index(pair[1].cause.name),
        )
    )
    return [possible for _, possible in weighed]


def _select_unexplained(
    messages: Mapping[str, Sequence[LogMatch]], ranked: Sequence[PossibleCause]
) -> dict[str, list[LogMatch]]:
    """Return the failures to guess from: those that have no cause yet."""
    explained = {line for possible in ranked for line in possible.lines}
    return {
        name: [m for m in found if m.line.number not in explained and _needs_guess(m)]
        for name, found in messages.items()
        if load_signatures()[name].guess
    }


def _needs_guess(match: LogMatch) -> bool:
    return not (is_warning(match) or is_remark(match) or is_own_mistake(match))


def _select_survived(
    harmful: list[PossibleCause], guesses: list[PossibleCause]
) -> list[PossibleCause]:
    """Return the causes of the warnings that the program survived, to fail on something else."""
    errors = [possible for possible in harmful + guesses if not _is_only_warned(possible)]
    warned = [p for p in harmful if _is_only_warned(p) and _gives_way(p, errors)]
    lines = {line for possible in warned for line in possible.lines}
    return warned + [p for p in harmful if p.is_vague and p.lines <= lines]


def _is_only_warned(possible: PossibleCause) -> bool:
    return all(map(is_warning, possible.matches))


def _gives_way(warned: PossibleCause, errors: Sequence[PossibleCause]) -> bool:
    """Return whether an error follows the warning that its cause does not explain."""
    later = [error for error in errors if max(error.lines) > max(warned.lines)]
    if not later:
        return False
    if warned.weight <= Prior.POSSIBLE and not warned.confirmation:
        return True
    if any(error.code is warned.code is not Code.OTHER for error in later):
        return False
    likeliest = later[0]
    # An error often follows from what was warned of, so a guess is too little against a fact.
    if likeliest.is_guess and warned.weight is Prior.CERTAIN:
        return False
    is_weak = warned.is_vague and (warned.cause.is_off_gpu or not likeliest.is_guess)
    return likeliest.cause.is_off_gpu or is_weak


def _check_claim(
    possible: PossibleCause, scene: Scene, assessment: CauseAssessment
) -> PossibleCause:
    """Return the cause, demoted if the stated facts contradict what its message claims."""
    if possible.is_guess and not possible.confirmation:
        return possible._replace(weight=Prior.POSSIBLE)
    if possible.pins and all(map(scene.has, possible.pins)):
        return possible.demote(f"{join_words(possible.pins)} is met already", Prior.POSSIBLE)
    is_doubted = possible.code in assessment.excluded | assessment.unlikely
    # The assessment is for NVIDIA's GPUs.
    is_judged = possible.cause.shown_by and not possible.cause.vendor
    if is_doubted and is_judged and not possible.confirmation:
        return possible.demote("the stated GPU, driver and build do not have this fault")
    return possible


def _list_pins(signature: Signature, matches: Sequence[LogMatch]) -> Iterator[Requirement]:
    for match in matches:
        for template in signature.pins:
            with suppress(KeyError):  # Another pattern has that group.
                pins = parse_valid_specs([template.format_map(match.groups)])
                yield from (pin for pin in pins if not (pin.url or pin.marker))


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
        is_first = name == next(iter(signature.causes))
        return PossibleCause(
            cause,
            prior,
            matches,
            next(found, None),
            signature.name,
            tuple(named) if prior > Prior.IF_SHOWN or cause.code is Code.LIBRARY_MISMATCH else (),
            signature.vague,
            signature.guess,
            tuple(_list_pins(signature, matches)) if is_first else (),
        )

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
        return _order_remaining(fallbacks, assessment, eliminated=len(fallbacks) == 1)
    return [possible._replace(weight=Prior.POSSIBLE) for possible in alternatives]


def _promote(possible: PossibleCause) -> PossibleCause:
    """Raise a confirmed cause's weight. A warning makes it likely; only an error, certain."""
    is_error = possible.confirmation is not None and possible.confirmation.code is possible.code
    # That the catalog lacks a build does not prove that every index does.
    is_proof = is_error and possible.code is not Code.NO_SUCH_BUILD
    is_certain = is_proof and possible.weight >= Prior.EITHER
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
    more = weaker.subjects if weaker.cause.name == stronger.cause.name else ()
    # A known break's bound is more exact than a signature's guess, and says why.
    exact = weaker if weaker.cause.name == KNOWN_BREAK and not weaker.doubt else stronger
    is_other_line = weaker.lines.isdisjoint(stronger.lines)
    first = exact if not (is_other_line or stronger.cause.name == KNOWN_BREAK) else stronger
    added = (pin for pin in weaker.pins if all(pin.name != own.name for own in first.pins))
    return stronger._replace(
        cause=stronger.cause._replace(message=first.cause.message),
        matches=(*stronger.matches, *weaker.matches),
        subjects=stronger.subjects + more,
        pins=(*first.pins, *(added if is_other_line and not weaker.doubt else ())),
        other_pins=first.other_pins,
    )


def _is_duplicate(weaker: PossibleCause, stronger: PossibleCause) -> bool:
    if weaker.cause.name == stronger.cause.name != KNOWN_BREAK or (
        weaker.confirmation and weaker.confirmation == stronger.confirmation
    ):
        return True
    same_code = weaker.cause.code is stronger.cause.code is not Code.OTHER
    return same_code and (weaker.weight < Prior.CERTAIN or weaker.lines <= stronger.lines)


def _is_better_explanation(stronger: PossibleCause, weaker: PossibleCause) -> bool:
    """Return whether another, strong signature already accounts for the weaker one's lines."""
    return (
        stronger.signature != weaker.signature
        and stronger.weight >= Prior.EITHER
        and weaker.lines <= stronger.lines
    )
