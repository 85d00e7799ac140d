"""What only a .tflite file says, as attributes, so that it survives the compiler and MLIR text."""

from __future__ import annotations

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from xdsl.dialects import builtin
from xdsl.ir import Attribute

from gradlower.backends.tflite.schema.dialect import ConstBytes, snake_case
from gradlower.dialects.attributes import AttributeSpec, Kind, decode_dense, encode_dense
from gradlower.dialects.tensor import Tensor

# On the module.
DESCRIPTION, METADATA, APPENDED_FILES = "tfl.description", "tfl.metadata", "tfl.appended_files"
FOR_MICRO = "gradlower.micro"  # The name of the metadata that marks a file for Micro.
# On an entry point, an input or an output: its place in the file's signatures, or -1 for none.
POSITION = "tfl.signature_position"
# On an input or an output.
TENSOR_NAME = "tfl.tensor_name"
# On an op.
VERSION, INTERMEDIATES, MUTATED = "tfl.version", "tfl.intermediates", "tfl.mutating_variable_inputs"

_TABLE = "table"
_SCALARS = {bool: AttributeSpec(Kind.BOOL), int: AttributeSpec(Kind.INT), float: AttributeSpec(Kind.FLOAT)}


def to_attribute(value: Any) -> Attribute:
    """A field's value in the schema's object API. A table keeps the fields that differ from their default."""
    match value:
        case bool() | int() | float():
            return _SCALARS[type(value)].encode(value)
        case bytes():
            return ConstBytes(value)
        case np.ndarray():
            return encode_dense(Tensor.of(value))
        case list():
            return builtin.ArrayAttr(map(to_attribute, value))
    name = type(value).__name__.removesuffix("T")
    return builtin.DictionaryAttr({_TABLE: builtin.StringAttr(name), **fields_of(value)})


def fields_of(table: Any) -> dict[str, Attribute]:
    defaults = vars(type(table)())
    return {
        snake_case(field): to_attribute(value)
        for field, value in vars(table).items()
        if value is not None and (defaults[field] is None or value != defaults[field])
    }


def from_attribute(attribute: Attribute) -> Any:
    match attribute:
        case builtin.IntegerAttr() if attribute.type == builtin.i1:
            return bool(attribute.value.data)
        case builtin.IntegerAttr() | builtin.FloatAttr():
            return attribute.value.data
        case ConstBytes() | builtin.StringAttr():
            return attribute.data
        case builtin.DenseIntOrFPElementsAttr():
            return decode_dense(attribute).array
        case builtin.ArrayAttr():
            return list(map(from_attribute, attribute.data))
        case builtin.DictionaryAttr():
            return with_fields(getattr(schema, f"{from_attribute(attribute.data[_TABLE])}T")(), attribute)
    raise ValueError(f"no field can hold {attribute}")


def with_fields(table: Any, fields: builtin.DictionaryAttr) -> Any:
    for field in vars(table):
        if (attribute := fields.data.get(snake_case(field))) is not None:
            setattr(table, field, from_attribute(attribute))
    return table


def named_bytes(module: builtin.ModuleOp, name: str) -> dict[str, bytes]:
    """The module's metadata, or its appended files."""
    given = module.attributes.get(name)
    entries = given.data.items() if isinstance(given, builtin.DictionaryAttr) else ()
    return {key: from_attribute(value) for key, value in entries}
