"""Warn of the installers' settings on this machine that change their result, but not ours.

These warnings stay out of files, which must be the same on every machine.
"""

import os
from collections.abc import Iterator

from gpuresolve.catalog.data import load_table

_OFF = ("", "0", "false", "no", "off")


def ignored_settings(*, reads_pips_addresses: bool) -> Iterator[str]:
    """Yield a warning for each setting on this machine that only pip or uv would follow.

    It never shows the value. It stays out of files, which must be the same on every machine.
    """
    from gpuresolve.net.settings import load_pip_config

    table, pip = load_table("ignored_settings"), load_pip_config()
    keys = table["pip"]["settings"] + table["pip"]["addresses"] * (not reads_pips_addresses)
    for key in keys:
        if pip.get(key, "").strip().lower() not in _OFF:
            variable = f"PIP_{key.upper().replace('-', '_')}"
            name = variable if os.environ.get(variable) else f"{key} in pip's configuration"
            yield f"{name} is not honoured here, so pip may choose otherwise"
    for variable in table["uv"]["variables"]:
        if os.environ.get(variable, "").strip().lower() not in _OFF:
            yield f"{variable} is not honoured here, so uv may choose otherwise"
