"""Choose what a message means in this log and on this machine, where it has several cases."""

import re
from collections.abc import Sequence

from gpuresolve.diagnose.facts import parse_capability
from gpuresolve.diagnose.log import LogMatch
from gpuresolve.diagnose.scene import Scene
from gpuresolve.diagnose.signatures import Signature, SignatureCase
from gpuresolve.diagnose.surroundings import find_place, names_own_file, read_context, read_warnings
from gpuresolve.model.versions import parse_pep508, parse_specifier


def select_case(
    signature: Signature, matches: Sequence[LogMatch], scene: Scene
) -> tuple[Signature, Sequence[LogMatch]]:
    """Return the signature with the causes of its first case that holds, and that case's lines."""
    for case in signature.cases:
        if not _fits_scene(case, scene):
            continue
        if fitting := [match for match in matches if _fits_line(case, match, scene)]:
            return signature._replace(causes=case.causes), fitting
    return signature, matches


def _fits_scene(case: SignatureCase, scene: Scene) -> bool:
    if case.capability:
        allowed = parse_specifier(case.capability)
        own = [gpu.capability for gpu in scene.target.gpus if gpu.capability]
        if not (own and all(f"{each.major}.{each.minor}" in allowed for each in own)):
            return False
    if case.cuda:
        cuda = scene.facts.toolkit or scene.cuda
        if not (cuda and cuda in parse_specifier(case.cuda)):
            return False
    if case.maker and scene.target.vendors != (case.maker,):
        return False
    if case.in_package and not scene.involved:
        return False
    if case.pinned and not scene.pinned:
        return False
    if case.installed and not any(scene.has(parse_pep508(text)) for text in case.installed):
        return False
    return case.platform in (None, scene.target.runtime.platform)


def _fits_line(case: SignatureCase, match: LogMatch, scene: Scene) -> bool:
    if case.refuses_gpu:
        refused = parse_capability(match.groups.get("refused", ""))
        if not refused or all(gpu.capability != refused for gpu in scene.target.gpus):
            return False
    if case.says and not re.search(case.says, match.line.text, re.IGNORECASE):
        return False
    if case.near and not re.search(case.near, read_context(match), re.IGNORECASE):
        return False
    if case.warned and not re.search(case.warned, read_warnings(match), re.IGNORECASE):
        return False
    if case.own_file and not names_own_file(match):
        return False
    return case.raised_in is None or find_place(match) == case.raised_in
