"""NVIDIA's implementation of the vendor interface."""

from collections.abc import Iterator

from gpuresolve.catalog.known_issues import KnownIssue
from gpuresolve.catalog.variants import find_cuda_tag
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.gpu import GpuCode, Library
from gpuresolve.model.issue import Issue
from gpuresolve.model.target import Host, Vendor
from gpuresolve.model.versions import parse_arch
from gpuresolve.vendors.base import Backend
from gpuresolve.vendors.nvidia import rules, tables
from gpuresolve.vendors.nvidia.issues import NvidiaIssue


class NvidiaBackend(Backend):
    def parse_variant(self, tag: str) -> GpuCode | None:
        cuda = find_cuda_tag(tag)
        return GpuCode(Vendor.NVIDIA, Library("CUDA", cuda)) if cuda else None

    def check(
        self, candidate: Candidate, code: GpuCode, host: Host, strict_driver: bool
    ) -> Iterator[Issue]:
        if candidate.is_from_catalog:
            yield from rules.check_build(candidate, host, strict_driver)
        elif code.kernels.oldest:
            # Its binary has not been read, so its toolkit alone rules nothing out.
            floor = parse_arch(code.kernels.oldest)
            for gpu in host.supported_gpus:
                if rules.get_capability(gpu) < floor:
                    yield NvidiaIssue.BELOW_FLOOR(floor=floor, gpu=gpu)

    def is_affected(self, known: KnownIssue, host: Host) -> bool:
        """An unknown driver may be above any ceiling."""
        if known.capabilities and not any(g.capability in known.capabilities for g in host.gpus):
            return False
        ceiling = known.driver_above
        return not (ceiling and host.driver and tables.meets_floor(ceiling, host.driver))


BACKEND = NvidiaBackend()
