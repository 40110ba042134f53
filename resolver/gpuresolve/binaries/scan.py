"""Count a library's fatbins, and work out which architectures it was compiled for."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from gpuresolve.binaries.fatbins import Kernels, find_fatbins
from gpuresolve.binaries.layout import Layout, Role
from gpuresolve.model.versions import Arch

TRACE_SHARE = 0.01
_COMMON_SHARE = 0.15
_MAJORITY_SHARE = 0.8
_RIVAL_SHARE = 0.5


class Scan(NamedTuple):
    kernels: Counter[Kernels]
    """How many fatbins of the kernel section have each set of targets, in file order."""
    elsewhere: Counter[Kernels]
    """The same for fatbins embedded as data, or in a file whose sections are unknown."""
    linked: list[str]

    @property
    def deciding(self) -> Counter[Kernels]:
        """The counts that decide the targets: the kernel section's, if it has any."""
        return self.kernels or self.elsewhere


def scan_library(chunks: Iterable[bytes], most: int | None = None) -> Scan:
    """Scan an ELF or PE file in one pass, stopping early after `most` fatbins if given."""
    layout = Layout()
    fatbins = list(islice(find_fatbins(layout.watch(chunks)), most))
    roles = layout.roles()
    counts: dict[Role, Counter[Kernels]] = {role: Counter() for role in Role}
    for offset, kernels in fatbins:
        counts[next((role for span, role in roles if offset in span), Role.OTHER)][kernels] += 1
    return Scan(counts[Role.KERNELS], counts[Role.OTHER], layout.linked())


def main_targets(counts: Counter[Kernels]) -> Kernels:
    """Return the targets that the library as a whole was compiled for."""
    if dominant := dominant_targets(counts):
        return dominant
    # No set dominates when each architecture has fatbins of its own.
    threshold = counts.total() * TRACE_SHARE
    sass, ptx = (
        tuple(sorted(arch for arch, count in holders(counts, kind).items() if count >= threshold))
        for kind in Kernels._fields
    )
    return Kernels(sass, ptx)


def dominant_targets(counts: Counter[Kernels]) -> Kernels | None:
    """Return the most common set of targets, or None if even that is rare.

    The union would count a lone kernel for one GPU as support for it, and a share of all fatbins
    would count NVIDIA's statically linked code. Kernels tuned for a single architecture can
    outnumber the general ones, so they win only where those are few.
    """
    sets: Counter[Kernels] = Counter()
    for (sass, ptx), count in counts.items():
        sets[Kernels(tuple(dict.fromkeys(sass)), tuple(dict.fromkeys(ptx)))] += count
    ranked = sorted(sets, key=lambda kernels: (-sets[kernels], len(kernels.sass), kernels))
    common = [kernels for kernels in ranked if sets[kernels] >= sets.total() * _COMMON_SHARE]
    majority = (kernels for kernels in common if sets[kernels] >= sets.total() * _MAJORITY_SHARE)
    if not (main := next(filter(_is_multi_arch, common), None) or next(majority, None)):
        return None
    # Statically linked code may share the SASS and not the PTX. The linker puts it last.
    rivals = (kernels for kernels in sets if sets[kernels] >= sets[main] * _RIVAL_SHARE)
    return next(kernels for kernels in rivals if kernels.sass == main.sass)


def holders(counts: Counter[Kernels], kind: str) -> Counter[Arch]:
    """Return how many fatbins have `sass` or `ptx` for each architecture."""
    found: Counter[Arch] = Counter()
    for kernels, count in counts.items():
        found.update(dict.fromkeys(getattr(kernels, kind), count))
    return found


def _is_multi_arch(kernels: Kernels) -> bool:
    return len({*kernels.sass, *kernels.ptx}) > 1
