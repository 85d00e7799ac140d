"""The `tf` dialect and its types, made from a table with one row for an op. Back ends may add dialects."""

from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from gradlower.registry import provided

if TYPE_CHECKING:
    from xdsl.ir import Dialect

    from gradlower.dialects.table import Row

_MODULES = {"tf": f"{__name__}.tf", "tf_type": f"{__name__}.tf_type", **provided("DIALECTS")}


@cache
def dialect_module(name: str) -> ModuleType:
    """Loaded on first use, so that no program pays for a dialect that it lacks."""
    return import_module(_MODULES[name])


def _loader(name: str) -> "Callable[[], Dialect]":
    return lambda: dialect_module(name).dialect()


DIALECTS = {name: _loader(name) for name in _MODULES}


def rows_of(dialect: str) -> "Mapping[str, Row]":
    """A dialect's table, by full op name. It is empty for an unknown dialect."""
    return getattr(dialect_module(dialect), "ROWS", {}) if dialect in _MODULES else {}


def row_named(name: str) -> "Row":
    return rows_of(name.partition(".")[0])[name]


@cache
def row_in_family(dialect: str, family: str) -> "Row | None":
    """A dialect's op for a role such as "constant"."""
    return next((row for row in rows_of(dialect).values() if family in row.families), None)
