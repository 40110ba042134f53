"""One check: a subject is read, joined with what the machine has installed, and judged."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from gpuresolve.catalog.data import load_table
from gpuresolve.check.loader import judge_shadows, judge_system_beside, loadable
from gpuresolve.check.reader import Reader
from gpuresolve.check.report import Report, report_on
from gpuresolve.environment.contents import Environment, InstalledLibrary
from gpuresolve.environment.prefix import Prefix, find_prefix, read_prefix
from gpuresolve.errors import InputError
from gpuresolve.model.issue import Code, Issue, Remedy
from gpuresolve.model.origin import Origin
from gpuresolve.model.request import Installer


class Checker(NamedTuple):
    reader: Reader
    is_local: bool = False
    """The target is this machine, so its libraries can be looked for."""
    toolkit: InstalledLibrary | None = None
    cudnn: InstalledLibrary | None = None
    """What the user says is installed on the system."""
    strict_driver: bool = False

    def specs(
        self, requirements: Sequence[Requirement], route: Installer = Installer.PIP
    ) -> Report:
        return self.report(self.reader.specs(requirements, route))

    def file(self, path: str) -> Report:
        return self.report(self.reader.file(path))

    def found_file(self, path: Path) -> Report:
        """The user named only its folder, so one that cannot be read does not stop the rest."""
        try:
            return self.file(str(path))
        except InputError as error:
            warning = Issue(Code.OTHER, f"not checked: {error}", origin=Origin(str(path), 0))
            return Report([], [warning], [])

    def read(self, prefix: Prefix) -> Environment:
        contents = read_prefix(prefix, self.reader.target, self.reader.catalog)
        contents.wants_gpu = self.reader.wants_gpu
        judge_shadows(prefix, contents)
        host = self.reader.target.hosts[0]
        if self.is_local and contents.wants_gpu and host.supported_gpus and host.driver is None:
            words = f"{host.supported_gpus[0].name} is there, but no driver answers for it"
            advice = Remedy("install or reload the driver; start a container with `--gpus all`")
            contents.fail(None, Issue(Code.DRIVER_NOT_LOADED, words, (), (advice,)))
        return contents

    def report(self, contents: Environment) -> Report:
        target = self.reader.target
        if not contents.is_image:
            contents.toolkits = self.toolkit and [self.toolkit]
            contents.cudnns = self.cudnn and [self.cudnn]
        judge_system_beside(contents)
        looks_here = self.is_local and target.gpus and target.runtime.platform.is_linux
        if looks_here and not contents.is_image and contents.needs_system_cuda:
            host = target.hosts[0]
            contents.toolkits = contents.toolkits or loadable("libcudart", host.toolkit)
            contents.cudnns = contents.cudnns or loadable("libcudnn", host.cudnn)
        return report_on(contents, target, self.reader.catalog, strict_driver=self.strict_driver)


def subjects_at(name: str) -> Iterator[Prefix | Path | str]:
    """An environment; or a file; or the files of a project's folder that say what it installs."""
    path = Path(name)
    try:
        is_folder = name != "-" and path.is_dir()
        is_python = re.fullmatch(r"python[\d.]*t?(\.exe)?", path.name) and path.is_file()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {name!r}: {error}") from error
    if (is_folder or is_python) and (prefix := find_prefix(path)):
        yield prefix
    elif not is_folder:
        yield name
    else:
        patterns = load_table("installers")["project_files"]["patterns"]
        files = sorted({file for each in patterns for file in path.glob(each) if file.is_file()})
        if not files:
            raise InputError(
                f"{name} is not a Python environment, and has no file that says what to install",
                hint="name a venv, a conda prefix, a requirements file, a lock or a Dockerfile",
            )
        yield from (file for file in files if file.stat().st_size)
