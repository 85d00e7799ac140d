"""From the NodeDef inside a Flex op to a `tf` op."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from flatbuffers import flexbuffers
from google.protobuf.message import DecodeError
from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, SSAValue

from gradlower.backends.tflite.schema.container import FLATBUFFER_FAULTS
from gradlower.dialects import rows_of
from gradlower.dialects.attributes import AttributeSpec, Kind, OpaqueElements, encode_dense
from gradlower.dialects.dtypes import RESOURCE, DType
from gradlower.dialects.operation import op_class
from gradlower.dialects.sizes import IllTyped, Size
from gradlower.dialects.table import Row
from gradlower.dialects.tensor import Tensor, constant_of_bytes
from gradlower.dialects.tf_type import ShapeAttr
from gradlower.frontends.tflite.protos import DATA_TYPES, node_def_class

_MAX_REPEATED_BYTES = 1 << 30
_KINDS = {"i": Kind.INT, "f": Kind.FLOAT, "b": Kind.BOOL}
# Attributes that count an op's operands or results.
_COUNTS = ("N", "M", "num", "num_split")
_VALUE_FIELDS = {
    **{"f32": "float_val", "f64": "double_val", "c64": "scomplex_val", "c128": "dcomplex_val"},
    **{"f16": "half_val", "bf16": "half_val", "i64": "int64_val", "bool": "bool_val"},
    **{"u32": "uint32_val", "u64": "uint64_val"},
}
_unregistered = cache(builtin.UnregisteredOp.with_name)
FLEX_PREFIX = "Flex"


def flex_op(
    code: str, options: bytes, operands: Sequence[SSAValue], types: Sequence[Attribute], at: builtin.NameLoc
) -> Operation:
    """A detached op, unregistered if the table has no row for it. Raises IllTyped for a bad attribute."""
    node = _node(code, options)
    name, attributes = f"tf.{node.op}", node.attr
    row = rows_of("tf").get(name)
    properties = {
        key: _attribute(attributes[key])
        for key in sorted(attributes)
        if _is_spelt_out(key, attributes[key], row)
    }
    if node.op == "VarHandleOp" and "dtype" in attributes and "shape" in attributes:
        types = [_with_contents(type, attributes) for type in types]
    kind = _unregistered(name) if row is None else op_class(row)
    return kind.create(operands=operands, result_types=types, properties=properties, location=at)


def _dtype(number: int) -> DType:
    if number not in DATA_TYPES:
        raise IllTyped(f"uses TensorFlow's element type {number}, which gradlower does not know")
    return DATA_TYPES[number]


def _declared(dtype: int, shape: Any) -> Tensor:
    """What a DataType and a TensorShapeProto describe."""
    sizes = tuple(Size.fresh() if dim.size < 0 else dim.size for dim in shape.dim)
    return Tensor(_dtype(dtype), None if shape.unknown_rank else sizes)


def _is_spelt_out(name: str, value: Any, row: Row | None) -> bool:
    """MLIR leaves out what the operands and results already say."""
    if row and name in row.attributes:
        return not row.attributes[name].derived
    if name.startswith("_") or name in _COUNTS or (row and name in row.hints):
        return False
    kind = value.WhichOneof("value")
    if kind == "list":
        return not (value.list.type or value.list.shape) and bool(value.list.ListFields())
    return kind not in ("type", "shape")


def _with_contents(type: Attribute, attributes: Mapping[str, Any]) -> Attribute:
    """A handle's type says what it holds, where a NodeDef has attributes for that."""
    if Tensor.of_type(type).dtype is not RESOURCE:
        return type
    return Tensor(RESOURCE, (), holds=_declared(attributes["dtype"].type, attributes["shape"].shape)).type


def _attribute(value: Any) -> Attribute:
    kind = value.WhichOneof("value")
    if kind is None:
        raise IllTyped("has an attribute without a value")
    if kind != "list":
        return _item(kind, getattr(value, kind))
    return builtin.ArrayAttr(
        [_item(field.name, item) for field, items in value.list.ListFields() for item in items]
    )


def _item(kind: str, value: Any) -> Attribute:
    match kind:
        case "s":
            return builtin.StringAttr(value.decode(errors="backslashreplace"))
        case "type":
            return _dtype(value).attribute
        case "shape":
            return ShapeAttr(None if value.unknown_rank else tuple(dim.size for dim in value.dim))
        case "func":
            return builtin.SymbolRefAttr(value.name)
        case "tensor":
            return _dense(value)
    return AttributeSpec(_KINDS[kind]).encode(value)


def _dense(proto: Any) -> Attribute:
    declared = _declared(proto.dtype, proto.tensor_shape)
    if not declared.is_static:
        raise IllTyped("has a constant of unknown shape")
    dtype, shape = declared.dtype, tuple(map(int, declared.dims))
    if not dtype.is_numeric:
        texts = ", ".join(str(builtin.BytesAttr(text)) for text in proto.string_val)
        return OpaqueElements(f"[{texts}]" if shape else texts, declared.type)
    content = proto.tensor_content or _listed_bytes(proto, dtype, math.prod(shape))
    return encode_dense(constant_of_bytes(dtype, shape, content))


def _listed_bytes(proto: Any, dtype: DType, count: int) -> bytes:
    """The last element that is listed fills the rest."""
    if count * dtype.numpy.itemsize > _MAX_REPEATED_BYTES:
        raise IllTyped(f"has a constant of {count} repeated elements, which take more than 1 GB")
    field = _VALUE_FIELDS.get(dtype.name, "int_val")
    stored = {"half_val": np.uint16, "scomplex_val": np.float32, "dcomplex_val": np.float64}
    listed = np.array(getattr(proto, field)).astype(stored.get(field, dtype.numpy)).view(dtype.numpy)
    filling = listed[-1:].tobytes() or bytes(dtype.numpy.itemsize)
    return listed.tobytes() + filling * (count - listed.size)


@lru_cache(maxsize=1024)
def _node(custom_code: str, options: bytes) -> Any:
    """The NodeDef in a Flex op's options."""
    try:
        node = node_def_class().FromString(bytes(flexbuffers.GetRoot(options).AsVector[1].AsStringBytes))
    except (DecodeError, KeyError, *FLATBUFFER_FAULTS):
        raise IllTyped(f"is a '{custom_code}' whose options hold no NodeDef") from None
    if FLEX_PREFIX + node.op != custom_code or not node.op.isidentifier():
        raise IllTyped(f"is a '{custom_code}' whose options describe {node.op!r}")
    return node
