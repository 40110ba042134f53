"""Collect what a user's files add to an output, leaving their variables unexpanded."""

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
    """Return the additions. `contested` are the packages that pip could take elsewhere."""
    manifest = inputs.manifest
    options = tuple(_list_index_options(inputs))
    releases = {release.name for release in plan.releases}
    by_file = {**contested, **plan.urls}
    urls = {n: inputs.variables.restore(url) for n, url in by_file.items() if url and n in releases}
    urls |= {
        canonicalize_name(entry.requirement.name): _redact(entry.requirement.url)
        for entry in manifest.requirements
        if entry.requirement.url
    }
    by_conda = plan.request.installer is Installer.CONDA
    return Additions(
        options=options,
        urls=urls,
        requirements=tuple(_pin_dependencies(inputs, plan, urls, contested)),
        no_deps=plan.additions.no_deps,
        url_variables=inputs.variables,
        conda_specs=tuple(_redact(spec.text) for spec in inputs.conda.others),
        channels=tuple(_redact(channel.value) for channel in channels_of(manifest)),
        name=manifest.name.value if manifest.name and by_conda else None,
        variables=dict(v.value.partition("=")[::2] for v in manifest.variables if by_conda),
    )


def _list_index_options(inputs: Inputs) -> Iterator[tuple[str, str]]:
    manifest, indexes = inputs.manifest, inputs.indexes
    entries = (*manifest.requirements, *manifest.overrides, *manifest.sources)
    explicit = indexes.find_explicit_sources([e for e in entries if not e.requirement.url])
    for option, urls in (
        ("--index-url", filter(None, [indexes.main])),
        ("--extra-index-url", indexes.extras),
        ("--find-links", [location.url for location in indexes.pages]),
        ("--find-links", [get_page_url(location, name) for name, location in explicit.items()]),
    ):
        yield from ((option, inputs.variables.restore(redact_url(url))) for url in urls)


def _pin_dependencies(
    inputs: Inputs, plan: Plan, urls: Mapping[str, str], contested: Iterable[str]
) -> Iterator[str]:
    """Yield the packages that nobody asked for, but that an installer must not choose freely."""
    asked = {canonicalize_name(r.name) for r in plan.request.requirements}
    limits = (*inputs.request.constraints, *(e.requirement for e in inputs.manifest.overrides))
    limited = {*urls, *contested, *(canonicalize_name(r.name) for r in limits)}
    for name, version in ((release.name, release.version) for release in plan.releases):
        if name not in asked and (name in limited or plan.additions.no_deps):
            yield f"{name} @ {urls[name]}" if name in urls else f"{name}=={version}"
    for setting in inputs.unhashable:
        if "://" in setting.value:
            yield _redact(setting.value.removeprefix("-e "))


def _redact(url: str) -> str:
    return redact_url(url, keep_variables=True)
