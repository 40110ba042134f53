"""Write the settings for compiling a framework that has no fitting build, or code against one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from packaging.version import Version

from gpuresolve.catalog.data import load_table
from gpuresolve.compat.targets import normalize_target
from gpuresolve.emit.header import format_header
from gpuresolve.emit.loading import get_nvcc_version, list_source_builds
from gpuresolve.emit.options import RenderOptions
from gpuresolve.emit.templating import fill, shell_quote
from gpuresolve.errors import OutputError
from gpuresolve.model.plan import Plan
from gpuresolve.model.target import Platform
from gpuresolve.model.versions import Arch, parse_arch
from gpuresolve.vendors.nvidia import tables
from gpuresolve.vendors.nvidia.conda import get_newest_gcc
from gpuresolve.vendors.nvidia.rules import get_capability


def render_recipe(plan: Plan, options: RenderOptions) -> str:
    compiled = list_source_builds(plan)
    if not (plan.cuda or compiled):
        raise OutputError("this plan has no CUDA to compile against", "`--emit pip` installs it")
    table = load_table("recipes")
    projects = [table["projects"].get(build.project, {}) for build in plan.builds]
    rows = [row for project in projects for row in project.get("sections", ())]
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
        sections=list(_fill_sections(rows if compiled else [*rows, *table["common"]], plan)),
    )


def _choose_archs(plan: Plan, cuda: Version) -> list[Arch]:
    """Return the nearest capability that nvcc can target for each GPU; without a GPU, all."""
    targets = [
        capability
        for capability, support in tables.load_capabilities().items()
        if support.first_cuda <= cuda <= (support.last_cuda or cuda)
    ]
    ordinary = [arch for arch in targets if not tables.is_jetson(arch)]
    nearest = {
        own if own in targets else max(arch for arch in ordinary if arch < own)
        for own in map(get_capability, normalize_target(plan.target).gpus)
    }
    return sorted(nearest or ordinary)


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
    yield "Architectures", " ".join(map(str, _choose_archs(plan, plan.cuda)))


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
        archs = _choose_archs(plan, plan.cuda)
        for name, spelling in load_table("recipes")["spellings"].items():
            values[name] = _format_archs(archs, spelling)
    return values


def _format_archs(archs: Sequence[Arch], spelling: Mapping[str, str]) -> str:
    dialects = load_table("recipes")["dialects"]["by_capability"]
    wanted = [*(("each", arch) for arch in archs[:-1]), ("newest", archs[-1])]
    return spelling["join"].join(
        spelling[kind].format(
            number=arch.sm.removeprefix("sm_"),
            dotted=arch,
            dialect=parse_arch(dialects.get(str(arch), str(arch))).sm.removeprefix("sm_"),
        )
        for kind, arch in wanted
        if kind in spelling
    )
