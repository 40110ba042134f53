"""Write the requirement lines with which pip and uv take exactly the plan's wheels."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from packaging.utils import canonicalize_name

from gpuresolve.catalog.projects import Projects
from gpuresolve.catalog.python import applies_to
from gpuresolve.catalog.specs import parse_name, replace_specifier
from gpuresolve.catalog.store import Catalog
from gpuresolve.catalog.variants import RUNTIMES
from gpuresolve.emit.commands import InstallCommand
from gpuresolve.emit.header import format_header
from gpuresolve.emit.loading import list_source_builds
from gpuresolve.emit.options import RenderOptions
from gpuresolve.emit.templating import fill
from gpuresolve.errors import OutputError
from gpuresolve.model.candidate import NEUTRAL, Candidate, File, Source
from gpuresolve.model.plan import Plan
from gpuresolve.model.recipe import Compilation, SourceTree
from gpuresolve.model.request import Installer
from gpuresolve.model.versions import allows_python, parse_pep508
from gpuresolve.redaction import redact_url
from gpuresolve.vendors import get_backend


class PinLine(NamedTuple):
    requirement: str
    find_links: str | None = None
    reason: str | None = None
    once_installed: str | None = None
    """For a pin by URL: the requirement that the installed wheel meets."""
    extra_index: str | None = None


class PinLines(NamedTuple):
    frameworks: list[PinLine]
    """With their libraries and constraints."""
    others: list[PinLine]
    indexes: tuple[tuple[str, str], ...] = ()
    """pip's options from the user's own files."""
    no_deps: bool = False
    compiled: Compilation | None = None
    """Given for the step that compiles it."""
    is_isolated: bool = True
    """False where a source is built with the tools that an earlier step has installed."""
    is_editable: bool = False
    ignores_python: bool = False
    """The source declares other Pythons than the plan's."""

    @property
    def lines(self) -> list[PinLine]:
        return [*self.frameworks, *self.others]

    @property
    def has_bare_name(self) -> bool:
        """Whether a line leaves the release to pip, as where a build's own pin is unread."""
        return any(re.fullmatch(r"[\w.,\[\]-]+", pin.requirement) for pin in self.lines)

    @property
    def options(self) -> list[tuple[str, str]]:
        pages = (("--find-links", pin.find_links) for pin in self.lines if pin.find_links)
        whole = (("--extra-index-url", pin.extra_index) for pin in self.lines if pin.extra_index)
        return list(dict.fromkeys([*self.indexes, *whole, *pages]))

    @property
    def flags(self) -> list[str]:
        """Options for pip, which keeps an installed build of the same version from any URL."""
        again = (self.compiled and self.no_deps) or any(pin.once_installed for pin in self.lines)
        return (
            ["--force-reinstall"] * bool(again)
            + self.image_flags
            + ["--no-cache-dir"] * bool(self.compiled)
        )

    @property
    def image_flags(self) -> list[str]:
        """Those of them that an empty environment with no cache needs too."""
        compiled = [self.compiled.package] if self.compiled else []
        is_bound = not self.is_isolated or (self.compiled and not self.compiled.is_isolated)
        return (
            ["--no-deps"] * self.no_deps
            + ["--no-build-isolation"] * bool(is_bound)
            + [f"--no-binary={p.name}" for p in compiled if p.replaces_wheel]
            + ["--ignore-requires-python"] * self.ignores_python
        )

    @property
    def variables(self) -> Mapping[str, str]:
        return self.compiled.variables if self.compiled else {}

    def as_installed(self) -> "PinLines":
        """Return the lines in a form that what an earlier step has installed meets."""
        frameworks = [PinLine(pin.once_installed or pin.requirement) for pin in self.frameworks]
        return self._replace(frameworks=frameworks)

    @property
    def arguments(self) -> list[str]:
        """The arguments of `pip install`."""
        return [
            *chain(*self.options),
            *["-e"] * self.is_editable,
            *(pin.requirement for pin in self.lines),
        ]


