"""Load one input of `check`, and check it against a target."""

import os
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from gpuresolve.api.check_inputs import ProjectOutput
from gpuresolve.catalog.specs import get_local_tag
from gpuresolve.check.drivers import check_local_driver
from gpuresolve.check.forward_compat import apply_forward_compat
from gpuresolve.check.gaps import check_host, check_image
from gpuresolve.check.loader import check_shadowing, check_system_clashes, find_loadable
from gpuresolve.check.report import CheckReport, check_environment
from gpuresolve.environment.installed import load_prefix
from gpuresolve.environment.loading import (
    STDIN,
    InputFile,
    LoadOptions,
    load_environment,
    load_specs,
    read_input,
)
from gpuresolve.environment.packages import Environment, InstalledLibrary, IssueLog
from gpuresolve.environment.prefix import Prefix
from gpuresolve.environment.receipt import get_activated_variables
from gpuresolve.environment.releases import describe_installed
from gpuresolve.errors import InputError
from gpuresolve.machine.describe import NO_GPU, TargetOptions
from gpuresolve.machine.local import detect_system
from gpuresolve.machine.system import LocalSystem
from gpuresolve.model.candidate import Provision
from gpuresolve.model.issue import Code, Issue, Remedy
from gpuresolve.model.origin import Origin
from gpuresolve.model.request import Installer
from gpuresolve.model.target import Target
from gpuresolve.text import join_words

if TYPE_CHECKING:
    pass

ELSEWHERE = TargetOptions(gpus=[NO_GPU])


class CheckOptions(NamedTuple):
    """The options of `gpuresolve check`, beside its inputs and its target."""

    installer: str = Installer.PIP
    """The installer of the specs. A file implies its own."""
    strict: bool = False
    cpu: bool = False
    strict_driver: bool = False
    toolkit: str | None = None
    cudnn: str | None = None
    """The versions that are installed on the system, or `none`."""
    build_args: Mapping[str, str] = MappingProxyType({})
    stage: str | None = None
    run: bool = False
    run_timeout: float = 180
    imports: bool = False
    requested: Collection[str] | None = None
    """What `imports` imports beside the GPU packages; by default, all that nothing requires."""
    is_installing: bool = False
    """Whether a ROCm that is needed must be seen, here or on the target, and not only hoped for."""
    forward_compat: bool = False
    """Judge specs and files as if they ran with the cuda-compat that a plan would supply."""


