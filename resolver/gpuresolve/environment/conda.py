"""What one `conda install` leaves in an environment."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from packaging.version import Version

from gpuresolve.catalog.bundled import BUNDLED, family_of, project_name
from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.facts import format_variant
from gpuresolve.catalog.store import Catalog
from gpuresolve.compat.rules import check_companion
from gpuresolve.environment.contents import Environment, Package, key_of
from gpuresolve.environment.matching import first_match, is_framework
from gpuresolve.environment.ranges import conda_needs, conda_range, exact_version, series
from gpuresolve.environment.wheels import installable
from gpuresolve.index_config import get_channel_name
from gpuresolve.manifests.parsed import CondaSpec, InputKind, InstallStep
from gpuresolve.model.candidate import CPU, NEUTRAL, Candidate, Provision, Source, make_cuda_code
from gpuresolve.model.issue import Code, Issue, Remedy
from gpuresolve.model.target import Target
from gpuresolve.model.versions import parse_pep508, sort_pythons
from gpuresolve.text import join_words
from gpuresolve.vendors.nvidia import tables
from gpuresolve.vendors.nvidia.rules import check_system_toolkit

_DRIVER = "__cuda"


def _facts(key: str) -> Any:
    return load_table("installers")["conda"][key]


def pinned_toolkit(contents: Environment) -> tuple[Package, Version] | None:
    """The package that fixes the environment's CUDA, and the newest release that it admits."""
    for name in (*load_table("conda")["toolkit"]["packages"], *_facts("toolkits")):
        if (package := contents.get(name)) and package.conda:
            fitting = [
                v for v in tables.list_toolkits() if not package.versions.is_disjoint(series(v))
            ]
            if fitting and fitting != tables.list_toolkits():
                return package, fitting[-1]
    return None


