"""The `tfl` dialect: LiteRT's builtin ops and their options, read from its schema.

The schema says nothing of operands or result types. A builtin gets those, and its meaning, from the rule in
patterns/tfl/ that raises it to `tf` ops.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from ai_edge_litert import schema_py_generated as schema
from xdsl.dialects.builtin import DictionaryAttr, StringAttr, UnitAttr
from xdsl.ir import (
    Attribute,
    Data,
    Dialect,
    ParametrizedAttribute,
    SpacedOpaqueSyntaxAttribute,
    TypeAttribute,
)
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from gradlower.dialects.attributes import AttributeSpec, Kind
from gradlower.dialects.dtypes import ABSENT, F32
from gradlower.dialects.operation import op_class
from gradlower.dialects.sizes import Unknown, broadcast_shapes
from gradlower.dialects.table import Effect, Row, ValueSpec
from gradlower.dialects.tensor import Tensor


@irdl_attr_definition
class ConstBytes(Data[bytes], SpacedOpaqueSyntaxAttribute):
    """`#tfl<const_bytes : "0x00FF">`."""

    name: ClassVar[str] = "tfl.const_bytes"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> bytes:
        parser.parse_punctuation(":")
        return bytes.fromhex(parser.parse_str_literal().removeprefix("0x"))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f': "0x{self.data.hex().upper()}"')


@irdl_attr_definition
class StoredType(ParametrizedAttribute, TypeAttribute):
    """Elements that gradlower carries and never computes with: quantised, sparse or a kernel's own state."""

    name: ClassVar[str] = "tfl.stored"
    element: StringAttr  # As the schema's TensorType names it.
    fields: DictionaryAttr  # The tensor's other fields.


def snake_case(field: str) -> str:
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), field)


def enum_names(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if isinstance(value, int) and name[0] != "_"}


# The schema does not link ops to option tables. These are the ones whose names differ.
_SHARED_OPTIONS = {
    "Pool2DOptions": "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
    "ReducerOptions": "MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM",
    "MaximumMinimumOptions": "MAXIMUM MINIMUM",
    "Conv3DOptions": "CONV_3D_TRANSPOSE",
    "L2NormOptions": "L2_NORMALIZATION",
    "RandomOptions": "MULTINOMIAL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM",
    "SequenceRNNOptions": "UNIDIRECTIONAL_SEQUENCE_RNN",
}
_ENUM_OPTIONS = {
    "fused_activation_function": schema.ActivationFunctionType,
    "mode": schema.MirrorPadMode,
    "padding": schema.Padding,
    "weights_format": schema.FullyConnectedOptionsWeightsFormat,
}
# Where LiteRT's converter spells an option differently in MLIR.
_RENAMED = {
    "init_subgraph_index": "session_init_function",
    "cond_subgraph_index": "cond",
    "body_subgraph_index": "body",
    "then_subgraph_index": "then_branch",
    "else_subgraph_index": "else_branch",
}
# Options that it leaves out of MLIR, because only quantised kernels read them or an operand repeats them.
_HINTS = frozenset({"pot_scale_int16", "quantized_bias_type", "new_shape", "in_data_type", "out_data_type"})
_RESULT_TYPE_OPTIONS = ("out_type", "output_type")
_FAMILIES = {
    "draw": "RANDOM_UNIFORM RANDOM_STANDARD_NORMAL MULTINOMIAL",
    # Each does the work of several `tf` ops, which nothing would fuse again. They need no raising for a type.
    "fused": "GELU HARD_SWISH L2_NORMALIZATION PRELU",
    "handle": "VAR_HANDLE",
    "read": "READ_VARIABLE",
    "assignment": "ASSIGN_VARIABLE",
    "once": "CALL_ONCE",
    "custom": "CUSTOM",
}
_EFFECTS = {
    Effect.READ: "READ_VARIABLE",
    Effect.WRITE: "ASSIGN_VARIABLE CALL CALL_ONCE CUSTOM DELEGATE HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT "
    "HASHTABLE_SIZE IF WHILE MULTINOMIAL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM LSTM RNN SVDF "
    "BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN UNIDIRECTIONAL_SEQUENCE_LSTM "
    "UNIDIRECTIONAL_SEQUENCE_RNN",
}


@dataclass(frozen=True)
class Option:
    """How an attribute is stored: the field of the options table, and the enum that numbers its strings."""

    field: str
    enum: type | None = None


@dataclass(frozen=True)
class Builtin:
    code: int
    table: str | None
    options: dict[str, Option]
    hints: dict[str, str]  # The field of each.


class _FunctionAsString(AttributeSpec):
    def encode(self, value: Any) -> Attribute:
        return StringAttr(value)


def _elementwise(operands: list[Tensor]) -> list[Tensor]:
    if operands[0].dtype is not F32:
        raise Unknown("a quantised result has its own scale")
    return [Tensor(F32, broadcast_shapes(*(operand.dims for operand in operands)))]


