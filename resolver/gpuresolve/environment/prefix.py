"""Load an installed environment from its metadata and build headers, without importing it."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.ranges import VersionRange
from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import Tag, parse_tag
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from gpuresolve.binaries.inspector import measure_installed
from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.facts import format_variant, parse_cuda_variant, set_fact
from gpuresolve.catalog.specs import use_own_bounds
from gpuresolve.catalog.store import Catalog
from gpuresolve.catalog.tags import get_glibc_floor, get_platforms
from gpuresolve.environment.conda import CondaInstall
from gpuresolve.environment.packages import Environment, Package
from gpuresolve.environment.variants import infer_extras
from gpuresolve.environment.wheels import list_wheels, narrow_to_hashes
from gpuresolve.errors import InputError
from gpuresolve.machine.local import find_python_version, read_text_or_empty
from gpuresolve.manifests.listings import add_installed_package
from gpuresolve.manifests.parsed import InputKind, InstallStep, Manifest
from gpuresolve.model.candidate import (
    CPU,
    NEUTRAL,
    Candidate,
    Evidence,
    Grade,
    Source,
    make_cuda_code,
)
from gpuresolve.model.gpu import BuiltAgainst
from gpuresolve.model.measurement import Measurement
from gpuresolve.model.origin import Origin
from gpuresolve.model.target import Target
from gpuresolve.model.versions import parse_pep508
from gpuresolve.refresh.requirements import evaluate_requirements

SUPPLIES = "conda"
"""The conda environment inside a venv, with what `install` found the machine to lack."""

_METADATA_FOLDER = re.compile(
    r"([\w.]+?(?:-[A-Za-z][\w.]*?)*)-(\d[^-]*)(?:-py.*)?\.(?:dist|egg)-info"
)
_FILE_IN_RECORD = re.compile(r'(?m)^"?([^\n]+?)"?,[^,\n]*,[^,\n]*$')
_LIBRARY_IN_RECORD = re.compile(r'(?m)^"?(\w[^,\n]*\.(?:so(?:\.[0-9]+)*|dll|pyd))"?,')
_PROGRAMS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")


class Prefix(NamedTuple):
    root: Path
    sites: list[Path]
    """Its site-packages folders, in the order that Python searches them."""
    python: str | None

    @property
    def interpreter(self) -> Path | None:
        names = (f"bin/python{self.python}", *_PROGRAMS)
        return next((self.root / name for name in names if (self.root / name).is_file()), None)

    @property
    def is_conda(self) -> bool:
        return (self.root / "conda-meta").is_dir()


class Distribution(NamedTuple):
    """An installed package. `importlib.metadata` would cost each check its import of `email`."""

    name: str
    version: Version
    folder: Path
    """Its `.dist-info`."""

    @classmethod
    def of(cls, package: Package) -> "Distribution | None":
        """Return the distribution of a package that was found installed, and not only listed."""
        origin, version = package.origin, package.version
        is_installed = origin and origin.path.endswith(("dist-info", "egg-info"))
        return (
            cls(package.name, version, origin.file) if origin and version and is_installed else None
        )

    @property
    def is_pure(self) -> bool:
        return all(tag.platform == "any" for tag in self.tags)

    @property
    def url(self) -> str | None:
        """Where it came from, if not from an index."""
        stated = re.search(
            r'"url": *"([^"]+)"', read_text_or_empty(self.folder / "direct_url.json")
        )
        return stated[1] if stated else None

    @property
    def is_from_source(self) -> bool:
        """Whether it was built from a folder, a repository or an archive that the user named."""
        return not (self.url or ".whl").endswith(".whl")

    @property
    def is_from_pip(self) -> bool:
        return read_text_or_empty(self.folder / "INSTALLER").strip() in ("pip", "uv")

    @property
    def tags(self) -> set[Tag]:
        stated = re.findall(
            r"(?m)^Tag: *([\w.]+-[\w.]+-[\w.]+)", read_text_or_empty(self.folder / "WHEEL")
        )
        return {tag for text in stated for tag in parse_tag(text)}

    def read_requirements(self) -> Iterator[Requirement]:
        head = read_text_or_empty(self.folder / "METADATA").partition("\n\n")[0]
        for text in re.findall(r"(?m)^Requires-Dist: *(.{1,1000})$", head):
            with suppress(InvalidRequirement, RecursionError):
                yield Requirement(text)

    def list_files(self) -> list[str]:
        """Return the paths in its RECORD, from site-packages."""
        return _FILE_IN_RECORD.findall(read_text_or_empty(self.folder / "RECORD"))

    def list_libraries(self) -> list[str]:
        listed = _LIBRARY_IN_RECORD.findall(read_text_or_empty(self.folder / "RECORD"))
        return [member for member in listed if Path(self.folder.parent, member).is_file()]

    def measure(self, *, scan: bool = False) -> Measurement:
        return measure_installed(self.folder.parent, self.name, self.version, scan)


def find_active_prefix() -> Prefix:
    """Return the environment in use, which under pipx or uvx is not the one running this."""
    for setting in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if home := os.environ.get(setting):
            if prefix := find_prefix(Path(home)):
                return prefix
            raise InputError(f"{setting} is {home}, which is not a Python environment")
    program = shutil.which("python") or shutil.which("python3")
    if program and (prefix := find_prefix(Path(program))):
        return prefix
    raise InputError(
        "no Python environment is active", hint="activate one, or name its folder or a file"
    )


def find_prefix(path: Path) -> Prefix | None:
    """Return the environment that a root folder, a site-packages or an interpreter belongs to."""
    python = None
    if not path.is_dir():
        named = re.fullmatch(r"python([23]\.\d+t?)", path.resolve().name)
        python = named and named[1]
        path = path.parent.parent if path.parent.name in ("bin", "Scripts") else path.parent
    python = python or find_python_version(path)
    sites = _list_sites(path, python)
    if sites or (path / "conda-meta").is_dir():
        return Prefix(path, [*_add_outer_sites(path, python, sites)], python)
    if next(path.glob("*.dist-info"), None):
        home = path.resolve().parent
        root = home.parent.parent if home.name.startswith("python") else home.parent
        return Prefix(root, [path], find_python_version(root))
    return None


def _list_sites(root: Path, python: str | None) -> list[Path]:
    name = f"python{python or '*'}"
    patterns = (
        *(
            f"{lib}/{name}/{kind}-packages"
            for lib in ("local/lib", "lib", "lib64")
            for kind in ("site", "dist")
        ),
        "lib/python3/dist-packages",
        "Lib/site-packages",
    )
    found = (folder for pattern in patterns for folder in sorted(root.glob(pattern)))
    return list({folder.resolve(): folder for folder in reversed(list(found))}.values())[::-1]


def _add_outer_sites(root: Path, python: str | None, own: list[Path]) -> Iterator[Path]:
    """Yield every site in Python's order: a venv's own, the user's if visible, then the base's."""
    settings = read_text_or_empty(root / "pyvenv.cfg")
    sees_base = re.search(r"(?im)^include-system-site-packages *= *true", settings)
    home = re.search(r"(?m)^home *= *(.+)", settings)
    yield from own if settings else ()
    if python and (sees_base or not settings) and not os.environ.get("PYTHONNOUSERSITE"):
        user = Path(os.environ.get("PYTHONUSERBASE") or "~/.local").expanduser()
        yield from user.glob(f"lib/python{python}/site-packages")
    yield from () if settings else own
    if sees_base and home:
        base = Path(home[1].strip())
        yield from _list_sites(base.parent if base.name == "bin" else base, python)


def load_prefix(prefix: Prefix, target: Target, catalog: Catalog) -> Environment:
    python = prefix.python or target.runtime.python
    runtime = target.runtime._replace(python=python, active_python=None)
    environment = Environment(str(prefix.root), runtime, catalog, is_complete=True)
    CondaInstall(_read_conda_records(prefix.root, environment), environment, target).run()
    installed = list_distributions(prefix.sites)
    for distribution in installed.values():
        _add_distribution(distribution, environment)
    infer_extras(environment)
    for package, build in environment.list_builds():
        if not package.is_conda and package.name in installed:
            requires = _correct_requirements(build, installed[package.name])
            environment.add(package._replace(build=replace(build, requires=requires)))
    return environment


def _correct_requirements(build: Candidate, distribution: Distribution) -> tuple[str, ...]:
    """Return the catalog's requirements that the installed wheel, perhaps a rebuild, has too."""
    own = list(distribution.read_requirements())
    requires = use_own_bounds(build.name, build.requires, own)
    # An extra's are those of other wheels too.
    if build.extras or not (distribution.folder / "RECORD").exists():
        return requires
    names = {canonicalize_name(requirement.name) for requirement in own}
    return tuple(text for text in requires if canonicalize_name(parse_pep508(text).name) in names)


