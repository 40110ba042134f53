"""Builds, targets and requests from short strings, and a catalog of such builds."""

from packaging.requirements import Requirement
from packaging.version import Version

from gpuresolve.catalog.data import find_bundled_folder
from gpuresolve.catalog.records import FileSet, ProjectRecords, write_project_records
from gpuresolve.catalog.store import Catalog
from gpuresolve.model.candidate import (
    CPU,
    NEUTRAL,
    Candidate,
    Evidence,
    Grade,
    Source,
    make_cuda_code,
)
from gpuresolve.model.request import Request
from gpuresolve.model.target import DriverOS, Gpu, Host, Platform, PythonEnvironment, Target
from gpuresolve.model.versions import Driver, parse_arch

CATALOG = Catalog(find_bundled_folder())


def archs(text):
    return tuple(map(parse_arch, text.split()))


def build(project="torch", version="2.5.0", cuda="12.4", sass="7.5 8.0 9.0", ptx="", **fields):
    """`cuda` may also be CPU or NEUTRAL."""
    has_cuda = cuda not in (CPU, NEUTRAL)
    for key in ("cudnn", "glibc"):
        fields[key] = fields.get(key) and Version(fields[key])
    defaults = {
        "name": project,
        "variant": f"cu{cuda.replace('.', '')}" if has_cuda else cuda,
        "platform": Platform.LINUX_64,
        "source": Source.PYPI,
        "pythons": ("3.10", "3.11"),
        "cuda": Version(cuda) if has_cuda else None,
        "sass": archs(sass) if has_cuda and sass is not None else None,
        "evidence": {fact: Evidence(Grade.MEASURED, "a test") for fact in ("listing", "archs")},
    }
    fields = defaults | fields
    keys = ("cuda", "cuda_range", "cudnn", "cudnn_range", "sass")
    gpu = make_cuda_code(ptx=archs(ptx), **{key: fields.pop(key, None) for key in keys})
    return Candidate(project=project, version=Version(version), gpu=gpu, **fields)


def host(capabilities="8.0", driver=None, windows=False, **fields):
    return Host(
        tuple(Gpu(str(arch), arch) for arch in archs(capabilities)),
        driver and Driver.parse(driver),
        DriverOS.WINDOWS if windows else DriverOS.LINUX,
        **fields,
    )


def target(capabilities="8.0", driver=None, platform="linux-64", glibc=None, **runtime):
    return Target(
        (host(capabilities, driver, windows=platform == "win-64"),),
        PythonEnvironment(Platform(platform), glibc and Version(glibc), **runtime),
    )


def request(*specs, **choices):
    return Request(tuple(map(Requirement, specs)), **choices)


def write_catalog(folder, builds, files=None, dates=None):
    """`files` are by build."""
    by_project = {}
    for each in builds:
        by_project.setdefault(each.project, []).append(each)
    for project, own in by_project.items():
        own_files = {FileSet.of(each): files[each] for each in own if each in (files or {})}
        write_project_records(folder, project, ProjectRecords(own, own_files, dates or {}))


def is_known_from_pins(build):
    """Public projects' pins show that such a build exists, but name few of its files."""
    return build.evidence["listing"].source.startswith("public projects' pins")