def _table_of(builtin: str) -> str | None:
    shared = next((table for table, users in _SHARED_OPTIONS.items() if builtin in users.split()), None)
    return shared or _TABLES.get(builtin.replace("_", "").lower() + "options")


def _spec(name: str, default: Any) -> AttributeSpec:
    if name in _RESULT_TYPE_OPTIONS:
        return AttributeSpec(Kind.DTYPE, None, derived=True)
    if name in _ENUM_OPTIONS and default is not None:
        names = enum_names(_ENUM_OPTIONS[name])
        return AttributeSpec(Kind.STRING, names[default], tuple(names.values()))
    if name == "session_init_function":
        return _FunctionAsString(Kind.FUNCTION)
    if name in _RENAMED.values() or name.endswith(("subgraph", "subgraph_index")):
        return AttributeSpec(Kind.FUNCTION)
    if name in ("container", "shared_name"):
        return AttributeSpec.of("")
    if default is None:  # Vectors, strings and tables all start out as None.
        is_ints = name == "squeeze_dims"
        return AttributeSpec(Kind.INTS, ()) if is_ints else AttributeSpec(Kind.RAW, None, quiet=True)
    return replace(AttributeSpec.of(default), int_width=64 if name.startswith("seed") else 32)


def _declare(builtin: str, code: int) -> tuple[Row, Builtin]:
    table = _table_of(builtin)
    attributes, options, hints = {}, {}, {}
    for field, default in vars(getattr(schema, f"{table}T")()).items() if table else ():
        if (name := _RENAMED.get(snake_case(field), snake_case(field))) in _HINTS:
            hints[name] = field
        else:
            attributes[name] = _spec(name, default)
            options[name] = Option(field, _ENUM_OPTIONS[name] if attributes[name].choices else None)
    if builtin == "CAST":
        attributes["out_type"] = _spec("out_type", None)
    if builtin == "CUSTOM":
        attributes = {
            "custom_code": AttributeSpec(Kind.STRING),
            "custom_option": _spec("custom_option", None),
        }
    effect = next((effect for effect, ops in _EFFECTS.items() if builtin in ops.split()), Effect.NONE)
    operands, results = (ValueSpec("operands", "any", True),), (ValueSpec("", "any", True),)
    name = f"tfl.{builtin.lower()}"
    families = frozenset(family for family, ops in _FAMILIES.items() if builtin in ops.split())
    shape = _elementwise if "fused" in families else None
    row = Row(
        name, operands, results, attributes, shape=shape, effect=effect, families=families, hints=_HINTS
    )
    return row, Builtin(code, table, options, hints)


_TABLES = {
    name.lower(): name
    for union in (schema.BuiltinOptions, schema.BuiltinOptions2)
    for name in enum_names(union).values()
}
BUILTINS = dict(_declare(name, code) for code, name in enum_names(schema.BuiltinOperator).items())


# In a file these are no ops: a tensor with a buffer, the tensor index -1, and a tensor that is only carried.
def _literal(name: str, value: AttributeSpec, family: str, **fields: Any) -> Row:
    return Row(
        name, (), (ValueSpec("", "any"),), {"value": value}, families=frozenset({"literal", family}), **fields
    )


CONSTANT = _literal("tfl.pseudo_const", AttributeSpec(Kind.TENSOR), "constant", shape=lambda value: [value])
NO_VALUE = _literal(
    "tfl.no_value",
    AttributeSpec(Kind.RAW, UnitAttr()),
    "absent",
    shape=lambda: [Tensor(ABSENT)],
    kernel=lambda: None,
)
# Equal ones must not be merged: each may be the state of another kernel.
STORED = _literal("tfl.stored_tensor", AttributeSpec(Kind.RAW), "stored", effect=Effect.READ)

ROWS = {row.name: row for row in (*BUILTINS, CONSTANT, NO_VALUE, STORED)}

# In TableGen, these ops list their attributes otherwise than the schema does.
_CONVOLUTION = "dilation_h_factor dilation_w_factor fused_activation_function padding stride_h stride_w"
ATTRIBUTE_ORDERS = {
    "tfl.average_pool_2d": "filter_height filter_width padding stride_h stride_w fused_activation_function",
    "tfl.conv_2d": _CONVOLUTION,
    "tfl.depthwise_conv_2d": f"{_CONVOLUTION} depth_multiplier",
    "tfl.conv_3d tfl.conv_3d_transpose": (
        "dilation_d_factor dilation_h_factor dilation_w_factor fused_activation_function padding "
        "stride_d stride_h stride_w"
    ),
    "tfl.transpose_conv": "padding stride_h stride_w fused_activation_function",
}


def dialect() -> Dialect:
    return Dialect("tfl", [op_class(row) for row in ROWS.values()], [ConstBytes, StoredType])
