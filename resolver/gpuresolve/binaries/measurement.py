"""Inspect a package's build headers and libraries, as its recipe in `measuring.toml` directs."""

import json
from typing import NamedTuple

from packaging.version import Version

from gpuresolve.model.versions import Arch, as_arch


class Measurement(NamedTuple):
    """What was read from a wheel. None is unknown; empty `sass` and `ptx` mean no GPU code."""

    name: str
    version: Version
    """Includes the local version, if any."""
    cuda: Version | None
    """`X.Y`, or only `X` if the wheel gives no minor version."""
    cudnn: Version | None
    """The version that it pins, or else bundles or was built with. May be only a major."""
    sass: tuple[Arch, ...] | None
    ptx: tuple[Arch, ...] | None
    how: str
    """A description of where the architectures were read from."""
    notes: tuple[str, ...] = ()

    def document(self) -> dict[str, object]:
        """Return the fields as JSON values."""
        return {
            **self._asdict(),
            "version": str(self.version),
            "cuda": self.cuda and str(self.cuda),
            "cudnn": self.cudnn and str(self.cudnn),
            "sass": self.sass and [str(arch) for arch in self.sass],
            "ptx": self.ptx and [str(arch) for arch in self.ptx],
        }

    @classmethod
    def from_json(cls, text: bytes) -> "Measurement":
        fields = json.loads(text)
        for key in ("version", "cuda", "cudnn"):
            fields[key] = fields[key] and Version(fields[key])
        for key in ("sass", "ptx"):
            fields[key] = None if fields[key] is None else tuple(map(as_arch, fields[key]))
        return cls(**{**fields, "notes": tuple(fields["notes"])})
