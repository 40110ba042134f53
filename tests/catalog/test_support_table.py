import runpy

from tests.support.shared import ROOT


def test_the_support_table_equals_the_catalog():
    tool = runpy.run_path(str(ROOT / "tools" / "support_table.py"))
    page = tool["PAGE"].read_text(encoding="utf-8")
    assert "| tensorflow | linux-64 |" in page
    assert tool["replace_table"](page) == page, "run `python tools/support_table.py`"
