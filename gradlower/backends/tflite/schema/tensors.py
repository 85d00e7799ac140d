"""A tensor's type as a .tflite file declares it."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from ai_edge_litert import schema_py_generated as schema
from xdsl.dialects.builtin import DictionaryAttr, StringAttr
from xdsl.ir import Attribute

from gradlower.backends.tflite.schema.dialect import StoredType, enum_names
from gradlower.backends.tflite.schema.records import fields_of, with_fields
from gradlower.dialects import dtypes
from gradlower.dialects.sizes import IllTyped, Shape, Size
from gradlower.dialects.tensor import MAX_RANK, Tensor

TENSOR_TYPES: dict[dtypes.DType, int] = {
    **{
        dtype: getattr(schema.TensorType, dtype.numpy_name.upper())
        for dtype in dtypes.DTYPES.values()
        if dtype.is_numeric
    },
    dtypes.STRING: schema.TensorType.STRING,
    dtypes.RESOURCE: schema.TensorType.RESOURCE,
    dtypes.VARIANT: schema.TensorType.VARIANT,
}
PLAIN_DTYPES = {number: dtype for dtype, number in TENSOR_TYPES.items()}
_TYPE_NAMES = enum_names(schema.TensorType)


def listed(vector: Any) -> list[Any]:
    """A vector of numbers, which the object API gives as an array or as None."""
    return [] if vector is None else vector.tolist()


def declared_type(tensor: Any, is_ranked: bool = False) -> Tensor:
    """Without `has_rank`, an empty shape may be a scalar's or stand for an unknown rank."""
    sizes, signature = listed(tensor.shape), listed(tensor.shapeSignature)
    if len(sizes) > MAX_RANK or min(sizes, default=0) < 0 or (signature and len(signature) != len(sizes)):
        raise IllTyped(f"has the shape {sizes[:MAX_RANK]} and the shape signature {signature[:MAX_RANK]}")
    dtype = _element(tensor)
    shape = tuple(
        Size.fresh() if stated < 0 else size for size, stated in zip(sizes, signature or sizes, strict=True)
    )
    is_ranked = is_ranked or bool(sizes) or tensor.hasRank or dtype.kind == "handle"
    return Tensor(dtype, shape if is_ranked else None)


def _element(tensor: Any) -> dtypes.DType:
    if tensor.type not in _TYPE_NAMES:
        raise IllTyped(f"has the element type {tensor.type}, which LiteRT's schema lacks")
    quantization = tensor.quantization
    # The converter gives every tensor this table, and floats may keep a calibrated range in it.
    if (
        quantization
        and not quantization.details
        and (quantization.scale is None or not quantization.scale.size)
    ):
        quantization = None
    if tensor.type in PLAIN_DTYPES and not (quantization or tensor.sparsity or tensor.isVariable):
        return PLAIN_DTYPES[tensor.type]
    rest = schema.TensorT(quantization=quantization, sparsity=tensor.sparsity, isVariable=tensor.isVariable)
    stored = StoredType(StringAttr(_TYPE_NAMES[tensor.type]), DictionaryAttr(fields_of(rest)))
    return dtypes.dtype_of_attribute(stored)


@lru_cache(maxsize=4096)
def tensor_fields(type: Attribute) -> dict[str, Any]:
    """The fields of a tensor that declare `type`."""
    declared, tensor = Tensor.of_type(type), schema.TensorT()
    if isinstance(stored := declared.dtype.attribute, StoredType):
        with_fields(tensor, stored.fields).type = getattr(schema.TensorType, stored.element.data)
    elif declared.dtype in TENSOR_TYPES:
        tensor.type = TENSOR_TYPES[declared.dtype]
    else:
        raise IllTyped(f"it has no type like {type}")
    tensor.hasRank, tensor.shape = declared.shape is not None, _sizes(declared.shape, 1)
    if declared.shape and not declared.is_static:
        tensor.shapeSignature = _sizes(declared.shape, -1)
    return dict(vars(tensor))


def _sizes(shape: Shape | None, unknown: int) -> list[int]:
    return [unknown if isinstance(size, Size) else size for size in shape or ()]
