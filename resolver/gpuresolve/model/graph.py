"""The nodes of the resolver's graph, and the base class of the requirements on them.

They are here, below the solver, so that a vendor can state requirements of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

from packaging.ranges import VersionRange
from packaging.requirements import Requirement

from gpuresolve.model.candidate import Candidate, ReleaseGroup
from gpuresolve.model.issue import Code
from gpuresolve.model.origin import Origin
from gpuresolve.model.version_index import VersionIndex
from gpuresolve.model.versions import parse_specifier


class Kind(IntEnum):
    """The kinds of node, in the order in which they are decided."""

    HARDWARE = auto()
    """The GPUs, drivers and glibc, which have one value, as the interpreter has in pip."""
    PACKAGE = auto()
    """A package from an index. It comes early, so that its pins steer the frameworks."""
    RELEASE = auto()
    """Only the user requires one, so every framework has its release before any build is chosen."""
    BUILD = auto()
    COMPANION = auto()
    SYSTEM_LIBRARY = auto()
    """A toolkit or library that the system, or conda, must supply."""
    MARKERS = auto()
    """A build's requirements that differ by Python."""
    LIBRARY = auto()
    """A vendor's wheel. A dead end after these would be tried with every mix of their releases."""
    CHOSEN_BUILD = auto()
    """Where a framework's build meets its companions. From here on, kinds only settle agreement."""
    EXTRA = auto()
    """An extra of one of the catalog's projects."""
    PYTHON = auto()
    RANGE = auto()
    """Something left unpinned, once some version could meet every requirement on it."""
    IMPOSSIBLE = auto()


class Identifier(NamedTuple):
    kind: Kind
    name: str = ""
    extra: str = ""


class Conditional(NamedTuple):
    """The requirements that a candidate has only for one Python, or only with one extra."""

    candidate: Candidate
    condition: str


Value = Candidate | ReleaseGroup | Conditional | str
"""What is chosen for a node. A string is a Python, or stands for a node that has no choice."""


class Pin(NamedTuple):
    """resolvelib's candidate: a value for one node. A Candidate can be that of several."""

    identifier: Identifier
    value: Value


@dataclass(eq=False, repr=False)
class BaseRequirement:
    """What a parent, or the user, requires of a node. This base class takes any value."""

    identifier: Identifier
    parent: Candidate | ReleaseGroup | None = None
    description: object = None
    """What is required, for a message. By default it is `requirement`."""
    requirement: Requirement | None = None
    """The PEP 508 requirement that it stands for."""
    provides: Sequence[Value] = ()
    """The values that it brings, for a node that has none of its own."""
    versions: VersionRange | None = None
    """For a node of the kind RANGE, whose requirements are met together or not at all."""
    code: Code = Code.DEPENDENCY_BREAK
    """The code of a conflict over it."""
    origin: Origin | None = None

    def is_satisfied_by(self, value: Value) -> bool:
        return True

    def match(self, versions: VersionIndex) -> int:
        """Return the mask of a package's versions that satisfy it."""
        return versions.all

    def __str__(self) -> str:
        return str(self.description or self.requirement)


def require_range(
    name: str,
    specifier: str,
    parent: Candidate | None,
    description: str,
    code: Code = Code.DEPENDENCY_BREAK,
) -> BaseRequirement:
    """Return a limit on something that all candidates share, and that stays unpinned."""
    versions = parse_specifier(specifier).to_range()
    identifier = Identifier(Kind.RANGE, name)
    return BaseRequirement(identifier, parent, description, versions=versions, code=code)
