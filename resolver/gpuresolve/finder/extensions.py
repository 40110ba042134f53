"""Matching a compiled package to the build of its framework, and saying what it still needs."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from gpuresolve.catalog.bundled import find_extension
from gpuresolve.catalog.extensions import Compiled, Extension
from gpuresolve.catalog.variants import find_cuda_tag
from gpuresolve.finder.client import IndexClient
from gpuresolve.finder.listing import Offer, offer_for
from gpuresolve.index_config import join_url
from gpuresolve.model.candidate import Candidate, Source
from gpuresolve.model.files import IndexLocation, LocationKind
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.plan import Plan
from gpuresolve.model.target import PythonEnvironment, Target
from gpuresolve.model.versions import parse_pep508
from gpuresolve.solve.packages import Binding


class Bound:
    """One release of an extension, on one runtime."""

    def __init__(
        self, extension: Extension, offer: Offer, runtime: PythonEnvironment, fetcher: IndexClient
    ) -> None:
        self._extension, self._offer = extension, offer
        self._runtime, self._fetcher = runtime, fetcher
        self._is_published = offer.place.kind is LocationKind.MAIN_INDEX and not offer.version.local
        self._compiled = Compiled()
        if offer.is_built:
            tagged = extension.by_tags(offer.version, offer.files[0].url)
            is_tagged = not self._is_published and tagged != Compiled()
            self._compiled = tagged if is_tagged else extension.on_pypi(offer.version)

    def binding(self) -> Binding:
        cuda = self._compiled.cuda
        words = f"for CUDA {cuda.major}" if cuda else "to build on"
        if self._compiled.new_abi is not None:
            words += f" with{'' if self._compiled.new_abi else 'out'} the C++11 ABI"
        return Binding(
            parse_pep508(self._extension.built_against + self._compiled.leader),
            words,
            lambda build: self._compiled.loads_with(build) or bool(self._twin_for(build)),
        )

    def obstacle(self, target: Target) -> Issue | None:
        lowest = self._extension.lowest_capability(self._offer.version)
        for gpu in target.gpus:
            if lowest and gpu.capability and gpu.capability < lowest:
                return Issue(
                    Code.GPU_TOO_OLD,
                    f"needs capability {lowest}, not {gpu.name} ({gpu.capability})",
                )
        return None

    def offer_beside(self, leader: Candidate) -> Offer:
        """The main index's wheel is the one for the main index's framework, where it loads."""
        as_published = self._is_published and leader.source is Source.PYPI
        if as_published and self._offer.is_built and self._compiled.loads_with(leader):
            return self._offer
        return self._twin_for(leader) or self._offer

    def remarks(self, leader: Candidate) -> Iterator[Issue]:
        extension, offer = self._extension, self.offer_beside(leader)
        subject = f"{extension.name} {offer.version}"
        if extension.compiles_on_use or not offer.is_built:
            needs = extension.fill(extension.to_build, leader)
            yield Issue(Code.SOURCE_BUILD, f"{subject} must be compiled: it needs {needs}")
        elif extension.library:
            yield from self._library_remarks(subject, extension.library, leader)
        elif offer is self._offer and (doubt := self._doubt(leader)):
            yield Issue(Code.UNVERIFIED_BUILD, f"{subject} {doubt}")

    def _doubt(self, leader: Candidate) -> str | None:
        cuda = self._compiled.cuda
        if cuda is None and self._offer.files[0].filename.endswith("-any.whl"):
            return None
        if leader.cuda is None:
            return f"is compiled for CUDA, so its kernels will not load with {leader}"
        if leader.channel:
            return f"is compiled against the wheel of {leader.project}, not against {leader}"
        if cuda is None:
            return f"is compiled for a CUDA that is not known here; it must be {leader.cuda.major}"
        is_bare_major = len(cuda.release) == 1
        if cuda == leader.cuda or (is_bare_major and leader.source is Source.PYPI):
            return None
        return (
            f"is compiled for CUDA {cuda}{'.x' * is_bare_major}, and will use the libraries of "
            f"CUDA {leader.cuda} that come with {leader}"
        )

    def _library_remarks(self, subject: str, pattern: str, leader: Candidate) -> Iterator[Issue]:
        member = self._extension.fill(pattern, leader)
        libraries = self._fetcher.members(self._offer.files[0], pattern.format(cuda_digits="*"))
        if leader.cuda and not any(fnmatchcase(name, member) for name in libraries):
            held = dict.fromkeys(str(cuda) for each in libraries if (cuda := find_cuda_tag(each)))
            yield Issue(
                Code.LIBRARY_MISSING,
                f"{subject} has no library for CUDA {leader.cuda}"
                + (f", only for {' '.join(held)}; --cuda picks one of those" if held else ""),
            )

    def _twin_for(self, leader: Candidate) -> Offer | None:
        """The same release, as PyTorch's index has it for that build's variant."""
        if (
            not (self._extension.on_variant_index and leader.cuda)
            or self._offer.place.kind is LocationKind.URL
        ):
            return None
        root = self._fetcher.client.index_config.variant_index
        place = IndexLocation(LocationKind.INDEX, join_url(root, leader.variant))
        listing = self._fetcher.listing(place, self._extension.name, self._runtime.platform)
        for version, links in (listing or {}).items():
            if version.public == self._offer.version.public:
                twin = offer_for(place, version, links, self._runtime)
                if twin and twin.is_built:
                    return twin
        return None


def remarks_on_others(name: str, offer: Offer, plan: Plan) -> Iterator[Issue]:
    """What a package that the table lacks shows of itself."""
    if find_extension(name):
        return
    cuda = find_cuda_tag(offer.version.local or "")
    if not offer.is_built:
        yield Issue(
            Code.SOURCE_BUILD,
            f"{name} {offer.version} has no wheel for the target, so installing it runs its build",
        )
    elif cuda and plan.cuda and cuda.major != plan.cuda.major:
        yield Issue(
            Code.LIBRARY_MISSING,
            f"{name} {offer.version} is compiled for CUDA {cuda}, but the plan has {plan.cuda}",
        )