def collect_pins(plan: Plan, options: RenderOptions, *, in_conda_file: bool = False) -> PinLines:
    """Return the lines for pip.

    A conda file gets URLs and `==`, since conda-lock crashes on `--find-links` and loosens `===`.
    """
    wheels = [build for build in plan.builds if build.is_wheel]
    # A range would make pip fetch the source of a package that another line, or step, settles.
    settled = {r.name for r in plan.releases if r.wheel_source}
    settled.update(compiled.package.name for compiled in plan.compiled_releases)
    limits = (c for c in plan.constraints if not (c.conda or parse_name(c.requirement) in settled))
    frameworks = [
        *(_pin_build(build, plan, options, in_conda_file) for build in wheels),
        *map(PinLine, plan.plugins),
        *dict.fromkeys(pin for build in wheels for pin in _list_own_packages(build, options)),
        *(PinLine(f"{library.name}=={library.version}") for library in plan.libraries),
        *(PinLine(c.requirement, reason=c.reason) for c in limits),
    ]
    additions, projects = plan.additions, options.catalog.projects
    others = [
        *dict.fromkeys(_pin_other_packages(plan, projects)),
        *map(PinLine, additions.requirements),
    ]
    # A source's wheel without a tag has the version of its other variants, as a build by URL has.
    for wheel in (r for r in plan.releases if r.wheel_source and not r.version.local):
        for pin in [pin for pin in others if parse_name(pin.requirement) == wheel.name]:
            others.remove(pin)
            met = replace_specifier(parse_pep508(pin.requirement), f"=={wheel.version}")
            frameworks.append(pin._replace(once_installed=str(met)))
    return PinLines(frameworks, others, additions.options, additions.no_deps)


class Steps(NamedTuple):
    """The runs of pip that install a plan.

    pip builds all before it installs any, and apart from the environment, so one run would compile
    against no framework or against another.
    """

    before: list[PinLines]
    main: PinLines
    """The run that a requirements file holds."""
    after: list[PinLines]

    def flatten(self) -> list[PinLines]:
        return [step for step in (*self.before, self.main, *self.after) if step.lines]


def split_into_steps(lines: PinLines, plan: Plan, *, in_file: bool = False) -> Steps:
    """Return what builds need and each build; then everything; then each folder and repository.

    `in_file` keeps in the main run the repositories that need no step of their own.
    """
    before, compilations = list(_prepare_old_packages(lines, plan)), plan.compiled_releases
    if compilations:
        tools = dict.fromkeys(tool for compiled in compilations for tool in compiled.tools)
        first = lines._replace(others=[_pin_release(tool, plan) for tool in tools])
        if lines.no_deps:
            names = {compiled.package.name for compiled in compilations}
            first = lines._replace(
                others=[pin for pin in lines.others if parse_name(pin.requirement) not in names]
            )
        before += [first] if first.lines else []
        before += (
            PinLines([], [_pin_release(compiled.package, plan)], lines.indexes, True, compiled)
            for compiled in compilations
        )
        lines = lines.as_installed()
    held = [tree for tree in plan.trees if in_file and tree.is_remote and not tree.built_against]
    lines = lines._replace(others=[*lines.others, *map(_pin_tree, held)])
    after = (_install_tree(tree, lines, plan) for tree in plan.trees if tree not in held)
    return Steps(before, lines, list(after))


def _prepare_old_packages(lines: PinLines, plan: Plan) -> Iterator[PinLines]:
    if plan.pip_limit and plan.request.installer is Installer.PIP:
        yield PinLines([], [PinLine(plan.pip_limit)], lines.indexes)
    for package, tools in plan.old_archives:
        yield PinLines([], list(map(PinLine, tools)), lines.indexes)
        yield PinLines([], [_pin_release(package, plan)], lines.indexes, True, is_isolated=False)


def _pin_tree(tree: SourceTree) -> PinLine:
    return PinLine(redact_url(tree.place, keep_variables=True))


def _install_tree(tree: SourceTree, lines: PinLines, plan: Plan) -> PinLines:
    compiled = next((compiled for compiled in plan.compiled if compiled.tree == tree), None)
    step = PinLines([], [_pin_tree(tree)], lines.indexes, tree.is_read, compiled)
    is_allowed = allows_python(tree.requires_python, plan.python)
    return step._replace(is_editable=tree.is_editable, ignores_python=not is_allowed)


def _pin_release(release: Candidate, plan: Plan) -> PinLine:
    url = plan.additions.urls.get(release.name)
    return PinLine(f"{release.name} @ {url}" if url else f"{release.name}=={release.version}")


def _find_best_file(build: Candidate, plan: Plan, catalog: Catalog) -> File | None:
    from gpuresolve.catalog.tags import select_compatible_wheels

    files = catalog.list_files(build)
    named = [(file, file.name) for file in files if plan.python in file.pythons or not file.pythons]
    return next(iter(select_compatible_wheels(named, plan.environment)), None)


