"""Check every environment below a folder, and run nothing in any."""

import os
from contextlib import closing
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, cast

from gpuresolve.api.checker import Checker, CheckOptions
from gpuresolve.api.checking import make_index_access
from gpuresolve.api.client import Client
from gpuresolve.check.report import CheckReport
from gpuresolve.compat.targets import normalize_target
from gpuresolve.emit.report.documents import Document
from gpuresolve.environment.discovery import find_environments
from gpuresolve.environment.loading import LoadOptions
from gpuresolve.environment.prefix import find_prefix
from gpuresolve.errors import GpuResolveError, InputError
from gpuresolve.machine.describe import TargetOptions, build_target
from gpuresolve.model.origin import Origin
from gpuresolve.model.target import Target
from gpuresolve.progress import report
from gpuresolve.text import join_truncated

_LISTS = ("packages", "findings", "warnings", "unchecked")


class Verdict(StrEnum):
    PASSES = "passes"
    FAILS = "fails"
    NOT_CHECKED = "not checked"


class FoundEnvironment(NamedTuple):
    path: Path
    report: CheckReport

    @property
    def verdict(self) -> Verdict:
        if self.report.findings:
            return Verdict.FAILS
        return Verdict.NOT_CHECKED if self.report.unchecked else Verdict.PASSES


@dataclass(frozen=True)
class SearchReport:
    target: Target
    environments: list[FoundEnvironment]
    strict: bool

    @property
    def has_problems(self) -> bool:
        verdicts = {each.verdict for each in self.environments}
        return Verdict.FAILS in verdicts or (self.strict and Verdict.NOT_CHECKED in verdicts)

    def to_document(self) -> Document:
        """Return `check`'s document for all together, and under `environments` each one's own."""
        whole = CheckReport(self.target).to_document()
        own = [each.report.to_document() for each in self.environments]
        for key in _LISTS:
            whole[key] = [entry for document in own for entry in cast(list[object], document[key])]
        return whole | {
            "status": "problems" if self.has_problems else "ok",
            "environments": [
                {"path": str(each.path), "verdict": each.verdict}
                | {key: document[key] for key in ("status", *_LISTS)}
                for each, document in zip(self.environments, own, strict=True)
            ],
        }


def check_below(
    client: Client, folder: Path, given: Target | TargetOptions, options: CheckOptions
) -> SearchReport:
    """Return a report on each environment. One that cannot be read stops no other."""
    if options.run or options.imports:
        raise InputError("--find runs nothing, so it does not go with --run or --imports")
    if not os.path.isdir(folder):  # noqa: PTH112 (False, not an error, if too long)
        raise InputError(f"--find: {folder} is not a folder")
    target = given if isinstance(given, Target) else build_target(given, client.warn, False)
    normalize_target(target)  # An unknown GPU is one error, and not one for each environment.
    found, links = list[FoundEnvironment](), list[Path]()
    with closing(make_index_access(client)) as index:
        checker = Checker(LoadOptions(target, client.catalog, index), given, options)
        with report(lambda: f"looking for environments, {len(found)} so far"):
            for path, error in find_environments(folder, links.append):
                found.append(FoundEnvironment(path, _check_one(checker, target, path, error)))
    if links:
        client.warn(f"links that lead out of {folder} were not followed: {join_truncated(links)}")
    if not found:
        hint = "a venv has pyvenv.cfg, and a conda environment conda-meta; links are not followed"
        raise InputError(f"there is no environment below {folder}", hint)
    return SearchReport(target, found, options.strict)


def _check_one(
    checker: Checker, target: Target, path: Path, error: Exception | None
) -> CheckReport:
    try:
        if prefix := None if error else find_prefix(path, with_user_site=False):
            result = checker.check_prefix(prefix)
            if result.packages:
                result.issues.extend(checker.check_target())
            return result
    except (GpuResolveError, OSError, ValueError, RuntimeError) as raised:
        error = raised
    why = f"it cannot be read: {error.strerror}" if isinstance(error, OSError) else error
    unread = CheckReport(target)
    unread.issues.skip_part(
        Origin(str(path), 0), str(path), str(why or "its packages cannot be found")
    )
    return unread
