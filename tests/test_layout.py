"""What each layer may name. The import contract in pyproject.toml holds who imports whom."""

import ast
import re
from collections import Counter

from gpuresolve.catalog.projects import Role
from tests.support.builds import CATALOG
from tests.support.shared import ROOT

SOURCE = ROOT / "resolver/gpuresolve"
VENDORS_WORDS = ("cuda", "cudnn", "sass", "ptx", "nvidia", "jetson", "rocm", "gfx", "oneapi")


def modules(*packages):
    found = [path for package in packages for path in (SOURCE / package).rglob("*.py")]
    assert len(found) > len(packages)
    return found


def code_of(path):
    """Docstrings and comments may give examples."""
    return re.sub(r'(?s)""".*?"""|(?m:#.*?$)', "", path.read_text()).lower()


def test_the_solver_the_rules_and_the_templates_name_no_framework():
    names = [
        project.name for project in CATALOG.projects.values() if project.role is not Role.LIBRARY
    ]
    for path in [*modules("solve", "finder", "compat"), *ROOT.glob("templates/*.j2")]:
        assert [name for name in names if name in code_of(path)] == [], path


def test_the_solver_the_finder_and_the_rules_name_no_vendor():
    for path in modules("solve", "finder", "compat"):
        assert [word for word in VENDORS_WORDS if word in code_of(path)] == [], path


def test_the_engine_imports_nothing_else_of_ours():
    for path in modules("solve/engine"):
        imported = re.findall(r"from (gpuresolve\S*) import", path.read_text())
        assert [name for name in imported if not name.startswith("gpuresolve.solve.engine")] == []


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text()) for path in SOURCE.rglob("*.py"))
    names = Counter(
        node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_every_package_says_what_it_is_for():
    for path in SOURCE.rglob("*.py"):
        assert path.name == "__main__.py" or ast.get_docstring(ast.parse(path.read_text())), path
