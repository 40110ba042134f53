"""The state of one stage of a Docker build, as far as the Dockerfile shows it."""

import posixpath
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path

from gpuresolve.manifests.parsed import InstallStep, LocatedText


@dataclass
class BuildStage:
    base: LocatedText
    platform: str
    steps: list[InstallStep] = field(default_factory=list)
    system_packages: list[LocatedText] = field(default_factory=list)
    """The arguments of apt and other system package managers."""
    skipped: list[LocatedText] = field(default_factory=list)
    """A message for each command that could not be interpreted."""
    variables: dict[str, str] = field(default_factory=dict)
    """The variables set during the build (`ARG` and `ENV`)."""
    environment: dict[str, LocatedText] = field(default_factory=dict)
    """The variables set in the running container (`ENV`)."""
    settings: dict[str, str] = field(default_factory=dict)
    """Values set by `pip config` and `conda config`, keyed by the equivalent variable."""
    workdir: str = "/"
    copies: list[tuple[str, Path]] = field(default_factory=list)
    """Pairs of a path in the image and its source in the build context."""

    def create_child(self) -> "BuildStage":
        """Return a new stage that starts `FROM` this one."""
        copied = {name: copy(value) for name, value in vars(self).items()}
        variables = {name: setting.value for name, setting in self.environment.items()}
        return replace(self, **{**copied, "variables": variables})

    def inherit_installs(self, other: "BuildStage") -> None:
        known = set(map(id, self.steps))
        self.steps += (step for step in other.steps if id(step) not in known)
        self.skipped[:] = dict.fromkeys([*self.skipped, *other.skipped])

    def record_skipped(self, word: LocatedText, reason: str) -> None:
        self.skipped.append(word._replace(value=reason))

    def resolve_path(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.workdir, path))

    def record_copy(self, sources: list[str], destination: str) -> None:
        target = self.resolve_path(destination)
        for source in sources:
            for found in self._glob_context(source.lstrip("/")):
                self.copies.append((target, found))
                if not found.is_dir():
                    self.copies.append((posixpath.join(target, found.name), found))

    def find_file(self, path: str) -> Path | None:
        """Return the local file that was copied to this path of the image, if any."""
        wanted = self.resolve_path(path)
        for target, source in reversed(self.copies):
            inside = f"{wanted}/".startswith(f"{target.rstrip('/')}/")
            if inside and _is_file(found := source / posixpath.relpath(wanted, target)):
                return found
        return None

    def _glob_context(self, pattern: str) -> list[Path]:
        """Return matches in the Dockerfile's folder, else the current one (`docker build -f`)."""
        for context in (Path(self.base.origin.path).parent, Path()):
            try:
                if found := [context] if Path(pattern) == Path() else sorted(context.glob(pattern)):
                    return found
            except (OSError, ValueError, NotImplementedError):
                break
        return []


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False