class Checker:
    """Loads inputs and checks them against one target."""

    def __init__(
        self, loading: LoadOptions, given: Target | TargetOptions, options: CheckOptions
    ) -> None:
        machine = given if isinstance(given, TargetOptions) else ELSEWHERE
        self._target, self._machine, self._options = loading.target, machine, options
        self._toolkits = _parse_library(options.toolkit, "--toolkit")
        self._cudnns = _parse_library(options.cudnn, "--cudnn")
        has_gpu = any(host.used_gpus or host.driver for host in self._target.hosts)
        wants_gpu = not options.cpu and (has_gpu or any(v for v, _ in self._toolkits or ()))
        self._loading = loading._replace(wants_gpu=wants_gpu)

    def check_specs(self, requirements: Sequence[Requirement], installer: Installer) -> CheckReport:
        # Like a toolkit, a tag such as `+cu121` says that there is a GPU, though none is described.
        is_tagged = any((get_local_tag(r) or "").startswith("cu") for r in requirements)
        wants_gpu = self._loading.wants_gpu or (is_tagged and not self._options.cpu)
        loading = self._loading._replace(wants_gpu=wants_gpu)
        return self._check(load_specs(requirements, installer, loading))

    def check_file(self, path: Path | InputFile) -> CheckReport:
        """Check a file. A Path was found in a folder, so if it is unreadable the rest go on."""
        try:
            file = path if isinstance(path, InputFile) else read_input(str(path))
            return self._check(load_environment(file, self._loading), self._note_own_gpus(file))
        except InputError as error:
            if isinstance(path, InputFile):
                raise
            report, issue = CheckReport(self._target), Issue(Code.OTHER, str(error))
            report.issues.skip(Origin(str(path), 0), str(path), issue)
            return report

    def check_output(self, output: ProjectOutput) -> CheckReport:
        """Check a project's output against its own target, unless another machine is described."""
        path, own, project = output
        machine, given, options = self._machine, self._target, self._options
        target = _apply_overrides(own.target, machine, given) if machine.is_local else given
        options = options._replace(
            cpu=options.cpu or own.request.cpu,
            strict_driver=options.strict_driver or own.request.strict_driver,
        )
        variants = project.index_config.variant_index
        loading = self._loading._replace(target=target, variant_index=variants)
        checker = Checker(loading, ELSEWHERE, options)
        report = checker.check_file(path) if path.exists() else CheckReport(target)
        if message := _describe_drift(output):
            report.issues.skip_part(Origin(str(path), 0), str(path), message)
        return replace(report, project_targets={own.name: target} if machine.is_local else {})

    def check_prefix(self, prefix: Prefix) -> CheckReport:
        environment = load_prefix(prefix, self._target, self._loading.catalog)
        environment.wants_gpu = self._loading.wants_gpu
        if environment.wants_gpu:
            describe_installed(environment)
        log, options = IssueLog(), self._options
        check_shadowing(prefix, environment, log)
        if (python := prefix.root / "bin/python").is_symlink() and not python.exists():
            issue = Issue(Code.OTHER, f"its Python, {python.resolve()}, is gone")
            log.fail(environment.origin, replace(issue, remedies=(Remedy("make it anew"),)))
        if self._machine.is_local and environment.wants_gpu:
            check_local_driver(self._target, log)
        environment.variables, environment.has_all_variables = get_activated_variables(prefix), True
        system = LocalSystem(environment.variables, prefix.interpreter)
        if not (options.imports or options.run):
            return self._check(environment, log, system)
        from gpuresolve.api.proof import Proof

        is_given = self._machine is ELSEWHERE or self._machine.machines
        machine = self._target if is_given else self._machine
        # Which packages have GPU code is read only where a GPU is wanted, or they are imported.
        described = replace(environment, packages={**environment.packages}, issues=IssueLog())
        if options.imports and not environment.wants_gpu:
            describe_installed(described)
        proof = Proof(prefix, described, machine, options.run_timeout, log)
        imports = proof.import_packages(options.requested) if options.imports else []
        environment.is_imported = bool(imports)
        runs = proof.try_gpus() if options.run else []
        return replace(self._check(environment, log, system), imports=imports, runs=runs)

    def check_target(self) -> IssueLog:
        """Return the issues of a target that has no GPU for which builds can be checked."""
        log, target = IssueLog(), self._target
        if self._options.cpu:
            return log
        if not target.gpus:
            message = "no GPU was found or described, so none was checked"
            log.skip(None, "GPU", Issue(Code.NO_GPU_DETECTED, f"{message}; `--gpu NAME` names one"))
        return log

    def _note_own_gpus(self, file: InputFile) -> IssueLog:
        """Tell of the GPUs that a file lists and the target lacks. An option means to skip them."""
        log, origin = IssueLog(), Origin(file.path, 0)
        used = {gpu.arch or gpu.name for gpu in self._target.gpus}
        own = (gpu for gpu in file.reported_gpus if (gpu.arch or gpu.name) not in used)
        names = join_words(dict.fromkeys(gpu.name for gpu in own))
        if names and not self._options.cpu:
            option = f"--machine {'FILE' if file.path == STDIN else shlex.quote(file.path)}"
            issue = Issue(Code.OTHER, f"it was not checked for its own {names}; `{option}` does so")
            if self._machine.is_local:
                log.skip(origin, file.path, issue)
            else:
                log.warn(origin, issue)
        return log

    def _check(
        self,
        environment: Environment,
        found: IssueLog | None = None,
        own: LocalSystem | None = None,
    ) -> CheckReport:
        """Add the system's libraries to a copy of the environment, and run the checks on it.

        `own` is this machine as an installed environment sees it.
        """
        target, host, log = self._target, self._target.hosts[0], IssueLog()
        log.extend(environment.issues)
        log.extend(found or IssueLog())
        system, is_local = own or LocalSystem(os.environ), self._machine.is_local
        if not environment.is_image:
            # `--toolkit` is that of the target's vendor.
            stated = self._toolkits
            environment = replace(environment, toolkits=stated, rocms=stated, cudnns=self._cudnns)
        if is_local and not (environment.is_image or own):
            environment.variables = {**os.environ, **environment.variables}
        if not environment.is_for_others:
            check_system_clashes(environment, log)
        if environment.image:
            check_image(environment, environment.image, log)
        elif (is_local or own) and target.runtime.platform is detect_system().platform:
            check_host(environment, system, is_local, log)
        can_look = is_local and target.gpus and target.runtime.platform.is_linux
        must_look = any(b.libraries is Provision.SYSTEM for _, b in environment.list_builds())
        must_look |= any(c.needs for r in environment.list_gpu_releases() for c in r.gpu or ())
        if can_look and not environment.is_image:
            environment.local_system = system
        environment.standin_system = own if self._options.is_installing else None
        if environment.local_system and must_look and not environment.is_for_others:
            environment.toolkits = self._toolkits or find_loadable(
                "libcudart", host.toolkit, system
            )
            environment.cudnns = self._cudnns or find_loadable("libcudnn", host.cudnn, system)
        target = apply_forward_compat(environment, target, own, self._options.forward_compat, log)
        return check_environment(
            environment, target, log, strict_driver=self._options.strict_driver
        )


def _describe_drift(output: ProjectOutput) -> str | None:
    """Return why an output is not what the project now asks for, if it is not."""
    from gpuresolve.project.drift import find_outdated

    path, target, project = output
    if not path.exists():
        return "it does not exist; `gpuresolve lock` writes it"
    try:
        stale = [
            o
            for o in find_outdated(project, target)
            if (project.root / o.path).resolve() == path.resolve()
        ]
    except InputError as error:
        return f"whether it is up to date is unknown: {error}"
    reasons = "; ".join(reason for outdated in stale for reason in outdated.reasons)
    return reasons and f"it is out of date, until `gpuresolve lock` is run: {reasons}"


def _apply_overrides(target: Target, machine: TargetOptions, given: Target) -> Target:
    """Return a project's target with the driver, platform, Python and glibc that options give."""
    names = (name for name in ("platform", "python", "glibc") if getattr(machine, name))
    runtime = target.runtime._replace(**{name: getattr(given.runtime, name) for name in names})
    stated = ("driver", "other_driver", "driver_seen", "forward_compat") if machine.driver else ()
    fields = {name: getattr(given.hosts[0], name) for name in stated}
    if machine.jetpack:
        fields["l4t"] = given.hosts[0].l4t
    return Target(tuple(host._replace(**fields) for host in target.hosts), runtime)


def _parse_library(text: str | None, option: str) -> list[InstalledLibrary] | None:
    if text is None:
        return None
    if not isinstance(text, str):
        raise InputError(f"{option} {text!r} is not text", 'write it like "11.8", or "none"')
    if not re.fullmatch(r"(?i:none)|[0-9]{1,2}(\.[0-9]{1,4}){0,3}", text):
        raise InputError(f"{option} {text!r} is not a version", "write it like 11.8, or `none`")
    return [InstalledLibrary(None if text.isalpha() else Version(text), "the system")]
