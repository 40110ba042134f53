"""The pins in a target's existing outputs.

They are read line by line, so that a lock with a merge conflict in it still gives them up.
"""

import contextlib
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from gpuresolve.catalog.bundled import family_of
from gpuresolve.files import read_text
from gpuresolve.model.plan import Plan
from gpuresolve.model.request import Preferences
from gpuresolve.project.stamps import read_stamp

_PINS = (
    r"^[ '\"-]*([\w.-]+)(?:\[[^]]*\])?===?([\w.!+]+)",
    r'^name = "([\w.-]+)"\nversion = "([\w.!+]+)"',
    r"^- name: ([\w.-]+)\n  version: '?([\w.!+]+)'?\n  manager: pip",
    r" @ \S*/(\w+)-([\w.!%]+)-[^/\s]*\.whl",
)
_CONDA_FILE = r"^  url: \S*/([\w.-]+)-(\d[\w.+!%]*)-([\w.+%]+)\.(?:conda|tar\.bz2)$"


def read_existing_pins(outputs: Mapping[str, Path], freed: Collection[str] = ()) -> Preferences:
    """Without the pins of the `freed` packages. A framework and its companions move together."""
    free = set(map(family_of, freed))
    texts = {str(path): read_text(path) for path in outputs.values() if path.is_file()}
    whole = "\n".join(texts.values())
    stamps = filter(None, (read_stamp(text, path) for path, text in texts.items()))
    builds = _requirements(dict.fromkeys(each for stamp in stamps for each in stamp.builds))
    return Preferences(
        [each for each in builds if family_of(each.name) not in free],
        {name: version for name, version in _versions(whole) if family_of(name) not in free},
        [
            unquote("=".join(parts))
            for parts in re.findall(_CONDA_FILE, whole, re.M)
            if family_of(parts[0]) not in free
        ],
    )


def _requirements(texts: Collection[str]) -> Iterator[Requirement]:
    for text in texts:
        with contextlib.suppress(InvalidRequirement):
            yield Requirement(text)


def _versions(text: str) -> Iterator[tuple[str, Version]]:
    for pattern in _PINS:
        for name, version in re.findall(pattern, text, re.M):
            with contextlib.suppress(InvalidVersion):
                yield canonicalize_name(name), Version(unquote(version))


def pin_builds(plan: Plan) -> Iterator[Requirement]:
    """Yield the constraints under which a solve chooses the plan's builds again."""
    for build in (*plan.builds, *plan.libraries):
        if build.channel and build.gpu:
            yield Requirement(f"{build.project}=={build.version}+{build.variant}")
        else:
            yield Requirement(f"{build.name}==={build.full_version}")
