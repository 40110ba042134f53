"""Describe the CUDA code of a package from an index: by its wheel, its name and the tables."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from packaging.requirements import Requirement
from packaging.version import Version

from gpuresolve.catalog.extensions import Extension, parse_tags
from gpuresolve.catalog.facts import find_cuda_tag
from gpuresolve.catalog.packages import PackageFacts
from gpuresolve.catalog.store import Catalog
from gpuresolve.model.candidate import UNKNOWN_CUDA, Candidate, Evidence, Grade
from gpuresolve.model.gpu import BuiltAgainst, FurtherKernels, GpuCode, Kernels, Library, TorchAbi
from gpuresolve.model.measurement import MeasuredLibrary, Measurement
from gpuresolve.model.target import Platform, Vendor
from gpuresolve.model.versions import parse_specifier, parse_version
from gpuresolve.vendors.nvidia.sonames import find_cuda_major, is_of_driver, parse_soname

_TORCH = "torch"
_CXX11 = {TorchAbi.CXX11: True, TorchAbi.PRE_CXX11: False}


def describe_cuda_package(
    package: Candidate,
    measured: Measurement | None,
    requires: Sequence[Requirement],
    catalog: Catalog,
) -> Candidate:
    """Return the package with its CUDA code and its bond to torch; itself if it has neither."""
    is_unremarkable = not (measured or catalog.has_facts(package.name) or "cu" in package.name)
    if is_unremarkable or (package.gpu and package.gpu[0].vendor is not Vendor.NVIDIA):
        return package
    facts, extension = (
        catalog.find_facts(package),
        catalog.find_extension(package.name),
    )
    stated = package.gpu[0] if package.gpu else UNKNOWN_CUDA
    libraries = _select_used(measured, package, requires, facts)
    kernels = stated.kernels._replace(
        oldest=facts.oldest or stated.kernels.oldest, newest=facts.newest
    )
    cuda = stated.runtime.built_with or _find_named_cuda(package, facts)
    code = stated._replace(runtime=Library("CUDA", cuda), kernels=kernels)
    if measured and libraries:
        code = _add_measured(code, measured, libraries, facts, extension)
    skips_misfits = catalog.get_facts(package.name, package.version).is_optional
    built = None if skips_misfits else _find_bond(package, libraries, facts)
    if (code, built) == (stated, package.built_against):
        return package
    evidence = package.evidence or (
        {"archs": facts.evidence} if facts.evidence and any(kernels) else {}
    )
    is_seen = measured and (measured.sass or measured.ptx) and code.kernels.native is not None
    if measured and (is_seen or code.by_toolkit):
        evidence = dict.fromkeys(("archs", "cuda"), Evidence(Grade.MEASURED, measured.how))
    gpu = None if code == UNKNOWN_CUDA else (code,)
    return replace(package, gpu=gpu, built_against=built, evidence=evidence)


def find_cuda_in_name(name: str) -> Version | None:
    """Return the CUDA in a name or an extra. From 11 on, a build for `cu120` runs on any 12."""
    named = find_cuda_tag(name) if re.search(r"(^|-)cu(da)?[0-9]+x?($|-)", name) else None
    return parse_version(str(named.major)) if named and named.major >= 11 else named


def _find_named_cuda(package: Candidate, facts: PackageFacts) -> Version | None:
    if facts.cuda_is_version:
        return parse_version(str(package.version.major))
    return find_cuda_in_name(package.name)


def _select_used(
    measured: Measurement | None,
    package: Candidate,
    requires: Sequence[Requirement],
    facts: PackageFacts,
) -> list[MeasuredLibrary]:
    """Return its libraries, less any plug-in for a torch that it does not otherwise need."""
    libraries = list((measured and measured.libraries) or ())
    needs_torch = package.built_against or facts.built_against or facts.is_optional
    is_main_bound = libraries and (libraries[0].torch_abi or not libraries[0].has_kernels)
    if needs_torch or is_main_bound or any(r.name == _TORCH for r in requires):
        return libraries
    return [library for library in libraries if not library.torch_abi]


def _add_measured(
    code: GpuCode,
    measured: Measurement,
    libraries: Sequence[MeasuredLibrary],
    facts: PackageFacts,
    extension: Extension | None,
) -> GpuCode:
    main, *others = libraries
    if extension and extension.library:
        return code._replace(by_toolkit=tuple(_list_by_toolkit(libraries, extension.library_glob)))
    cuda = main.cuda or find_cuda_major(_list_needs(libraries)) or code.runtime.built_with
    # A wheel may hold a second set of libraries, for another CUDA.
    alike = [lib for lib in libraries if not (cuda and lib.cuda) or lib.cuda.major == cuda.major]
    # With a library for each of two CUDA majors and no kernels, it loads whichever it finds.
    needs = (
        _list_needs(alike, (*facts.needs, *(code.needs if measured.is_unknown else ())))
        if cuda and not facts.is_optional
        else ()
    )
    code = code._replace(runtime=Library("CUDA", cuda), needs=needs)
    if not main.has_kernels or measured.sass is None or facts.is_optional:
        return code
    further = (
        FurtherKernels(
            library.name.rpartition("/")[2],
            _to_kernels(library),
            tuple(facts.default_on)
            if fnmatchcase(library.name, facts.default_library or "")
            else (),
        )
        for library in others
        if library.ptx and library in alike
    )
    return code._replace(kernels=_to_kernels(main, code.kernels), further=tuple(further))


def _list_by_toolkit(libraries: Sequence[MeasuredLibrary], glob: str) -> Iterator[GpuCode]:
    """Yield the code for each toolkit. Two libraries for one are for different GPUs."""
    by_cuda: dict[Version, MeasuredLibrary] = {}
    for library in libraries:
        cuda = find_cuda_tag(library.name.rpartition("/")[2].replace("_", "-"))
        if cuda and library.has_kernels and fnmatchcase(library.name, glob):
            twin = by_cuda.get(cuda, library)
            by_cuda[cuda] = library._replace(sass=tuple(sorted({*library.sass, *twin.sass})))
    for cuda, library in sorted(by_cuda.items()):
        yield GpuCode(Vendor.NVIDIA, Library("CUDA", cuda), (), _to_kernels(library))


def _to_kernels(library: MeasuredLibrary, known: Kernels = UNKNOWN_CUDA.kernels) -> Kernels:
    return known._replace(
        native=tuple(map(str, library.sass)), portable=tuple(map(str, library.ptx))
    )


def _list_needs(libraries: Sequence[MeasuredLibrary], more: Sequence[str] = ()) -> tuple[str, ...]:
    """Return what they load, less the driver's libraries. NCCL is opened only for several GPUs."""
    opened = (name for library in libraries for name in library.opens if "nccl" not in name)
    names = {*more, *opened, *(name for library in libraries for name in library.needs)}
    return tuple(
        sorted(n for n in names if (soname := parse_soname(n)) and not is_of_driver(soname))
    )


