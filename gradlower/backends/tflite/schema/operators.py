"""A .tflite file's operator as an op, and back."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from gradlower.backends.tflite.schema import dialect as tfl
from gradlower.backends.tflite.schema.records import from_attribute, to_attribute
from gradlower.backends.tflite.schema.tensors import TENSOR_TYPES, listed
from gradlower.dialects.attributes import Kind
from gradlower.dialects.operation import TableOp
from gradlower.dialects.sizes import IllTyped
from gradlower.dialects.table import Row

_ROWS = {builtin.code: row for row, builtin in tfl.BUILTINS.items()}
# Subgraphs are numbered anew, and only an option that names one function follows that.
_SUBGRAPH_LISTS = ("branch_subgraph_indices", "called_computations")


def row_of(code: Any) -> Row:
    number = max(code.builtinCode, code.deprecatedBuiltinCode)
    if number not in _ROWS:
        raise IllTyped(f"is builtin number {number}, which this version of ai-edge-litert does not know")
    return _ROWS[number]


def options_of(row: Row, operator: Any) -> Any:
    """As in LiteRT, a table of another kind counts as none."""
    if (table := tfl.BUILTINS[row].table) is None:
        return None
    kind = getattr(schema, f"{table}T")
    return (
        next((x for x in (operator.builtinOptions, operator.builtinOptions2) if type(x) is kind), None)
        or kind()
    )


def read_options(row: Row, options: Any, function_name: Callable[[int], str]) -> dict[str, Any]:
    attributes = {name: spec.default for name, spec in row.attributes.items()}
    for name, option in tfl.BUILTINS[row].options.items():
        spec, value = row.attributes[name], getattr(options, option.field)
        if spec.derived or value is None:
            continue
        if name in _SUBGRAPH_LISTS and len(value):
            raise IllTyped(f"is a '{row.name}' that lists subgraphs, which gradlower cannot carry")
        if option.enum:
            if value not in (names := tfl.enum_names(option.enum)):
                raise IllTyped(f"has {value} as its '{name}'")
            value = names[value]
        elif spec.kind is Kind.FUNCTION:
            value = function_name(value)
        elif spec.kind is Kind.RAW:
            value = to_attribute(value)
        elif spec.kind is Kind.STRING:
            value = text_of(value)
        elif spec.kind is Kind.INTS:
            value = listed(value)
        attributes[name] = spec.normalized(value)
    return attributes


def written_options(op: TableOp, subgraphs: Mapping[str, int]) -> Any:
    builtin = tfl.BUILTINS[op.row]
    options = getattr(schema, f"{builtin.table}T")()
    for name, option in builtin.options.items():
        value, kind = op.attrs[name], op.row.attributes[name].kind
        if option.enum:
            value = getattr(option.enum, value)
        elif kind is Kind.FUNCTION:
            value = subgraphs[value]
        elif kind is Kind.DTYPE:
            value = TENSOR_TYPES[value]
        elif kind is Kind.RAW and value is not None:
            value = from_attribute(value)
        setattr(options, option.field, value)
    for name, field in builtin.hints.items():
        if name in op.properties:
            setattr(options, field, from_attribute(op.properties[name]))
    return options


def text_of(name: bytes | None) -> str:
    return (name or b"").decode(errors="backslashreplace")


def item(items: Sequence[Any] | None, index: int, what: str) -> Any:
    if not 0 <= index < len(items or ()):
        raise IllTyped(f"refers to {what} {index}, of {len(items or ())}")
    return (items or ())[index]
