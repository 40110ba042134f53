"""Diagnose where the machine or the log is not NVIDIA's, so that CUDA's causes do not apply."""

import re
from collections.abc import Iterable, Mapping, Sequence

from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.variants import RUNTIMES
from gpuresolve.check.rocm import advise_installing
from gpuresolve.compat.targets import normalize_target
from gpuresolve.diagnose.assessment import check_possible_builds, intersect_findings
from gpuresolve.diagnose.builds import PossibleBuilds
from gpuresolve.diagnose.causes import PossibleCause
from gpuresolve.diagnose.scene import Scene
from gpuresolve.diagnose.signatures import Cause, Prior, load_causes, parse_cause
from gpuresolve.model.candidate import Provision
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.target import Target, Vendor

_TABLE = "signatures/other_vendors"


def adapt_diagnosis(
    ranked: Sequence[PossibleCause],
    unrelated: Sequence[PossibleCause],
    scene: Scene,
) -> tuple[list[PossibleCause], list[PossibleCause]]:
    """Return the causes that the log shows and those that it does not, for these GPUs."""
    facts, packages, target = scene.facts, scene.packages, scene.target
    found = _apply_rules(scene) if target.gpus else {}
    if Vendor.NVIDIA in target.vendors:
        # The other lines may well be about NVIDIA's GPU.
        lines = facts.vendors_lines
        shown = [
            q for p in ranked for q in (_reword([p], facts.vendor) if p.lines <= lines else [p])
        ]
    else:
        # The GPU's maker stands for the log's, unless the build is known to be for CUDA.
        makers = () if any(build.cuda for build in scene.builds) else target.vendors
        vendor = facts.vendor or next(iter(makers), None)
        shown, unrelated = _reword(ranked, vendor), _reword(unrelated, facts.vendor)
    placed = (_place(possible, packages, target) for possible in shown)
    shown = [_confirm(possible, found) for possible in _drop_repeats(placed)]
    proven = [
        PossibleCause(cause, Prior.LIKELY, confirmation=found[cause.code])
        for cause in map(_load_own, ("wrong-vendor", "gpu-unsupported"))
        if cause.code in found and all(p.confirmation != found[cause.code] for p in shown)
    ]
    # The build that uses Apple's GPU is the CPU's.
    on_apple = Vendor.APPLE in target.vendors
    others = [*proven, *(p for p in unrelated if not (on_apple and p.code is Code.CPU_BUILD))]
    if target.gpus:
        return shown, others
    # With no GPU known, the solver would plan for NVIDIA's.
    return list(map(_leave_unsolved, shown)), list(map(_leave_unsolved, others))


def _reword(ranked: Sequence[PossibleCause], vendor: Vendor | None) -> list[PossibleCause]:
    """Return those that hold for any GPU, and one for all that only a CUDA build could show."""
    table, adapted = load_table(_TABLE), []
    for possible in ranked:
        cause = possible.cause
        if cause.vendor:
            adapted.append(possible)
        elif own := table["instead"].get(vendor, {}).get(cause.name):
            weight = Prior.LIKELY if possible.weight >= Prior.EITHER else possible.weight
            adapted.append(possible.restate(load_causes()[own], weight))
        elif cause.name in table["kept"]:
            adapted.append(possible._replace(cause=cause._replace(**table["kept"][cause.name])))
        elif cause.name in table["means_cuda"] and any(
            re.search(table["cuda_words"], match.line.text) for match in possible.matches
        ):
            weight = min(possible.weight, Prior.LIKELY)
            adapted.append(possible.restate(_load_own("wrong-vendor"), weight))
    return _drop_repeats(adapted)


def _drop_repeats(ranked: Iterable[PossibleCause]) -> list[PossibleCause]:
    first: dict[str, PossibleCause] = {}
    for possible in ranked:
        first.setdefault(possible.cause.message, possible)
    return list(first.values())


def _place(
    possible: PossibleCause, packages: Sequence[PossibleBuilds], target: Target
) -> PossibleCause:
    """Return what one vendor's cause means on this machine, and with these builds."""
    cause, vendor = possible.cause, possible.cause.vendor
    if vendor and target.gpus and vendor not in target.vendors:
        if cause.name not in load_table(_TABLE)["needs_no_gpu"]:
            doubt = f"the machine has no GPU for {RUNTIMES[vendor]}"
            return _leave_unsolved(possible).demote(doubt, Prior.POSSIBLE)
        subjects = (RUNTIMES[vendor],)
        return PossibleCause(
            _load_own("other-runtime"), Prior.LIKELY, possible.matches, subjects=subjects
        )
    if cause.name == "cpu-build" and target.gpus and Vendor.NVIDIA not in target.vendors:
        return possible.demote("no build for CUDA would help: the GPU is another maker's")
    if vendor is Vendor.AMD and cause.code is Code.LIBRARY_MISSING:
        builds = filter(None, (package.build for package in packages))
        for build in builds:
            if build.vendor is vendor and build.libraries is Provision.SYSTEM:
                advice = (advise_installing(build.runtime_version).message, *cause.advice[1:])
                return possible._replace(cause=cause._replace(advice=advice))
    return possible


def _confirm(possible: PossibleCause, found: Mapping[Code, Issue]) -> PossibleCause:
    cause = possible.cause
    is_own = cause.vendor or cause.name in load_table(_TABLE)["own"]
    confirmation = next(filter(None, map(found.get, cause.shown_by if is_own else ())), None)
    if not (confirmation and cause.solved):
        return possible
    is_certain = cause.vendor and confirmation.code is cause.code
    weight = Prior.CERTAIN if is_certain else possible.weight
    return possible._replace(confirmation=confirmation, weight=weight)


def _leave_unsolved(possible: PossibleCause) -> PossibleCause:
    return possible._replace(cause=possible.cause._replace(solved=False))


def _apply_rules(scene: Scene) -> dict[Code, Issue]:
    """Return what the rules prove of every build that a package may be."""
    groups = list(check_possible_builds(scene, normalize_target(scene.target)))
    return {
        code: issue
        for group in reversed(groups)
        for code, issue in intersect_findings(group).items()
    }


def _load_own(name: str) -> Cause:
    return parse_cause(name, load_table(_TABLE)["own"][name])
