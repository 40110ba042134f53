"""The requirement lines after which pip and uv take exactly the plan's wheels."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from packaging.utils import canonicalize_name

from gpuresolve.catalog.projects import find_project, projects
from gpuresolve.emit.settings import Settings
from gpuresolve.errors import OutputError
from gpuresolve.model.build import NEUTRAL, Build, File, Source
from gpuresolve.model.plan import Plan
from gpuresolve.solve.environment import holds
from gpuresolve.solve.specs import with_specifier


class Pin(NamedTuple):
    requirement: str
    find_links: str | None = None
    reason: str | None = None
    once_installed: str | None = None
    """For a pin by URL: the requirement that the installed wheel meets."""


class Pins(NamedTuple):
    frameworks: list[Pin]
    """With their libraries and constraints."""
    others: list[Pin]
    indexes: tuple[tuple[str, str], ...] = ()
    """pip's options from the user's own files."""
    no_deps: bool = False

    @property
    def every(self) -> list[Pin]:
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


def pins(plan: Plan, settings: Settings, *, in_conda_file: bool = False) -> Pins:
    """conda-lock crashes on `--find-links` and loosens `===`, so conda files get URLs and `==`."""
    wheels = [build for build in plan.builds if build.is_wheel]
    frameworks = [
        *(_pin(build, plan, settings, in_conda_file) for build in wheels),
        *(Pin(f"{library.name}=={library.version}") for library in plan.libraries),
        *(Pin(each.requirement, reason=each.reason) for each in plan.constraints if not each.conda),
    ]
    added = settings.added
    others = [*_others(plan, added.urls), *map(Pin, added.requirements)]
    return Pins(frameworks, others, added.options, added.no_deps)


def _best_file(build: Build, plan: Plan, settings: Settings) -> File | None:
    from gpuresolve.catalog.tags import compatible_wheels

    files = [
        (file, file.name)
        for file in settings.catalog.files(build)
        if plan.python in file.pythons or not file.pythons
    ]
    return next(
        iter(compatible_wheels(files, plan.target.runtime._replace(python=plan.python))), None
    )


def _pin(build: Build, plan: Plan, settings: Settings, in_conda_file: bool) -> Pin:
    extras = sorted({*build.extras, *_asked_extras(build, plan)})
    name = f"{build.name}[{','.join(extras)}]" if extras else build.name
    pinned = f"{name}=={build.full_version}"
    if build.source is Source.PYPI:
        has_twins = projects()[build.project].tags_variants and build.variant != NEUTRAL
        return Pin(f"{name}==={build.version}" if has_twins and not in_conda_file else pinned)
    if build.source is Source.FIND_LINKS:
        return Pin(pinned, build.location)
    on_index = build.source is Source.VARIANT_INDEX
    if (in_conda_file or not (on_index and build.local)) and (
        file := _best_file(build, plan, settings)
    ):
        url = file.url or settings.addresses.variant_url(build.location, file.name)
        return Pin(
            f"{name} @ {url}" + (f"#sha256={file.sha256}" if file.sha256 else ""),
            once_installed=pinned,
        )
    if on_index and build.local:
        return Pin(pinned, settings.addresses.variant_url(build.location, build.name))
    raise OutputError(
        f"{build} can only be pinned by its file, and none is known for Python {plan.python}",
        hint=f"run `gpuresolve index update {build.project}`",
    )


def _asked_extras(build: Build, plan: Plan) -> Iterator[str]:
    for requirement in plan.request.requirements:
        if (project := find_project(requirement.name)) and project.name == build.project:
            # The plan's own extras stand in for those that choose CUDA.
            extras = requirement.extras
            yield from (each for each in extras if canonicalize_name(each) not in project.extras)


def _others(plan: Plan, urls: Mapping[str, str]) -> Iterator[Pin]:
    """The ordinary packages asked for, at the versions that the plan was solved with."""
    solved = {release.name: release.version for release in plan.releases}
    planned = {build.project for build in (*plan.builds, *plan.libraries)}
    for requirement in plan.request.requirements:
        project = find_project(requirement.name)
        if (project and project.name in planned) or not holds(
            requirement.marker, plan.target.runtime.platform, plan.python
        ):
            continue
        name = canonicalize_name(requirement.name)
        limit = f"=={solved[name]}" if name in solved else str(requirement.specifier)
        url = urls.get(name, requirement.url)
        yield Pin(str(with_specifier(requirement, f" @ {url}" if url else limit)))
