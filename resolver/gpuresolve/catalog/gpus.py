"""Look up GPUs by name, compute capability, PCI id or cloud instance type.

Names are compared as sets of words, so that order, case and separators play no part and `A10` never
matches `A100`.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from gpuresolve.catalog.data import load_table, search_records
from gpuresolve.catalog.gpu_names import GpuModel, _find_models, _suggest_names, list_models
from gpuresolve.errors import InputError
from gpuresolve.model.target import Gpu, Vendor
from gpuresolve.model.versions import Arch, parse_arch
from gpuresolve.text import suggest_close_matches, to_one_line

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
    return " ".join(to_one_line(text).split())[:MAX_NAME_LENGTH].rstrip()


def find_gpu(name: str) -> Gpu | None:
    """Return the GPU that a name or a capability (`8.6`, `sm_86`) means, named as given."""
    name = clean_name(name)
    if capability := _parse_capability(name):
        return Gpu(name, capability)
    for vendor, pattern in _OTHER_VENDORS.items():
        if re.search(pattern, name.lower()):
            return Gpu(name, vendor=vendor)
    found = _find_models(name)
    return _merge_models(name, found) if found else None


def parse_gpu(text: str) -> Gpu:
    """Return the GPU that a user typed. Raise InputError, with suggestions, if it is unknown."""
    name = clean_name(text)
    for row in load_table("other_gpus")["mistakable"]:
        if re.fullmatch(row["pattern"], name.lower()):
            raise InputError(f"{name!r} {row['problem']}", hint=row["hint"].format(name=name))
    if gpu := find_gpu(text):
        return gpu
    otherwise = "give its compute capability, as in `--gpu 8.6`"
    near = _suggest_names(name)
    if re.search(r"[,+]|^[0-9]+ ?x ", name):
        near = "name one model, without a count, and repeat --gpu for each other."
    hint = f"{near} Otherwise {otherwise}" if near else f"check the name, or {otherwise}"
    raise InputError(f"{name!r} is not a known GPU or compute capability", hint)


def identify(name: str, capability: Arch | None = None, device_id: str | None = None) -> Gpu:
    """Return a GPU that a program listed, trusting its capability, then PCI id, then name."""
    name = clean_name(name)
    device = find_pci_gpu(device_id) if device_id else None
    if re.fullmatch(_NO_NAME, name, re.I):
        name = device.name if device else UNNAMED
    named = find_gpu(name) or Gpu(name)
    known = device if device and device.capability else named
    if capability and capability != known.capability:
        return Gpu(name, capability)
    return known._replace(name=name)


def is_integrated(vendor: Vendor, name: str, device_id: str | None = None) -> bool:
    """Return whether another vendor's GPU is a processor's own graphics, not a card."""
    cards = load_table("other_gpus")[vendor]
    if device_id:
        return not re.match(cards["card_ids"], device_id.lower())
    return not re.search(cards["card_names"], name.lower())


def gpu_option(gpu: Gpu) -> str:
    """Return a `--gpu` value that gives this GPU again: its name, else its capability."""
    if gpu.capability is None or find_gpu(gpu.name) == gpu:
        return gpu.name
    return str(gpu.capability)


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
    found = _find_models(gpu.name)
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
    meanings = []
    for capability, alike in sorted(by_capability.items()):
        ends = {model.last_branch for model in alike}
        shortest = min((model.name for model in alike), key=len)
        last_branch = ends.pop() if len(ends) == 1 else None
        meanings.append(Gpu(shortest, capability, last_branch=last_branch))
    if len(meanings) == 1:
        return meanings[0]._replace(name=name)
    return Gpu(name, meanings=tuple(meanings))


class Instance(NamedTuple):
    gpus: tuple[Gpu, ...]
    """One, where the type has a share of a GPU or their number is unknown."""
    arm: bool


@cache
def _load_instances() -> dict[str, tuple[str, int, bool]]:
    added = {
        name: (family["gpu"], count, False)
        for family in load_table("nvidia/instances")["families"]
        for name, count in family["types"].items()
    }
    return added | {
        record["type"]: (record["gpu"], record.get("count", 1), "arm" in record)
        for record in search_records("instances")
    }


def find_instance(text: str) -> Instance:
    """Return an AWS, Google Cloud or Azure type. Raise InputError, with suggestions."""
    # SageMaker writes `ml.` before EC2's types, and people leave out Azure's `Standard_`.
    wanted = text.strip().lower().removeprefix("ml.")
    known = _load_instances()
    found = known.get(wanted) or known.get(f"standard_{wanted}")
    if not found:
        near = suggest_close_matches(wanted, known)
        hint = f"{near} Otherwise name its GPU with --gpu" if near else "name its GPU with --gpu"
        raise InputError(f"{text!r} is not a known instance type with a GPU", hint)
    name, count, arm = found
    gpu = identify(name)
    return Instance((gpu,) * count, arm or needs_arm(gpu))
