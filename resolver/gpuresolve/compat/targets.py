"""Making a target fit for the rules: every capability known, and no machine judged twice."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from gpuresolve.errors import InputError
from gpuresolve.model.target import Gpu, Host, Target
from gpuresolve.text import join_words


def normalize_target(target: Target, meant: Mapping[Gpu, Gpu] | None = None) -> Target:
    """An ambiguous GPU stands for all its meanings, unless `meant` picks one."""
    distinct: dict[object, Host] = {}
    for host in target.hosts:
        gpus = [
            meaning
            for gpu in host.supported_gpus
            for meaning in ([meant[gpu]] if meant and gpu in meant else _meanings(gpu))
        ]
        kinds = frozenset((gpu.capability, gpu.last_branch) for gpu in gpus)
        distinct.setdefault(
            (kinds, host.driver, host.driver_os, host.driver_seen, host.l4t),
            host._replace(gpus=tuple(dict.fromkeys(gpus))),
        )
    return target._replace(hosts=tuple(distinct.values()))


def list_possible_targets(target: Target) -> Iterator[Target]:
    """The target under each combination of what its ambiguous GPUs could be."""
    ambiguous = _ambiguous(target)
    if ambiguous:
        for meanings in product(*map(_meanings, ambiguous)):
            yield normalize_target(target, dict(zip(ambiguous, meanings, strict=True)))


def describe_ambiguity(target: Target) -> InputError:
    gpu = _ambiguous(target)[0]
    meanings = join_words((f"{each.name} ({each.capability})" for each in gpu.meanings), "or")
    return InputError(
        f"{gpu.name!r} could be {meanings}, and the answer differs between them",
        hint="give the full name or the capability with `--gpu`; `nvidia-smi -L` prints the name",
    )


def _ambiguous(target: Target) -> list[Gpu]:
    return [gpu for gpu in target.gpus if gpu.capability is None]


def _meanings(gpu: Gpu) -> Sequence[Gpu]:
    if gpu.capability:
        return [gpu]
    if not gpu.meanings:
        raise InputError(
            f"the compute capability of {gpu.name!r} is unknown",
            hint="give it as `--gpu 8.6`; see `nvidia-smi --query-gpu=compute_cap --format=csv`",
        )
    return gpu.meanings
