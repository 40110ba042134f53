"""Look up GPUs by name or architecture: NVIDIA's here, and other vendors' through `chips`.

Names are compared as sets of words, so that order, case and separators play no part and `A10` never
matches `A100`.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from gpuresolve.catalog.data import load_table, search_records
from gpuresolve.catalog.makers import (
    CHIP_VENDORS,
    clean_name,
    find_apple_gpu,
    find_brand,
    get_maker,
    is_integrated,
    matches_rule,
)
from gpuresolve.errors import InputError
from gpuresolve.model.target import Gpu, Vendor
from gpuresolve.model.versions import Arch, parse_arch
from gpuresolve.text import join_words

UNNAMED = "unnamed NVIDIA GPU"
# What nvidia-smi prints in place of a value that it cannot read.
_NO_NAME = r"\[.*\]|n/a|err!|unknown error|gpu requires reset|gpu is lost"
_ARCH_ADVICE = {
    Vendor.NVIDIA: ("compute capability", "give its compute capability, as in `--gpu 8.6`"),
    Vendor.AMD: ("gfx target", "give its gfx target, as in `--gpu gfx1100`"),
    Vendor.INTEL: ("chip", "give its chip, as in `--gpu bmg-g21`"),
}
# From Blackwell on, capabilities may be newer than the catalog; no older one can appear.
_GROWING_MAJORS = range(10, 20)

Words = frozenset[str]
# People glue these to their neighbours: `rtx3090`, `2080Ti`, `NvidiaTeslaP100`.
_BEFORE = r"nvidia|geforce|tesla|quadro|jetson|titan|[gr]tx|(?:gts?|pro)(?=[0-9])"
_AFTER = r"(?<=[0-9])(?:ti|super|ada|nvl|pcie|sxm|laptop)|(?<=[0-9]090)d\b"
# A K40c and a K40m differ in their cooling, and people say K40.
_COOLING = r"(?<=k[24]0)[cdmst]t?\b"
_NOISE = {"nvidia", "corporation", "geforce", "gpu", "with", "design", "generation", "edition", "r"}
_FAMILIES = {"tesla", "quadro", "grid", "hgx", "dgx"}
_SERIES = {"rtx", "gtx", "gt", "gts", "pro", "ti", "super"}
_PORTABLE = {"laptop", "mobile", "notebook"}
# Memory, form and slicing, which no two chips of one model differ by.
_QUALIFIER = (
    r"[0-9]+g[bi]?b?|gb|sxm[0-9]?|pcie|nvlink|hbm[0-9]?e?|gddr[0-9]x?|lhr|oem|oc|fe|founders"
    r"|laptop|mobile|notebook|desktop|max|maxq|q|tensor|core"
    r"|asus|evga|gigabyte|msi|pny|zotac"
)
# A virtual GPU is named after its card and its share: `GRID V100DX-16Q`, `A10-24Q`.
_VIRTUAL = r"(?:(?<=[0-9])(?:dx?|xm|x|xc|l))?(?:-[0-9])?-[0-9]{1,3}[abcq]$"


class GpuModel(NamedTuple):
    """A known name with one of its capabilities. A few names were used for several chips."""

    name: str
    capability: Arch
    last_branch: int | None
    arm: bool
    """Sold only with an Arm CPU."""


def find_gpu(name: str) -> Gpu | None:
    """Return the GPU that a name, a capability (`8.6`) or a chip (`gfx1100`) means, named as given.

    A name without a brand is NVIDIA's where it can be: `A40` is not an Arc Pro A40.
    """
    name = clean_name(name)
    brand = find_brand(name)
    if gpu := find_nvidia_gpu(name) or find_apple_gpu(name):
        return gpu
    from gpuresolve.catalog.chips import find_chip_gpu

    if brand:
        return find_chip_gpu(brand, name)
    # Without a brand, `395` could be anything, and `Vega 10` a card's chip or a Ryzen's graphics.
    if re.fullmatch(r"[0-9]{0,3}|vega [12]0", name.lower()):
        return None
    return next(filter(None, (find_chip_gpu(vendor, name) for vendor in CHIP_VENDORS)), None)


def find_nvidia_gpu(name: str) -> Gpu | None:
    """Return what `find_gpu` does if that is NVIDIA's, without a look at other vendors' tables."""
    name = clean_name(name)
    if capability := _parse_capability(name):
        return Gpu(name, capability)
    found = () if find_brand(name) or find_apple_gpu(name) else _find_models(name)
    return _merge_models(name, found) if found else None


def parse_gpu(text: str) -> Gpu:
    """Return the GPU that a user typed. Raise InputError, with suggestions, if it is unknown.

    A name that begins with AMD or Intel may be unknown: their tables lack the older GPUs.
    """
    name = clean_name(text)
    for row in load_table("other_gpus")["mistakable"]:
        if re.fullmatch(row["pattern"], name.lower()):
            raise InputError(f"{name!r} {row['problem']}", hint=row["hint"].format(name=name))
    if gpu := find_gpu(name):
        return gpu
    brand, is_list = find_brand(name), re.search(r",|(?<!max)\+|^[0-9]+ ?x ", name.lower())
    if brand and matches_rule(brand, "unlisted", name) and not is_list:
        return Gpu(name, vendor=brand, integrated=is_integrated(brand, name))
    what, otherwise = _ARCH_ADVICE[brand or Vendor.NVIDIA]
    near = suggest_names(name)
    if is_list:
        near = "name one model, without a count, and repeat --gpu for each other."
    elif name.lower().startswith("apple"):
        near = "name a Mac's chip, as in `M3 Max`."
    hint = f"{near} Otherwise {otherwise}" if near else f"check the name, or {otherwise}"
    raise InputError(f"{name!r} is not a known GPU or {what}", hint)


def identify(name: str, capability: Arch | None = None, device_id: str | None = None) -> Gpu:
    """Return a GPU that a program listed, trusting its capability, then PCI id, then name."""
    name = clean_name(name)
    device = find_pci_gpu(device_id) if device_id else None
    if re.fullmatch(_NO_NAME, name, re.I):
        name = device.name if device else UNNAMED
    if (brand := find_brand(name)) and not (capability or device):
        from gpuresolve.catalog.chips import identify_chip_gpu

        return identify_chip_gpu(brand, name)
    named = find_nvidia_gpu(name) or find_apple_gpu(name) or Gpu(name)
    known = device if device and device.capability else named
    if capability and capability != known.capability:
        return Gpu(name, capability)
    return known._replace(name=name)


def find_model_name(gpu: Gpu) -> str | None:
    """Return the tables' spelling of a GPU's name, if it is that of one model."""
    if gpu.vendor is not Vendor.NVIDIA:
        from gpuresolve.catalog.chips import match_name

        matches = {model.name for model in match_name(gpu.vendor, gpu.name)}
        return matches.pop() if len(matches) == 1 else None
    models = _find_models(gpu.name)
    cooling = re.findall(_COOLING, gpu.name.lower())
    spelt = (m.name for m in models if re.findall(_COOLING, m.name.lower()) == cooling)
    names = {frozenset(_split(name)): name for name in sorted(spelt)}
    plain = [name for words, name in names.items() if words == _drop_qualifiers(words)]
    found = plain or list(names.values())
    is_sure = len(found) == 1 and all(model.capability == gpu.capability for model in models)
    return found[0] if is_sure else None


def format_gpu_option(gpu: Gpu) -> str:
    """Return a `--gpu` value that gives this GPU again: its name, else its architecture."""
    if gpu.vendor is Vendor.NVIDIA:
        is_exact = gpu.capability is None or find_nvidia_gpu(gpu.name) == gpu
        return gpu.name if is_exact else str(gpu.capability)
    maker = get_maker(gpu.vendor)
    # A list of models, as lspci gives, is too long to type.
    names = [] if gpu.chip and "/" in gpu.name else [gpu.name, f"{maker} {gpu.name}"]
    for option in filter(None, (*names, gpu.chip)):
        with suppress(InputError):
            again = parse_gpu(option)
            if (again.vendor, again.chip) == (gpu.vendor, gpu.chip):
                return option
    return f"{maker} {gpu.chip or ('silicon' if gpu.vendor is Vendor.APPLE else 'GPU')}"


@cache
def find_pci_gpu(device_id: str) -> Gpu | None:
    """Return the NVIDIA GPU that has a device id of four hex digits."""
    for record in search_records("pci", f'"id":"{device_id.lower()}"'):
        capability = parse_arch(record["capability"]) if "capability" in record else None
        return Gpu(record["name"], capability, last_branch=record.get("last_branch"))
    return None


@cache
def find_chip_capability(chip: str) -> Arch | None:
    """Return the capability of a chip as lspci names it: `GA102`, `TU117GLM`."""
    family = re.sub(r"(gl)?m?$", "", chip.lower())
    found = (record.get("capability") for record in search_records("pci", f'"chip":"{family}"'))
    return next((parse_arch(capability) for capability in found if capability), None)


def needs_arm(gpu: Gpu) -> bool:
    """Return whether the GPU is sold only with an Arm CPU, as Jetsons and GB10 are."""
    found = _find_models(gpu.name) if gpu.vendor is Vendor.NVIDIA else ()
    if not found and gpu.capability:
        listed = list_models(f'"{gpu.capability}"')
        found = tuple(model for model in listed if model.capability == gpu.capability)
    return bool(found) and all(model.arm for model in found)


def _parse_capability(text: str) -> Arch | None:
    # A bare number of three digits is a GeForce: `980`.
    if not re.fullmatch(r"(sm|compute)[_ -]?[0-9.]+[af]?|[0-9]+\.[0-9][af]?|[0-9]{2}", text, re.I):
        return None
    try:
        capability = parse_arch(re.sub("[ -]", "_", text))._replace(suffix="")
    except ValueError:
        return None
    exists = capability.major in _GROWING_MAJORS or search_records("gpus", f'"{capability}"')
    return capability if exists else None


def _merge_models(name: str, found: Sequence[GpuModel]) -> Gpu:
    """Return one GPU for the models. If their capabilities differ, it lists the alternatives."""
    by_capability: dict[Arch, list[GpuModel]] = {}
    for model in found:
        by_capability.setdefault(model.capability, []).append(model)
    alternatives = []
    for capability, alike in sorted(by_capability.items()):
        ends = {model.last_branch for model in alike}
        shortest = min((model.name for model in alike), key=len)
        last_branch = ends.pop() if len(ends) == 1 else None
        alternatives.append(Gpu(shortest, capability, last_branch=last_branch))
    if len(alternatives) == 1:
        return alternatives[0]._replace(name=name)
    return Gpu(name, alternatives=tuple(alternatives))


def list_models(containing: str = "") -> list[GpuModel]:
    return [
        GpuModel(record["name"], parse_arch(capability), record.get("last_branch"), "arm" in record)
        for record in search_records("gpus", containing)
        for capability in record["capabilities"]
    ]


@cache
def _find_models(name: str) -> tuple[GpuModel, ...]:
    """Return the models that a name could mean, by the strictest spelling that matches any."""
    name = name.lower().replace("…", "...")
    if name.endswith("..."):
        return _match_truncated(name[:-3]) if name[:-3].strip() else ()
    for words in _iter_spellings(name):
        if found := _match_words(words):
            return found
    return ()


def suggest_names(name: str) -> str | None:
    """Return a hint with the known names that are nearest to a mistyped one."""
    from gpuresolve.catalog.chips import suggest_chip_names

    if brand := find_brand(name):
        names = suggest_chip_names(brand, name)
    else:
        is_nvidia = re.search(r"nvidia|geforce|tesla|quadro|[gr]tx\b|^[gr]tx", name.lower())
        vendors = () if is_nvidia else CHIP_VENDORS
        others = (near for vendor in vendors for near in suggest_chip_names(vendor, name)[:2])
        names = [*_suggest_nvidia_names(name), *others]
    return f"did you mean {join_words(names, 'or')}?" if names else None


def _suggest_nvidia_names(name: str) -> list[str]:
    import difflib

    known: dict[str, str] = {}
    for model in list_models():
        short = " ".join(word for word in _split(model.name) if not re.fullmatch(_QUALIFIER, word))
        for key in (short, short.removeprefix("tesla ").removeprefix("quadro ")):
            known[key] = min(known.get(key, model.name), model.name, key=len)
    near = difflib.get_close_matches(" ".join(_split(name)), list(known), n=3, cutoff=0.65)
    return list(dict.fromkeys(known[key] for key in near))


def _split(name: str) -> list[str]:
    spaced = re.sub(f"{_BEFORE}|{_AFTER}", r" \g<0> ", name.lower())
    spaced = re.sub(_COOLING, "", spaced)
    return [word for word in re.findall(r"[^\W_]+", spaced) if word not in _NOISE]


def _drop_qualifiers(words: Words) -> Words:
    return frozenset(word for word in words if not re.fullmatch(_QUALIFIER, word))


def _iter_spellings(name: str) -> Iterator[Words]:
    """Yield the name's words, and then ever looser spellings of them."""
    words = frozenset(_split(name))
    if words & _PORTABLE:
        # Up to Maxwell, a laptop part had an M and often another chip than its namesake.
        yield _drop_qualifiers(
            frozenset(re.sub(r"^([4-9][0-9]{2})$", r"\1m", word) for word in words)
        )
    yield words
    plain = re.sub(r"\(.*\)|\b(mig|engineering reference|developer kit)\b.*", "", name).strip()
    words = frozenset(_split(re.sub(_VIRTUAL, "", plain)))
    yield words
    # `Tesla A100` never existed, but a model with a letter needs no family.
    if any(re.match(r"[a-z]+[0-9]", word) for word in _drop_qualifiers(words)):
        yield words - _FAMILIES
    # `MX 150`, `H-100`; `2070S` for a Super; and Jetson's chips, `Tegra X1`.
    plain = re.sub(r"\b([a-z]|mx|gb|gh)[ -](?=[0-9])", r"\1", plain)
    yield frozenset(_split(re.sub(r"(?<=[0-9]{4})s\b", " super", plain).replace("tegra x", "tx")))


