"""The requirement lines after which pip and uv take exactly the plan's wheels."""

from collections.abc import Iterator
from typing import NamedTuple

from packaging.utils import canonicalize_name

from gpuresolve.catalog.projects import Projects
from gpuresolve.catalog.python import evaluate_marker
from gpuresolve.catalog.specs import replace_specifier
from gpuresolve.emit.header import format_header
from gpuresolve.emit.options import RenderOptions
from gpuresolve.emit.templating import fill, shell_line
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
    def every(self) -> list[PinLine]:
        return [*self.frameworks, *self.others]

    @property
    def options(self) -> list[tuple[str, str]]:
        pages = (("--find-links", pin.find_links) for pin in self.every if pin.find_links)
        return list(dict.fromkeys([*self.indexes, *pages]))

    @property
    def flags(self) -> list[str]:
        """pip keeps an installed build of the same version, whatever URL it is given."""
        again = any(pin.once_installed for pin in self.frameworks)
        return ["--force-reinstall"] * again + ["--no-deps"] * self.no_deps

    def arguments(self) -> list[str]:
        """For `pip install`."""
        return [
            *(word for option in self.options for word in option),
            *(pin.requirement for pin in self.every),
        ]


def collect_pins(plan: Plan, settings: RenderOptions, *, in_conda_file: bool = False) -> PinLines:
    """conda-lock crashes on `--find-links` and loosens `===`, so conda files get URLs and `==`."""
    wheels = [build for build in plan.builds if build.is_wheel]
    frameworks = [
        *(_pin(build, plan, settings, in_conda_file) for build in wheels),
        *(PinLine(f"{library.name}=={library.version}") for library in plan.libraries),
        *(
            PinLine(each.requirement, reason=each.reason)
            for each in plan.constraints
            if not each.conda
        ),
    ]
    added = plan.additions
    others = [*_others(plan, settings.catalog.projects), *map(PinLine, added.requirements)]
    return PinLines(frameworks, others, added.options, added.no_deps)


def _best_file(build: Candidate, plan: Plan, settings: RenderOptions) -> File | None:
    from gpuresolve.catalog.tags import select_compatible_wheels

    files = [
        (file, file.name)
        for file in settings.catalog.list_files(build)
        if plan.python in file.pythons or not file.pythons
    ]
    return next(
        iter(select_compatible_wheels(files, plan.target.runtime._replace(python=plan.python))),
        None,
    )


def _pin(build: Candidate, plan: Plan, settings: RenderOptions, in_conda_file: bool) -> PinLine:
    extras = sorted({*build.extras, *_asked_extras(build, plan, settings.catalog.projects)})
    name = f"{build.name}[{','.join(extras)}]" if extras else build.name
    pinned = f"{name}=={build.full_version}"
    if build.source is Source.PYPI:
        has_twins = (
            settings.catalog.projects[build.project].tags_variants and build.variant != NEUTRAL
        )
        return PinLine(f"{name}==={build.version}" if has_twins and not in_conda_file else pinned)
    if build.source is Source.FIND_LINKS:
        return PinLine(pinned, build.location)
    on_index = build.source is Source.VARIANT_INDEX
    if (in_conda_file or not (on_index and build.local)) and (
        file := _best_file(build, plan, settings)
    ):
        url = file.url or settings.addresses.get_variant_url(build.location, file.name)
        return PinLine(
            f"{name} @ {url}" + (f"#sha256={file.sha256}" if file.sha256 else ""),
            once_installed=pinned,
        )
    if on_index and build.local:
        return PinLine(pinned, settings.addresses.get_variant_url(build.location, build.name))
    raise OutputError(
        f"{build} can only be pinned by its file, and none is known for Python {plan.python}",
        hint=f"run `gpuresolve index update {build.project}`",
    )


def _asked_extras(build: Candidate, plan: Plan, projects: Projects) -> Iterator[str]:
    for requirement in plan.request.requirements:
        if (project := projects.find(requirement.name)) and project.name == build.project:
            # The plan's own extras stand in for those that choose CUDA.
            extras = requirement.extras
            yield from (each for each in extras if canonicalize_name(each) not in project.extras)


def _others(plan: Plan, projects: Projects) -> Iterator[PinLine]:
    """The ordinary packages asked for, at the versions that the plan was solved with."""
    solved = {release.name: release.version for release in plan.releases}
    planned = {build.project for build in (*plan.builds, *plan.libraries)}
    for requirement in plan.request.requirements:
        project = projects.find(requirement.name)
        if (project and project.name in planned) or not evaluate_marker(
            requirement.marker, plan.target.runtime.platform, plan.python
        ):
            continue
        name = canonicalize_name(requirement.name)
        limit = f"=={solved[name]}" if name in solved else str(requirement.specifier)
        url = plan.additions.urls.get(name, requirement.url)
        yield PinLine(str(replace_specifier(requirement, f" @ {url}" if url else limit)))


def render_requirements(plan: Plan, settings: RenderOptions) -> str:
    for build in plan.builds:
        if build.source is Source.SOURCE:
            raise OutputError(
                f"{build} must be compiled, so no requirements file installs it",
                hint="use `--emit recipe`, with `--emit conda` or `--emit docker` to build in",
            )
    lines = collect_pins(plan, settings)
    install = ["pip", "install", *lines.flags, "-r", settings.file_name or "requirements.txt"]
    usage = [f"Install, on Python {plan.python}: {shell_line(install)}"]
    return fill("requirements.txt", header=format_header(plan, "pip", settings, usage), pins=lines)
