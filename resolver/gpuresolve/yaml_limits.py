"""Limit the expansion of YAML aliases, which can turn a small file into a huge document."""

import yaml

from gpuresolve.errors import InputError

MAX_ALIASED_VALUES = 10_000
MAX_ALIASED_CHARACTERS = 2**20


def check_aliases(root: yaml.Node | None, path: object) -> None:
    """Raise InputError if aliases expand beyond the limits, as a recursive alias always does."""
    seen: set[yaml.Node] = set()
    pending = [root] if root else []
    values = characters = 0
    while pending:
        node = pending.pop()
        if node in seen:
            values += 1
            characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        seen.add(node)
        if values > MAX_ALIASED_VALUES or characters > MAX_ALIASED_CHARACTERS:
            raise InputError(
                f"{path}: its YAML aliases repeat more than the limit of "
                f"{MAX_ALIASED_VALUES:,} values or 1 MiB of text"
            )
        if isinstance(node, yaml.MappingNode):
            pending += (child for pair in node.value for child in pair)
        elif isinstance(node, yaml.SequenceNode):
            pending += node.value
