import runpy
from pathlib import Path


def test_the_table_of_ops_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "ops_page.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run `python docs/ops_page.py`"