def _match_words(words: Words) -> tuple[GpuModel, ...]:
    core = _drop_qualifiers(words)
    specific = core - _SERIES - _FAMILIES
    if not any(len(word) > 1 for word in specific):
        return ()
    rarest = max(sorted(specific), key=lambda word: (not word.isalpha(), len(word)))
    near = [(model, frozenset(_split(model.name))) for model in list_models(rarest)]
    return (
        tuple(model for model, own in near if own == words)
        or tuple(model for model, own in near if _drop_qualifiers(own) == core)
        or tuple(model for model, own in near if own >= core and _is_model(specific))
    )


def _is_model(words: Words) -> bool:
    """Return whether the words identify a product, as `Sample` or `Ada` alone would not."""
    pattern = r"[0-9]{2}|^([a-z][0-9]|t[xk][0-9]|titan|orin|xavier|thor|nano|spark|rubin)$"
    return any(re.search(pattern, word) for word in words)


def _match_truncated(start: str) -> tuple[GpuModel, ...]:
    """Return the models whose names nvidia-smi's table could have truncated to this."""

    def normalize(text: str) -> str:
        return re.sub(r"[ -]+", " ", text.lower()).removeprefix("nvidia ")

    start = normalize(start)
    candidates = list_models(start.partition(" ")[0])
    found = tuple(model for model in candidates if normalize(model.name).startswith(start))
    # The part that was cut may be one that the table lacks: `RTX 4090 ...`, `A100 80G...`.
    return found or _find_models(start.rpartition(" ")[0].rstrip("."))
