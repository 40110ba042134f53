"""Read the pins in a target's existing outputs."""

import contextlib
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from gpuresolve.catalog.projects import Projects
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


def read_existing_pins(
    paths: Iterable[Path], root: Path, projects: Projects, upgraded: Collection[str]
) -> Preferences:
    """Return the outputs' pins, but not the `upgraded`. A framework and its companions go together.

    They are read line by line, so that a lock with a merge conflict in it still gives them up.
    """
    family, free = projects.get_family, set(map(projects.get_family, upgraded))
    texts = {str(path): read_text(path, root=root) for path in paths if (root / path).is_file()}
    whole, builds, versions = "\n".join(texts.values()), [], {}
    stamps = filter(None, (read_stamp(text, path) for path, text in texts.items()))
    for pin in dict.fromkeys(pin for stamp in stamps for pin in stamp.builds):
        with contextlib.suppress(InvalidRequirement):
            builds.append(Requirement(pin))
    for name, version in (pin for pattern in _PINS for pin in re.findall(pattern, whole, re.M)):
        with contextlib.suppress(InvalidVersion):
            versions[str(canonicalize_name(name))] = Version(unquote(version))
    conda_files = re.findall(_CONDA_FILE, whole, re.M)
    return Preferences(
        [build for build in builds if family(build.name) not in free],
        {name: version for name, version in versions.items() if family(name) not in free},
        [unquote("=".join(parts)) for parts in conda_files if family(parts[0]) not in free],
    )


def pin_builds(plan: Plan) -> Iterator[Requirement]:
    """Yield the constraints under which a solve chooses the plan's builds again."""
    for build in (*plan.builds, *plan.libraries):
        if build.channel and build.gpu:
            yield Requirement(f"{build.project}=={build.version}+{build.variant}")
        else:
            yield Requirement(f"{build.name}==={build.full_version}")
