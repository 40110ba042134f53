"""Split the output of pdsh, clush or `srun --label`, where each line starts with its host."""

import re
from collections.abc import Callable

from gpuresolve.text import strip_colours

_HOST_LINE = re.compile(r"(?:pdsh@\S+ |clush: )? *([\w.-]{1,253}):(?: (.*))?")


def split_by_host(text: str, is_output: Callable[[str], bool]) -> tuple[dict[str, str], str]:
    """Return each host's lines without their label, and the other lines.

    There are no hosts unless most lines have a label. A capitalised label may be a log's `INFO: `
    or a field's `Model: `, so it counts only if there is another host and `is_output` accepts it.
    """
    lines = [
        (line, _HOST_LINE.fullmatch(line))
        for line in strip_colours(text).split("\n")
        if line.strip()
    ]
    by_label: dict[str, list[str]] = {}
    for labelled in filter(None, (match for _, match in lines)):
        by_label.setdefault(labelled[1], []).append(labelled[2] or "")
    if 2 * sum(map(len, by_label.values())) < len(lines):
        return {}, text
    texts = {label: "\n".join(body) for label, body in by_label.items()}
    hosts = {label: body for label, body in texts.items() if _is_hostname(label) or is_output(body)}
    others = [line for line, match in lines if not (match and match[1] in hosts)]
    if 2 * len(others) > len(lines) or (len(hosts) == 1 and not _is_hostname(*hosts)):
        return {}, text
    return hosts, "\n".join(others)


def _is_hostname(label: str) -> bool:
    """Return whether a label starts in lower case or has a digit, as most host names do."""
    return bool(re.search(r"^[a-z]|[0-9]", label))
