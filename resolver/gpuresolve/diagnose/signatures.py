"""Load the error messages, causes and fact patterns in `indexes/signatures/`."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

from gpuresolve.catalog.data import find_bundled_folder, load_table
from gpuresolve.model.issue import Code
from gpuresolve.model.target import Vendor

_OFF_GPU = (
    Code.DEPENDENCY_BREAK,
    Code.PYTHON_ABI,
    Code.GLIBC,
    Code.NO_SUCH_BUILD,
    Code.BUILD_TOOLCHAIN,
)


class Prior(IntEnum):
    """How strongly a message alone indicates a cause. The lower-case names are data file keys."""

    IF_SHOWN = 0
    POSSIBLE = 1
    EITHER = 2
    """One of these causes is all but certain."""
    LIKELY = 3
    CERTAIN = 4


class Cause(NamedTuple):
    name: str
    code: Code
    message: str
    advice: Sequence[str | Sequence[str]]
    """Each piece may have several wordings, the most exact first."""
    subject: str = ""
    """The default for `{subject}` in the message, if the log's line names none."""
    shown_by: Sequence[Code] = ()
    """The codes of the compatibility findings that confirm it."""
    solved: bool = False
    """Whether another build can fix it, so that the solver should look for one."""
    strict_driver: bool = False
    follows_toolkit: bool = False
    """Whether a build for the system's toolkit can fix it."""
    of_extension: bool = False
    """Whether it is about a compiled package above the framework."""
    decide: str | None = None
    """A test that distinguishes it from other causes."""
    any_symptom: bool = False
    """Whether it can explain any failure once the rules confirm it."""
    harmless: bool = False
    """Whether to report it only if there is no other cause."""
    vendor: Vendor | None = None
    """Whose software it is about, if that is AMD's or Intel's."""
    off_gpu: bool = False
    """Whether it happens with any GPU, driver and build, though its code does not say so."""

    @property
    def is_off_gpu(self) -> bool:
        return self.off_gpu or self.code in _OFF_GPU


class SignatureCase(NamedTuple):
    """The causes that replace a signature's own where all of these conditions hold."""

    causes: Mapping[str, Prior]
    capability: str = ""
    """A specifier that every GPU meets."""
    refuses_gpu: bool = False
    """The architecture that the message refuses is a GPU's own."""
    platform: str | None = None
    maker: str | None = None
    """The vendor of every GPU."""
    in_package: bool = False
    """A traceback runs through an installed package, or one was given."""
    pinned: bool = False
    """A package that is no framework was given with its version."""
    installed: Sequence[str] = ()
    """Requirements, of which one is known to be met."""
    cuda: str = ""
    """A specifier that the CUDA which compiles, else the build's, is known to meet."""
    says: str = ""
    """A regular expression that the line holds."""
    near: str = ""
    """One that the line or the few before it hold, but for their warnings."""
    warned: str = ""
    """One that those warnings hold."""
    raised_in: str | None = None
    """Where the traceback's last frame lies: in a `package`, in the `program`, or `unknown`."""
    own_file: bool = False
    """The module that the line names is a file of the program."""


class Signature(NamedTuple):
    name: str
    patterns: Sequence[str]
    causes: Mapping[str, Prior]
    """The likeliest first."""
    otherwise: Sequence[str]
    """The causes that remain if the rules exclude all the others."""
    vague: bool
    """Whether it counts only if no exact message points to a cause."""
    guess: bool
    """Whether it counts only if no message does, as it shows only that something failed."""
    unless: str
    """A regular expression for the lines on which it does not count."""
    vendor: Vendor | None
    """Whose software writes it, if that is AMD's or Intel's."""
    cases: Sequence[SignatureCase]
    overrides: Sequence[str]
    """The signatures that do not count on its lines or near them."""
    pins: Sequence[str]
    """Requirements that mend it, in which a pattern's groups may stand."""


class FactPattern(NamedTuple):
    patterns: Sequence[str]
    states: Mapping[str, str] = {}
    """Facts implied by a match, in addition to those that its groups capture."""


@cache
def load_causes() -> dict[str, Cause]:
    """Return the causes by name, root causes first."""
    return {name: parse_cause(name, row) for name, row in load_table("signatures/causes").items()}


def parse_cause(name: str, row: Mapping[str, Any]) -> Cause:
    shown_by = tuple(map(Code, row.get("shown_by", ())))
    cause = Cause(name, **row)
    return cause._replace(code=Code(row["code"]), shown_by=shown_by, vendor=_parse_vendor(row))


def _parse_vendor(row: Mapping[str, Any]) -> Vendor | None:
    return Vendor(row["vendor"]) if "vendor" in row else None


@cache
def load_signatures() -> dict[str, Signature]:
    paths = sorted((find_bundled_folder() / "signatures" / "messages").glob("*.toml"))
    return {
        name: _parse_signature(name, row)
        for path in paths
        for name, row in load_table(f"signatures/messages/{path.stem}").items()
    }


@cache
def load_fact_patterns() -> dict[str, FactPattern]:
    return {name: FactPattern(**row) for name, row in load_table("signatures/clues").items()}


def _parse_signature(name: str, row: Mapping[str, Any]) -> Signature:
    return Signature(
        name,
        row["patterns"],
        _parse_priors(row),
        row.get("otherwise", ()),
        "vague" in row or "guess" in row,
        "guess" in row,
        row.get("unless", ""),
        _parse_vendor(row),
        [_parse_case(case) for case in row.get("when", ())],
        row.get("overrides", ()),
        row.get("pins", ()),
    )


def _parse_case(row: Mapping[str, Any]) -> SignatureCase:
    conditions = {key: value for key, value in row.items() if key.upper() not in Prior.__members__}
    return SignatureCase(_parse_priors(row), **conditions)


def _parse_priors(row: Mapping[str, Any]) -> dict[str, Prior]:
    return {cause: prior for prior in reversed(Prior) for cause in row.get(prior.name.lower(), ())}