class CondaInstall:
    def __init__(
        self, step: InstallStep, contents: Environment, catalog: Catalog, target: Target
    ) -> None:
        self._step, self._contents, self._catalog, self._target = step, contents, catalog, target
        named = [get_channel_name(channel.value) for channel in step.manifest.channels]
        self._channels = named if "nodefaults" in named else [*named, "defaults"]

    def run(self) -> None:
        families: dict[str, dict[str, CondaSpec]] = {}
        for spec in self._step.manifest.conda:
            self._add_plain(spec)
        for spec in self._framework_specs():
            families.setdefault(family_of(spec.name), {}).setdefault(key_of(spec.name), spec)
        for family in families.values():
            self._install(family)

    def _add_plain(self, spec: CondaSpec) -> None:
        contents = self._contents
        if spec.name == "python":
            if minor := re.match(r"(?:==|~=)?([23]\.\d\d?)(?!\d|.*[|,<>])", spec.version or ""):
                names = {each.name for each in self._step.manifest.conda}
                is_free = "python-freethreading" in names or re.search(r"cp\d+t$", spec.build or "")
                python = minor[1] + ("t" if is_free else "")
                contents.runtime = contents.runtime._replace(python=python)
        elif not is_framework(spec.name) and (spec.version or not contents.get(spec.name)):
            contents.add(_package_of(spec))

    def _framework_specs(self) -> Iterator[CondaSpec]:
        specs = self._step.manifest.conda
        selectors = _facts("wants_cpu") | _facts("wants_cuda")
        yield from (s for s in specs if is_framework(s.name) and s.name not in selectors)
        for spec in specs:
            if chosen := selectors.get(spec.name):
                yield spec._replace(name=chosen)

    def _install(self, specs: dict[str, CondaSpec]) -> None:
        choices = {name: found for name, spec in specs.items() if (found := self._offered(spec))}
        first = next(iter(specs.values()))
        leader = self._contents.get(family_of(first.name))
        if choices and family_of(first.name) not in map(project_name, specs):
            if leader and leader.build:
                choices[key_of(leader.name)] = [leader.build]
            elif self._step.kind is InputKind.REQUEST:
                spec = specs[family_of(first.name)] = first._replace(
                    name=family_of(first.name), version=None, build=None
                )
                choices |= {spec.name: found} if (found := self._offered(spec)) else {}
        for build in first_match(list(choices.values()), _go_together):
            if spec_of_build := specs.get(key_of(build.name)):
                self._add_build(spec_of_build, build)

    def _add_build(self, spec: CondaSpec, build: Candidate) -> None:
        contents, is_request = self._contents, self._step.kind is InputKind.REQUEST
        how = f"for `{spec.text}`, conda takes {build}" if is_request else _as_listed(spec)
        contents.add(Package.of(build, how, spec.origin))
        if not is_request:
            return
        if _DRIVER in conda_needs(build.conda_depends) and not self._step.detects_driver:
            words = f"{build} installs only where conda sees a driver, and it sees none here"
            advice = Remedy(f"set CONDA_OVERRIDE_CUDA={build.cuda} for this command")
            contents.fail(spec.origin, Issue(Code.NO_SUCH_BUILD, words, (how,), (advice,)))
        for name, versions in conda_needs(build.conda_depends).items():
            there = contents.get(name)
            if there is None and not is_framework(name):
                how = f"{build} requires {name}"
                contents.add(Package(name, versions, how, spec.origin, conda=True))
            elif there and not there.build and not there.versions.is_disjoint(versions):
                contents.add(there._replace(versions=there.versions & versions))

    def _offered(self, spec: CondaSpec) -> list[Candidate]:
        """In conda's order: by channel, then by release, then with the newest CUDA."""
        named = [get_channel_name(spec.channel)] if spec.channel else self._channels
        if self._step.kind is not InputKind.REQUEST and not spec.channel:
            named = ["defaults"]
        if exact := self._with_build_string(spec, named if spec.channel else None):
            return exact
        for channel in named:
            known = [build for build in self._builds(spec) if build.channel == channel]
            found = self._in_order(spec, known)
            if found and not self._may_have_better(channel, spec, found[0]):
                return found
            if not self._is_known(channel, spec) and channel not in _facts("without_frameworks"):
                return self._unlisted(spec, channel)
        return self._none(spec, named)

    def _builds(self, spec: CondaSpec) -> list[Candidate]:
        project, platform = project_name(spec.name), self._contents.runtime.platform
        return [
            build
            for version in self._catalog.list_releases(project, platform)
            if version in conda_range(spec.version)
            for build in self._catalog.list_builds(project, platform, version)
            if build.channel
        ]

    def _with_build_string(
        self, spec: CondaSpec, channels: Sequence[str] | None
    ) -> list[Candidate]:
        """A whole build string tells the channel and the Python, whatever the file says."""
        return [
            replace(build, pythons=(python,) if python else ())
            for build in self._builds(spec)
            for python, text in build.conda_builds.items()
            if text == spec.build and (channels is None or build.channel in channels)
        ]

    def _in_order(self, spec: CondaSpec, builds: list[Candidate]) -> list[Candidate]:
        fitting = [self._widened(build) for build in builds if _has_build_string(build, spec)]
        if self._step.kind is InputKind.REQUEST:
            fitting = [build for build in fitting if self._suits_the_rest(build)]
            fitting = installable(fitting, self._contents.runtime) or fitting
        return sorted(fitting, key=self._preference, reverse=True)

    def _widened(self, build: Candidate) -> Candidate:
        """A channel has its release's Pythons, even where the catalog has not seen each file."""
        twins = self._catalog.list_builds(build.project, build.platform, build.version)
        return replace(build, pythons=sort_pythons(each for twin in twins for each in twin.pythons))

    def _suits_the_rest(self, build: Candidate) -> bool:
        contents, needs = self._contents, conda_needs(build.conda_depends)
        asked = {spec.name for spec in self._step.manifest.conda}
        if build.variant != NEUTRAL and self._project_wanted(
            "wants_cuda" if build.variant == CPU else "wants_cpu", build
        ):
            return False
        for name in needs.keys() & load_table("conda")["toolkit"]["packages"]:
            if (there := contents.get(name)) and there.versions.is_disjoint(needs[name]):
                return False
        return all(
            row["channel"] in self._channels or row["depends"] in asked
            for row in load_table("conda")["needs_channel"]
            if row["depends"] in needs
        )

    def _preference(self, build: Candidate) -> tuple[object, ...]:
        """A build that asks conda for a driver comes last where there is none that will do."""
        blocked = False
        if build.cuda and _DRIVER in conda_needs(build.conda_depends):
            reasons = check_system_toolkit(build.cuda, self._target).errors
            too_old = any(reason.code is Code.DRIVER_TOO_OLD for reason in reasons)
            blocked = too_old or not self._step.detects_driver
        return not blocked, build.version, build.cuda.release if build.cuda else ()

    def _is_known(self, channel: str, spec: CondaSpec) -> bool:
        """Whether the catalog lists all that the channel has: it may lack older build numbers."""
        is_whole = channel in load_table("policy")["channels"] and channel not in _facts(
            "partly_listed"
        )
        return is_whole and spec.build is None and bool(self._builds(spec))

    def _may_have_better(self, channel: str, spec: CondaSpec, best: Candidate) -> bool:
        """Whether a CPU build is the best only because the catalog lacks its twin for CUDA."""
        if spec.build or self._project_wanted("wants_cpu", best) or not self._step.detects_driver:
            return False
        return channel in _facts("partly_listed") and best.variant == CPU

    def _project_wanted(self, selectors: str, build: Candidate) -> bool:
        """Whether a package that only chooses between builds applies to this one's project."""
        chosen = (_facts(selectors).get(spec.name) for spec in self._step.manifest.conda)
        return any(name == "" or (name and project_name(name) == build.project) for name in chosen)

    def _unlisted(self, spec: CondaSpec, channel: str) -> list[Candidate]:
        """What a build string, or the toolkit beside it, tells of a build that is not listed."""
        contents, cuda = self._contents, _cuda_in(spec.build)
        version = _release_in(spec)
        is_cpu = re.search(_facts("cpu_build"), spec.build or "") and not cuda
        is_leader = family_of(spec.name) == project_name(spec.name)
        if is_leader and not (cuda or is_cpu) and (pinned := pinned_toolkit(contents)):
            cuda = pinned[1]
        if version and (cuda or is_cpu):
            return [
                Candidate(
                    project=project_name(spec.name),
                    name=spec.name,
                    version=version,
                    variant=format_variant(cuda),
                    platform=contents.runtime.platform,
                    source=Source.CONDA,
                    location=channel,
                    libraries=Provision.PACKAGES,
                    gpu=make_cuda_code(cuda),
                )
            ]
        contents.add(_package_of(spec))
        words = f"the catalog cannot tell which build the channel {channel} has for `{spec.text}`"
        contents.warn(spec.origin, Issue(Code.UNVERIFIED_BUILD, words))
        return []

    def _none(self, spec: CondaSpec, channels: Sequence[str]) -> list[Candidate]:
        searched = join_words(each for each in channels if each != "nodefaults") or "no channel"
        words = f"{searched}: no build of `{spec.text}` goes with the other packages"
        kinds = join_words(dict.fromkeys(f"{b.variant} ({b.channel})" for b in self._builds(spec)))
        version = _release_in(spec)
        about = parse_pep508(project_name(spec.name) + (f"=={version}.*" if version else ""))
        evidence = (f"it comes as {kinds}",) if kinds else ()
        self._contents.fail(spec.origin, Issue(Code.NO_SUCH_BUILD, words, evidence), about)
        return []


