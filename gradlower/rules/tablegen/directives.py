"""The dags in a pattern that are no ops: `either`, `location`, `returnType` and `variadic`."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gradlower.dialects.dtypes import DType
from gradlower.rules.tablegen import vocabulary
from gradlower.rules.tablegen.lineage import Unsupported
from gradlower.rules.tablegen.records import Argument, Dag, Record

_MAX_ORDERS = 64
_CPP_TYPE = re.compile(r"get(BF16|[FI]\d+)Type\(\)|getIntegerType\((\d+)\)")


def is_directive(argument: Argument, name: str) -> bool:
    return isinstance(argument.value, Dag) and getattr(argument.value.operator, "name", None) == name


def without_locations(value: Any) -> Any:
    """Every op that a rule builds gets the location of the op that it replaces."""
    if not isinstance(value, Dag):
        return value
    kept = (x for x in value.arguments if not is_directive(x, "location"))
    return replace(value, arguments=tuple(replace(x, value=without_locations(x.value)) for x in kept))


def in_each_order(source: Any) -> list[Any]:
    """The source patterns that its `either`s stand for, the order as written first."""
    found = list(itertools.islice(_orders(source), _MAX_ORDERS + 1))
    if len(found) > _MAX_ORDERS:
        raise Unsupported(f"its uses of `either` give more than {_MAX_ORDERS} orders")
    return found


def _orders(value: Any) -> Iterator[Any]:
    if not isinstance(value, Dag):
        yield value
        return
    row = vocabulary.row_of(value.operator.name) if isinstance(value.operator, Record) else None
    is_swapped_anyway = row is not None and "commutative" in row.families  # By the matcher.
    choices = []
    for argument in value.arguments:
        group = argument.value.arguments if is_directive(argument, "either") else (argument,)
        if is_directive(argument, "either") and len(group) != 2:
            raise argument.span.error("`either` takes two operands")
        runs = list(
            itertools.product(*([replace(x, value=y) for y in in_each_order(x.value)] for x in group))
        )
        choices.append(runs if len(group) == 1 or is_swapped_anyway else runs + [x[::-1] for x in runs])
    for chosen in itertools.product(*choices):
        yield replace(value, arguments=tuple(x for run in chosen for x in run))


def cpp_element_type(code: Any) -> DType:
    """The one element type that C++ such as `$_builder.getI32Type()` names."""
    found = _CPP_TYPE.findall(code) if isinstance(code, str) else []
    dtypes = [dtype for name, width in found for dtype in vocabulary.element_types(name or f"I{width}")]
    if len(dtypes) != 1:
        raise Unsupported("its `returnType` needs C++")
    return dtypes[0]
