"""Summarize a plan for a person, ending with the commands that install it."""

from collections import Counter
from collections.abc import Iterator

from packaging.utils import canonicalize_name

from gpuresolve.catalog.python import applies_to
from gpuresolve.catalog.store import Catalog, describe_gap
from gpuresolve.emit.conda.environment import (
    add_cuda_override,
    build_conda_environment,
    format_channels,
)
from gpuresolve.emit.header import describe_driver, format_command, format_target, select_warnings
from gpuresolve.emit.loading import list_notes, list_source_builds
from gpuresolve.emit.options import RenderOptions
from gpuresolve.emit.pip.requirements import collect_pins
from gpuresolve.emit.templating import fill, shell_join, shell_quote_url
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.issue import Code
from gpuresolve.model.plan import Plan
from gpuresolve.model.request import Installer
from gpuresolve.model.target import Platform
from gpuresolve.text import join_truncated


def render_summary(plan: Plan, options: RenderOptions) -> str:
    by_conda = plan.request.installer is Installer.CONDA
    rows = [
        ("Target", format_target(plan.target)),
        *((build.project, _describe_build(build)) for build in plan.builds),
        *_list_other_packages(plan, options.catalog),
        ("Python", plan.python),
        ("CUDA", plan.cuda),
        ("cuDNN", plan.cudnn),
        ("Driver", plan.driver_floor and describe_driver(plan)),
        *(("Constraint", f"{c.requirement} ({c.reason})") for c in plan.constraints),
        *(("Note", line) for line in list_notes(plan, options.catalog, sets_library_path=by_conda)),
    ]
    stated = [(label, value) for label, value in rows if value]
    return fill(
        "summary.txt",
        rows=stated,
        width=max(len(label) for label, _ in stated),
        passed_over=list(_explain_newer_releases(plan, options.catalog)),
        warnings=select_warnings(plan, None),
        commands=list(_list_commands(plan, options)),
    )


def _list_other_packages(plan: Plan, catalog: Catalog) -> Iterator[tuple[str, str]]:
    """Yield a row for each other package that was typed or has GPU code, and one for the files'."""
    named = {release.name: _describe_build(release) for release in plan.named_releases}
    versions = {c.name: str(c.version) for c in (*plan.libraries, *plan.releases)}
    listed = []
    for requirement in plan.request.requirements:
        name = canonicalize_name(requirement.name)
        if catalog.projects.find_framework(name) or not applies_to(requirement, plan.environment):
            continue
        if requirement not in plan.request.from_files:
            unpinned = f"{requirement.specifier or 'any release'} (not checked)"
            named.setdefault(name, versions.get(name, unpinned))
        elif name not in named:
            listed.append(f"{name} {versions.get(name, requirement.specifier)}".strip())
    yield from named.items()
    added = (wheel.name for wheels in plan.added.values() for wheel in wheels)
    yield "Libraries", ", ".join(f"{name} {versions[name]}" for name in dict.fromkeys(added))
    yield "Packages", join_truncated(dict.fromkeys(listed), 8)


def _describe_build(build: Candidate) -> str:
    words = str(build).removeprefix(f"{build.project} ")
    if build.sass:
        words += f", kernels for {' '.join(map(str, build.sass))}"
        words += f" ({build.evidence['archs'].grade})" if "archs" in build.evidence else ""
    return words


def _explain_newer_releases(plan: Plan, catalog: Catalog) -> Iterator[str]:
    """Yield why the plan is not for the newest release that was asked for."""
    asked = {catalog.projects.normalize(r.name) for r in plan.request.requirements}
    for build in plan.builds:
        if catalog.projects[build.project].built_against in asked:
            continue  # A companion follows its framework.
        own = (issue for issue in plan.rejected if issue.project == build.project)
        newer = [issue for issue in own if issue.version and issue.version > build.version]
        if newer:
            # Every release has a CPU build, which says least about why no GPU build fits.
            codes = Counter(issue.code for issue in newer)
            code = max(codes, key=lambda code: (code != Code.CPU_BUILD, codes[code]))
            later = f"{build.project} after {build.version}"
            if code is Code.CPU_BUILD:
                yield f"No GPU build of {later} is known for {plan.environment.platform}."
            else:
                yield f"No {later} fits ({code}) among the known builds; --explain says why."
            following = min(issue.version for issue in newer if issue.version)
            if gap := describe_gap(catalog, build.project, following):
                yield f"{gap[0].upper()}{gap[1:]}."


def _list_commands(plan: Plan, options: RenderOptions) -> Iterator[str]:
    compiled = list_source_builds(plan)
    if not compiled or len(compiled) < len(plan.builds):
        yield from _list_install_commands(plan, options)
    if compiled:
        yield format_command(plan, "recipe", options)


def _list_install_commands(plan: Plan, options: RenderOptions) -> Iterator[str]:
    def join(words: list[str], arguments: list[str]) -> str:
        for_cmd = plan.environment.platform is Platform.WIN_64
        quoted = (shell_quote_url(argument, for_cmd=for_cmd) for argument in arguments)
        return " ".join([shell_join(words), *quoted])

    if plan.request.installer is Installer.CONDA:
        conda = build_conda_environment(plan, options)
        specs = [*format_channels(conda, options), *(spec.text for spec in conda.specs)]
        yield add_cuda_override(plan, conda, join(["conda", "create", "-n", conda.name], specs))
        for name, value in conda.variables.items():
            setting = ["conda", "env", "config", "vars", "set", "-n", conda.name]
            yield shell_join([*setting, f"{name}={value}"])
        if conda.pins.lines:
            run = ["conda", "run", "-n", conda.name, "python", "-m", "pip", "install"]
            yield join(run + ["--no-deps"] * conda.pins.no_deps, conda.pins.arguments)
    else:
        pins, python = collect_pins(plan, options), _get_python_command(plan)
        yield join([*python, "-m", "pip", "install", *pins.flags], pins.arguments)


def _get_python_command(plan: Plan) -> list[str]:
    """Return the command for Python, by version unless it is active, so no other is used."""
    if plan.python == plan.environment.active_python:
        return ["python"]
    on_windows = plan.environment.platform is Platform.WIN_64
    return ["py", f"-{plan.python}"] if on_windows else [f"python{plan.python}"]
