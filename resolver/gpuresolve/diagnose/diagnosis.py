"""Diagnose a log: return findings, each with the lines that show it and its remedies."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gpuresolve.catalog.store import Catalog
from gpuresolve.diagnose.facts import Facts
from gpuresolve.diagnose.ranking import Suspicion, rank
from gpuresolve.diagnose.remedies import remedies
from gpuresolve.diagnose.rulings import Rulings, rulings_on
from gpuresolve.diagnose.scene import Warn, target_of
from gpuresolve.diagnose.signatures import Prior, causes
from gpuresolve.diagnose.suspects import as_installed_here, requirements_in, suspects_of
from gpuresolve.machine.describe import Description
from gpuresolve.model.finding import Finding
from gpuresolve.model.plan import Remedy
from gpuresolve.text import abridged

MAX_FINDINGS = 6
MAX_QUOTES = 4


class Diagnosis(NamedTuple):
    findings: list[Finding]
    """The likeliest first."""
    warnings: list[Finding]
    """Problems that the rules find but that this log does not show."""


def diagnose(
    log: Iterable[str],
    specs: Sequence[str],
    options: Description,
    catalog: Catalog,
    warn: Warn = lambda _: None,
) -> Diagnosis:
    """Return the diagnosis of a log, given in chunks. `specs` are the installed packages."""
    given = list(requirements_in(specs, warn))
    facts = Facts(log, given=" ".join(map(str, given)))
    target = target_of(options, facts, warn)
    packages = suspects_of(given, facts, target.runtime, catalog)
    if options.is_local and not given:
        packages = as_installed_here(packages, facts, target, catalog)
    assessment = rulings_on(facts, packages, target)
    ranked = rank(facts.messages, assessment)
    unrelated = list(_find_unreported(ranked, assessment))
    explained = ranked and ranked[0].weight >= Prior.EITHER
    if not explained and (ranked or facts.values("trouble")):
        ranked, unrelated = [*unrelated, *ranked], []
    findings, warnings = (
        [_make_finding(cause, remedies(cause, packages, target, catalog)) for cause in group]
        for group in (ranked[:MAX_FINDINGS], unrelated)
    )
    return Diagnosis(findings, [warning._replace(confidence=None) for warning in warnings])


def _find_unreported(ranked: Sequence[Suspicion], assessment: Rulings) -> Iterator[Suspicion]:
    """Yield confirmed causes that break a build whatever its log says, if not yet ranked."""
    reported = {possible.code for possible in ranked}
    for cause in causes().values():
        confirmation = assessment.shown.get(cause.code)
        if cause.any_symptom and confirmation and cause.code not in reported:
            yield Suspicion(cause, Prior.POSSIBLE, proof=confirmation)


def _make_finding(possible: Suspicion, fixes: Iterable[Remedy]) -> Finding:
    cause, matches, confirmation = possible.cause, possible.hits, possible.proof
    subject = abridged(dict.fromkeys(possible.subjects)) or cause.subject
    message = cause.message.format(subject=subject)
    first_lines = {match.quote.text: match.quote.number for match in reversed(matches)}
    quoted = list(dict.fromkeys(match.quote.text for match in matches))[:MAX_QUOTES]
    evidence = sorted(quoted, key=first_lines.__getitem__)
    if confirmation and confirmation.code is cause.code:
        message = confirmation.message
    elif confirmation:
        evidence.append(confirmation.message)
    return Finding(
        cause.code,
        message,
        tuple(dict.fromkeys([*evidence, *(confirmation.evidence if confirmation else ())])),
        tuple(fixes),
        line=matches[0].quote.number if matches else None,
        confidence=possible.confidence,
    )
