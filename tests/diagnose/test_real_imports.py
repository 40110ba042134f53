"""Python's own import errors get advice whose command runs and shows the culprit."""

import re
import shlex
import subprocess
import sys

import pytest

CIRCLE = {"p/__init__.py": "", "p/a.py": "from p.b import g", "p/b.py": "from p.a import f"}


@pytest.mark.parametrize(
    ("files", "script", "culprit"),
    [
        ({"timm.py": "import timm\ntimm.create_model"}, "import timm", "timm.py"),
        ({"timm.py": ""}, "from timm import create_model", "timm.py"),
        ({"timm.py": ""}, "import timm.models", "timm.py"),
        ({"timm/README": ""}, "from timm import create_model", "timm"),
        ({"a.py": "from b import g", "b.py": "from a import f"}, "import a", "a.py"),
        (CIRCLE, "import p.a", "p/a.py"),
        ({"p/__init__.py": "", "p/util.py": ""}, "from p.util import f", "p/util.py"),
        ({"p/__init__.py": ""}, "from p import f", "p/__init__.py"),
    ],
)
def test_the_advice_shows_the_file_or_folder(diagnose, tmp_path, files, script, culprit):
    def run_python(*arguments):
        command = [sys.executable, "-E", "-S", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    for name, text in {**files, "main.py": script}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    finding = diagnose(run_python("main.py").stderr)["findings"][0]
    assert finding["code"] == "other"
    arguments = re.search("`python (.+?)`", finding["remedies"][0]["message"])[1]
    shown = run_python(*shlex.split(arguments))
    assert shown.returncode == 0
    assert str(tmp_path / culprit) in shown.stdout


@pytest.mark.parametrize("name", ["a$(id)", "a`id`", 'a";id;"', "a;id"])
def test_a_name_with_signs_of_the_shell_gets_into_no_command(diagnose, name):
    log = f"ImportError: cannot import name 'x' from '{name}' (/home/user/{name}.py)"
    remedies = [each["remedies"] for each in diagnose(log)["findings"]]
    assert name not in str(remedies)
