import re
import runpy
from pathlib import Path


def test_the_guides_code_runs(tmp_path, monkeypatch):
    guide = (Path(__file__).parents[2] / "docs" / "guide.md").read_text(encoding="utf-8")
    script = tmp_path / "guide.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script))
    assert {path.stem for path in tmp_path.glob("*.tflite")} == {"model", "fixed", "shipped", "line"}
