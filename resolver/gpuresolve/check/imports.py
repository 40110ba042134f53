"""Choose the packages of an environment to import, and the module that stands for each."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import accumulate
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpuresolve.catalog.data import load_table
from gpuresolve.check.probe import Probe
from gpuresolve.environment.packages import Environment, IssueLog, Package
from gpuresolve.environment.prefix import Distribution, Prefix, list_distributions
from gpuresolve.environment.receipt import read_receipt
from gpuresolve.environment.vendors import is_runtime_part
from gpuresolve.machine.local import read_text_or_empty
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.origin import Origin

_MODULE_FILE = re.compile(r"((?:\w+/)*\w+)\.(?:py|(?:cpython-[\w-]+|abi3)\.so|(?:[\w-]+\.)?pyd)")


def list_import_probes(
    prefix: Prefix, environment: Environment, requested: Collection[str] | None, log: IssueLog
) -> list[Probe]:
    """Return a probe for each GPU package and each requested one, the frameworks first.

    Where it is unknown what was requested, that is each package which no other requires.
    """
    installed = list_distributions(prefix.sites)
    if requested is None:
        requested = [*read_receipt(prefix.root).requested, *_list_roots(installed, environment)]
    frameworks = filter(environment.is_framework, installed)
    for_gpu = (name for name, p in environment.packages.items() if p.is_gpu_package)
    asked = (found for name in requested for found in _list_names(name, prefix, installed))
    probes: dict[str, Probe] = {}
    for name in dict.fromkeys((*frameworks, *for_gpu, *asked)):
        package, project = environment.get(name), environment.projects.find(name)
        if package is None or name not in installed:
            continue
        if module := project.module if project else find_module(installed[name]):
            must_load = _needs_its_libraries(package, environment)
            probes.setdefault(module, Probe(package, module, must_load_libraries=must_load))
        elif installed[name].is_from_source:
            log.skip_part(package.origin, name, f"no module of {package} was found to import")
    for name, requirement in _list_unmet(installed, environment):
        words = f"{name} requires {requirement.name}{requirement.specifier}, which is not installed"
        log.warn(Origin(str(installed[name].folder), 0), Issue(Code.DEPENDENCY_BREAK, words))
    return list(probes.values())


def _needs_its_libraries(package: Package, environment: Environment) -> bool:
    """Return whether it is compiled against a framework, and is wanted for its GPU code."""
    catalog, release = environment.catalog, package.release
    if release and catalog.find_facts(release).fallback:
        return False
    is_extension = catalog.find_extension(package.name) or (release and release.built_against)
    return environment.wants_gpu and bool(is_extension)


def _list_unmet(
    installed: Mapping[str, Distribution], environment: Environment
) -> Iterator[tuple[str, Requirement]]:
    """Yield what pip's packages require and lack. An import may pass, and a later call fail."""
    projects = {environment.projects.normalize(name) for name in installed}
    for name, found in installed.items():
        for r in filter(
            environment.is_applicable, found.read_requirements() if found.is_from_pip else ()
        ):
            present = installed.get(canonicalize_name(r.name))
            is_replaced = not present and environment.projects.normalize(r.name) in projects
            if not (
                is_replaced or (present and r.specifier.contains(present.version, prereleases=True))
            ):
                yield name, r


def find_module(distribution: Distribution) -> str | None:
    """Return the module named like it, else its largest. A package of programs or data has none."""
    matches = filter(None, map(_MODULE_FILE.fullmatch, distribution.list_files()))
    paths = [match[1].split("/") for match in matches if "__editable__" not in match[1]]
    packages = {".".join(parts[:-1]) for parts in paths if parts[-1] == "__init__"}
    sizes: Counter[str] = Counter()
    for parts in paths:
        # A namespace, such as `google`, is not the package.
        names = list(accumulate(parts, "{}.{}".format))
        sizes[next((name for name in names if name in packages), names[0])] += 1
    stated = read_text_or_empty(distribution.folder / "top_level.txt").split()
    stated = stated or list(_list_editable_modules(distribution))
    strays = load_table("probes")["imports"]["strays"]
    usable = [
        name
        for name in [name for name, _ in sizes.most_common()] or stated
        if name.replace(".", "").isidentifier() and name.partition(".")[0] not in strays
    ]
    same = (name for name in usable if canonicalize_name(name) == distribution.name)
    return next(same, None) or min(usable, key=lambda name: name.startswith("_"), default=None)


def _list_editable_modules(distribution: Distribution) -> Iterator[str]:
    """Yield the packages and modules in the folders that its `.pth` files add to the path."""
    files = (
        distribution.folder.parent / f for f in distribution.list_files() if f.endswith(".pth")
    )
    lines = (line for file in files for line in read_text_or_empty(file).splitlines())
    for folder in filter(Path.is_absolute, map(Path, lines)):
        yield from sorted(path.parent.name for path in folder.glob("*/__init__.py"))
        named = distribution.name.replace("-", "_")
        yield from (path.stem for path in folder.glob(f"{named}.py"))


def _list_roots(installed: Mapping[str, Distribution], environment: Environment) -> Iterator[str]:
    required = {
        canonicalize_name(requirement.name)
        for distribution in installed.values()
        for requirement in distribution.read_requirements()
        if environment.is_applicable(requirement)
    }
    tools = load_table("probes")["imports"]["tools"]
    others = (name for name in installed if name not in tools and not is_runtime_part(name))
    return (name for name in others if name not in required)


def _list_names(name: str, prefix: Prefix, installed: Mapping[str, Distribution]) -> list[str]:
    """Return the distributions of a requested package. conda's name may be another."""
    records = () if name in installed else prefix.root.glob(f"conda-meta/{name}-[0-9]*.json")
    folders = {Path(file).parent.name for record in records for file in _list_files(record)}
    return [name, *(other for other, found in installed.items() if found.folder.name in folders)]


def _list_files(record: Path) -> list[str]:
    try:
        return list(json.loads(read_text_or_empty(record))["files"])
    except (ValueError, KeyError, TypeError):
        return []
