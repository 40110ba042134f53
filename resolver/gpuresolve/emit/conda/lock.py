"""Solve and write a conda-lock.yml. conda-lock solves conda's part, and we solve pip's.

conda-lock's solver for pip would download whole wheels, and run the code of source archives.
"""

import contextlib
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import yaml
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from rattler import MatchSpec, VersionSpec
from rattler import Version as CondaVersion

from gpuresolve.catalog.data import load_table
from gpuresolve.emit.conda.environment import build_conda_environment
from gpuresolve.emit.conda.solver import run_conda_lock
from gpuresolve.emit.lock_header import check_links, collect_lock_facts, format_lock_header
from gpuresolve.emit.options import RenderOptions
from gpuresolve.emit.templating import shell_join
from gpuresolve.errors import ExternalError, OutputError
from gpuresolve.model.files import LocationKind
from gpuresolve.model.plan import Plan, ResolvedPackage
from gpuresolve.net.links import is_local
from gpuresolve.net.settings import get_channel_url
from gpuresolve.redaction import redact_url
from gpuresolve.vendors.nvidia import tables

_MOST_ROUNDS = 5


def solve_conda(
    plan: Plan, options: RenderOptions, pins: Sequence[str], *, offline: bool
) -> dict[str, Any]:
    """Return conda's part of a lock. It keeps those `pins` (`name=version=build`) that fit."""
    wanted = build_conda_environment(plan, options)
    config, platform = options.index_config, plan.environment.platform
    urls = {name: get_channel_url(config, name) for name in wanted.channels}
    if offline and not all(map(is_local, urls.values())):
        raise ExternalError("a conda lock cannot be made with --offline: conda reads the channels")
    specs = [_expand_channel(spec.text, options) for spec in wanted.specs]
    names = {_get_name(spec) for spec in specs}
    virtual = _get_virtual_packages(plan)
    document = _solve_with_pins(
        [pin for pin in pins if all(_is_allowed(spec, pin) for spec in specs)],
        _merge_specs(specs),
        lambda held: run_conda_lock(held, [*urls.values()], platform, virtual),
    )
    entries = _filter_reachable(document["package"], names)
    document["package"] = [{**entry, "url": redact_url(entry["url"])} for entry in entries]
    # conda-lock's own digest would differ with the pins, and so between two equal locks.
    asked = repr((sorted(spec.text for spec in wanted.specs), wanted.channels, virtual))
    document["metadata"] = {
        "content_hash": {platform.value: hashlib.sha256(asked.encode()).hexdigest()},
        "channels": [{"url": redact_url(url), "used_env_vars": []} for url in urls.values()],
        "platforms": [platform.value],
        # micromamba refuses a lock that names none.
        "sources": list(plan.request.files) or ["gpuresolve"],
    }
    return document


def _solve_with_pins(
    pins: Sequence[str], specs: Sequence[str], solve: Callable[[Sequence[str]], dict[str, Any]]
) -> dict[str, Any]:
    """Solve with the pins, freeing those that a conflict names: conda cannot merely prefer one."""
    for _ in range(_MOST_ROUNDS if pins else 0):
        # conda-lock keeps one spec a name, and an older pin that a spec allows is the narrower.
        held = {_get_name(spec): spec for spec in (*specs, *pins)}
        try:
            return solve([*held.values()])
        except OutputError as error:
            named = set(re.findall(r"[\w.-]+", str(error)))
        unnamed = [pin for pin in pins if _get_name(pin) not in named]
        if len(unnamed) in (0, len(pins)):
            break
        pins = unnamed
    return solve(specs)


def _get_virtual_packages(plan: Plan) -> dict[str, str]:
    """Return what conda would detect on the least capable of the target's machines."""
    environment = plan.target.runtime
    virtual = dict(load_table("virtual_packages")[environment.platform])
    if environment.platform.is_linux:
        floors = [Version(virtual["__glibc"]), *filter(None, (b.glibc for b in plan.builds))]
        virtual["__glibc"] = str(environment.glibc or max(floors))
    drivers = [host.driver for host in plan.target.hosts if host.supported_gpus]
    maximums = [d and tables.load_branches().get(tables.get_branch(d)) for d in drivers]
    reported = min(filter(None, maximums)) if maximums and all(maximums) else None
    # The rules may have admitted a newer toolkit, by minor-version compatibility.
    cuda = max(filter(None, (reported, plan.cuda)), default=None)
    if cuda and not plan.request.cpu:
        virtual["__cuda"] = str(cuda)
    return virtual


