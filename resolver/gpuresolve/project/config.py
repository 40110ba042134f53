"""`[tool.gpuresolve]` in pyproject.toml. The working folder must be the project's."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from gpuresolve.catalog.data import load_table
from gpuresolve.emit.docker.base_image import in_container
from gpuresolve.emit.formats import FORMATS, fault_in_name
from gpuresolve.errors import InputError
from gpuresolve.files import read_text
from gpuresolve.index_config import DEFAULT_VARIANT_INDEX, IndexConfig, parse_location
from gpuresolve.machine.describe import NO_GPU, TargetOptions, build_target
from gpuresolve.machine.info import parse_platform, parse_python
from gpuresolve.manifests.formats import read_manifest
from gpuresolve.manifests.parsed import Manifest
from gpuresolve.manifests.pyproject.parser import parse_pyproject
from gpuresolve.manifests.toml_nodes import TomlDocument, TomlNode, parse_requirement_node
from gpuresolve.model.candidate import CPU
from gpuresolve.model.request import Installer, Request
from gpuresolve.model.target import Target
from gpuresolve.model.versions import parse_minor
from gpuresolve.text import join_words, suggest_close_matches

PROJECT_FILE = "pyproject.toml"
SETTINGS_VERSION = 1

_LISTS = ("requirements", "constraints", "files", "extras", "groups")
_MACHINES = ("gpu", "machine", "instance", "driver", "wsl", "platform", "python", "glibc")
_CHOICES = ("cpu", "cuda", "variant", "strict-driver", "channel")
_OUTPUTS = ("outputs", "base-image", "devel")
_TARGET_KEYS = (*_LISTS, *_MACHINES, *_CHOICES, *_OUTPUTS)
_ADDRESSES = ("index-url", "extra-index-url", "torch-index-url", "channel-alias", "channel-url")


class ProjectTarget(NamedTuple):
    name: str
    request: Request
    """Its choices. The requirements are in the manifest."""
    manifest: Manifest
    target: Target
    outputs: dict[str, Path]
    base_image: str | None
    devel: bool

    @property
    def lock_for_image(self) -> Path | None:
        return self.outputs.get("pip-lock") or self.outputs.get("conda-lock")


class ProjectConfig(NamedTuple):
    addresses: IndexConfig
    targets: list[ProjectTarget]


def read_project() -> ProjectConfig:
    text = read_text(PROJECT_FILE)
    root = TomlDocument(text, PROJECT_FILE).root
    table = root["tool"]["gpuresolve"]
    if not table:
        near = suggest_close_matches("gpuresolve", root["tool"].get(dict, {}))
        hint = "check the table's spelling" if near else "`gpuresolve lock --help` shows one"
        raise InputError(f"{PROJECT_FILE} has no [tool.gpuresolve]", hint)
    if (version := table["version"].get(int, SETTINGS_VERSION)) != SETTINGS_VERSION:
        raise table["version"].origin.make_error(
            f"this gpuresolve reads version {SETTINGS_VERSION} of the settings, not {version}",
            "upgrade gpuresolve",
        )
    table.check_keys(("version", "targets", *_ADDRESSES, *_TARGET_KEYS))
    if not table["targets"].get(dict, {}):
        raise table.origin.make_error("there is no target", "add [tool.gpuresolve.targets.NAME]")
    taken: dict[Path, TomlNode] = {}
    targets = [
        _TargetReader(root, text, name, taken).read() for name, _ in table["targets"].items()
    ]
    return ProjectConfig(_addresses(table), targets)


def _addresses(table: TomlNode) -> IndexConfig:
    def address(node: TomlNode) -> str:
        return parse_location(node.require(str), f"{node.origin}: {node.keys[2]}")

    index, variants, alias = (
        table[key] for key in ("index-url", "torch-index-url", "channel-alias")
    )
    return IndexConfig(
        index=address(index) if index else None,
        extra_indexes=tuple(map(address, table["extra-index-url"].as_list())),
        variant_index=address(variants) if variants else DEFAULT_VARIANT_INDEX,
        channel_alias=address(alias) if alias else None,
        channel_urls={name: address(node) for name, node in table["channel-url"].items()},
    )


@contextmanager
def _blaming(node: TomlNode) -> Iterator[None]:
    """Give an error the line of the setting that caused it."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(f"{PROJECT_FILE}:"):
            raise
        raise node.origin.make_error(str(error), error.hint) from error


