"""Diagnose a log: return findings, each with the lines that show it and its remedies."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpuresolve.catalog.store import Catalog
from gpuresolve.check.report import make_issue_document
from gpuresolve.diagnose.advice import find_extension
from gpuresolve.diagnose.assessment import CauseAssessment, assess_causes
from gpuresolve.diagnose.builds import parse_valid_specs
from gpuresolve.diagnose.causes import PossibleCause
from gpuresolve.diagnose.facts import LogFacts
from gpuresolve.diagnose.ranking import rank_causes
from gpuresolve.diagnose.remedies import suggest_remedies
from gpuresolve.diagnose.scene import Scene, describe_scene
from gpuresolve.diagnose.signatures import Prior, load_causes
from gpuresolve.diagnose.target import Warn, infer_target
from gpuresolve.emit.report.documents import Document
from gpuresolve.environment.vendors import keep_vendor
from gpuresolve.machine.describe import TargetOptions
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.origin import Origin
from gpuresolve.model.request import Request
from gpuresolve.model.target import Target, Vendor
from gpuresolve.text import join_truncated

MAX_FINDINGS = 6
MAX_QUOTES = 4


class Diagnosis(NamedTuple):
    findings: list[Issue]
    """The likeliest first."""
    warnings: list[Issue]
    """Problems that the rules find but that this log does not show."""

    def to_document(self) -> Document:
        """Return the document that `diagnose --json` prints."""
        return {key: list(map(make_issue_document, own)) for key, own in self._asdict().items()}


def diagnose(
    log: Iterable[str],
    specs: Sequence[str],
    options: Target | TargetOptions,
    catalog: Catalog,
    warn: Warn = lambda _: None,
    name: str = "",
    *,
    use_active: bool = True,
) -> Diagnosis:
    """Return the diagnosis of a log, given in chunks and called `name`. `specs` are installed.

    `use_active` allows that the log is from the active environment.
    """
    given = list(parse_valid_specs(specs, warn))
    facts = LogFacts(log, given=" ".join(map(str, given)))
    target = options if isinstance(options, Target) else infer_target(options, facts, warn)
    catalog = catalog.select_for(Request(tuple(given)), target).with_vendors([facts.vendor])
    # Of several makers' GPUs, a log is about those of the vendor that it shows, else NVIDIA's.
    vendor = next((v for v in (facts.vendor, Vendor.NVIDIA) if v and v in target.vendors), None)
    target = keep_vendor(target, vendor) if vendor else target
    is_local = isinstance(options, TargetOptions) and options.is_local
    scene = describe_scene(given, facts, target, catalog, is_local=is_local, use_active=use_active)
    assessment = assess_causes(scene)
    ranked = rank_causes(scene, assessment)
    unrelated = list(_find_unreported(ranked, assessment))
    if facts.vendor or (target.gpus and Vendor.NVIDIA not in target.vendors):
        from gpuresolve.diagnose.other_vendors import adapt_diagnosis

        ranked, unrelated = adapt_diagnosis(ranked, unrelated, scene)
    explained = ranked and ranked[0].weight >= Prior.EITHER
    if not explained and (ranked or facts.get_values("trouble")):
        ahead = [p for p in unrelated if not ranked or _may_lie_behind(p, ranked[0], target)]
        ranked, unrelated = [*ahead, *ranked], [p for p in unrelated if p not in ahead]
    findings, warnings = (
        [_make_finding(cause, scene, name) for cause in group]
        for group in (ranked[:MAX_FINDINGS], unrelated)
    )
    # A known bug that gave this very error says more than the kind of the fault.
    if (bug := assessment.confirmed.get(Code.KNOWN_BUG)) and findings:
        first = findings[0]
        is_new = bug.message != first.message and bug.message not in first.evidence
        findings[0] = replace(first, evidence=(*first.evidence, *[bug.message] * is_new))
    return Diagnosis(findings, [replace(warning, confidence=None) for warning in warnings])


def _find_unreported(
    ranked: Sequence[PossibleCause], assessment: CauseAssessment
) -> Iterator[PossibleCause]:
    """Yield confirmed causes that break a build whatever its log says, if not yet ranked."""
    reported = {possible.code for possible in ranked}
    for cause in load_causes().values():
        confirmation = assessment.confirmed.get(cause.code)
        if cause.any_symptom and confirmation and cause.code not in reported:
            yield PossibleCause(cause, Prior.POSSIBLE, confirmation=confirmation)


def _may_lie_behind(fault: PossibleCause, shown: PossibleCause, target: Target) -> bool:
    """Return whether a fault of the build is a likelier cause than what the log suggests."""
    if fault.code is Code.CPU_BUILD and not target.gpus:
        return False
    # A failed import or download is no symptom of kernels or a driver that do not fit.
    return fault.code is Code.COMPANION_MISMATCH or not shown.cause.is_off_gpu


def _make_finding(possible: PossibleCause, scene: Scene, name: str) -> Issue:
    cause, matches, confirmation = possible.cause, possible.matches, possible.confirmation
    extension = cause.of_extension and find_extension(possible, scene)
    subjects = {subject.lower(): subject for subject in possible.subjects}.values()
    message = cause.message.replace(
        "{subject}", extension or join_truncated(subjects) or cause.subject
    )
    first_lines = {match.line.text: match.line.number for match in reversed(matches)}
    quoted = list(dict.fromkeys(match.line.text for match in matches))[:MAX_QUOTES]
    evidence = sorted(quoted, key=first_lines.__getitem__)
    if confirmation and confirmation.code is cause.code:
        message = confirmation.message
    elif confirmation:
        evidence.append(confirmation.message)
    if possible.doubt:
        evidence.append(f"but {possible.doubt}")
    return Issue(
        cause.code,
        message,
        tuple(dict.fromkeys([*evidence, *(confirmation.evidence if confirmation else ())])),
        suggest_remedies(possible, scene),
        origin=Origin(name, matches[0].line.number) if matches and not possible.is_guess else None,
        confidence=possible.confidence,
    )
