"""Parting the output of pdsh, clush or `srun --label`, whose every line begins with its host."""

import re

from gpuresolve.text import strip_colours

# A host's name is in lower case or has a digit, unlike a log's `INFO: ` or a field's `Model: `.
_LABELLED = re.compile(r"(?:pdsh@\S+ |clush: )? *((?=[\w.-]*[0-9]|[a-z])[\w.-]{1,253}):(?: (.*))?")


def split_by_host(text: str) -> tuple[dict[str, str], str]:
    """Return each host's lines without their label, and the other lines.

    There are no hosts unless most lines have a label.
    """
    by_host: dict[str, list[str]] = {}
    others = []
    for line in filter(str.strip, strip_colours(text).split("\n")):
        if labelled := _LABELLED.fullmatch(line):
            by_host.setdefault(labelled[1], []).append(labelled[2] or "")
        else:
            others.append(line)
    if sum(map(len, by_host.values())) < len(others):
        return {}, text
    return {host: "\n".join(lines) for host, lines in by_host.items()}, "\n".join(others)
