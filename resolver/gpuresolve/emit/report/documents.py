"""Plans and refusals as JSON documents. Programs rely on these keys."""

from collections.abc import Iterable

from gpuresolve.emit.options import RenderOptions
from gpuresolve.model.candidate import NEUTRAL, Candidate, Grade
from gpuresolve.model.issue import Issue, Remedy
from gpuresolve.model.plan import EvaluatedCandidate, Plan, Refusal
from gpuresolve.model.target import Host, Target
from gpuresolve.text import json_text

Document = dict[str, object]


def render_json(plan: Plan, options: RenderOptions) -> str:
    return json_text(outcome_document(plan))


def outcome_document(outcome: Plan | Refusal) -> Document:
    """A refusal has every key of a plan, empty or null."""
    plan = outcome if isinstance(outcome, Plan) else Plan(outcome.request, outcome.target, "", ())
    return {
        "status": "resolved" if plan is outcome else "unsatisfiable",
        "target": target_document(plan.target),
        "installer": plan.request.installer,
        "python": _text(plan.python),
        "cuda": _text(plan.cuda),
        "cudnn": _text(plan.cudnn),
        "driver_floor": _text(plan.driver_floor),
        "driver_recommended": _text(plan.driver_recommended),
        "driver_last_branch": _text(plan.driver_last_branch),
        "packages": [build_document(package) for package in (*plan.builds, *plan.named_releases)],
        "libraries": [{"name": each.name, "version": str(each.version)} for each in plan.libraries],
        "dependencies": [
            {"name": each.name, "version": str(each.version)} for each in plan.releases
        ],
        "constraints": list(dict.fromkeys(each.requirement for each in plan.constraints)),
        "warnings": [
            {"code": warning.code, "message": warning.message} for warning in plan.warnings
        ],
        "unchecked": [{"name": issue.build, "message": issue.message} for issue in plan.unchecked],
        "rejected": [_rejection_document(each) for each in outcome.rejected],
        "outranked": [_rejection_document(each) for each in plan.outranked],
        "remedies": [
            remedy_document(each)
            for each in (outcome.remedies if isinstance(outcome, Refusal) else ())
        ],
    }


def survey_document(target: Target, standings: Iterable[EvaluatedCandidate]) -> Document:
    return {
        "target": target_document(target),
        "builds": [
            {
                **build_document(build),
                "cuda": _text(build.cuda),
                "cudnn": _text(build.cudnn),
                "pythons": list(build.pythons),
                "frameworks": [str(framework) for framework in frameworks],
                "runs": not verdict.errors,
                "reasons": [_reason_document(reason) for reason in verdict.errors],
                "warnings": [_reason_document(warning) for warning in verdict.warnings],
            }
            for build, verdict, frameworks in standings
        ],
    }


def target_document(target: Target) -> Document:
    """`driver` is the oldest among the machines."""
    drivers = [host.driver for host in target.hosts if host.driver]
    return {
        "gpus": [gpu for host in target.hosts for gpu in _gpu_documents(host)],
        "driver": _text(min(drivers, default=None)),
        "platform": target.runtime.platform,
        "glibc": _text(target.runtime.glibc),
        "machines": [
            {"name": _text(host.label), "gpus": _gpu_documents(host), "driver": _text(host.driver)}
            for host in target.hosts
        ],
    }


def build_document(build: Candidate) -> Document:
    """`evidence` is the grade of its architectures, or of its listing where that is weaker."""
    listing, archs = build.evidence.get("listing"), build.evidence.get("archs")
    deciding = listing if listing and (listing.grade is Grade.INFERRED or not archs) else archs
    return {
        "name": build.name,
        "version": build.version.public,
        "variant": build.version.local if build.variant == NEUTRAL else build.variant,
        "source": build.source,
        "channel": build.channel,
        "extras": list(build.extras),
        "sass": None if build.sass is None else [str(arch) for arch in build.sass],
        "ptx": None if build.sass is None else [str(arch) for arch in build.ptx],
        "evidence": deciding and deciding.grade,
        "facts": {fact: evidence._asdict() for fact, evidence in build.evidence.items()},
    }


def remedy_document(remedy: Remedy) -> Document:
    return {"message": remedy.message, "args": remedy.args and list(remedy.args)}


def _reason_document(reason: Issue) -> Document:
    return {"code": reason.code, "message": reason.message}


def _rejection_document(rejection: Issue) -> Document:
    return {"build": rejection.build, "code": rejection.code, "message": rejection.message}


def _gpu_documents(host: Host) -> list[Document]:
    return [{"name": gpu.name, "compute_capability": _text(gpu.capability)} for gpu in host.gpus]


def _text(value: object) -> str | None:
    return str(value) if value else None
