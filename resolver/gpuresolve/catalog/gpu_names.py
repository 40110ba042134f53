"""Matching a GPU's name, as a person or a program wrote it, against the known names.

Names are compared as sets of words, so that order, case and separators play no part and `A10`
never matches `A100`.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from gpuresolve.catalog.data import search_records
from gpuresolve.model.versions import Arch, parse_arch
from gpuresolve.text import join_words

Words = frozenset[str]

# People glue these to their neighbours: `rtx3090`, `2080Ti`, `NvidiaTeslaP100`.
_BEFORE = r"nvidia|geforce|tesla|quadro|jetson|titan|[gr]tx|(?:gts?|pro)(?=[0-9])"
_AFTER = r"(?<=[0-9])(?:ti|super|ada|nvl|pcie|sxm|laptop)|(?<=[0-9]090)d\b"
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


def _suggest_names(name: str) -> str | None:
    """Return a hint with the known names that are nearest to a mistyped one."""
    import difflib

    known: dict[str, str] = {}
    for model in list_models():
        short = " ".join(word for word in _split(model.name) if not re.fullmatch(_QUALIFIER, word))
        for key in (short, short.removeprefix("tesla ").removeprefix("quadro ")):
            known[key] = min(known.get(key, model.name), model.name, key=len)
    near = difflib.get_close_matches(" ".join(_split(name)), list(known), n=3, cutoff=0.65)
    names = dict.fromkeys(known[key] for key in near)
    return f"did you mean {join_words(names, 'or')}?" if names else None


def _split(name: str) -> list[str]:
    spaced = re.sub(f"{_BEFORE}|{_AFTER}", r" \g<0> ", name.lower())
    # A K40c and a K40m differ in their cooling, and people say K40.
    spaced = re.sub(r"(?<=\bk[24]0)[cdmst]t?\b", "", spaced)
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
