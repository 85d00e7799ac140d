"""The `tf` dialect. Each module here is one part of its table."""

from xdsl.ir import Dialect

from gradlower.dialects.operation import dialect_of
from gradlower.dialects.tf import (
    activations,
    control,
    elementwise,
    indexing,
    layout,
    linalg,
    reductions,
    slicing,
    variables,
)

_PARTS = (
    activations,
    control,
    elementwise,
    indexing,
    layout,
    linalg,
    reductions,
    slicing,
    variables,
)
ROWS = {row.name: row for part in _PARTS for rows in part.TABLE for row in rows}


def dialect() -> Dialect:
    return dialect_of("tf", ROWS.values())
