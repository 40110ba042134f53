"""The Client, which holds the settings of a run and offers everything that the command does."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpuresolve.api.planning import PlanJob, run_job, suggesting_names
from gpuresolve.catalog.specs import parse_spec
from gpuresolve.catalog.store import Catalog
from gpuresolve.emit.formats import FORMATS, IMAGES, OutputFormat, render_plan
from gpuresolve.emit.options import RenderOptions
from gpuresolve.errors import ExternalError, GpuResolveError, InputError
from gpuresolve.index_config import DEFAULT_VARIANT_INDEX, IndexConfig, parse_location
from gpuresolve.inputs.choices import Choices, check_source_name, make_request
from gpuresolve.inputs.files import read_manifests
from gpuresolve.inputs.request import Inputs, build_request
from gpuresolve.machine.describe import TargetOptions, build_target, detect_machine
from gpuresolve.manifests.parsed import Manifest
from gpuresolve.model.plan import Additions, EvaluatedCandidate, Plan, Refusal
from gpuresolve.model.request import DEFAULT_SEARCH_LIMIT, Installer, Request
from gpuresolve.model.target import Target
from gpuresolve.progress import report
from gpuresolve.text import join_words, strip_colours

if TYPE_CHECKING:
    from gpuresolve.api.drivers import DriverReport
    from gpuresolve.api.finding import SearchReport
    from gpuresolve.api.fleet import FleetReport
    from gpuresolve.api.installer import InstallOptions, InstallResult
    from gpuresolve.api.projects import LockResult, ProjectStatus
    from gpuresolve.catalog.store import Coverage
    from gpuresolve.check.report import CheckReport
    from gpuresolve.diagnose.diagnosis import Diagnosis
    from gpuresolve.finder.client import IndexClient
    from gpuresolve.machine.info import MachineInfo
    from gpuresolve.model.measurement import Measurement
    from gpuresolve.net.client import HttpClient
    from gpuresolve.refresh.updater import RefreshResult

Specs = str | Iterable[str | Requirement]
Paths = str | Path | Iterable[str | Path]


class NoPlanError(GpuResolveError):
    """No build runs on the target. `refusal` has each rejection and the remedies."""

    exit_status = 1

    def __init__(self, refusal: Refusal, target_name: str | None = None) -> None:
        from gpuresolve.emit.report.explanation import format_refusal

        super().__init__("\n".join(format_refusal(refusal)), hint=refusal.remedies[0].message)
        self.refusal, self.target_name = refusal, target_name


def log_warning(message: str) -> None:
    import logging

    logging.getLogger("gpuresolve").warning(message)


@dataclass(kw_only=True)
class Client:
    """The catalog and the network's settings. The network is opened at first use; close it.

    The arguments are the options of the same names. pip's and conda's configuration fill in the
    addresses that are not given. `warn` gets what the command prints as a warning.
    """

    index_url: str | None = None
    extra_index_urls: Sequence[str] = ()
    torch_index_url: str | None = None
    channel_alias: str | None = None
    channel_urls: Mapping[str, str] = field(default_factory=dict)
    source_alias: str | None = None
    source_urls: Mapping[str, str] = field(default_factory=dict)
    offline: bool = False
    timeout: float | None = None
    retries: int | None = None
    refresh: bool = False
    search_limit: int = DEFAULT_SEARCH_LIMIT
    catalog: Catalog = field(default_factory=lambda: Catalog.default())
    warn: Callable[[str], None] = log_warning

    def __post_init__(self) -> None:
        def parse(url: str | None, name: str) -> str | None:
            return url and parse_location(url, name)

        if (self.timeout is not None and self.timeout <= 0) or (self.retries or 0) < 0:
            raise InputError("timeout must be above 0, and retries 0 or more")
        if not (isinstance(self.search_limit, int) and self.search_limit > 0):
            raise InputError("search_limit must be a whole number above 0")
        for name in self.source_urls:
            check_source_name(name, self.catalog)
        extras = self.extra_index_urls
        extras = [extras] if isinstance(extras, str) else extras
        self.index_config = IndexConfig(
            parse(self.index_url, "index_url"),
            tuple(parse_location(url, "extra_index_urls") for url in extras),
            parse(self.torch_index_url, "torch_index_url") or DEFAULT_VARIANT_INDEX,
            parse(self.channel_alias, "channel_alias"),
            {name: parse_location(url, "channel_urls") for name, url in self.channel_urls.items()},
            inherit=True,
            source_alias=parse(self.source_alias, "source_alias"),
            source_urls={n: parse_location(u, "source_urls") for n, u in self.source_urls.items()},
        )
        self._connections: list[IndexClient] = []

    def __repr__(self) -> str:
        return f"Client({self.index_config!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections, and stop what is being fetched ahead."""
        while self._connections:
            self._connections.pop().close()

    def resolve(
        self,
        requirements: Specs = (),
        target: Target | TargetOptions | None = None,
        *,
        files: Paths = (),
        for_format: str | None = None,
        devel: bool = False,
        merge_into: Path | None = None,
        **choices: Unpack[Choices],
    ) -> Plan:
        """Return the best plan for packages, most important first, and for requirement files.

        The target is this machine by default. `for_format` is the format that the plan is for,
        which a lock, `uv` and `docker` need to know. Raises NoPlanError if there is no plan.
        """
        output = _get_format(for_format or "summary")
        request = self.make_request(requirements, output.installer, choices)
        machines = self.make_target(target, request, for_format)
        installer = output.installer or choices.get("installer")
        request, manifest = self.read_files(files, request, machines, installer)
        inputs = asked = self.build_inputs(request, manifest)
        paths = request.files
        reads_settings = paths or inputs.needs_index or output.is_lock or for_format == "uv"
        if reads_settings:
            from gpuresolve.inputs.warnings import warn_of_ignored_settings

            for warning in warn_of_ignored_settings(reads_pips_addresses=True):
                self.warn(warning)
        if for_format == "uv":
            from gpuresolve.inputs import uv_project

            # The solve sees all that uv will, but only what was asked for is written.
            inputs = uv_project.build_uv_inputs(asked, request, manifest, merge_into)
        options = RenderOptions(self.catalog, self.index_config, devel=devel)
        job = PlanJob(
            inputs,
            machines,
            (for_format or "summary",),
            options,
            not asked.needs_index and for_format == "uv",
        )
        if isinstance(plan := run_job(job, partial(self.connect, reuse=not self.refresh)), Refusal):
            raise NoPlanError(plan)
        if for_format == "uv":
            return uv_project.narrow_to_request(plan, asked, merge_into)
        # A plan from the catalog alone leaves the choice of an index to the installer.
        return plan if reads_settings else replace(plan, additions=Additions())

    def render(
        self,
        plan: Plan,
        form: str,
        *,
        base_image: str | None = None,
        devel: bool = False,
        file_name: str | None = None,
        merge_into: Path | None = None,
    ) -> str:
        """Return the text that `--emit` gives. Raises OutputError if no such file could install it.

        `file_name` is for the install command in its header. With `merge_into`, `uv` gives that
        pyproject.toml with the plan's settings in it; the file itself is not written.
        """
        output = _get_format(form)
        if output.installer not in (None, plan.request.installer):
            raise InputError(f"a {form} file needs a plan for {output.installer}")
        if (output.is_lock or form == "uv") and form not in plan.formats:
            raise InputError(f"this plan is not for {form}", f"resolve it with for_format={form!r}")
        options = RenderOptions(
            self.catalog, self.index_config, base_image, devel, file_name, merge_into=merge_into
        )
        return render_plan(plan, form, options)

    def install(
        self,
        requirements: Specs = (),
        target: Target | TargetOptions | None = None,
        *,
        files: Paths = (),
        options: "InstallOptions | None" = None,
        **choices: Unpack[Choices],
    ) -> "InstallResult":
        """Plan, install and check. Raises NoPlanError if there is no plan.

        If it raises, a new environment is gone, and an existing one is as it was.
        """
        from gpuresolve.api.installing import install

        request = self.make_request(requirements, None, choices)
        return install(self, request, files, target, options, choices.get("installer"))

    def sync(
        self,
        folder: str | Path | None = None,
        *,
        target: str | None = None,
        options: "InstallOptions | None" = None,
    ) -> "InstallResult":
        """Install the lock of a project's target, by default the one that fits this machine."""
        from gpuresolve.api.syncing import sync

        return sync(self, folder, target, options)

    def fix(
        self,
        prefix: str | Path | None = None,
        target: Target | TargetOptions | None = None,
        *,
        options: "InstallOptions | None" = None,
        **choices: Unpack[Choices],
    ) -> "InstallResult":
        """Mend an environment, by default the active one, with the fewest changes."""
        from gpuresolve.api.fixing import fix

        return fix(self, prefix, self.make_request((), None, choices), target, options)

    def plan_fleet(
        self,
        requirements: Specs,
        machines: TargetOptions,
        *,
        files: Paths = (),
        write_targets: str | Path | None = None,
        **choices: Unpack[Choices],
    ) -> "FleetReport":
        """Return the fewest groups of machines that each have a plan; with no packages, the kinds.

        `write_targets` is the folder of a project that gets a target for each group.
        """
        from gpuresolve.api.fleet import plan_fleet

        request = self.make_request(requirements, None, choices)
        project = None if write_targets is None else Path(write_targets)
        return plan_fleet(
            self, request, _list_paths(files), machines, choices.get("installer"), project
        )

    def advise_on_driver(
        self,
        requirements: Specs = (),
        machines: TargetOptions | None = None,
        *,
        files: Paths = (),
        to: str | None = None,
        only_pypi: bool = False,
    ) -> "DriverReport":
        """Return the drivers that serve the GPUs and the packages, or what a move `to` one does.

        `files` may be installed environments.
        """
        from gpuresolve.api.drivers import advise_on_driver

        request = self.make_request(requirements, None, {"only_pypi": only_pypi})
        return advise_on_driver(self, request, _list_paths(files), machines or TargetOptions(), to)

    def list_candidates(
        self,
        package: str | Requirement,
        target: Target | TargetOptions | None = None,
        **choices: Unpack[Choices],
    ) -> list[EvaluatedCandidate]:
        """Return how each build of a package fares; of one from an index, its newest releases."""
        from gpuresolve.api.listing import evaluate_builds, evaluate_releases

        request = make_request([parse_spec(str(package))], self.catalog, None, **choices)
        machines = self.make_target(target, request)
        catalog = self.catalog.select_for(request, machines)
        if catalog.projects.find(request.requirements[0].name):
            return list(evaluate_builds(request, machines, catalog))
        from gpuresolve.api.index_solve import check_names
        from gpuresolve.inputs.finders import make_finder

        inputs = build_request(request, Manifest(), self.index_config, self.catalog)
        finder = make_finder(inputs, machines, catalog, self.connect(self.index_config))
        with report(f"judging the releases of {request.requirements[0].name}"):
            with suggesting_names(request, self.catalog):
                check_names(request, machines, finder)
            return list(evaluate_releases(request, machines, finder))

    def has_package(self, name: str) -> bool:
        """Return whether the catalog, or an index that answers, has a package of this name."""
        from gpuresolve.net.simple_api import find_project_links

        with suppress(ExternalError), self.open_http() as http:
            return bool(
                self.catalog.projects.find(name)
                or find_project_links(http, canonicalize_name(name))
            )
        return False

    def check(
        self,
        paths: Paths = (),
        target: Target | TargetOptions | None = None,
        *,
        requirements: Specs = (),
        **options: Any,
    ) -> "CheckReport":
        """Return the report on environments, files and requirements; by default, the active one.

        The options are the fields of `CheckOptions`, such as `strict` and `run`.
        """
        from gpuresolve.api.checker import CheckOptions
        from gpuresolve.api.checking import check

        specs = list(map(str, parse_specs(requirements)))
        return check(
            self, _list_paths(paths), specs, target or TargetOptions(), CheckOptions(**options)
        )

    def check_below(
        self, folder: str | Path, target: Target | TargetOptions | None = None, **options: Any
    ) -> "SearchReport":
        """Return a report on each environment below a folder, as `check --find` does."""
        from gpuresolve.api.checker import CheckOptions
        from gpuresolve.api.finding import check_below

        return check_below(self, Path(folder), target or TargetOptions(), CheckOptions(**options))

    def diagnose(
        self,
        log: str | Path,
        target: Target | TargetOptions | None = None,
        *,
        requirements: Specs = (),
    ) -> "Diagnosis":
        """Return the causes of the errors in a log, which is text or the Path of a file.

        `requirements` are what is installed. With no target, the log and this machine tell it.
        """
        from gpuresolve.diagnose.diagnosis import diagnose
        from gpuresolve.diagnose.log import read_log

        name = "" if isinstance(log, str) else "<stdin>" if str(log) == "-" else str(log)
        chunks = [strip_colours(log)] if isinstance(log, str) else read_log(str(log))
        specs = [requirements] if isinstance(requirements, str) else list(map(str, requirements))
        return diagnose(chunks, specs, target or TargetOptions(), self.catalog, self.warn, name)

    def inspect(
        self,
        wheel: str | Path,
        *,
        deep: bool = False,
        platform: str | None = None,
        python: str | None = None,
    ) -> tuple[str, "Measurement"]:
        """Return the file name and the GPU code of a wheel, given as a path, a URL or a spec."""
        from gpuresolve.api.inspection import inspect_wheel

        return inspect_wheel(str(wheel), self.open_http, self.catalog, deep, platform, python)

    def check_project(
        self, folder: str | Path | None = None, *, targets: Collection[str] = ()
    ) -> "ProjectStatus":
        """Return which of a project's outputs are out of date, and why. It needs no network."""
        from gpuresolve.api.projects import check_project

        return check_project(folder, self.catalog, targets)

    def lock_project(
        self,
        folder: str | Path | None = None,
        *,
        upgrade: bool = False,
        upgrade_packages: Collection[str] = (),
        targets: Collection[str] = (),
    ) -> "dict[str, LockResult]":
        """Write the outdated locks of a project's targets, all or none; return each result."""
        from gpuresolve.api.projects import lock_project

        return lock_project(folder, self, upgrade, upgrade_packages, targets)

    def detect(self, machines: Paths = ()) -> "MachineInfo":
        """Return the GPUs, driver and CUDA of this machine, or of the one that files describe."""
        return detect_machine(_list_paths(machines), self.warn)

    def list_coverage(self, packages: Iterable[str] = ()) -> "list[Coverage]":
        """Return the age and extent of each of the catalog's sources, as `index status` does."""
        from gpuresolve.api.catalog import list_coverage

        return list_coverage(self.catalog, packages)

    def update_catalog(self, packages: Iterable[str] = (), **options: Any) -> "list[RefreshResult]":
        """Add what is new at the sources, as `index update` does. A new Client sees the result."""
        from gpuresolve.api.catalog import update_catalog

        return update_catalog(self, packages, **options)

    def make_request(
        self, requirements: Specs, installer: Installer | None, choices: Choices
    ) -> Request:
        """Return what is typed. `installer` is the output's."""
        request = make_request(parse_specs(requirements), self.catalog, installer, **choices)
        return request._replace(search_limit=self.search_limit)

    def read_files(
        self, files: Paths, request: Request, target: Target, chosen_installer: str | None
    ) -> tuple[Request, Manifest]:
        """Return the request with the files' names and their installer, and what they hold."""
        paths = _list_paths(files)
        manifest, paths = read_manifests(paths, request, target, self.catalog, self.warn)
        if manifest.conda and not chosen_installer:
            request = request._replace(installer=Installer.CONDA)
        return request._replace(files=tuple(paths)), manifest

    def build_inputs(self, request: Request, manifest: Manifest) -> Inputs:
        """Return both as one request. Raises InputError if that asks for nothing."""
        inputs = build_request(request, manifest, self.index_config, self.catalog)
        if not (inputs.request.requirements or inputs.conda.others or inputs.trees):
            raise InputError(
                f"there are no requirements in {join_words(request.files)}"
                if request.files
                else "nothing to plan for"
            )
        return inputs

    def open_http(self, config: IndexConfig | None = None) -> "HttpClient":
        from gpuresolve.net.client import HttpClient

        return HttpClient(
            config or self.index_config,
            offline=self.offline,
            timeout=self.timeout,
            retries=self.retries,
        )

    def connect(self, config: IndexConfig, *, reuse: bool = False) -> "IndexClient":
        """Return a connection that lasts until `close`. `reuse` takes fresh cached pages."""
        from gpuresolve.finder.client import IndexClient

        self._connections.append(connection := IndexClient(self.open_http(config)))
        connection.http.may_reuse = reuse
        return connection

    def make_target(
        self, given: Target | TargetOptions | None, request: Request, for_format: str | None = None
    ) -> Target:
        options = given or TargetOptions()
        if not isinstance(options, Target | TargetOptions):
            raise InputError(f"{given!r} is not a target", "make one with describe_target")
        target = (
            options
            if isinstance(options, Target)
            else build_target(options, self.warn, not request.cpu)
        )
        if for_format not in IMAGES:
            return target
        from gpuresolve.catalog.images import (
            check_container_reaches,
            has_older_glibc,
            to_container_target,
        )

        if not (request.cpu or (isinstance(options, TargetOptions) and options.is_local)):
            check_container_reaches(target)
        keep = has_older_glibc(target) if isinstance(options, Target) else options.glibc is not None
        return to_container_target(target, keep_glibc=keep)


def _get_format(name: str) -> OutputFormat:
    if name not in FORMATS:
        raise InputError(f"{name!r} is not a format", hint=f"use {', '.join(FORMATS)}")
    return FORMATS[name]


def _list_paths(paths: Paths) -> list[str]:
    return [str(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]


def parse_specs(specs: Specs) -> list[Requirement]:
    return [parse_spec(str(spec)) for spec in ([specs] if isinstance(specs, str) else specs)]
