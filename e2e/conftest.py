import os
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from e2e.support import guard
from e2e.support.table import NOTE, table_lines
from e2e.support.workspace import Workspace


@contextmanager
def scratch_folder():
    """pytest keeps its own temporary folders for three runs, and these hold gigabytes."""
    with tempfile.TemporaryDirectory(prefix="gpuresolve-e2e-") as name:
        yield Path(name)


def pytest_configure(config):
    """Name the folder that all workers share, which they inherit."""
    if not os.environ.get("E2E_SHARED"):
        stack = ExitStack()
        shared = os.environ.get("E2E_DOWNLOADS") or stack.enter_context(scratch_folder())
        os.environ["E2E_SHARED"] = str(Path(shared).resolve())
        config.add_cleanup(stack.close)


@pytest.fixture(scope="module", autouse=True)
def confined():
    """Unless E2E_DOWNLOADS keeps them, caches end with their file: together they exceed 50 GB."""
    with pytest.MonkeyPatch.context() as patch, scratch_folder() as folder:
        guard.confine(patch, Path(os.environ.get("E2E_DOWNLOADS") or folder).resolve())
        yield


@pytest.fixture
def work():
    with scratch_folder() as folder, ExitStack() as cleanup:
        yield Workspace(folder, cleanup)


@pytest.fixture(scope="module")
def module_work():
    with scratch_folder() as folder, ExitStack() as cleanup:
        yield Workspace(folder, cleanup)


@pytest.fixture
def note(request):
    """Add a line under this test in the closing table."""
    return lambda text: request.node.user_properties.append((NOTE, text))


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("end to end")
    for line in table_lines(terminalreporter.stats):
        terminalreporter.line(line)
