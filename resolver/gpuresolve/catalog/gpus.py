"""GPUs by name, compute capability or PCI id."""

import re
from collections.abc import Sequence
from functools import cache

from gpuresolve.catalog.gpu_names import Model, models, models_named, suggestion
from gpuresolve.catalog.paths import curated
from gpuresolve.catalog.tables import records
from gpuresolve.errors import InputError
from gpuresolve.model.target import Gpu, Vendor
from gpuresolve.model.versions import Arch, as_arch
from gpuresolve.text import one_line

MAX_NAME_LENGTH = 120
UNNAMED = "unnamed NVIDIA GPU"
# What nvidia-smi prints in place of a value that it cannot read.
_NO_NAME = r"\[.*\]|n/a|err!|unknown error|gpu requires reset|gpu is lost"
PCI_VENDORS = {"10de": Vendor.NVIDIA, "1002": Vendor.AMD, "8086": Vendor.INTEL}
_OTHER_VENDORS = {
    Vendor.AMD: r"\b(amd|ati|radeon|instinct|firepro|gfx[0-9]{2}|mi ?[0-9]{2}|rx ?[0-9]{3})",
    Vendor.INTEL: r"\b(intel|arc|iris|u?hd graphics|gaudi[0-9]?)\b",
}
# From Blackwell on, capabilities may be newer than the catalog; no older one can appear.
_GROWING_MAJORS = range(10, 20)


def clean_name(text: str) -> str:
    return " ".join(one_line(text).split())[:MAX_NAME_LENGTH].rstrip()


def find_gpu(name: str) -> Gpu | None:
    """The GPU that a name or a capability (`8.6`, `sm_86`) means, under the name as given."""
    name = clean_name(name)
    if capability := _as_capability(name):
        return Gpu(name, capability)
    for vendor, pattern in _OTHER_VENDORS.items():
        if re.search(pattern, name.lower()):
            return Gpu(name, vendor=vendor)
    found = models_named(name)
    return _one_of(name, found) if found else None


def parse_gpu(text: str) -> Gpu:
    """The GPU that a user typed. Raises InputError, with suggestions."""
    name = clean_name(text)
    for row in curated("other_gpus")["mistakable"]:
        if re.fullmatch(row["pattern"], name.lower()):
            raise InputError(f"{name!r} {row['problem']}", hint=row["hint"].format(name=name))
    if gpu := find_gpu(text):
        return gpu
    otherwise = "give its compute capability, as in `--gpu 8.6`"
    near = suggestion(name)
    if re.search(r"[,+]|^[0-9]+ ?x ", name):
        near = "name one model, without a count, and repeat --gpu for each other."
    raise InputError(
        f"{name!r} is not a known GPU or compute capability",
        hint=f"{near} Otherwise {otherwise}" if near else f"check the name, or {otherwise}",
    )


def identify(name: str, capability: Arch | None = None, device_id: str | None = None) -> Gpu:
    """A GPU that a program listed. What it stated beats its PCI id, and that beats its name."""
    name = clean_name(name)
    device = gpu_by_pci_id(device_id) if device_id else None
    if re.fullmatch(_NO_NAME, name, re.I):
        name = device.name if device else UNNAMED
    named = find_gpu(name) or Gpu(name)
    known = device if device and device.capability else named
    if capability and capability != known.capability:
        return Gpu(name, capability)
    return known._replace(name=name)


def is_integrated(vendor: Vendor, name: str, device_id: str | None = None) -> bool:
    """Whether another vendor's GPU is a processor's own graphics, and no card."""
    cards = curated("other_gpus")[vendor]
    if device_id:
        return not re.match(cards["card_ids"], device_id.lower())
    return not re.search(cards["card_names"], name.lower())


def gpu_option(gpu: Gpu) -> str:
    """A `--gpu` value that gives this GPU again: its name, else its capability."""
    if gpu.capability is None or find_gpu(gpu.name) == gpu:
        return gpu.name
    return str(gpu.capability)


@cache
def gpu_by_pci_id(device_id: str) -> Gpu | None:
    """The NVIDIA GPU with a device id of four hex digits."""
    for record in records("pci", f'"id":"{device_id.lower()}"'):
        capability = as_arch(record["capability"]) if "capability" in record else None
        return Gpu(record["name"], capability, last_branch=record.get("last_branch"))
    return None


@cache
def chip_capability(chip: str) -> Arch | None:
    """The capability of a chip as lspci names it: `GA102`, `TU117GLM`."""
    family = re.sub(r"(gl)?m?$", "", chip.lower())
    found = (record.get("capability") for record in records("pci", f'"chip":"{family}"'))
    return next((as_arch(capability) for capability in found if capability), None)


def needs_arm(gpu: Gpu) -> bool:
    """Whether the GPU is sold only with an Arm CPU, as Jetson's and GB10 are."""
    found = models_named(gpu.name)
    if not found and gpu.capability:
        found = _with_capability(gpu.capability)
    return bool(found) and all(model.arm for model in found)


def _with_capability(capability: Arch) -> tuple[Model, ...]:
    return tuple(model for model in models(f'"{capability}"') if model.capability == capability)


def _as_capability(text: str) -> Arch | None:
    # A bare number of three digits is a GeForce: `980`.
    if not re.fullmatch(r"(sm|compute)[_ -]?[0-9.]+[af]?|[0-9]+\.[0-9][af]?|[0-9]{2}", text, re.I):
        return None
    try:
        capability = as_arch(re.sub("[ -]", "_", text))._replace(suffix="")
    except ValueError:
        return None
    exists = capability.major in _GROWING_MAJORS or records("gpus", f'"{capability}"')
    return capability if exists else None


def _one_of(name: str, found: Sequence[Model]) -> Gpu:
    """One GPU where all that was found agrees on the capability; else a meaning for each."""
    by_capability: dict[Arch, list[Model]] = {}
    for model in found:
        by_capability.setdefault(model.capability, []).append(model)
    meanings = []
    for capability, alike in sorted(by_capability.items()):
        ends = {model.last_branch for model in alike}
        shortest = min((model.name for model in alike), key=len)
        meanings.append(
            Gpu(shortest, capability, last_branch=ends.pop() if len(ends) == 1 else None)
        )
    if len(meanings) == 1:
        return meanings[0]._replace(name=name)
    return Gpu(name, meanings=tuple(meanings))
