"""What a user's files add to an output, with their variables left as variables."""

from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType

from packaging.utils import canonicalize_name

from gpuresolve.finder.scope import get_page_url
from gpuresolve.inputs.conda import channels_of
from gpuresolve.inputs.request import Inputs
from gpuresolve.model.plan import Additions, Plan
from gpuresolve.model.request import Installer
from gpuresolve.redaction import redact_url


def make_additions(
    inputs: Inputs, plan: Plan, contested: Mapping[str, str | None] = MappingProxyType({})
) -> Additions:
    """Return them. `contested` are the packages that pip could take from another index."""
    manifest = inputs.manifest
    options = tuple(_options(inputs))
    releases = {release.name for release in plan.releases}
    by_file = {**contested, **plan.urls}
    urls = {n: inputs.variables.restore(url) for n, url in by_file.items() if url and n in releases}
    urls |= {
        canonicalize_name(entry.requirement.name): _written(entry.requirement.url)
        for entry in manifest.requirements
        if entry.requirement.url
    }
    by_conda = plan.request.installer is Installer.CONDA
    return Additions(
        options=options,
        urls=urls,
        requirements=tuple(_further_requirements(inputs, plan, urls, contested)),
        no_deps=plan.additions.no_deps,
        url_variables=inputs.variables,
        conda_specs=tuple(_written(spec.text) for spec in inputs.conda.others),
        channels=tuple(_written(channel.value) for channel in channels_of(manifest)),
        name=manifest.name.value if manifest.name and by_conda else None,
        variables=dict(each.value.partition("=")[::2] for each in manifest.variables if by_conda),
    )


def _options(inputs: Inputs) -> Iterator[tuple[str, str]]:
    manifest, indexes = inputs.manifest, inputs.indexes
    entries = (*manifest.requirements, *manifest.overrides, *manifest.sources)
    tied = indexes.tied([each for each in entries if not each.requirement.url])
    for option, urls in (
        ("--index-url", filter(None, [indexes.main])),
        ("--extra-index-url", indexes.extras),
        ("--find-links", [place.url for place in indexes.pages]),
        ("--find-links", [get_page_url(place, name) for name, place in tied.items()]),
    ):
        yield from ((option, inputs.variables.restore(redact_url(url))) for url in urls)


def _further_requirements(
    inputs: Inputs, plan: Plan, urls: Mapping[str, str], contested: Iterable[str]
) -> Iterator[str]:
    """Packages that nobody asked for, but that an installer must not choose freely."""
    asked = {canonicalize_name(each.name) for each in plan.request.requirements}
    limits = (*inputs.request.constraints, *(e.requirement for e in inputs.manifest.overrides))
    limited = {*urls, *contested, *(canonicalize_name(each.name) for each in limits)}
    for name, version in ((release.name, release.version) for release in plan.releases):
        if name not in asked and (name in limited or plan.additions.no_deps):
            yield f"{name} @ {urls[name]}" if name in urls else f"{name}=={version}"
    for setting in inputs.unhashable:
        if "://" in setting.value:
            yield _written(setting.value.removeprefix("-e "))


def _written(url: str) -> str:
    return redact_url(url, keep_variables=True)
