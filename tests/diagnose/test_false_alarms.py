"""A healthy log gets no finding, and a plain bug no blame on versions or hardware."""

import tomllib
from pathlib import Path

import pytest

LOGS = tomllib.loads(Path(__file__).with_name("false_alarms.toml").read_text(encoding="utf-8"))
TRACEBACK = 'Traceback (most recent call last):\n  File "/home/user/train.py", line 3, in main\n'

pytestmark = pytest.mark.parametrize(
    "options",
    [
        "--gpu none",
        "--gpu T4 --framework transformers==4.40.0",
        "--gpu none --framework gensim==4.3.2 --framework scipy==1.13.0",
    ],
    ids=["nothing-stated", "old-gpu", "releases-that-break"],
)


@pytest.mark.parametrize("name", LOGS["healthy"])
def test_a_healthy_log_has_no_findings(causes, name, options):
    assert causes(LOGS["healthy"][name], options) == []


@pytest.mark.parametrize("name", LOGS["own-bugs"])
def test_a_plain_bug_of_the_program_has_no_findings(causes, name, options):
    assert causes(TRACEBACK + LOGS["own-bugs"][name], options) == []


@pytest.mark.parametrize(
    "error",
    [
        "TypeError: f() missing 1 required positional argument: 'x'",
        "AttributeError: 'Net' object has no attribute 'fc3'",
    ],
)
def test_a_wrong_call_in_the_program_is_first_taken_for_its_own(causes, error, options):
    assert causes(TRACEBACK + error, options)[0] == "other possible"


@pytest.mark.parametrize(
    "frame",
    [
        "Cell In[3], line 2",
        '  File "<stdin>", line 1, in <module>',
        '  File "/home/user/project/lib/model.py", line 1, in f',
    ],
)
def test_a_notebook_and_a_folder_named_lib_are_the_program(causes, frame, options):
    assert causes(f"{frame}\nKeyError: 'label'", options) == []
