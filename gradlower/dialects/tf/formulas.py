"""The rows of the ops that patterns/lower/formulas.rules declares.

Only their heads are read here. The rule language is a later layer, and loads when such an op first appears.
"""

import json
import re
from importlib import import_module
from importlib.resources import files

from gradlower.dialects.attributes import AttributeSpec
from gradlower.dialects.table import TF_HINTS, Row, ValueSpec, families_of

FILE = "lower/formulas.rules"
_HEAD = re.compile(r"^op (tf\.\w+)\(([^)]*)\)", re.MULTILINE)
_PARAMETER = re.compile(r"(\*?)(\w+)(?:: (\w+)|=(\[.*?\]|[^,]+))?")


def _declared(name: str) -> Row:
    row: Row = import_module("gradlower.rules.declarations").builtin_row(name)
    return row


def _row(name: str, parameters: str) -> Row:
    """An op with one result."""
    found = _PARAMETER.findall(parameters)
    defaults = {key: json.loads(default) for _, key, _, default in found if default}
    return Row(
        name,
        tuple(
            ValueSpec(key, element or "any", bool(star))
            for star, key, element, default in found
            if not default
        ),
        (ValueSpec("", "any"),),
        {key: AttributeSpec.of(tuple(x) if isinstance(x, list) else x) for key, x in defaults.items()},
        shape=lambda *operands, **attributes: _declared(name).shape(*operands, **attributes),  # type: ignore[misc]
        families=families_of(name),
        hints=TF_HINTS,
        formula=lambda: _declared(name).formula(),  # type: ignore[misc]
    )


TABLE = [
    [_row(*head) for head in _HEAD.findall(files("gradlower.patterns").joinpath(FILE).read_text("utf-8"))]
]