def _as_listed(spec: CondaSpec) -> str:
    return f"`{spec.text}` is listed"


def _package_of(spec: CondaSpec) -> Package:
    versions, version = conda_range(spec.version), exact_version(spec.version)
    package = Package(spec.name, versions, _as_listed(spec), spec.origin, version, conda=True)
    return package._replace(series=_release_in(spec))


def _release_in(spec: CondaSpec) -> Version | None:
    """1.7 for `==1.7` and for `1.7.*`."""
    return exact_version(f"=={(spec.version or '').lstrip('=').removesuffix('.*')}")


def _cuda_in(build_string: str | None) -> Version | None:
    match = re.search(_facts("cuda_build"), build_string or "")
    return Version(f"{match[1]}.{match[2]}") if match else None


def _has_build_string(build: Candidate, spec: CondaSpec) -> bool:
    """Another build number of the same variant counts."""
    if spec.build is None or any(fnmatchcase(s, spec.build) for s in build.conda_builds.values()):
        return True
    if cuda := _cuda_in(spec.build):
        return build.cuda == cuda
    return build.variant == CPU and bool(re.search(_facts("cpu_build"), spec.build))


def _go_together(companion: Candidate, leader: Candidate) -> bool:
    return not any(check_companion(companion, leader, BUNDLED))
