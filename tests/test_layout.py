import re

from gpuresolve.catalog.bundled import projects
from gpuresolve.catalog.projects import Role
from tests.support.shared import ROOT


def test_the_solver_the_rules_and_the_templates_name_no_framework():
    names = [each.name for each in projects().values() if each.role is not Role.LIBRARY]
    code = [
        *ROOT.glob("resolver/gpuresolve/solve/*.py"),
        *ROOT.glob("resolver/gpuresolve/compat/*.py"),
    ]
    assert len(code) > 10
    for path in [*code, *ROOT.glob("templates/*.j2")]:
        # Docstrings and comments may give examples.
        text = re.sub(r'(?s)""".*?"""|(?m:#.*?$)', "", path.read_text()).lower()
        assert [name for name in names if name in text] == [], path