def _add_distribution(distribution: Distribution, environment: Environment) -> None:
    name, version, folder = distribution
    how, origin = f"{name} {version} is installed", Origin(str(folder), 0)
    package = Package(name, VersionRange.singleton(version), how, origin, version)
    present, is_framework = environment.get(name), environment.is_framework(name)
    if present and present.is_conda and not (is_framework and distribution.is_from_pip):
        package = present._replace(build=present.build and _measure(present.build, distribution))
    elif is_framework and (build := _identify_build(distribution, environment)):
        package = Package.from_build(build, how, origin)._replace(version=version)
    elif is_framework:
        message = f"neither the catalog nor its own files tell which build {name} {version} is"
        environment.issues.skip_build(origin, name, message)
    elif extension := environment.catalog.find_extension(name):
        own = (r for r in distribution.read_requirements() if r.name == extension.built_against)
        specifiers = (str(r.specifier) for r in own if r.specifier and not r.marker)
        package = package._replace(
            built_against=BuiltAgainst(extension.built_against, ",".join(specifiers))
        )
    environment.add(package)


def list_distributions(sites: Sequence[Path]) -> dict[str, Distribution]:
    """Return the installed distributions. Of two with one name, Python imports the first."""
    found: dict[str, Distribution] = {}
    for site in sites:
        try:
            names = sorted(os.listdir(site))  # noqa: PTH208 (no Path for other of its many entries)
        except OSError as error:
            raise InputError(f"cannot read {site}: {error.strerror}") from error
        for match in filter(None, map(_METADATA_FOLDER.fullmatch, names)):
            with suppress(InvalidVersion):
                name = canonicalize_name(match[1])
                found.setdefault(name, Distribution(name, Version(match[2]), site / match[0]))
    return found


