"""Whether a project's outputs are what its settings ask for. This needs no network."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from copy import copy
from pathlib import Path

from packaging.utils import canonicalize_name

from gpuresolve.files import read_text
from gpuresolve.index_config import IndexConfig
from gpuresolve.inputs.folders import with_local_projects
from gpuresolve.manifests.parsed import Manifest, ParsedRequirement
from gpuresolve.model.target import DriverOS, Host
from gpuresolve.net.links import url_to_path
from gpuresolve.project.config import ProjectTarget
from gpuresolve.project.stamps import Fact, fact, read_stamp
from gpuresolve.redaction import redact_url
from gpuresolve.text import join_words

_REVISION_OF_KIND = dict.fromkeys(("override", "source", "name", "variable", "index-order"), 2)


def drift(target: ProjectTarget, addresses: IndexConfig) -> dict[Path, list[str]]:
    """What is wrong with each output that is out of date."""
    found = {
        path: _drift_of(path, facts_of(target, form, addresses))
        for form, path in target.outputs.items()
    }
    return {path: changes for path, changes in found.items() if changes}


def facts_of(target: ProjectTarget, form: str, addresses: IndexConfig) -> list[Fact]:
    """All that an output depends on, but for the indexes' contents and the catalog."""
    runtime, request, is_image = target.target.runtime, target.request, form == "docker"
    lock = target.lock_for_image
    settings = {
        "output": form,
        "installer": request.installer,
        "platform": runtime.platform,
        "python": runtime.python,
        "glibc": runtime.glibc,
        "cpu": request.cpu and "true",
        "cuda": request.toolkit,
        "variant": request.variant,
        "strict-driver": request.strict_driver and "true",
        "channel": request.channel,
        "base-image": is_image and target.base_image,
        "lock": is_image and lock and lock.as_posix(),
        "devel": target.devel and "true",
    }
    words = addresses.to_arguments()
    facts = [
        *(fact(kind, value) for kind, value in settings.items() if value),
        *sorted(fact("machine", _machine(host)) for host in target.target.hosts if host.gpus),
        *(fact(key[2:], _portable(url)) for key, url in zip(words[::2], words[1::2], strict=True)),
        *_listed_facts(with_local_projects(target.manifest)[0]),
    ]
    return list(dict.fromkeys(facts))


def _listed_facts(manifest: Manifest) -> Iterator[Fact]:
    yield from (fact("requirement", _entry(each)) for each in manifest.requirements)
    yield from (fact("constraint", _entry(each)) for each in manifest.constraints)
    yield from (fact("conda", redact_url(spec.text)) for spec in manifest.conda)
    for kind, settings in (
        ("requirement", manifest.unnamed),
        ("index-url", [manifest.index_url]),
        ("extra-index-url", manifest.extra_index_urls),
        ("find-links", manifest.find_links),
        ("option", manifest.options),
        ("conda-channel", manifest.channels),
        ("requires-python", [manifest.requires_python]),
    ):
        yield from (fact(kind, _portable(each.value)) for each in settings if each)
    yield from (fact("override", _entry(each)) for each in manifest.overrides)
    yield from (fact("source", _entry(each)) for each in manifest.sources)
    yield from (fact("name", each.value) for each in [manifest.name] if each)
    for name, _, value in (each.value.partition("=") for each in manifest.variables):
        yield fact("variable", f"{name} with digest {_digest(value)}")
    if tiers := manifest.index_tiers:
        names = ([_portable(each.value) if each else "main" for each in tier] for tier in tiers)
        rule = "first index" if manifest.first_index else "first match"
        yield fact(
            "index-order", f"{', then '.join(join_words(n) or 'none' for n in names)} ({rule})"
        )


def _entry(entry: ParsedRequirement) -> str:
    requirement = copy(entry.requirement)
    requirement.name = canonicalize_name(requirement.name)
    requirement.url = requirement.url and _portable(requirement.url)
    words = [str(requirement)]
    if entry.index_url:
        words.append(f"from {_portable(entry.index_url)}")
    if entry.hashes:
        words.append(f"with hashes {_digest(' '.join(sorted(entry.hashes)))}")
    return " ".join(words)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _machine(host: Host) -> str:
    gpus = join_words(sorted({f"{gpu.name} ({gpu.capability or 'unknown'})" for gpu in host.gpus}))
    system = " on Windows" if host.driver_os is DriverOS.WINDOWS else ""
    return f"{gpus}, driver {host.driver or 'unknown'}{system}"


def _portable(address: str) -> str:
    """Without a login, or the place of this checkout."""
    before, scheme, rest = address.partition("file:")
    if not (scheme and (path := url_to_path(scheme + rest)).is_relative_to(Path.cwd())):
        return redact_url(address)
    return before + path.relative_to(Path.cwd()).as_posix()


def _drift_of(path: Path, wanted: Sequence[Fact]) -> list[str]:
    if not path.exists():
        return ["it is missing"]
    stamp = read_stamp(read_text(path), str(path))
    if stamp is None:
        return ["it was not written by `gpuresolve lock`, or has lost its stamp"]
    recorded = [each for each in wanted if _REVISION_OF_KIND.get(each.kind, 1) <= stamp.revision]
    changes = list(_changes(stamp.facts, recorded))
    return changes if stamp.is_intact else [*changes, "it was edited after it was written"]


def _changes(old: Sequence[Fact], new: Sequence[Fact]) -> Iterator[str]:
    before, after = set(old), set(new)
    gone: dict[tuple[str, str], list[Fact]] = {}
    for each in old:
        if each not in after:
            gone.setdefault(_subject(each), []).append(each)
    for each in new:
        if each in before:
            continue
        if replaced := gone.get(_subject(each)):
            yield f"{each.kind} {replaced.pop(0).value} is now {each.value}"
        else:
            yield f"{each.kind} {each.value} was added"
    yield from (f"{each.kind} {each.value} was removed" for left in gone.values() for each in left)


def _subject(each: Fact) -> tuple[str, str]:
    names_package = each.kind in (
        "requirement",
        "constraint",
        "conda",
        "override",
        "source",
        "variable",
    )
    return each.kind, re.split(r"[^\w.-]", each.value)[0] if names_package else ""
