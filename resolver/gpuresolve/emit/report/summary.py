"""A plan in a few lines for a person, ending with the command that installs it."""

from collections import Counter
from collections.abc import Iterator

from packaging.utils import canonicalize_name

from gpuresolve.catalog.python import applies_to
from gpuresolve.catalog.store import Catalog, describe_gap
from gpuresolve.emit.conda.environment import (
    build_conda_environment,
    channel_arguments,
    conda_command,
)
from gpuresolve.emit.header import driver_advice, format_target, regenerating_command
from gpuresolve.emit.loading import advice
from gpuresolve.emit.options import RenderOptions
from gpuresolve.emit.pip.requirements import collect_pins
from gpuresolve.emit.templating import fill, shell_address, shell_line
from gpuresolve.model.candidate import Candidate, Source
from gpuresolve.model.issue import Code
from gpuresolve.model.plan import Plan
from gpuresolve.model.request import Installer
from gpuresolve.model.target import Platform
from gpuresolve.text import join_truncated


def render_summary(plan: Plan, settings: RenderOptions) -> str:
    by_conda = plan.request.installer is Installer.CONDA
    rows = [
        ("Target", format_target(plan.target)),
        *((build.project, _describe_build(build)) for build in plan.builds),
        *_list_other_packages(plan, settings.catalog),
        ("Python", plan.python),
        ("CUDA", plan.cuda),
        ("cuDNN", plan.cudnn),
        ("Driver", plan.driver_floor and driver_advice(plan)),
        *(("Constraint", f"{each.requirement} ({each.reason})") for each in plan.constraints),
        *(("Note", line) for line in advice(plan, settings.catalog, sets_library_path=by_conda)),
    ]
    stated = [(label, value) for label, value in rows if value]
    return fill(
        "summary.txt",
        rows=stated,
        width=max(len(label) for label, _ in stated),
        passed_over=list(_newer_releases(plan, settings.catalog)),
        warnings=plan.warnings,
        commands=list(_commands(plan, settings)),
    )


def _list_other_packages(plan: Plan, catalog: Catalog) -> Iterator[tuple[str, str]]:
    """Yield a row for each other package that was typed or has GPU code, and one for the files'."""
    named = {release.name: str(release.version) for release in plan.named_releases}
    libraries = {
        library.name: str(library.version) for library in (*plan.libraries, *plan.releases)
    }
    listed = []
    for requirement in plan.request.requirements:
        name = canonicalize_name(requirement.name)
        if catalog.projects.find_framework(name) or not applies_to(requirement, plan.environment):
            continue
        if requirement not in plan.request.from_files:
            unpinned = f"{requirement.specifier or 'any release'} (not checked)"
            named.setdefault(name, libraries.get(name, unpinned))
        elif name not in named:
            listed.append(f"{name} {libraries.get(name, requirement.specifier)}".strip())
    yield from named.items()
    yield "Packages", join_truncated(dict.fromkeys(listed), 8)


def _describe_build(build: Candidate) -> str:
    words = str(build).removeprefix(f"{build.project} ")
    if build.sass:
        words += f", kernels for {' '.join(map(str, build.sass))}"
        words += f" ({build.evidence['archs'].grade})" if "archs" in build.evidence else ""
    return words


def _newer_releases(plan: Plan, catalog: Catalog) -> Iterator[str]:
    """Why the plan is not for the newest release that was asked for."""
    asked = {catalog.projects.normalize(r.name) for r in plan.request.requirements}
    for build in plan.builds:
        if catalog.projects[build.project].built_against in asked:
            continue  # A companion follows its framework.
        newer = [
            each
            for each in plan.rejected
            if each.project == build.project and each.version and each.version > build.version
        ]
        if newer:
            # Every release has a CPU build, which says least about why no GPU build fits.
            codes = Counter(each.code for each in newer)
            code = max(codes, key=lambda code: (code != Code.CPU_BUILD, codes[code]))
            later = f"{build.project} after {build.version}"
            if code is Code.CPU_BUILD:
                yield f"No GPU build of {later} is known for {plan.target.runtime.platform}."
            else:
                yield f"No {later} fits ({code}) among the known builds; --explain says why."
            following = min(each.version for each in newer if each.version)
            if gap := describe_gap(catalog, build.project, following):
                yield f"{gap[0].upper()}{gap[1:]}."


def _commands(plan: Plan, settings: RenderOptions) -> Iterator[str]:
    compiled = [build for build in plan.builds if build.source is Source.SOURCE]
    if not compiled or len(compiled) < len(plan.builds):
        yield from _install_commands(plan, settings)
    if compiled:
        yield regenerating_command(plan, "recipe", settings)


def _install_commands(plan: Plan, settings: RenderOptions) -> Iterator[str]:
    def command(words: list[str], addresses: list[str]) -> str:
        for_cmd = plan.target.runtime.platform is Platform.WIN_64
        return " ".join(
            [shell_line(words), *(shell_address(a, for_cmd=for_cmd) for a in addresses)]
        )

    if plan.request.installer is Installer.CONDA:
        conda = build_conda_environment(plan, settings)
        specs = [spec.text for spec in conda.specs]
        create = command(
            ["conda", "create", "-n", conda.name], [*channel_arguments(conda, settings), *specs]
        )
        yield conda_command(plan, conda, create)
        for name, value in conda.variables.items():
            setting = ["conda", "env", "config", "vars", "set", "-n", conda.name]
            yield shell_line([*setting, f"{name}={value}"])
        if conda.pins.every:
            run = ["conda", "run", "-n", conda.name, "python", "-m", "pip", "install"]
            yield command(run + ["--no-deps"] * conda.pins.no_deps, conda.pins.arguments())
    else:
        lines = collect_pins(plan, settings)
        yield command([*_python(plan), "-m", "pip", "install", *lines.flags], lines.arguments())


def _python(plan: Plan) -> list[str]:
    """Name the version unless it is the active one, so that no other Python gets the wheels."""
    runtime = plan.target.runtime
    if plan.python == runtime.active_python:
        return ["python"]
    return (
        ["py", f"-{plan.python}"]
        if runtime.platform is Platform.WIN_64
        else [f"python{plan.python}"]
    )
