"""A conda-lock.yml. conda-lock solves conda's part, and pip's part comes from our own solve.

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
from gpuresolve.emit.conda.solver import CondaDocument, run_conda_lock
from gpuresolve.emit.lock_header import check_links, lock_facts, lock_header
from gpuresolve.emit.options import RenderOptions
from gpuresolve.emit.templating import shell_line
from gpuresolve.errors import ExternalError, OutputError
from gpuresolve.model.files import LocationKind
from gpuresolve.model.plan import Plan, ResolvedPackage
from gpuresolve.net.links import is_local
from gpuresolve.net.settings import get_channel_url
from gpuresolve.redaction import redact_url
from gpuresolve.vendors.nvidia import tables

_MOST_ROUNDS = 5


def solve_conda(
    plan: Plan, settings: RenderOptions, pins: Sequence[str], *, offline: bool
) -> CondaDocument:
    """`pins` are an older lock's `name=version=build`, each kept if it still fits."""
    wanted = build_conda_environment(plan, settings)
    addresses, platform = settings.addresses, plan.target.runtime.platform
    urls = {name: get_channel_url(addresses, name) for name in wanted.channels}
    if offline and not all(map(is_local, urls.values())):
        raise ExternalError("a conda lock cannot be made with --offline: conda reads the channels")
    specs = [_located(spec.text, settings) for spec in wanted.specs]
    names = {_name(spec) for spec in specs}
    virtual = virtual_packages(plan)
    document = _keeping(
        [pin for pin in pins if all(_allows(spec, pin) for spec in specs)],
        _joined(specs),
        lambda held: run_conda_lock(held, [*urls.values()], platform, virtual),
    )
    document["package"] = [
        {**entry, "url": redact_url(entry["url"])} for entry in _reached(document["package"], names)
    ]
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


def _keeping(
    pins: Sequence[str], specs: Sequence[str], solve: Callable[[Sequence[str]], CondaDocument]
) -> CondaDocument:
    """conda cannot merely prefer a pin, so those that its report of a conflict names are freed."""
    for _ in range(_MOST_ROUNDS if pins else 0):
        # conda-lock keeps one spec a name, and an older pin that a spec allows is the narrower.
        held = {_name(spec): spec for spec in (*specs, *pins)}
        try:
            return solve([*held.values()])
        except OutputError as error:
            named = set(re.findall(r"[\w.-]+", str(error)))
        innocent = [pin for pin in pins if _name(pin) not in named]
        if len(innocent) in (0, len(pins)):
            break
        pins = innocent
    return solve(specs)


def virtual_packages(plan: Plan) -> dict[str, str]:
    """What conda would detect on the least capable of the target's machines."""
    runtime = plan.target.runtime
    virtual = dict(load_table("virtual_packages")[runtime.platform])
    if runtime.platform.is_linux:
        floors = [Version(virtual["__glibc"]), *filter(None, (b.glibc for b in plan.builds))]
        virtual["__glibc"] = str(runtime.glibc or max(floors))
    drivers = [host.driver for host in plan.target.hosts if host.supported_gpus]
    figures = [
        driver and tables.load_branches().get(tables.get_branch(driver)) for driver in drivers
    ]
    reported = min(filter(None, figures)) if figures and all(figures) else None
    # The rules may have admitted a newer toolkit, by minor-version compatibility.
    cuda = max(filter(None, (reported, plan.cuda)), default=None)
    if cuda and not plan.request.cpu:
        virtual["__cuda"] = str(cuda)
    return virtual


def python_packages(document: Mapping[str, Any]) -> Mapping[str, Version]:
    """Those that pip will find installed, so far as conda gives them the same name."""
    found = {}
    for entry in document["package"]:
        with contextlib.suppress(InvalidVersion):
            if "python" in entry["dependencies"]:
                found[str(canonicalize_name(entry["name"]))] = Version(entry["version"])
    return found


def render_conda_lock(plan: Plan, settings: RenderOptions) -> str:
    document = plan.conda_lock
    installed, platform = python_packages(document), plan.target.runtime.platform.value
    wheels = [
        package
        for package in plan.packages
        if installed.get(package.name) != package.candidate.full_version
        or package.location.kind is LocationKind.URL
    ]
    check_links(plan, wheels)
    facts = {f"gpuresolve-{key}": value for key, value in lock_facts(plan).items()}
    whole = {
        "version": document["version"],
        "metadata": {**document["metadata"], "custom_metadata": facts},
        "package": [*document["package"], *(_pip_entry(wheel, platform) for wheel in wheels)],
    }
    name = settings.file_name or "conda-lock.yml"
    install = ["conda-lock", "install", "--name", plan.additions.name or "app", name]
    usage = f"Install: {shell_line(install)}"
    # A lock has no place for what activating the environment must set.
    activated = build_conda_environment(plan, settings).variables.items()
    then = [f"Then: conda env config vars set {shell_line([f'{k}={v}'])}" for k, v in activated]
    header = lock_header(plan, "conda-lock", settings, usage, *then)
    body = plan.additions.restore_variables(yaml.safe_dump(whole, sort_keys=False, width=1000))
    return "\n".join([*header, "", body])


def _pip_entry(package: ResolvedPackage, platform: str) -> dict[str, Any]:
    file = package.candidate.files[0]
    url = redact_url(file.url)
    return {
        "name": package.name,
        "version": str(package.candidate.full_version),
        "manager": "pip",
        "platform": platform,
        "dependencies": {
            str(canonicalize_name(each.name)): str(each.specifier) or "*"
            for each in sorted(package.requires, key=str)
        },
        "url": url,
        "hash": {"sha256": file.sha256},
        # Without a source, installers look the name up on their own index.
        "source": {"type": "url", "url": f"{url}#sha256={file.sha256}"},
        "category": "main",
        "optional": False,
    }


def _located(spec: str, settings: RenderOptions) -> str:
    """conda would look a channel's bare name up in this machine's configuration."""
    channel, colons, rest = spec.rpartition("::")
    return f"{get_channel_url(settings.addresses, channel)}::{rest}" if colons else spec


def _name(spec: str) -> str:
    return str(MatchSpec(spec).name.normalized)


def _joined(specs: Sequence[str]) -> list[str]:
    """One spec a name: conda-lock would let a user's `numpy` undo the plan's `numpy<2`."""
    joined: dict[str, str] = {}
    for spec in specs:
        earlier, name = joined.get(_name(spec)), _name(spec)
        both = [MatchSpec(each) for each in (earlier, spec) if each]
        versions = ",".join(
            f"({each.version})" if "|" in each.version else each.version
            for each in both
            if each.version
        )
        build = next((each.build for each in both if each.build), None)
        joined[name] = f"{name} {versions or '*'} {build or ''}".strip() if earlier else spec
    return list(joined.values())


def _allows(spec: str, pin: str) -> bool:
    name, version, build = pin.split("=")
    wanted = MatchSpec(spec)
    fits = VersionSpec(wanted.version or "*").matches(CondaVersion(version))
    return name != _name(spec) or (fits and fnmatchcase(build, wanted.build or "*"))


def _reached(entries: list[dict[str, Any]], names: set[str]) -> Iterator[dict[str, Any]]:
    """Without what only an older lock's pins brought in."""
    by_name = {entry["name"]: entry for entry in entries}
    pending = list(names)
    for name in pending:
        fresh = set(by_name.get(name, {}).get("dependencies", ())) - names
        names = names | fresh
        pending += fresh
    return (entry for entry in entries if entry["name"] in names)
