"""Write the requirement lines with which pip and uv take exactly the plan's wheels."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from packaging.utils import canonicalize_name

from gpuresolve.catalog.projects import Projects
from gpuresolve.catalog.python import applies_to
from gpuresolve.catalog.specs import replace_specifier
from gpuresolve.catalog.store import Catalog
from gpuresolve.emit.header import format_header
from gpuresolve.emit.loading import list_source_builds
from gpuresolve.emit.options import RenderOptions
from gpuresolve.emit.templating import fill, shell_join
from gpuresolve.errors import OutputError
from gpuresolve.model.candidate import NEUTRAL, Candidate, File, Source
from gpuresolve.model.plan import Plan


class PinLine(NamedTuple):
    requirement: str
    find_links: str | None = None
    reason: str | None = None
    once_installed: str | None = None
    """For a pin by URL: the requirement that the installed wheel meets."""


class PinLines(NamedTuple):
    frameworks: list[PinLine]
    """With their libraries and constraints."""
    others: list[PinLine]
    indexes: tuple[tuple[str, str], ...] = ()
    """pip's options from the user's own files."""
    no_deps: bool = False

    @property
    def lines(self) -> list[PinLine]:
        return [*self.frameworks, *self.others]

    @property
    def options(self) -> list[tuple[str, str]]:
        pages = (("--find-links", pin.find_links) for pin in self.lines if pin.find_links)
        return list(dict.fromkeys([*self.indexes, *pages]))

    @property
    def flags(self) -> list[str]:
        """Options for pip, which keeps an installed build of the same version from any URL."""
        again = any(pin.once_installed for pin in self.frameworks)
        return ["--force-reinstall"] * again + ["--no-deps"] * self.no_deps

    @property
    def arguments(self) -> list[str]:
        """The arguments of `pip install`."""
        return [*chain(*self.options), *(pin.requirement for pin in self.lines)]


def collect_pins(plan: Plan, options: RenderOptions, *, in_conda_file: bool = False) -> PinLines:
    """Return the lines for pip.

    A conda file gets URLs and `==`, since conda-lock crashes on `--find-links` and loosens `===`.
    """
    wheels = [build for build in plan.builds if build.is_wheel]
    frameworks = [
        *(_pin_build(build, plan, options, in_conda_file) for build in wheels),
        *(PinLine(f"{library.name}=={library.version}") for library in plan.libraries),
        *(PinLine(c.requirement, reason=c.reason) for c in plan.constraints if not c.conda),
    ]
    additions, projects = plan.additions, options.catalog.projects
    others = [*_pin_other_packages(plan, projects), *map(PinLine, additions.requirements)]
    return PinLines(frameworks, others, additions.options, additions.no_deps)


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


def render_requirements(plan: Plan, options: RenderOptions) -> str:
    for build in list_source_builds(plan):
        hint = "use `--emit recipe`, with `--emit conda` or `--emit docker` to build in"
        raise OutputError(f"{build} must be compiled, so no requirements file installs it", hint)
    lines = collect_pins(plan, options)
    install = ["pip", "install", *lines.flags, "-r", options.file_name or "requirements.txt"]
    usage = [f"Install, on Python {plan.python}: {shell_join(install)}"]
    return fill("requirements.txt", header=format_header(plan, "pip", options, usage), pins=lines)
