"""From a plan to text. Equal input gives equal bytes."""

from importlib import import_module

from gpuresolve.emit.settings import RenderOptions
from gpuresolve.model.plan import Plan

__all__ = ["FORMATS", "RenderOptions", "render"]

FORMATS = ("pip", "conda", "docker", "recipe")


_RENDERERS = {
    "pip": "pip.requirements:render_requirements",
    "conda": "conda.environment:render_environment",
    "docker": "docker.dockerfile:render_dockerfile",
    "recipe": "report.recipe:render_recipe",
    "summary": "report.summary:render_summary",
}


def render(plan: Plan, form: str, settings: RenderOptions) -> str:
    module, _, function = _RENDERERS[form].partition(":")
    return str(getattr(import_module(f"gpuresolve.emit.{module}"), function)(plan, settings))