def _pin_build(
    build: Candidate, plan: Plan, options: RenderOptions, in_conda_file: bool
) -> PinLine:
    projects, config = options.catalog.projects, options.index_config
    project = projects[build.project]
    asked = (r.extras for r in plan.request.requirements if projects.find(r.name) == project)
    # The plan's own extras stand in for those that choose CUDA.
    others = (extra for extra in chain(*asked) if canonicalize_name(extra) not in project.extras)
    extras = sorted({*build.extras, *others})
    name = f"{build.name}[{','.join(extras)}]" if extras else build.name
    pinned = f"{name}=={build.full_version}"
    if build.source is Source.PYPI:
        # Plain `==` also matches the release's other variants.
        is_ambiguous = project.tags_variants and build.variant != NEUTRAL and not in_conda_file
        return PinLine(f"{name}==={build.version}" if is_ambiguous else pinned)
    if build.source is Source.FIND_LINKS:
        return PinLine(pinned, build.location)
    if _needs_whole_index(build):
        from gpuresolve.catalog.sources import locate_index

        return PinLine(pinned, extra_index=redact_url(locate_index(build, config, options.catalog)))
    has_page = build.source is Source.VARIANT_INDEX and build.local
    if (in_conda_file or not has_page) and (file := _find_best_file(build, plan, options.catalog)):
        url = file.url or config.get_variant_url(build.location, file.name)
        fragment = f"#sha256={file.sha256}" if file.sha256 else ""
        return PinLine(f"{name} @ {url}{fragment}", once_installed=pinned)
    if has_page:
        return PinLine(pinned, config.get_variant_url(build.location, build.name))
    raise OutputError(
        f"{build} can only be pinned by its file, and none is known for Python {plan.python}",
        hint=f"run `gpuresolve index update {build.project}`",
    )


def _needs_whole_index(build: Candidate) -> bool:
    is_open = build.vendor in RUNTIMES and get_backend(build.vendor).needs_whole_index(build)
    return is_open or build.source is Source.VENDOR_INDEX


def _list_own_packages(build: Candidate, options: RenderOptions) -> Iterator[PinLine]:
    """Yield what a build requires that only its own index has. Its wheel pins their releases."""
    if build.vendor in RUNTIMES and build.location and not _needs_whole_index(build):
        for name in filter(
            get_backend(build.vendor).is_own_package, map(parse_name, build.requires)
        ):
            yield PinLine(name, options.index_config.get_variant_url(build.location, name))


def _pin_other_packages(plan: Plan, projects: Projects) -> Iterator[PinLine]:
    """Yield the ordinary packages asked for, at the versions that the plan was solved with."""
    solved = {release.name: release.version for release in plan.releases}
    planned = {build.project for build in (*plan.builds, *plan.libraries)}
    for requirement in plan.request.requirements:
        name = canonicalize_name(requirement.name)
        if projects.normalize(name) in planned or not applies_to(requirement, plan.environment):
            continue
        limit = f"=={solved[name]}" if name in solved else str(requirement.specifier)
        url = plan.additions.urls.get(name, requirement.url)
        yield PinLine(str(replace_specifier(requirement, f" @ {url}" if url else limit)))


def to_command(lines: PinLines, pip: Sequence[str] = ("pip",)) -> InstallCommand:
    return InstallCommand((*pip, "install", *lines.flags), tuple(lines.arguments), lines.variables)


def describe_install(steps: Steps, plan: Plan, main: InstallCommand) -> list[str]:
    """Return a header's lines on how to install a file, which `main` reads."""
    commands = [*map(to_command, steps.before), main, *map(to_command, steps.after)]
    texts = [command.format(plan.environment.platform) for command in commands]
    if len(texts) == 1:
        return [f"Install, on Python {plan.python}: {texts[0]}"]
    alone = "this file" if steps.after else "the last"
    title = f"Install, on Python {plan.python}, in these steps; {alone} alone would not do:"
    return [title, *(f"    {text}" for text in texts)]


def render_requirements(plan: Plan, options: RenderOptions) -> str:
    for build in list_source_builds(plan):
        hint = "use `--emit recipe`, with `--emit conda` or `--emit docker` to build in"
        raise OutputError(f"{build} must be compiled, so no requirements file installs it", hint)
    lines = collect_pins(plan, options)
    steps, name = (
        split_into_steps(lines, plan, in_file=True),
        options.file_name or "requirements.txt",
    )
    install = InstallCommand(("pip", "install", *steps.main.flags, "-r", name))
    header = format_header(plan, "pip", options, describe_install(steps, plan, install))
    return fill("requirements.txt", header=header, pins=lines._replace(others=steps.main.others))


def split_lock_into_steps(plan: Plan, options: RenderOptions) -> Steps:
    """Return the runs around that of a lock, whose own lines need not be known."""
    # A project's lock must be the same in every checkout.
    portable = (
        o for o in plan.additions.options if not (options.root and o[1].startswith("file:"))
    )
    lines = PinLines([], [], tuple(portable))
    return split_into_steps(collect_pins(plan, options) if plan.compiled_releases else lines, plan)


def describe_later_steps(plan: Plan, options: RenderOptions, pip: Sequence[str]) -> Iterator[str]:
    """Yield a header's line for each folder and repository, which no lock can hold."""
    for step in split_lock_into_steps(plan, options).after if plan.trees else ():
        yield f"Then: {to_command(step, pip).format(plan.environment.platform)}"
