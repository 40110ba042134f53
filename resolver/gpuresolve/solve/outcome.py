"""A whole solve: a plan, or a refusal with its remedies."""

from gpuresolve.catalog.bundled import check_requirements
from gpuresolve.catalog.store import Catalog
from gpuresolve.compat.issues import PackageIssue
from gpuresolve.compat.targets import describe_ambiguity, list_possible_targets, normalize_target
from gpuresolve.errors import InputError
from gpuresolve.model.plan import Plan, Refusal, Rejection
from gpuresolve.model.request import Request
from gpuresolve.model.target import Target
from gpuresolve.solve.explain.rejections import rejections
from gpuresolve.solve.packages import PackageIndex
from gpuresolve.solve.planning import plan_from
from gpuresolve.solve.search import Search, Solver
from gpuresolve.solve.shelf import wants_cpu


def solve(
    request: Request,
    target: Target,
    catalog: Catalog,
    index: PackageIndex | None = None,
    *,
    with_remedies: bool = True,
) -> Plan | Refusal:
    """With an `index`, ordinary packages get versions too; without, no network is touched."""
    check_requirements(request.requirements)
    solver = Solver(catalog, index)
    judged = target
    if wants_cpu(request, target):
        judged = target._replace(hosts=tuple(host._replace(gpus=()) for host in target.hosts))
    search = solver.search(request, normalize_target(judged))
    if request.requirements and not search.requirements:
        raise InputError("each requirement's marker leaves this target out")
    uses_gpu = search.values is None or any(build.cuda for build in search.builds)
    if target.unsupported_gpus and uses_gpu and not wants_cpu(request, target):
        return _refuse_other_vendors(solver, request, target)
    for reading in list_possible_targets(judged):
        if _answer(solver.search(request, reading)) != _answer(search):
            raise describe_ambiguity(target)
    if search.values is not None:
        return plan_from(search, target)
    from gpuresolve.solve.explain.remedies import remedies
    from gpuresolve.solve.explain.trial import Relaxation

    found = remedies(Relaxation(solver, request, judged)) if with_remedies else ()
    return Refusal(request, target, tuple(rejections(search)), found)


def _refuse_other_vendors(solver: Solver, request: Request, target: Target) -> Refusal:
    from gpuresolve.solve.explain.remedies import remedies_for_other_vendors
    from gpuresolve.solve.explain.trial import Relaxation

    reason = PackageIssue.OTHER_VENDOR()
    rejected = (Rejection(gpu.name, reason.code, reason.message) for gpu in target.unsupported_gpus)
    remedies = remedies_for_other_vendors(Relaxation(solver, request, target))
    return Refusal(request, target, tuple(rejected), remedies)


def _answer(search: Search) -> object:
    return search.values and (search.builds, search.python)