def _find_bond(
    package: Candidate, libraries: Sequence[MeasuredLibrary], facts: PackageFacts
) -> BuiltAgainst | None:
    """Return the framework that it needs: what tags and tables say, with what its binaries show."""
    built, bound = package.built_against, [library for library in libraries if library.torch_abi]
    if not built and (project := facts.built_against or (_TORCH if bound else None)):
        rows = facts.framework_releases.items()
        own = (
            theirs for own, theirs in rows if parse_specifier(own).contains(package.version, True)
        )
        tagged = parse_tags(project, package.version) if package.version.local else None
        built = tagged or BuiltAgainst(project, next(own, ""))
    if not (built and bound):
        return built
    abi = next(abi for abi in TorchAbi if any(library.torch_abi is abi for library in bound))
    if major := find_cuda_major(_list_needs(bound)):
        exact = next(
            (lib.cuda for lib in bound if lib.cuda and lib.cuda.major == major.major), None
        )
        built = built._replace(runtime=Library("CUDA", exact or major))
    # Only for x86-64 does a build's glibc tell its ABI.
    is_mixed = _CXX11.keys() <= {library.torch_abi for library in bound}
    if package.platform is Platform.LINUX_64 and abi in _CXX11 and not is_mixed:
        built = built._replace(cxx11_abi=_CXX11[abi])
    return built._replace(is_for_one_minor=abi is not TorchAbi.STABLE)