class _TargetReader:
    """A target's lists add to the project's. Its other keys replace the project's."""

    def __init__(self, root: TomlNode, text: str, name: str, taken: dict[Path, TomlNode]) -> None:
        self._root, self._text, self._name, self._taken = root, text, name, taken
        self._shared = root["tool"]["gpuresolve"]
        self._own = self._shared["targets"][name]

    def read(self) -> ProjectTarget:
        if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,60}", self._name, re.ASCII):
            raise self._own.origin.make_error(
                f"{self._name!r} cannot name a target", "use letters, digits, - and _"
            )
        self._own.check_keys(_TARGET_KEYS)
        outputs = self._outputs()
        request = self._request(outputs)
        return ProjectTarget(
            self._name,
            request,
            self._manifest(),
            self._target(request, has_image="docker" in outputs),
            outputs,
            self._text_of("base-image"),
            self._node("devel").get(bool, False),
        )

    def _node(self, key: str) -> TomlNode:
        return self._own[key] if self._own[key] or not self._shared[key] else self._shared[key]

    def _text_of(self, key: str) -> str | None:
        return self._node(key).require(str) if self._node(key) else None

    def _every(self, key: str) -> list[TomlNode]:
        return [*self._shared[key].as_list(), *self._own[key].as_list()]

    def _manifest(self) -> Manifest:
        extras, groups = (
            [n.require(str) for n in self._every(key)] for key in ("extras", "groups")
        )
        manifest = Manifest()
        manifest.requirements += map(parse_requirement_node, self._every("requirements"))
        manifest.constraints += map(parse_requirement_node, self._every("constraints"))
        for node in self._every("files"):
            if not Path(node.require(str)).is_file():
                raise node.origin.make_error(f"there is no file {node.value}")
            manifest.extend(read_manifest(node.require(str)))
        is_dynamic = "dependencies" in self._root["project"]["dynamic"].get(list, [])
        if extras or groups or not (is_dynamic and (manifest.requirements or manifest.conda)):
            manifest.extend(parse_pyproject(self._text, PROJECT_FILE, extras, groups))
        if not (manifest.requirements or manifest.conda or manifest.unnamed):
            raise self._own.origin.make_error(
                f"the target {self._name} has no requirements",
                "list them in project.dependencies, or under `requirements` or `files`",
            )
        return manifest

    def _target(self, request: Request, has_image: bool) -> Target:
        for key, example in (("platform", "linux-64"), ("python", "3.12")):
            if not self._node(key):
                raise self._own.origin.make_error(
                    f"the target {self._name} states no {key}, which no host may decide",
                    f'add `{key} = "{example}"`, to it or to [tool.gpuresolve]',
                )
        with _blaming(self._node("platform")):
            platform = parse_platform(self._node("platform").require(str))
        with _blaming(self._node("python")):
            python = parse_python(self._node("python").require(str))
        if has_image and not platform.is_linux:
            raise self._node("outputs").origin.make_error(
                f"a Dockerfile needs Linux, not {platform}"
            )
        gpus, machines, instances = (
            [node.require(str) for node in self._node(key).as_list()]
            for key in ("gpu", "machine", "instance")
        )
        if not (gpus or machines or instances or request.cpu or platform.is_mac):
            raise self._own.origin.make_error(
                f"the target {self._name} describes no machine",
                "add `gpu`, `machine` or `instance`, or `cpu = true`",
            )
        driver = self._node("driver")
        description = TargetOptions(
            gpus=gpus if gpus or machines or instances else [NO_GPU],
            machines=machines,
            instances=instances,
            driver=str(driver.value) if type(driver.value) is int else self._text_of("driver"),
            platform=platform,
            wsl=self._node("wsl").get(bool, False),
            python=python,
            glibc=self._text_of("glibc"),
        )
        with _blaming(self._own):
            target = build_target(description, need_gpu=not request.cpu)
        if not has_image:
            return target
        glibc, in_image = target.runtime.glibc, in_container(target).runtime.glibc
        return in_container(target, keep_glibc=bool(glibc and in_image and glibc < in_image))

    def _request(self, outputs: dict[str, Path]) -> Request:
        cuda, variant, channel = map(self._text_of, ("cuda", "variant", "channel"))
        cpu = self._node("cpu").get(bool, False)
        if cpu + bool(cuda) + bool(variant) > 1:
            raise self._own.origin.make_error("cpu, cuda and variant exclude each other")
        if channel and channel not in (known := load_table("policy")["channels"]):
            raise self._node("channel").origin.make_error(
                f"the channel must be {join_words(known, 'or')}"
            )
        routes = set(filter(None, (FORMATS[form].installer for form in outputs)))
        routes |= {Installer.CONDA} if channel else set()
        if len(routes) > 1:
            raise self._node("outputs").origin.make_error(
                f"the target {self._name} asks for both pip and conda", "give each a target"
            )
        with _blaming(self._node("cuda")):
            toolkit = parse_minor(cuda, "CUDA", "11.8") if cuda else None
        return Request(
            (),
            routes.pop() if routes else Installer.PIP,
            toolkit=toolkit,
            variant=variant and variant.lower(),
            cpu=cpu or variant == CPU,
            strict_driver=self._node("strict-driver").get(bool, False),
            channel=channel,
        )

    def _outputs(self) -> dict[str, Path]:
        node = self._node("outputs")
        if isinstance(node.value, dict):
            named = [(form, each.require(str), each) for form, each in node.items()]
        else:
            named = [(each.require(str), "", each) for each in node.as_list()]
        outputs = {
            form: self._path(form, name, each)
            for form, name, each in named or [("pip-lock", "", self._own)]
        }
        if {"docker", "pylock"} <= outputs.keys() and "pip-lock" not in outputs:
            raise node.origin.make_error(
                "a Dockerfile cannot install from a pylock", "add pip-lock"
            )
        return outputs

    def _path(self, form: str, name: str, node: TomlNode) -> Path:
        usual = {key: row.project_name for key, row in FORMATS.items() if row.project_name}
        if form not in usual:
            hint = suggest_close_matches(form, usual) or f"choose {join_words(usual, 'or')}"
            raise node.origin.make_error(f"{form!r} is not an output of projects", hint)
        path = Path((name or usual[form]).replace("{target}", self._name))
        if not str(path).isprintable() or Path.cwd().resolve() not in path.resolve().parents:
            raise node.origin.make_error(f"{str(path)!r} is not a file inside the project")
        if fault := fault_in_name(form, path.name):
            raise node.origin.make_error(fault)
        if self._taken.setdefault(path.resolve(), node) is not node:
            raise node.origin.make_error(
                f"two outputs would be written to {path}", "use {target} in it"
            )
        return path