def python_packages(document: Mapping[str, Any]) -> Mapping[str, Version]:
    """Return the packages that pip will find installed, where conda gives them the same name."""
    found = {}
    for entry in document["package"]:
        with contextlib.suppress(InvalidVersion):
            if "python" in entry["dependencies"]:
                found[str(canonicalize_name(entry["name"]))] = Version(entry["version"])
    return found


def render_conda_lock(plan: Plan, options: RenderOptions) -> str:
    document = plan.conda_lock
    installed, platform = python_packages(document), plan.environment.platform.value
    wheels = [
        package
        for package in plan.packages
        if installed.get(package.name) != package.candidate.full_version
        or package.location.kind is LocationKind.URL
    ]
    check_links(plan, wheels)
    facts = {f"gpuresolve-{key}": value for key, value in collect_lock_facts(plan).items()}
    metadata = {**document["metadata"], "custom_metadata": facts}
    entries = [*document["package"], *(_dump_pip_package(wheel, platform) for wheel in wheels)]
    whole = {"version": document["version"], "metadata": metadata, "package": entries}
    name = options.file_name or "conda-lock.yml"
    install = ["conda-lock", "install", "--name", plan.additions.name or "app", name]
    usage = f"Install: {shell_join(install)}"
    # A lock has no place for what activating the environment must set.
    activated = build_conda_environment(plan, options).variables.items()
    then = [f"Then: conda env config vars set {shell_join([f'{k}={v}'])}" for k, v in activated]
    header = format_lock_header(plan, "conda-lock", options, usage, *then)
    body = plan.additions.restore_variables(yaml.safe_dump(whole, sort_keys=False, width=1000))
    return "\n".join([*header, "", body])


def _dump_pip_package(package: ResolvedPackage, platform: str) -> dict[str, Any]:
    file = package.candidate.files[0]
    url, requires = redact_url(file.url), sorted(package.requires, key=str)
    return {
        "name": package.name,
        "version": str(package.candidate.full_version),
        "manager": "pip",
        "platform": platform,
        "dependencies": {str(canonicalize_name(r.name)): str(r.specifier) or "*" for r in requires},
        "url": url,
        "hash": {"sha256": file.sha256},
        # Without a source, installers look the name up on their own index.
        "source": {"type": "url", "url": f"{url}#sha256={file.sha256}"},
        "category": "main",
        "optional": False,
    }


def _expand_channel(spec: str, options: RenderOptions) -> str:
    """Return the spec with its channel's URL: conda would look a name up in its configuration."""
    channel, colons, rest = spec.rpartition("::")
    return f"{get_channel_url(options.index_config, channel)}::{rest}" if colons else spec


def _get_name(spec: str) -> str:
    return str(MatchSpec(spec).name.normalized)


def _merge_specs(specs: Sequence[str]) -> list[str]:
    """Return one spec for each name: conda-lock would let `numpy` undo the plan's `numpy<2`."""
    joined: dict[str, str] = {}
    for spec in specs:
        earlier, name = joined.get(_get_name(spec)), _get_name(spec)
        both = [MatchSpec(text) for text in (earlier, spec) if text]
        ranges = [match.version for match in both if match.version]
        versions = ",".join(f"({text})" if "|" in text else text for text in ranges)
        build = next((match.build for match in both if match.build), None)
        joined[name] = f"{name} {versions or '*'} {build or ''}".strip() if earlier else spec
    return list(joined.values())


def _is_allowed(spec: str, pin: str) -> bool:
    name, version, build = pin.split("=")
    wanted = MatchSpec(spec)
    fits = VersionSpec(wanted.version or "*").matches(CondaVersion(version))
    return name != _get_name(spec) or (fits and fnmatchcase(build, wanted.build or "*"))


def _filter_reachable(entries: list[dict[str, Any]], names: set[str]) -> Iterator[dict[str, Any]]:
    """Yield the entries that `names` need, and so none that only an older lock's pins brought."""
    by_name = {entry["name"]: entry for entry in entries}
    pending = list(names)
    for name in pending:
        fresh = set(by_name.get(name, {}).get("dependencies", ())) - names
        names = names | fresh
        pending += fresh
    return (entry for entry in entries if entry["name"] in names)
