"""The `tf`, `tf_type` and `tfl` dialects, each made from a table with one row for an op."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xdsl.ir import Dialect

    from gradlower.dialects.table import Row


def _loader(name: str) -> "Callable[[], Dialect]":
    return lambda: import_module(f"{__name__}.{name}").dialect()


# Loaded on first use: a program with no `tfl` op never pays for LiteRT's schema.
DIALECTS = {name: _loader(name) for name in ("tf", "tf_type", "tfl")}


def rows_of(dialect: str) -> "Mapping[str, Row]":
    """The table of "tf" or "tfl", by full op name."""
    rows: Mapping[str, Row] = import_module(f"{__name__}.{dialect}").ROWS
    return rows


def row_named(name: str) -> "Row":
    return rows_of(name.partition(".")[0])[name]
