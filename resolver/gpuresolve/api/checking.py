"""Check environments, files and specs against a target."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from gpuresolve.catalog.bundled import require_project
from gpuresolve.catalog.data import load_table
from gpuresolve.catalog.specs import parse_spec
from gpuresolve.catalog.store import Catalog
from gpuresolve.check.loader import check_shadowing, check_system_clashes, find_loadable
from gpuresolve.check.probe import run_frameworks
from gpuresolve.check.report import CheckReport, check_environment
from gpuresolve.compat.issues import PackageIssue
from gpuresolve.environment.contents import Environment, InstalledLibrary, IssueLog
from gpuresolve.environment.loading import LoadOptions, load_environment, load_specs
from gpuresolve.environment.prefix import Prefix, find_active_prefix, find_prefix, load_prefix
from gpuresolve.errors import InputError
from gpuresolve.index_config import DEFAULT_VARIANT_INDEX
from gpuresolve.machine.describe import TargetOptions, build_target
from gpuresolve.model.candidate import Provision
from gpuresolve.model.issue import Code, Issue, Remedy
from gpuresolve.model.origin import Origin
from gpuresolve.model.request import Installer
from gpuresolve.model.target import Target

_LONGEST_RUN = 86400


class CheckOptions(NamedTuple):
    """The options of `gpuresolve check`, beside its inputs and its target."""

    installer: Installer = Installer.PIP
    """The installer of the specs. A file implies its own."""
    cpu: bool = False
    strict_driver: bool = False
    toolkit: str | None = None
    cudnn: str | None = None
    """The versions that are installed on the system, or `none`."""
    build_args: Mapping[str, str] = MappingProxyType({})
    stage: str | None = None
    run: bool = False
    run_timeout: float = 180
    variant_index: str = DEFAULT_VARIANT_INDEX


def check(
    paths: Sequence[str],
    specs: Sequence[str],
    machine: TargetOptions,
    options: CheckOptions,
    catalog: Catalog,
    warn: Callable[[str], None] = lambda _: None,
) -> CheckReport:
    """Return the report on paths and specs. With neither, check the active environment."""
    if [*paths, *machine.machines].count("-") > 1:
        raise InputError("standard input can be read only once")
    if not 0 < options.run_timeout <= _LONGEST_RUN:
        raise InputError(f"--run-timeout must be between 0 and {_LONGEST_RUN} seconds")
    inputs = [found for path in paths for found in _find_inputs(path)]
    inputs = inputs if paths or specs else [find_active_prefix()]
    if options.run and not any(isinstance(found, Prefix) for found in inputs):
        hint = "name its folder, or activate it"
        raise InputError("--run needs an installed environment", hint)
    requirements = list(map(parse_spec, specs))
    if requirements and not any(catalog.projects.find(r.name) for r in requirements):
        require_project(requirements[0])
    target = build_target(machine, warn, need_gpu=False)
    checker, report = _Checker(target, machine, options, catalog), CheckReport(target)
    if requirements:
        report.extend(checker.check_specs(requirements))
    for found in inputs:
        if isinstance(found, Prefix):
            report.extend(checker.check_prefix(found))
        else:
            report.extend(checker.check_file(found))
    report.issues.extend(checker.check_target())
    return report


def _find_inputs(name: str) -> Sequence[Prefix | Path | str]:
    """Return the environment or the file that a name means, or else the files in its folder."""
    path = Path(name)
    try:
        is_folder = name != "-" and path.is_dir()
        is_python = re.fullmatch(r"python[\d.]*t?(\.exe)?", path.name) and path.is_file()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {name!r}: {error}") from error
    if (is_folder or is_python) and (prefix := find_prefix(path)):
        return [prefix]
    if not is_folder:
        return [name]
    patterns = load_table("installers")["project_files"]["patterns"]
    files = sorted({file for pattern in patterns for file in path.glob(pattern) if file.is_file()})
    if not files:
        raise InputError(
            f"{name} is not a Python environment, and has no file that says what to install",
            hint="name a venv, a conda prefix, a requirements file, a lock or a Dockerfile",
        )
    return [file for file in files if file.stat().st_size]


class _Checker:
    """Loads inputs and checks them against one target."""

    def __init__(
        self, target: Target, machine: TargetOptions, options: CheckOptions, catalog: Catalog
    ) -> None:
        self._target, self._machine, self._options = target, machine, options
        self._toolkits = _parse_library(options.toolkit, "--toolkit")
        self._cudnns = _parse_library(options.cudnn, "--cudnn")
        has_nvidia = any(host.supported_gpus or host.driver for host in target.hosts)
        wants_gpu = not options.cpu and (has_nvidia or any(v for v, _ in self._toolkits or ()))
        self._loading = LoadOptions(
            target, catalog, wants_gpu, options.variant_index, options.build_args, options.stage
        )

    def check_specs(self, requirements: Sequence[Requirement]) -> CheckReport:
        return self._check(load_specs(requirements, self._options.installer, self._loading))

    def check_file(self, path: Path | str) -> CheckReport:
        """Check a file. A Path was found in a folder, so if it is unreadable the rest go on."""
        try:
            return self._check(load_environment(str(path), self._loading))
        except InputError as error:
            if isinstance(path, str):
                raise
            report, issue = CheckReport(self._target), Issue(Code.OTHER, f"not checked: {error}")
            report.issues.skip(Origin(str(path), 0), str(path), issue)
            return report

    def check_prefix(self, prefix: Prefix) -> CheckReport:
        environment = load_prefix(prefix, self._target, self._loading.catalog)
        environment.wants_gpu = self._loading.wants_gpu
        host, log, runs = self._target.hosts[0], IssueLog(), []
        check_shadowing(prefix, environment, log)
        if (
            self._machine.is_local
            and environment.wants_gpu
            and host.supported_gpus
            and not host.driver
        ):
            message = f"{host.supported_gpus[0].name} is there, but no driver answers for it"
            remedy = Remedy("install or reload the driver; start a container with `--gpus all`")
            log.fail(None, Issue(Code.DRIVER_NOT_LOADED, message, (), (remedy,)))
        if self._options.run:
            explain = partial(self._diagnose, environment)
            runs = run_frameworks(prefix, environment, self._options.run_timeout, explain, log)
        return replace(self._check(environment, log), runs=runs)

    def check_target(self) -> IssueLog:
        """Return the issues of a target that has no GPU for which builds can be checked."""
        log, target = IssueLog(), self._target
        remedies = (Remedy("if the GPU is not to be used, check with --cpu"),)
        for gpu in () if self._options.cpu else target.unsupported_gpus:
            issue = PackageIssue.OTHER_VENDOR().with_prefix(gpu.name)
            log.fail(None, replace(issue, remedies=remedies))
        if not (self._options.cpu or target.gpus or target.unsupported_gpus):
            message = "no NVIDIA GPU was found or described, so none was checked"
            log.skip(None, "GPU", Issue(Code.NO_GPU_DETECTED, f"{message}; `--gpu NAME` names one"))
        return log

    def _check(self, environment: Environment, found: IssueLog | None = None) -> CheckReport:
        """Add the system's libraries to a copy of the environment, and run the checks on it."""
        target, host, log = self._target, self._target.hosts[0], IssueLog()
        log.extend(environment.issues)
        log.extend(found or IssueLog())
        if not environment.is_image:
            environment = replace(environment, toolkits=self._toolkits, cudnns=self._cudnns)
        check_system_clashes(environment, log)
        can_look = self._machine.is_local and target.gpus and target.runtime.platform.is_linux
        must_look = any(b.libraries is Provision.SYSTEM for _, b in environment.list_builds())
        if can_look and must_look and not environment.is_image:
            environment.toolkits = self._toolkits or find_loadable("libcudart", host.toolkit)
            environment.cudnns = self._cudnns or find_loadable("libcudnn", host.cudnn)
        return check_environment(
            environment, target, log, strict_driver=self._options.strict_driver
        )

    def _diagnose(self, environment: Environment, output: str) -> Issue | None:
        """Return the likeliest cause that a failed probe's output shows."""
        from gpuresolve.diagnose.diagnosis import diagnose

        specs = [f"{build.name}=={build.full_version}" for _, build in environment.list_builds()]
        machine = self._machine._replace(machines=())
        findings = diagnose([output], specs, machine, environment.catalog).findings
        return next((finding for finding in findings if finding.line), None)


def _parse_library(text: str | None, option: str) -> list[InstalledLibrary] | None:
    if text is None:
        return None
    if not re.fullmatch(r"(?i:none)|[0-9]{1,2}(\.[0-9]{1,4}){0,3}", text):
        raise InputError(f"{option} {text!r} is not a version", "write it like 11.8, or `none`")
    return [InstalledLibrary(None if text.isalpha() else Version(text), "the system")]
