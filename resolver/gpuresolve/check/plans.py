"""gpuresolve's own outputs that no installer reads: a plan as JSON, and a recipe."""

import json
import re
from collections.abc import Iterator
from typing import Any

from gpuresolve.catalog.bundled import project_name
from gpuresolve.catalog.store import Catalog
from gpuresolve.check.fitness import findings_from
from gpuresolve.environment.contents import Environment, Package
from gpuresolve.errors import InputError
from gpuresolve.manifests.parsed import (
    InputKind,
    InstallStep,
    Manifest,
    ParsedRequirement,
    parse_requirement,
)
from gpuresolve.model.candidate import Candidate
from gpuresolve.model.issue import CheckResult, Code, Issue
from gpuresolve.model.origin import Origin
from gpuresolve.model.target import Platform, Target
from gpuresolve.model.versions import parse_arch, parse_version
from gpuresolve.vendors.nvidia.rules import check_cudnn, check_kernels, check_system_toolkit

_SHORT_VERSION = r"\d{1,2}\.\d{1,2}"


def is_plan(text: str) -> bool:
    return re.match(r'\s*\{\s*"schema"', text) is not None


def read_plan(text: str, contents: Environment, catalog: Catalog) -> InstallStep:
    """Add the plan's builds. The step that is returned has what the plan pins beside them."""
    origin = Origin(contents.label, 0)
    try:
        plan = json.loads(text)
        platform = Platform(plan["target"]["platform"])
        for entry in plan["packages"]:
            if build := _planned(entry, platform, catalog):
                contents.add(Package.of(build, "the plan has it", origin))
            else:
                words = f"the catalog has no {entry['name']} {entry['version']} {entry['variant']}"
                contents.warn(origin, Issue(Code.UNVERIFIED_BUILD, words))
        pins = [f"{each['name']}=={each['version']}" for each in plan["libraries"]]
        entries = [ParsedRequirement(parse_requirement(pin, origin), origin) for pin in pins]
        contents.wants_gpu &= plan["cuda"] is not None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{contents.label} is JSON, but not a plan",
            hint="give the output of `--emit json`; that of `detect --json` goes to --machine",
        ) from error
    contents.announces_system_cuda = True
    return InstallStep(Manifest(entries), InputKind.LISTING)


def _planned(entry: dict[str, Any], platform: Platform, catalog: Catalog) -> Candidate | None:
    builds = catalog.list_builds(
        project_name(entry["name"]), platform, parse_version(entry["version"])
    )
    wanted = entry["name"], entry["source"], entry["channel"]
    fitting = (b for b in builds if (b.name, b.source, b.channel) == wanted)
    return next((build for build in fitting if entry["variant"] in (None, build.variant)), None)


def is_recipe(text: str) -> bool:
    return re.search(r"(?m)^#.*--emit recipe$", text[:8192]) is not None


def judge_recipe(text: str, contents: Environment, target: Target) -> None:
    """Whether what is compiled by it would run. It always holds PTX for its newest GPU."""
    contents.is_recipe = True
    verdict = CheckResult.from_issues(_against_recipe(text, target))
    origin = Origin(contents.label, 0)
    for finding in findings_from(verdict.errors, "the recipe"):
        contents.fail(origin, finding)
    for warning in findings_from(verdict.warnings, "the recipe"):
        contents.warn(origin, warning)


def _against_recipe(text: str, target: Target) -> Iterator[Issue]:
    def stated(label: str, pattern: str) -> list[str]:
        row = re.search(rf"(?m)^{label} +(.*)", text)
        return re.findall(pattern, row[1]) if row else []

    for cuda in map(parse_version, stated("Toolkit", _SHORT_VERSION)[:1]):
        verdict = check_system_toolkit(cuda, target)
        yield from (*verdict.errors, *verdict.warnings)
        sass = [parse_arch(each) for each in stated("Architectures", r"\b\d{1,2}\.\d[af]?\b")]
        for gpu in target.gpus:
            yield from check_kernels(sass, sass[-1:], cuda, gpu) if sass else ()
            for cudnn in stated("cuDNN", rf"^{_SHORT_VERSION}"):
                yield from check_cudnn(parse_version(cudnn), cuda, gpu)
