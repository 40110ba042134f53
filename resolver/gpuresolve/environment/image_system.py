"""Work out which system packages a Dockerfile's stage has, and whether its steps find git."""

import re
from collections.abc import Iterator

from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.system import HEADERS, get_provider
from gpuresolve.environment.packages import ImageSystem, IssueLog
from gpuresolve.manifests.docker.shell import BuildStage
from gpuresolve.manifests.parsed import InstallStep, LocatedText
from gpuresolve.model.issue import Code, Issue, Remedy
from gpuresolve.text import join_truncated

_VERBS = ("update", "install", "upgrade", "dist-upgrade", "clean", "autoclean", "autoremove")
_PYTHON = r"^python3\.\d+"


def read_image_system(stage: BuildStage) -> ImageSystem:
    table, base = load_table("debian")["packages"], stage.base.value.lower()
    rows = (row for row in load_table("system")["images"] if re.search(row["pattern"], base))
    held = next((row["holds"] for row in rows), None)
    words = [word.value for word in stage.system_packages]
    named = [
        re.sub(_PYTHON, "python3", word.partition("=")[0]).removesuffix("t64")
        for word in words
        if not (word.startswith("-") or word in _VERBS)
    ]
    keys = ["always"] + ["recommended"] * ("--no-install-recommends" not in words)
    packages = {p for name in named for key in keys for p in table.get(name, {}).get(key, ())}
    packages.update(p for name in held or () for p in table[name].get("always", ()))
    from_conda = {spec.name for step in stage.steps for spec in step.manifest.conda}
    for provider in map(get_provider, load_table("system")["providers"]["by_name"]):
        if provider.conda in from_conda:
            packages.update(provider.debian)
    if not any(name.startswith("python3") for name in named) or from_conda:
        packages.update(get_provider(HEADERS).debian)  # Any Python but Debian's has its headers.
    unknown = [stage.base.value] * (held is None) + [name for name in named if name not in table]
    unknown += sorted(name for name in from_conda if re.search(r"compiler|^g(cc|xx)_", name))
    variables = (name for name, text in stage.environment.items() if text.value not in ("", "0"))
    return ImageSystem(frozenset(packages), tuple(dict.fromkeys(unknown)), frozenset(variables))


def check_git(last: BuildStage, log: IssueLog) -> None:
    """Check that each stage which installs from a repository has git."""
    for stage in (last, *last.builders):
        copied = {id(step) for builder in stage.builders for step in builder.steps}
        own = (step for step in stage.steps if id(step) not in copied)
        line = next((line for step in own for line in _list_repositories(step)), None)
        if line is None or "git" in (system := read_image_system(stage)).packages:
            continue
        remedies = (Remedy("before it, run `apt-get install git ca-certificates`"),)
        issue = Issue(Code.BUILD_TOOLCHAIN, "pip needs git for this line", (line.value,), remedies)
        if system.unknown:
            words = f"{issue.message}; whether {join_truncated(system.unknown)} has it is unknown"
            log.skip_part(line.origin, "git", words)
        else:
            log.fail(line.origin, issue)


def _list_repositories(step: InstallStep) -> Iterator[LocatedText]:
    named = (LocatedText(e.requirement.url or "", e.origin) for e in step.manifest.requirements)
    lines = (*step.manifest.unnamed, *named)
    return (line for line in lines if re.match(r"(-e )?git\+", line.value))
