"""Write the settings for compiling a framework that has no fitting build, or code against one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gpuresolve.catalog.data import load_table
from gpuresolve.compat.targets import normalize_target
from gpuresolve.emit.header import format_header
from gpuresolve.emit.loading import get_nvcc_version, list_source_builds
from gpuresolve.emit.options import RenderOptions
from gpuresolve.emit.steps import list_steps
from gpuresolve.emit.templating import fill, shell_quote
from gpuresolve.errors import OutputError
from gpuresolve.model.plan import Plan
from gpuresolve.model.target import Platform
from gpuresolve.vendors.nvidia.compiling import choose_archs, spell_archs
from gpuresolve.vendors.nvidia.conda import get_newest_gcc


def render_recipe(plan: Plan, options: RenderOptions) -> str:
    compiled = list_source_builds(plan)
    if not (plan.cuda or compiled):
        raise OutputError("this plan has no CUDA to compile against", "`--emit pip` installs it")
    table = load_table("recipes")
    projects = [table["projects"].get(build.project, {}) for build in plan.builds]
    rows = [row for project in projects for row in project.get("sections", ())]
    commands = list_steps(plan, options) if plan.compiled else []
    lines = [command.format(plan.environment.platform) for command in commands]
    steps = [("The steps that compile and install the plan", lines)] if lines else []
    heading = format_header(plan, "recipe", options)
    if compiled:
        # A wheel beside it keeps its CUDA and cuDNN to itself.
        has_cudnn = any(build.cudnn_range for build in compiled)
        plan = replace(plan, cuda=get_nvcc_version(plan), cudnn=plan.cudnn if has_cudnn else None)
    needs = list(_list_prerequisites(plan))
    return fill(
        "recipe.txt",
        header=heading,
        needs=needs,
        width=max(len(label) for label, _ in needs),
        sections=[*_fill_sections(rows if compiled else [*rows, *table["common"]], plan), *steps],
    )


def _list_prerequisites(plan: Plan) -> Iterator[tuple[str, object]]:
    sources = list_source_builds(plan)
    yield from (("Source", build.location) for build in sources)
    yield "Python", plan.python
    if plan.cuda is None:
        return
    yield "Toolkit", f"CUDA {plan.cuda}, with nvcc {plan.cuda}"
    if plan.environment.platform.is_linux:
        yield "Host compiler", f"GCC {get_newest_gcc(plan.cuda)} or older"
    if sources or plan.cudnn:
        yield "cuDNN", plan.cudnn or "none"
    yield (
        "Architectures",
        " ".join(map(str, choose_archs(normalize_target(plan.target), plan.cuda))),
    )


def _fill_sections(
    rows: Sequence[Mapping[str, Any]], plan: Plan
) -> Iterator[tuple[str, list[str]]]:
    platform, values = plan.environment.platform, _collect_values(plan)
    kind = "gpu" if plan.cuda else "cpu"
    for row in rows:
        if row.get("when", "gpu") == kind and platform in row.get("platforms", [platform]):
            lines = [line.format_map(values) for line in row.get("lines", ())]
            for name, value in row.get("variables", {}).items():
                lines.append(_format_assignment(name, value.format_map(values), platform))
            yield row["title"], lines


def _format_assignment(name: str, value: str, platform: Platform) -> str:
    if platform is Platform.WIN_64:
        return f'set "{name}={value}"'
    return f"export {name}={shell_quote(value)}"


def _collect_values(plan: Plan) -> dict[str, object]:
    has_cudnn = plan.cudnn is not None
    values: dict[str, object] = {
        "cuda": plan.cuda,
        "python_major": plan.python.partition(".")[0],
        "cudnn_switch": "ON" if has_cudnn else "OFF",
        "cudnn_number": int(has_cudnn),
        "cudnn_truth": str(has_cudnn).lower(),
    }
    if plan.cuda:
        values |= spell_archs(choose_archs(normalize_target(plan.target), plan.cuda))
    return values
