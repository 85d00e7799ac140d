import re
from collections import Counter
from importlib.resources import files
from pathlib import Path

from gradlower.rules.helpers import HELPERS


def test_built_in_functions_have_distinct_names():
    """They share one namespace, in which a second definition would silently take over the first's callers."""
    texts = [path.read_text("utf-8") for path in Path(str(files("gradlower.patterns"))).rglob("*.rules")]
    names = Counter([*HELPERS, *(name for text in texts for name in re.findall(r"^fn (\w+)", text, re.M))])
    assert texts and [name for name, count in names.items() if count > 1] == []
