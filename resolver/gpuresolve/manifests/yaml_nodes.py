"""Read a user's YAML file as nodes, so that every error can name its line."""

from collections.abc import Iterator

import yaml

from gpuresolve.errors import InputError
from gpuresolve.manifests.entries import Origin, Setting
from gpuresolve.manifests.pasted import unwrapped
from gpuresolve.yaml_limits import check_aliases

_NULL = "tag:yaml.org,2002:null"


def sections_of(text: str, path: str) -> dict[str, yaml.Node]:
    """Return the top-level nodes by lower-case key. Nodes keep their lines; `3.10` stays text."""
    try:
        root = yaml.compose(unwrapped(text).expandtabs(2), yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        origin = Origin(path, error.problem_mark.line + 1 if error.problem_mark else 1)
        raise origin.error(
            f"not valid YAML: {error.problem}",
            "check the indentation, and begin a title or note with #",
        ) from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {str(error).splitlines()[0]}") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to read") from error
    check_aliases(root, path)
    sections: dict[str, yaml.Node] = {}
    for key, value in root.value if isinstance(root, yaml.MappingNode) else ():
        if (name := text_of(key, path).value.lower()) in sections:
            raise origin_of(key, path).error(f"`{name}:` appears twice", "join the two lists")
        sections[name] = value
    return sections


def is_null(node: yaml.Node) -> bool:
    return bool(node.tag == _NULL)


def entries_of(node: yaml.Node, path: str) -> Iterator[yaml.Node]:
    """Yield the non-null items of a list. Raise if the node is neither a list nor null."""
    if is_null(node):
        return
    if not isinstance(node, yaml.SequenceNode):
        raise origin_of(node, path).error("a list is expected here", "begin each entry with `- `")
    yield from (entry for entry in node.value if not is_null(entry))


def text_of(node: yaml.Node, path: str) -> Setting:
    if not isinstance(node, yaml.ScalarNode):
        raise origin_of(node, path).error("one line of text is expected here")
    return Setting(node.value.strip(), origin_of(node, path))


def origin_of(node: yaml.Node, path: str) -> Origin:
    return Origin(path, node.start_mark.line + 1)
