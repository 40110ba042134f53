"""Telling an outcome in terms of the user's own files."""

import re
from collections.abc import Iterable, Iterator

from gpuresolve.catalog.variants import find_cuda_tag
from gpuresolve.inputs.request import Inputs
from gpuresolve.model.issue import Code, Issue
from gpuresolve.model.plan import Plan, Refusal, Rejection
from gpuresolve.model.request import Installer
from gpuresolve.redaction import redact


def with_origins(refusal: Refusal, inputs: Inputs) -> Refusal:
    """The solver says "you ask for" of every requirement; here each has a file and a line."""
    entries = (
        *inputs.manifest.overrides,
        *inputs.manifest.constraints,
        *inputs.manifest.requirements,
    )
    origins = {str(entry.requirement): entry.origin for entry in entries}

    def placed(asked: re.Match[str]) -> str:
        return f"{origins[asked[1]]} asks for {asked[1]}" if asked[1] in origins else asked[0]

    def told(rejection: Rejection) -> Rejection:
        origin = origins.get(rejection.build)
        return rejection._replace(
            build=f"{rejection.build} ({origin})" if origin else rejection.build,
            message=re.sub(r"you ask for (.+?)(?=, |$)", placed, rejection.message),
        )

    return refusal._replace(rejected=_restored(map(told, refusal.rejected), inputs))


def with_remarks(plan: Plan, inputs: Inputs, more: Iterable[Issue] = ()) -> Plan:
    remarks = (*plan.warnings, *inputs.remarks, *_overruled(plan, inputs), *more)
    restore = inputs.variables.restore
    return plan._replace(
        warnings=tuple(
            dict.fromkeys(Issue(issue.code, restore(issue.message)) for issue in remarks)
        ),
        rejected=_restored(plan.rejected, inputs),
    )


def _restored(rejected: Iterable[Rejection], inputs: Inputs) -> tuple[Rejection, ...]:
    """Return them with the URLs that they quote as the files spell those, less any password."""

    def restore(text: str) -> str:
        return inputs.variables.restore(redact(text))

    return tuple(
        each._replace(build=restore(each.build), message=restore(each.message)) for each in rejected
    )


def _overruled(plan: Plan, inputs: Inputs) -> Iterator[Issue]:
    """What the files say and the plan does not follow."""
    manifest = inputs.manifest
    planned = f"the plan has {f'CUDA {plan.cuda}' if plan.cuda else 'no CUDA'}"
    for place, origin in inputs.unhashable:
        if "://" not in place:
            yield Issue(Code.OTHER, f"{origin}: {place} is left out; install it afterwards")
        else:
            yield Issue(Code.UNVERIFIED_BUILD, f"{origin}: what it needs was not checked")
    for url, origin in inputs.indexes.variants():
        folder = url.partition("?")[0].rstrip("/").rpartition("/")[2]
        if not folder.endswith((".html", "whl")) and find_cuda_tag(folder) != plan.cuda:
            insist = f"`--variant {folder}` insists on it"
            yield Issue(
                Code.OTHER, f"{origin} names the index of {folder}, but {planned}; {insist}"
            )
    if plan.request.installer is Installer.PIP:
        for key, settings in (("name", [manifest.name]), ("variables", manifest.variables)):
            for _, origin in filter(None, settings[:1]):
                yield Issue(Code.OTHER, f"{origin}: `{key}:` is left out, since pip has none")
    for spec in inputs.conda.toolkits:
        named = re.search(r"\d+(\.\d+)?", spec.version or "")
        chosen = (f"{version}." for version in (plan.cuda, plan.cudnn))
        if named and not any(version.startswith(f"{named[0]}.") for version in chosen):
            yield Issue(Code.OTHER, f"{spec.origin}: {spec.text} is left out, since {planned}")
