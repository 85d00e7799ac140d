"""The `tf` dialect. The `TABLE` of each module here is one part of its table."""

import pkgutil
from importlib import import_module

from xdsl.ir import Dialect

from gradlower.dialects.operation import op_class
from gradlower.dialects.table import Row

_PARTS = [import_module(f"{__name__}.{part.name}") for part in pkgutil.iter_modules(__path__)]
ROWS: dict[str, Row] = {
    row.name: row for part in _PARTS for rows in getattr(part, "TABLE", ()) for row in rows
}


def dialect() -> Dialect:
    return Dialect("tf", [op_class(row) for row in ROWS.values()], [])
