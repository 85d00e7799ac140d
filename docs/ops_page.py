"""Writes docs/ops.md from the op table and the rules: `python docs/ops_page.py`."""

import re
from collections.abc import Iterable
from pathlib import Path

from gradlower.dialects import rows_of
from gradlower.dialects.table import Row
from gradlower.rules.library import builtin_rules, conversion_rules
from gradlower.rules.model import GradientRule, Rule

PAGE = Path(__file__).with_name("ops.md")
_INTRODUCTION = """\
# Supported ops

The {count} `tf` ops that gradlower knows, and the rule files for each.
`python docs/ops_page.py` writes this page.

- **Meaning** is the file that lowers the op to simpler ones. A *primitive* has a NumPy kernel instead.
  Control flow, tensor lists and optionals are resolved by compiler passes.
- **Builtins** are the LiteRT ops that it becomes directly, within the [target's limits](targets.md).
- **Adapted** lists the files that compute it another way when a target cannot run it as it is.
- **Gradient** is where `gradlower grad` finds its derivative. An op without one is differentiated through its
  meaning, if it has floats to differentiate.

Operands or attributes that no rule covers are an error that names the op and says why each rule declined.

| Op | Meaning | Builtins | Adapted | Gradient |
|---|---|---|---|---|
"""


def _links(rules: Iterable[Rule | GradientRule]) -> str:
    paths = dict.fromkeys(rule.span.source.name for rule in rules)
    return ", ".join(f"[{Path(path).stem}](../{path})" for path in paths)


def _line(row: Row) -> str:
    spelt = " ".join(x.span.text for rule in conversion_rules().for_op(row) for x in rule.replacement)
    cells = (
        f"`{row.name}`",
        "primitive" if row.kernel else _links(builtin_rules("lower").for_op(row)),
        ", ".join(name.upper() for name in dict.fromkeys(re.findall(r"tfl\.(?!pseudo)(\w+)", spelt))),
        _links(builtin_rules("targets/adapt").for_op(row)),
        _links(builtin_rules("gradients").gradients(row)),
    )
    return f"| {' | '.join(cells)} |\n"


def page() -> str:
    rows = rows_of("tf")
    return _INTRODUCTION.format(count=len(rows)) + "".join(_line(rows[name]) for name in sorted(rows))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
