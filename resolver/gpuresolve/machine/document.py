"""A reading as the JSON that `detect --json` prints and `--machine` reads back."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from packaging.version import Version

from gpuresolve.catalog.gpus import clean_name, identify, is_integrated
from gpuresolve.errors import InputError
from gpuresolve.machine.reading import PLATFORMS, Reading
from gpuresolve.machine.values import parse_platform, parse_python
from gpuresolve.model.codes import Code, Remark
from gpuresolve.model.target import DriverOS, Gpu, Vendor
from gpuresolve.model.versions import Driver, as_arch
from gpuresolve.text import one_line

T = TypeVar("T")

_SCHEMA = 1
_OBJECT = re.compile(r'\{\s{0,200}"')
_REMAKE = "make it again with `gpuresolve detect --json`"


def to_document(reading: Reading) -> dict[str, object]:
    gfx_targets = dict(reading.gfx_targets)
    return {
        "gpus": [
            {
                "name": gpu.name,
                "compute_capability": _text(gpu.capability) or gfx_targets.get(gpu.name),
                "vendor": gpu.vendor,
                "meanings": [
                    {"name": meaning.name, "compute_capability": _text(meaning.capability)}
                    for meaning in gpu.meanings
                ],
                "last_branch": gpu.last_branch,
                **({} if gpu.vendor is Vendor.NVIDIA else {"integrated": gpu.integrated}),
            }
            for gpu in reading.gpus or ()
        ],
        "gpus_known": reading.gpus is not None,
        "driver": _text(reading.driver),
        "driver_os": reading.driver_os,
        "driver_seen": reading.driver_seen,
        "driver_cuda": _text(reading.driver_cuda),
        "platform": reading.platform,
        "glibc": _text(reading.glibc),
        "python": reading.python,
        "toolkit": _text(reading.toolkit),
        "cudnn": _text(reading.cudnn),
        "l4t": reading.l4t,
        "warnings": [problem._asdict() for problem in reading.problems],
    }


def read_documents(text: str) -> tuple[list[Reading], str]:
    """Return the machine of each document within a text, and the text around them.

    Raises InputError where one is damaged.
    """
    readings: list[Reading] = []
    around, position = [], 0
    has_any = re.search(r'"(gpus|schema)"', text)
    while has_any and (start := _OBJECT.search(text, position)):
        try:
            document, end = json.JSONDecoder().raw_decode(text, start.start())
        except RecursionError:
            raise InputError("its JSON is nested too deeply", hint=_REMAKE) from None
        except ValueError as error:
            raise InputError(f"its JSON is damaged: {error}", hint=_REMAKE) from None
        parts = list(_parts_of(document))
        machines = [part for part in parts if isinstance(part, dict)]
        readings += map(_checked_reading, machines)
        around.append(text[position : start.start() if machines else end])
        around += (part for part in parts if machines and isinstance(part, str))
        position = end
    return readings, "\n".join([*around, text[position:]])


def _parts_of(document: dict[str, Any]) -> Iterator[dict[str, Any] | str]:
    """Yield the document itself, or the documents and texts that it gathers by name or in a list.

    Raises InputError where an entry beside them is null or has no document: a host may have failed.
    """
    if "gpus" in document or "schema" in document:
        yield document
        return
    pending: list[object] = [document]
    for each in pending:
        if _is_machine(each) or isinstance(each, str):
            yield cast(dict[str, Any] | str, each)
        elif isinstance(each, dict | list):
            entries = dict(each if isinstance(each, dict) else enumerate(each, start=1))
            pending += entries.values()
            if any(map(_is_machine, entries.values())):
                for name, entry in entries.items():
                    if entry is None or (isinstance(entry, dict) and not _is_machine(entry)):
                        raise InputError(f"its entry {name!r} is no machine", hint=_REMAKE)


def _is_machine(value: object) -> bool:
    """Within another document, `gpus` alone may be some other program's setting."""
    return isinstance(value, dict) and "gpus" in value and "schema" in value


def _checked_reading(document: dict[str, Any]) -> Reading:
    if document.get("schema", _SCHEMA) != _SCHEMA:
        raise InputError(
            f"its schema is {document['schema']!r}, and this gpuresolve reads {_SCHEMA}",
            hint=f"upgrade gpuresolve, or {_REMAKE}",
        )
    if "gpus" not in document or ("schema" in document and "target" in document):
        # As plain text, its lists of architectures would read as GPUs.
        raise InputError(
            "it is a result of gpuresolve, not a machine", hint="save `gpuresolve detect --json`"
        )
    return _reading(document)


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _reading(document: dict[str, Any]) -> Reading:
    entries = _objects(document, "gpus")
    gpus = tuple(_gpu(entry, f"gpus[{number}].") for number, entry in enumerate(entries))
    platform = _field(document, "platform", parse_platform)
    system, cpu = next((key for key in PLATFORMS if PLATFORMS[key] is platform), (None, None))
    known = document["gpus"] is not None and document.get("gpus_known") is not False
    return Reading(
        gpus=gpus if gpus or known else None,
        driver=_field(document, "driver", Driver.parse),
        driver_os=_field(document, "driver_os", DriverOS),
        driver_seen=document.get("driver_seen") is True,
        driver_cuda=_field(document, "driver_cuda", Version),
        system=system,
        cpu=cpu,
        glibc=_field(document, "glibc", Version),
        python=_field(document, "python", parse_python),
        toolkit=_field(document, "toolkit", Version),
        cudnn=_field(document, "cudnn", Version),
        l4t=_field(document, "l4t", clean_name),
        gfx_targets=tuple(
            dict.fromkeys(
                (gpu.name, target)
                for gpu, entry in zip(gpus, entries, strict=True)
                if gpu.vendor is Vendor.AMD
                and (target := _field(entry, "compute_capability", clean_name))
            )
        ),
        problems=tuple(
            Remark(_field(entry, "code", Code) or Code.OTHER, one_line(str(entry.get("message"))))
            for entry in _objects(document, "warnings")
        ),
    )


def _objects(document: dict[str, Any], key: str) -> list[dict[str, Any]]:
    entries = [] if document.get(key) is None else document[key]
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{key} must be a list of objects", hint=_REMAKE)
    return entries


def _gpu(entry: dict[str, Any], path: str) -> Gpu:
    name = _field(entry, "name", clean_name, path) or _field(
        entry, "compute_capability", clean_name, path
    )
    if not name:
        raise InputError(f"{path}name is missing", hint=_REMAKE)
    vendor = _field(entry, "vendor", Vendor, path) or identify(name).vendor
    if vendor is not Vendor.NVIDIA:
        # Older documents lack the key. A gfx target shows that ROCm listed the GPU.
        guess = not entry.get("compute_capability") and is_integrated(vendor, name)
        return Gpu(name, vendor=vendor, integrated=entry.get("integrated", guess) is True)
    capability = _field(entry, "compute_capability", as_arch, path)
    gpu = identify(name, capability._replace(suffix="") if capability else None)
    last_branch = entry.get("last_branch")
    return gpu._replace(last_branch=last_branch) if type(last_branch) is int else gpu


def _field(entry: dict[str, Any], key: str, parse: Callable[[str], T], path: str = "") -> T | None:
    value = entry.get(key)
    if value is None:
        return None
    if not isinstance(value, str):
        # As a number, 3.10 and 440.100 would lose their zeros.
        raise InputError(f"{path}{key} must be a string or null", hint=_REMAKE)
    try:
        return parse(value.strip() if key == "name" else value.strip().lower())
    except (InputError, ValueError) as error:
        raise InputError(f"{path}{key}: {error}", hint=_REMAKE) from None
