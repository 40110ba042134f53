"""The interface between a GPU vendor and the rest of the program."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from gpuresolve.catalog.known_issues import KnownIssue
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.gpu import GpuCode
from gpuresolve.model.issue import Issue
from gpuresolve.model.target import Host


class Backend(ABC):
    """A vendor's rules. The defaults suit one that has no drivers or libraries to choose."""

    @abstractmethod
    def parse_variant(self, tag: str) -> GpuCode | None:
        """Return what a local version or a folder's name says, if it names this vendor."""

    @abstractmethod
    def check(
        self, candidate: Candidate, code: GpuCode, host: Host, strict_driver: bool
    ) -> Iterator[Issue]:
        """Yield what is wrong with the candidate's code on this vendor's GPUs of a host."""

    def is_affected(self, known: KnownIssue, host: Host) -> bool:
        """Return whether a known issue concerns the host's GPUs and driver."""
        return not (known.capabilities or known.driver_above)
