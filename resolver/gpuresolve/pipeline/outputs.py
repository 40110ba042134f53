"""From inputs and a target to a plan and the text of each output."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gpuresolve import emit
from gpuresolve.catalog.bundled import find_project
from gpuresolve.catalog.store import Catalog
from gpuresolve.emit.formats import LOCKS
from gpuresolve.errors import ExternalError, GpuResolveError
from gpuresolve.finder.results import Preferences, Solved
from gpuresolve.inputs.additions import added_by
from gpuresolve.inputs.conda import channels_of
from gpuresolve.inputs.request import Inputs
from gpuresolve.inputs.variables import check_no_variables
from gpuresolve.inputs.warnings import with_origins, with_remarks
from gpuresolve.manifests.parsed import LocatedText, quote_input
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.plan import Refusal
from gpuresolve.model.target import Target
from gpuresolve.solve import solve
from gpuresolve.text import join_truncated

if TYPE_CHECKING:
    from gpuresolve.finder.client import IndexClient
    from gpuresolve.pipeline.solving import SetSolver

Connect = Callable[[], AbstractContextManager["IndexClient"]]
"""Called only if an index is needed, so that other runs never import the network's code."""


class Job(NamedTuple):
    inputs: Inputs
    target: Target
    catalog: Catalog
    forms: Sequence[str]
    kept: Preferences = Preferences()
    index_is_optional: bool = False
    """The ordinary packages only steer the plan, so an index that fails costs a warning."""

    @property
    def locking(self) -> bool:
        return any(form in LOCKS for form in self.forms)

    @property
    def needs_plain_pins(self) -> bool:
        """Whether pip will install from an output that has no hashes to tell namesakes apart."""
        forms = ("pip", "conda") if self.locking else ("pip", "conda", "docker", "summary")
        return any(form in forms for form in self.forms)


def solve_job(job: Job, connect: Connect) -> Solved | Refusal:
    _check_lockable(job)
    if not (job.locking or job.inputs.needs_index):
        return _without_index(job)
    with connect() as fetcher, job.inputs.variables.restoring_in_errors():
        try:
            solver, outcome = _with_index(job, fetcher, locking=job.locking)
        except GpuResolveError as error:
            is_offline = fetcher.client.offline and isinstance(error, ExternalError)
            # Unpinned, a private package could lose to its namesake.
            must_pin = job.needs_plain_pins and job.inputs.indexes.is_unlike_pip
            if job.locking or must_pin or not (is_offline or job.index_is_optional):
                raise
            return _without_index(job, "offline" if is_offline else f"since {error}")
        if isinstance(outcome, Solved) and "conda-lock" in job.forms:
            outcome = _with_conda(job, solver, outcome, offline=fetcher.client.offline)
        if isinstance(outcome, Solved) and job.needs_plain_pins:
            return solver.find_namesakes(outcome)
        if isinstance(outcome, Solved) and "uv" in job.forms:
            return outcome._replace(oldest_python=solver.find_oldest_python(outcome.plan))
        return outcome


def settings_for(job: Job, solved: Solved) -> emit.RenderOptions:
    """The files' own addresses are among the additions, so no header's command repeats them."""
    return emit.RenderOptions(
        job.catalog, job.inputs.indexes.given, added=added_by(job.inputs, solved)
    )


def render(
    job: Job, solved: Solved, form: str, settings: emit.RenderOptions, folder: Path | None = None
) -> str:
    """With a `folder`, a lock names files on this disk relative to it."""
    variables = job.inputs.variables
    match form:
        case "pip-lock":
            from gpuresolve.emit.pip import lock

            return variables.restore(lock.render_pip_lock(solved, settings, folder))
        case "pylock":
            from gpuresolve.emit.pip import pylock

            for package in solved.packages:
                variables.check_link(
                    package.name, package.offer.files[0].url, package.offer.place.url
                )
            text = pylock.render_pylock(solved, settings, folder)
            check_no_variables(variables.restore(text), form)
            return text
        case "conda-lock":
            from gpuresolve.emit.conda import lock as conda_lock

            return conda_lock.render_conda_lock(solved, settings, variables)
    return emit.render(solved.plan, form, settings)


def _with_conda(
    job: Job, solver: "SetSolver", solved: Solved, *, offline: bool
) -> Solved | Refusal:
    from gpuresolve.emit.conda.lock import python_packages, solve_conda

    settings = settings_for(job, solved)
    # conda-lock is given the channels' real addresses.
    expand, manifest = job.inputs.variables.url, job.inputs.manifest
    added = settings.added._replace(
        channels=tuple(map(expand, channels_of(manifest))),
        conda_specs=tuple(expand(LocatedText(s.text, s.origin)) for s in job.inputs.conda.others),
    )
    conda = solve_conda(
        solved.plan, settings._replace(added=added), job.kept.conda, offline=offline
    )
    if not solved.packages:
        return solved._replace(conda=conda)
    # pip should leave what conda installs alone, wherever it can.
    outcome = solver.solve_again(solved.plan, {**job.kept.versions, **python_packages(conda)})
    return outcome._replace(conda=conda) if isinstance(outcome, Solved) else outcome


def _check_lockable(job: Job) -> None:
    if job.locking and job.inputs.unhashable:
        place, origin = job.inputs.unhashable[0]
        raise origin.make_error(
            f"{quote_input(place)} cannot be locked: it has no hash, and only running its code "
            "would tell what it needs",
            "build a wheel with `pip wheel --no-deps`, and list that; or write `NAME @ URL` of "
            "an archive with static metadata",
        )
    if "conda-lock" in job.forms:
        from gpuresolve.emit.conda.solver import conda_executable

        conda_executable()


def _with_index(
    job: Job, fetcher: "IndexClient", *, locking: bool
) -> tuple["SetSolver", Solved | Refusal]:
    """A failure stands only on pages that were asked for: what it lacks may just have come out."""
    from gpuresolve.pipeline.solving import SetSolver

    solver = SetSolver(job.inputs, job.target, job.catalog, fetcher, locking=locking)
    try:
        outcome = solver.solve(job.kept)
        if isinstance(outcome, Solved) and outcome.no_deps and job.needs_plain_pins and not locking:
            # The output must name every package, and only the builds' own files tell them all.
            return _with_index(job, fetcher, locking=True)
        if isinstance(outcome, Solved) or not fetcher.forget_reused():
            return solver, outcome
    except GpuResolveError:
        if not fetcher.forget_reused():
            raise
    return _with_index(job, fetcher, locking=locking)


def _without_index(job: Job, why: str = "") -> Solved | Refusal:
    outcome = solve(job.inputs.request, job.target, job.catalog)
    if isinstance(outcome, Refusal):
        return with_origins(outcome, job.inputs)
    unknown = [each.name for each in job.inputs.request.requirements if not find_project(each.name)]
    unknown += (e.requirement.name for e in job.inputs.manifest.overrides if why)
    names = join_truncated(unknown)
    message = f"{why}, what {names} may need of the plan's builds was not checked"
    remarks = [Issue(Code.UNVERIFIED_BUILD, message)] if unknown else []
    return Solved(with_remarks(outcome, job.inputs, remarks))
