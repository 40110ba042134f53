"""The graph's vocabulary: nodes, what is needed of them, and what is chosen for them."""

from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum, auto
from functools import reduce
from operator import and_, or_
from typing import Any, NamedTuple, Protocol

from packaging.ranges import VersionRange
from packaging.requirements import Requirement

from gpuresolve.catalog.specs import strip_local_versions
from gpuresolve.model.versions import parse_pep508
from gpuresolve.text import join_words


class Kind(IntEnum):
    """The kinds of node, in the order in which they are decided."""

    GPUS = auto()
    DRIVER = auto()
    GLIBC = auto()
    PACKAGE = auto()
    """An ordinary package, from an index. It comes early, so that its pins steer the frameworks."""
    RELEASE = auto()
    """Only the user needs a release, so every framework has its own before any build is chosen."""
    BUILD = auto()
    COMPANION = auto()
    TOOLKIT = auto()
    CUDNN_SUPPLY = auto()
    MARKERS = auto()
    """A build's requirements that differ by Python."""
    LIBRARY = auto()
    """These come late: a dead end after them would be tried with every mix of their releases."""
    # The rest need nothing themselves: they are where other nodes must agree.
    LEADER = auto()
    PYTHON = auto()
    CUDA = auto()
    CUDNN = auto()
    OPEN = auto()
    """A package left to the installer, once some version could meet every requirement on it."""
    OBSTACLE = auto()
    """Nothing meets a need of it. The need's words are the remark that rules its origin out."""


class Node(NamedTuple):
    kind: Kind
    name: str = ""


def anything(_value: object) -> bool:
    return True


class Need(NamedTuple):
    """resolvelib's requirement: what `origin` asks of a node."""

    node: Node
    words: object
    """Its `str` says what is needed, should the need be part of a conflict."""
    origin: object = None
    """A build, a release or a package's release; None for the user."""
    admits: Callable[[Any], bool] = anything
    versions: VersionRange | None = None
    """For a node that stays open, in place of `admits`."""
    offers: Sequence[object] = ()
    """For a node whose options come from those who need it."""
    requirement: Requirement | None = None


class Choice(NamedTuple):
    """resolvelib's candidate. Values are hashable, and builds are equal only to themselves."""

    node: Node
    value: Any


class Decisions(Protocol):
    """What the provider asks about the nodes of some kinds."""

    def options(self, node: Node, needs: Sequence[Need]) -> Iterable[object]:
        """Values for a node, best first. The provider drops those that a need does not admit."""

    def needs(self, choice: Choice) -> Iterable[Need]:
        """What follows from a choice."""


def either(alternatives: Sequence[Sequence[Need]], origin: object) -> Need:
    """What is needed of one node whichever build is chosen, given each build's needs of it."""
    needs = [need for alternative in alternatives for need in alternative]
    if len(needs) == 1:
        return needs[0]._replace(origin=origin)
    ranges = [
        [need.versions for need in each if need.versions is not None] for each in alternatives
    ]
    return Need(
        needs[0].node,
        " or ".join(
            dict.fromkeys(join_words(need.words for need in each) for each in alternatives)
        ),
        origin,
        lambda value: any(all(need.admits(value) for need in each) for each in alternatives),
        reduce(or_, (reduce(and_, each) for each in ranges)) if all(ranges) else None,
        [offer for need in needs for offer in need.offers],
        _shared_release(needs),
    )


def _shared_release(needs: Sequence[Need]) -> Requirement | None:
    """What they all ask of releases, which spares looking at the builds of any other."""
    asked = {
        need.requirement and strip_local_versions(need.requirement.specifier) for need in needs
    }
    first = needs[0].requirement
    return parse_pep508(f"{first.name}{asked.pop()}") if first and len(asked) == 1 else None
