"""Read a user's YAML file as nodes, so that every error can name its line."""

from collections.abc import Iterator

import yaml

from gpuresolve.errors import InputError
from gpuresolve.manifests.parsed import LocatedText
from gpuresolve.manifests.pasted import clean_pasted_text
from gpuresolve.model.origin import Origin
from gpuresolve.yaml_limits import check_aliases

_NULL = "tag:yaml.org,2002:null"


def parse_sections(text: str, path: str) -> dict[str, yaml.Node]:
    """Return the top-level nodes by lower-case key. Nodes keep their lines; `3.10` stays text."""
    try:
        root = yaml.compose(clean_pasted_text(text).expandtabs(2), yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        origin = Origin(path, error.problem_mark.line + 1 if error.problem_mark else 1)
        hint = "check the indentation, and begin a title or note with #"
        raise origin.make_error(f"not valid YAML: {error.problem}", hint) from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {str(error).splitlines()[0]}") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to read") from error
    check_aliases(root, path)
    sections: dict[str, yaml.Node] = {}
    for key, value in root.value if isinstance(root, yaml.MappingNode) else ():
        if (name := get_text(key, path).value.lower()) in sections:
            raise get_origin(key, path).make_error(f"`{name}:` appears twice", "join the two lists")
        sections[name] = value
    return sections


def is_null(node: yaml.Node) -> bool:
    return bool(node.tag == _NULL)


def iter_items(node: yaml.Node, path: str) -> Iterator[yaml.Node]:
    """Yield the non-null items of a list. Raise if the node is neither a list nor null."""
    if is_null(node):
        return
    if not isinstance(node, yaml.SequenceNode):
        hint = "begin each entry with `- `"
        raise get_origin(node, path).make_error("a list is expected here", hint)
    yield from (entry for entry in node.value if not is_null(entry))


def get_text(node: yaml.Node, path: str) -> LocatedText:
    if not isinstance(node, yaml.ScalarNode):
        raise get_origin(node, path).make_error("one line of text is expected here")
    return LocatedText(node.value.strip(), get_origin(node, path))


def get_origin(node: yaml.Node, path: str) -> Origin:
    return Origin(path, node.start_mark.line + 1)
