"""Keep a wheel's measurement in the download cache, and judge those that older releases kept."""

import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from packaging.version import Version

from gpuresolve.binaries.budgets import ReadingBudget
from gpuresolve.model.measurement import Measurement

if TYPE_CHECKING:
    from gpuresolve.model.files import Link
    from gpuresolve.net.client import HttpClient

_NVIDIA_ONLY = "an older gpuresolve read it, for NVIDIA's code only; read it again online"


def recall_or_measure(
    client: "HttpClient",
    link: "Link",
    key: str,
    older_keys: Sequence[str],
    measure: Callable[[], Measurement],
) -> Measurement:
    """Return the cached measurement, or else make and cache one.

    Those under `older_keys` saw nothing in a ROCm or SYCL wheel. So they serve only offline, and
    one that found no CUDA leaves the wheel's GPU code unknown.
    """
    from gpuresolve.net.links import is_local

    if cached := client.cache.get(key):
        return Measurement.from_dict(json.loads(cached.body))
    if client.offline and (cached := next(filter(None, map(client.cache.get, older_keys)), None)):
        older = Measurement.from_dict(json.loads(cached.body))
        if older.uses_cuda or older.is_unknown:
            return older._replace(notes=(*older.notes, _NVIDIA_ONLY))
        return older._replace(sass=None, ptx=None, how=_NVIDIA_ONLY)
    measurement = measure()
    if not is_local(link.url):
        client.cache.put(key, json.dumps(measurement.to_dict()).encode())
    return measurement


def sample_link(
    client: "HttpClient",
    link: "Link",
    name: str,
    version: Version,
    budget: ReadingBudget,
) -> Measurement:
    """Sample a wheel on an index. The result is cached by the file's hash, wherever it is found."""

    def sample() -> Measurement:
        from gpuresolve.binaries.sampling import sample_package
        from gpuresolve.net.archives import open_wheel

        with open_wheel(client, link, budget.total) as wheel:
            return sample_package(wheel, wheel.find("*"), name, version, budget)

    wanted = f"{budget.whole} {link.sha256 or link.cache_key}"
    return recall_or_measure(client, link, f"sample-2 {wanted}", [f"sample-1 {wanted}"], sample)
