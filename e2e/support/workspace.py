"""A folder for one test's files and environments."""

import itertools

from e2e.support import environments, outputs


class Workspace:
    def __init__(self, folder, cleanup):
        self.folder = folder
        self.cleanup = cleanup
        """An ExitStack, which is closed before the folder is deleted."""
        self._numbers = itertools.count(1)

    def new_path(self, kind):
        return self.folder / f"{kind}-{next(self._numbers)}"

    def emit(self, form, words, *more):
        """`emit("pip", "--framework torch==1.7.1 --gpu A100")`, in a folder of its own."""
        return outputs.emit(self.new_path(form), form, words, *more)

    def venv(self, python):
        return environments.make_venv(self.new_path("venv"), python)

    def conda(self, *specs, **options):
        return environments.make_conda(self.new_path("conda"), *specs, **options)

    def from_conda_file(self, path, **options):
        prefix = self.new_path("conda")
        environments.from_conda_file(prefix, path, **options)
        return environments.Environment(prefix)

    def install(self, output, installer="pip"):
        """A new environment from an emitted file. `installer` is for a requirements file."""
        if output.path.suffix == ".yml":
            return self.from_conda_file(output.path)
        return self.venv(output.plan["python"]).install(output, installer)
