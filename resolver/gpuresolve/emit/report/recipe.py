"""The settings for compiling: a framework that has no fitting build, or code against one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from packaging.version import Version

from gpuresolve.catalog.data import load_table
from gpuresolve.compat.targets import normalize_target
from gpuresolve.emit.header import format_header
from gpuresolve.emit.loading import compiler_cuda
from gpuresolve.emit.options import RenderOptions
from gpuresolve.emit.templating import fill, shell_word
from gpuresolve.errors import OutputError
from gpuresolve.model.candidate import Source
from gpuresolve.model.plan import Plan
from gpuresolve.model.target import Platform
from gpuresolve.model.versions import Arch, parse_arch
from gpuresolve.vendors.nvidia import tables
from gpuresolve.vendors.nvidia.conda import get_newest_gcc
from gpuresolve.vendors.nvidia.rules import get_capability


class Section(NamedTuple):
    title: str
    lines: list[str]


def render_recipe(plan: Plan, settings: RenderOptions) -> str:
    compiled = any(build.source is Source.SOURCE for build in plan.builds)
    if not (plan.cuda or compiled):
        raise OutputError(
            "this plan has no CUDA to compile against", hint="`--emit pip` installs it"
        )
    table = load_table("recipes")
    projects = [table["projects"].get(build.project, {}) for build in plan.builds]
    rows = [row for project in projects for row in project.get("sections", ())]
    heading = format_header(plan, "recipe", settings)
    if compiled:
        # A wheel beside it keeps its CUDA and cuDNN to itself.
        has_cudnn = any(b.cudnn_range for b in plan.builds if b.source is Source.SOURCE)
        plan = replace(plan, cuda=compiler_cuda(plan), cudnn=plan.cudnn if has_cudnn else None)
    needs = list(_needs(plan))
    return fill(
        "recipe.txt",
        header=heading,
        needs=needs,
        width=max(len(label) for label, _ in needs),
        sections=list(_sections(rows if compiled else [*rows, *table["common"]], plan)),
    )


def compiled_for(plan: Plan, cuda: Version) -> list[Arch]:
    """For each GPU, the nearest capability that nvcc can target; without a GPU, all of them."""
    targets = [
        capability
        for capability, support in tables.load_capabilities().items()
        if support.first_cuda <= cuda <= (support.last_cuda or cuda)
    ]
    ordinary = [each for each in targets if not tables.is_jetson(each)]
    nearest = {
        own if own in targets else max(each for each in ordinary if each < own)
        for own in map(get_capability, normalize_target(plan.target).gpus)
    }
    return sorted(nearest or ordinary)


def _needs(plan: Plan) -> Iterator[tuple[str, object]]:
    sources = [build.location for build in plan.builds if build.source is Source.SOURCE]
    yield from (("Source", location) for location in sources)
    yield "Python", plan.python
    if plan.cuda is None:
        return
    yield "Toolkit", f"CUDA {plan.cuda}, with nvcc {plan.cuda}"
    if plan.target.runtime.platform.is_linux:
        yield "Host compiler", f"GCC {get_newest_gcc(plan.cuda)} or older"
    if sources or plan.cudnn:
        yield "cuDNN", plan.cudnn or "none"
    yield "Architectures", " ".join(map(str, compiled_for(plan, plan.cuda)))


def _sections(rows: Sequence[Mapping[str, Any]], plan: Plan) -> Iterator[Section]:
    platform, values = plan.target.runtime.platform, _values(plan)
    kind = "gpu" if plan.cuda else "cpu"
    for row in rows:
        if row.get("when", "gpu") == kind and platform in row.get("platforms", [platform]):
            lines = [line.format_map(values) for line in row.get("lines", ())]
            for name, value in row.get("variables", {}).items():
                lines.append(_assignment(name, value.format_map(values), platform))
            yield Section(row["title"], lines)


def _assignment(name: str, value: str, platform: Platform) -> str:
    if platform is Platform.WIN_64:
        return f'set "{name}={value}"'
    return f"export {name}={shell_word(value)}"


def _values(plan: Plan) -> dict[str, object]:
    has_cudnn = plan.cudnn is not None
    values: dict[str, object] = {
        "cuda": plan.cuda,
        "python_major": plan.python.partition(".")[0],
        "cudnn_switch": "ON" if has_cudnn else "OFF",
        "cudnn_number": int(has_cudnn),
        "cudnn_truth": str(has_cudnn).lower(),
    }
    if plan.cuda:
        archs = compiled_for(plan, plan.cuda)
        for name, spelling in load_table("recipes")["spellings"].items():
            values[name] = _spelled(archs, spelling)
    return values


def _spelled(archs: Sequence[Arch], spelling: Mapping[str, str]) -> str:
    dialects = load_table("recipes")["dialects"]["by_capability"]
    wanted = [*(("each", arch) for arch in archs[:-1]), ("newest", archs[-1])]
    return spelling["join"].join(
        spelling[kind].format(
            number=_number(arch),
            dotted=arch,
            dialect=_number(parse_arch(dialects.get(str(arch), str(arch)))),
        )
        for kind, arch in wanted
        if kind in spelling
    )


def _number(arch: Arch) -> str:
    return arch.sm.removeprefix("sm_")
