"""Turn the errors of known breaks into causes, from the table that the solver uses."""

from collections.abc import Iterator, Sequence

from packaging.requirements import Requirement
from packaging.version import Version

from gpuresolve.catalog.breaks import KnownError
from gpuresolve.diagnose.causes import PossibleCause
from gpuresolve.diagnose.scene import Scene
from gpuresolve.diagnose.signatures import Prior, load_causes
from gpuresolve.model.versions import parse_pep508
from gpuresolve.text import join_words

KNOWN_BREAK = "known-break"


def list_breaks(scene: Scene) -> Iterator[PossibleCause]:
    """Yield a cause for each break whose error the log has: certain, if its package is there."""
    for known, matches in scene.facts.breaks:
        culprit = _find_culprit(known, scene)
        bounds = tuple(parse_pep508(text.partition(";")[0]) for text in known.bounds)
        who = culprit.name if culprit else "a package"
        cause = load_causes()[KNOWN_BREAK]._replace(
            message=f"{who} needs {join_words(bounds)}: {known.reason}"
        )
        yield PossibleCause(
            cause,
            Prior.CERTAIN if culprit else Prior.LIKELY,
            matches,
            signature=known.pattern,
            pins=bounds,
            other_pins=tuple(_list_later_releases(culprit, bounds, scene)) if culprit else (),
        )


def list_unmet_bounds(scene: Scene) -> Iterator[PossibleCause]:
    """Yield a cause for each break between the installed releases.

    Only packages that were given or are in the traceback count: the others may not have run.
    """
    for name in scene.involved:
        version = scene.installed.get(name)
        for known in scene.catalog.breaks.find(name, version) if version else ():
            bound = known.bound
            if scene.installed.get(bound.name) and not (bound.marker or scene.has(bound)):
                message = f"{name} {version} needs {bound}: {known.reason}"
                cause = load_causes()[KNOWN_BREAK]._replace(message=message)
                yield PossibleCause(cause, Prior.POSSIBLE, signature=message, pins=(bound,))


def _find_culprit(known: KnownError, scene: Scene) -> Requirement | None:
    """Return the releases that break, of the innermost package in the traceback or a given one."""
    ranges = [parse_pep508(text) for text in known.packages]
    # One whose installed release is outside the range is not to blame.
    ranges = [r for r in ranges if scene.has(r) or not scene.installed.get(r.name)]
    for module in reversed(scene.facts.imported):
        for releases in ranges:
            if module in (releases.name, releases.name.partition("-")[0]):
                return releases
    return next((releases for releases in ranges if releases.name in scene.involved), None)


def _list_later_releases(
    releases: Requirement, bounds: Sequence[Requirement], scene: Scene
) -> Iterator[Requirement]:
    """Yield those after the range, unless they too have a bound on one of these packages."""
    for clause in releases.specifier:
        if clause.operator != "<":
            continue
        later = scene.catalog.breaks.find(releases.name, Version(clause.version))
        if {known.bound.name for known in later}.isdisjoint(bound.name for bound in bounds):
            yield parse_pep508(f"{releases.name}>={clause.version}")