def _read_conda_records(root: Path, environment: Environment) -> InstallStep:
    """Return conda's packages. Only a framework's record is opened, to learn its channel."""
    manifest, conda = Manifest(), load_table("installers")["conda"]
    of_cuda = (*load_table("conda")["toolkit"]["packages"], *conda["toolkits"], *conda["cudnns"])
    supplied = (
        p for name in of_cuda for p in root.glob(f"{SUPPLIES}/conda-meta/{name}-[0-9]*.json")
    )
    for path in sorted([*root.glob("conda-meta/*-*-*.json"), *supplied]):
        name, version, build = path.stem.rsplit("-", 2)
        channel = _read_channel(path) if environment.is_framework(name) else None
        add_installed_package(manifest, Origin(str(path), 0), name, version, build, channel)
    return InstallStep(manifest, InputKind.LOCK)


def _read_channel(record: Path) -> str | None:
    try:
        channel = json.loads(record.read_bytes())["channel"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
    return channel if isinstance(channel, str) else None


def _identify_build(distribution: Distribution, environment: Environment) -> Candidate | None:
    """Return the build that is installed. What its own files say overrides the catalog."""
    runtime, catalog = environment.runtime, environment.catalog
    platforms = get_platforms(distribution.tags) or [runtime.platform]
    platform = runtime.platform if runtime.platform in platforms else platforms[0]
    project, version = catalog.projects.normalize(distribution.name), distribution.version
    listed = [
        build
        for build in list_wheels(project, platform, Version(version.public), catalog)
        if build.name == distribution.name
    ]
    build = _find_listed_build(distribution, listed, catalog)
    if build is None and (variant := _infer_variant(distribution.measure(scan=True))):
        build = Candidate(
            project=project,
            name=distribution.name,
            version=Version(version.public),
            local=version.local,
            variant=variant,
            platform=platform,
            source=Source.URL,
            gpu=make_cuda_code(parse_cuda_variant(variant)),
            glibc=get_glibc_floor(distribution.tags),
        )
        build = replace(
            build, requires=evaluate_requirements(distribution.read_requirements(), build)
        )
    # It is installed, so it has a file for this Python.
    return build and replace(_measure(build, distribution), pythons=())


def _infer_variant(measured: Measurement) -> str | None:
    if measured.cuda and len(measured.cuda.release) > 1:
        return format_variant(measured.cuda)
    if measured.sass == () and not measured.ptx:
        # Another vendor's build has no CUDA either, and says so in its local version.
        return CPU if measured.version.local in (None, CPU) else None
    return measured.version.local if parse_cuda_variant(measured.version.local or "") else None


def _find_listed_build(
    distribution: Distribution, listed: list[Candidate], catalog: Catalog
) -> Candidate | None:
    """Return the catalog's build with its hash, or else its local version and its CUDA."""
    hashes = re.findall(
        r"sha256\W{1,4}(\w{64})", read_text_or_empty(distribution.folder / "direct_url.json")
    )
    digests = [f"sha256:{digest}" for digest in hashes]
    same_file = [build for build in listed if digests and narrow_to_hashes(build, digests, catalog)]
    alike = same_file or [b for b in listed if b.local == distribution.version.local]
    if variant := _infer_variant(distribution.measure()):
        alike = [
            build
            for build in (*alike, *(() if distribution.version.local else listed))
            if build.variant in (variant, NEUTRAL)
            or (build.cuda and build.cuda == parse_cuda_variant(variant))
        ]
    plain_first = sorted(
        alike, key=lambda b: (b.variant != CPU and bool(b.extras), b.source is not Source.PYPI)
    )
    return next(iter(plain_first), None)


def _measure(build: Candidate, distribution: Distribution) -> Candidate:
    """Return the build with the architectures in its headers, or as a last resort its library."""
    if not build.cuda:
        return build
    measured = distribution.measure(scan=build.sass is None and build.source is Source.URL)
    if not measured.sass and not measured.ptx:
        return build
    ptx = build.ptx if measured.ptx is None else measured.ptx
    evidence = Evidence(Grade.MEASURED, measured.how)
    build = set_fact(build, "archs", evidence, sass=measured.sass, ptx=ptx)
    return replace(build, evidence={k: v for k, v in build.evidence.items() if k != "listing"})
